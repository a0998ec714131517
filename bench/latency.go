package main

import (
	"context"
	"time"

	"github.com/thalweg-io/thalweg/bench/harness"
)

// latency runs one paced job over 10,000 keys. Its runs are stretches of that job, one after another.
func latency(workers int, job job) func(context.Context, *trial) error {
	job.keys = 10_000
	return func(ctx context.Context, t *trial) error {
		s, err := t.launch(ctx, shape{workers: workers})
		if err != nil {
			return err
		}
		defer s.close()
		st, err := startStream(ctx, s, job)
		if err != nil {
			return err
		}
		defer st.close()
		if _, err := st.observe(ctx, pause(t.warmUp()), st.catchUp); err != nil {
			return err
		}
		for range t.runs {
			// The harness's own work on the stretch before must not fall into this one.
			if err := harness.Sleep(ctx, 200*time.Millisecond); err != nil {
				return err
			}
			delays, err := st.observe(ctx, pause(t.span(4*time.Second)))
			if err != nil {
				return err
			}
			t.record("p50", harness.Milliseconds(harness.Quantile(delays, 0.5)))
			t.record("p99", harness.Milliseconds(harness.Quantile(delays, 0.99)))
		}
		t.logJob(ctx, s)
		return nil
	}
}

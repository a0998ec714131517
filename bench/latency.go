package main

import (
	"context"
	"slices"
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

// tailLatency runs one keyed counter over 10M keys at 500,000 tuples/s. It does not wait for the job to be on schedule,
// since a system that cannot keep up never is; its figures then grow with the length of the run.
func tailLatency(ctx context.Context, t *trial) error {
	s, err := t.start(ctx, shape{workers: 2, tuning: forTailLatency})
	if err != nil {
		return err
	}
	defer s.close()
	keys := t.size(tenMillion)
	st, err := startStream(ctx, s, job{keys: keys, load: keys, rate: t.size(500_000), shuffles: 1, tasks: 2})
	if err != nil {
		return err
	}
	defer st.close()
	// Both get a JVM's warm-up, in which to work off the load.
	if err := harness.Sleep(ctx, t.span(jvmWarmUp)); err != nil {
		return err
	}
	// One observation is cut into the runs, so that the harness does not sort while the job is timed.
	delays, err := st.delays(ctx, pause(time.Duration(t.runs)*t.span(10*time.Second)))
	if err != nil {
		return err
	}
	for run := range t.runs {
		stretch := delays[run*len(delays)/t.runs : (run+1)*len(delays)/t.runs]
		slices.Sort(stretch)
		t.record("p50", harness.Milliseconds(harness.Quantile(stretch, 0.5)))
		t.record("p99.99", harness.Milliseconds(harness.Quantile(stretch, 0.9999)))
	}
	return nil
}

package main

import (
	"context"
	"time"

	"github.com/thalweg-io/thalweg/bench/harness"
	"github.com/thalweg-io/thalweg/integration/lab"
)

// fault is something done to one process.
type fault struct {
	victim func(system, context.Context) (*lab.Process, error)
	strike func(*lab.Process) error
}

var (
	killWorker   = fault{system.worker, kill}
	freezeWorker = fault{system.worker, (*lab.Process).Freeze}
	killLeader   = fault{
		func(s system, ctx context.Context) (*lab.Process, error) { return s.(*thalweg).busyLeader(ctx) }, kill,
	}
)

func kill(p *lab.Process) error {
	p.Kill()
	return nil
}

// heldKeys is the job of the failure, handoff and hold rows: every key is loaded, then 10,000 change each second.
func heldKeys(keys int64) job {
	return job{keys: keys, load: keys, rate: 10_000, shuffles: 1, tasks: 2, bufferTimeout: time.Millisecond}
}

// failure gives each run a new cluster of Thalweg. Flink's is mended and warmed again instead, to keep its JVMs hot.
func failure(f fault, keys int64) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		var s system
		defer func() {
			if s != nil {
				s.close()
			}
		}()
		for range t.runs {
			var err error
			if peer, ok := s.(*flink); ok {
				err = peer.mend(ctx)
			} else {
				if s != nil {
					s.close()
				}
				s, err = t.launch(ctx, shape{workers: 3, tuning: forRecovery})
			}
			if err != nil {
				return err
			}
			if err := warmEveryWorker(ctx, t, s); err != nil {
				return err
			}
			if err := failOnce(ctx, t, s, f, t.size(keys)); err != nil {
				return err
			}
		}
		return nil
	}
}

// warmEveryWorker has all three of Flink's JVMs compile the job, so that the spare one does not take over cold.
func warmEveryWorker(ctx context.Context, t *trial, s system) error {
	if t.system != onFlink {
		return nil
	}
	job := heldKeys(t.size(million))
	job.tasks = 3
	st, err := startStream(ctx, s, job)
	if err != nil {
		return err
	}
	defer st.close()
	if err := harness.Sleep(ctx, t.span(2*time.Second)); err != nil {
		return err
	}
	return s.remove(ctx)
}

func failOnce(ctx context.Context, t *trial, s system, f fault, keys int64) error {
	st, err := startStream(ctx, s, heldKeys(keys))
	if err != nil {
		return err
	}
	defer st.close()
	t.logf("loaded %d keys", keys)
	victim, err := f.victim(s, ctx)
	if err != nil {
		return err
	}
	if err := st.settle(ctx); err != nil {
		return err
	}
	t.logJob(ctx, s)
	delay, err := st.worstDelay(ctx, func(context.Context) error { return f.strike(victim) })
	if err != nil {
		return err
	}
	t.logJob(ctx, s)
	t.record("worst", harness.Milliseconds(delay))
	return nil
}

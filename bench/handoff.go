package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/bench/harness"
	"github.com/thalweg-io/thalweg/integration/lab"
)

// handoff moves a task (which Flink cannot), scales from two tasks to three, and scales back, all in one job.
func handoff(keys int64) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		s, err := t.launch(ctx, shape{workers: 3, tuning: forRescaling})
		if err != nil {
			return err
		}
		defer s.close()
		if err := warmEveryWorker(ctx, t, s); err != nil {
			return err
		}
		st, err := startStream(ctx, s, heldKeys(t.size(keys)))
		if err != nil {
			return err
		}
		defer st.close()
		if err := st.settle(ctx); err != nil {
			return err
		}
		measure := func(figure string, change func(context.Context) error) error {
			delay, err := st.worstDelay(ctx, change)
			if err == nil {
				t.record(figure, harness.Milliseconds(delay))
				t.logJob(ctx, s)
			}
			return err
		}
		rescale := func() error {
			if err := measure("out", func(ctx context.Context) error { return s.scale(ctx, 3) }); err != nil {
				return err
			}
			return measure("in", func(ctx context.Context) error { return s.scale(ctx, 2) })
		}
		ours, ok := s.(*thalweg)
		if !ok {
			return repeat(t.runs, rescale)
		}
		return withoutReplay(ctx, ours, st, t.runs, func() error {
			target, err := ours.idleNode(ctx)
			if err != nil {
				return err
			}
			if err := measure("move", func(ctx context.Context) error { return ours.move(ctx, target) }); err != nil {
				return err
			}
			return rescale()
		})
	}
}

func repeat(times int, do func() error) error {
	for range times {
		if err := do(); err != nil {
			return err
		}
	}
	return nil
}

// withoutReplay repeats do, and fails if that raised the attempt or sent any tuple twice.
func withoutReplay(ctx context.Context, s *thalweg, st *stream, times int, do func() error) error {
	progress := func() (attempt, duplicates int64, err error) {
		if st != nil {
			st.receiver.Locked(func() { duplicates = st.ledger.duplicates })
		}
		status, err := s.cluster.Status(ctx, jobName)
		return status.Attempt, duplicates, err
	}
	attempt, duplicates, err := progress()
	if err != nil {
		return err
	}
	if err := repeat(times, do); err != nil {
		return err
	}
	attemptAfter, duplicatesAfter, err := progress()
	if err == nil && (attemptAfter != attempt || duplicatesAfter != duplicates) {
		err = fmt.Errorf("the attempt went from %d to %d, and %d tuples came twice",
			attempt, attemptAfter, duplicatesAfter-duplicates)
	}
	return err
}

// farMove moves the only keyed task to a far domain and back. Each run's figure is the longer of the two pauses.
func farMove(ctx context.Context, t *trial) error {
	in := func(domain string) []string { return []string{"--domain", domain, "--rtt", "80ms"} }
	s, err := t.launch(ctx, shape{workers: 3, nodes: []lab.NodeConfig{
		{Name: "ends", Flags: in("here")}, {Name: "near", Flags: in("here")}, {Name: "yonder", Flags: in("there")},
	}})
	if err != nil {
		return err
	}
	defer s.close()
	job := heldKeys(t.size(million))
	job.tasks, job.pin = 1, "ends"
	st, err := startStream(ctx, s, job)
	if err != nil {
		return err
	}
	defer st.close()
	ours := s.(*thalweg)
	if err := ours.host(ctx, "near"); err != nil {
		return err
	}
	if err := st.settle(ctx); err != nil {
		return err
	}
	return withoutReplay(ctx, ours, st, t.runs, func() error {
		var pauses []time.Duration
		for _, target := range []string{"yonder", "near"} {
			extra, err := pauseOf(ctx, t, st, func(ctx context.Context) error { return ours.move(ctx, target) })
			if err != nil {
				return err
			}
			pauses = append(pauses, extra)
		}
		t.record("pause", harness.Milliseconds(slices.Max(pauses)))
		return nil
	})
}

// pauseOf is the worst delay during a move, beyond the greater of the median delays before and after it.
func pauseOf(ctx context.Context, t *trial, st *stream, move func(context.Context) error) (time.Duration, error) {
	const steady = 300 * time.Millisecond
	before, err := st.observe(ctx, pause(steady))
	if err != nil {
		return 0, err
	}
	worst, err := st.worstDelay(ctx, move)
	if err != nil {
		return 0, err
	}
	after, err := st.observe(ctx, pause(steady))
	if err != nil {
		return 0, err
	}
	t.logf("delay %v before, %v at worst, %v after", harness.Quantile(before, 0.5), worst, harness.Quantile(after, 0.5))
	return worst - max(harness.Quantile(before, 0.5), harness.Quantile(after, 0.5)), nil
}

// saturatedRescale times the scale command on a job whose queues are full. A run is the slower of out and in.
func saturatedRescale(ctx context.Context, t *trial) error {
	s, err := t.launch(ctx, shape{workers: 3})
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.submit(ctx, job{kind: saturatedJob, keys: 10_000, shuffles: 1, tasks: 2}); err != nil {
		return err
	}
	ours := s.(*thalweg)
	if _, err := ours.cluster.AwaitStatus(ctx, jobName, func(s lab.Status) bool { return s.Epoch > 0 }); err != nil {
		return err
	}
	return withoutReplay(ctx, ours, nil, t.runs, func() error {
		var slowest time.Duration
		for _, tasks := range []int{3, 2} {
			if err := harness.Sleep(ctx, t.span(time.Second)); err != nil {
				return err
			}
			began := time.Now()
			if err := s.scale(ctx, tasks); err != nil {
				return err
			}
			slowest = max(slowest, time.Since(began))
		}
		t.record("time", harness.Milliseconds(slowest))
		return nil
	})
}

package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/bench/harness"
	"github.com/thalweg-io/thalweg/integration/lab"
)

// stream is a paced job that is running into the harness's receiver.
type stream struct {
	system   runner
	receiver *harness.Receiver
	ledger   *ledger
}

// startStream submits a paced job, and returns once its load has arrived and its schedule has begun.
func startStream(ctx context.Context, s runner, job job) (*stream, error) {
	ledger := newLedger(job)
	receiver, err := harness.Listen(ledger.take)
	if err != nil {
		return nil, err
	}
	st := &stream{system: s, receiver: receiver, ledger: ledger}
	job.kind, job.port = pacedJob, receiver.Port()
	if err = s.submit(ctx, job); err == nil {
		err = st.await(ctx, "the load", func() error { return ledger.missing(time.Unix(0, 0)) })
	}
	if err != nil {
		receiver.Close()
		return nil, err
	}
	return st, nil
}

func (st *stream) close() { st.receiver.Close() }

// await waits until check, which may read the ledger, passes. A wrong output ends the wait at once.
func (st *stream) await(ctx context.Context, what string, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, 90*time.Second)
	defer cancel()
	var wrong error
	err := lab.Await(ctx, what, func(context.Context) (err error) {
		st.receiver.Locked(func() {
			if wrong = st.ledger.err; wrong == nil {
				err = check()
			}
		})
		return err
	})
	if wrong != nil {
		return wrong
	}
	return err
}

// catchUp waits until no tuple is long overdue.
func (st *stream) catchUp(ctx context.Context) error {
	const overdue = 200 * time.Millisecond // more than any steady delay in these rows
	return st.await(ctx, "the job to catch up", func() error { return st.ledger.missing(time.Now().Add(-overdue)) })
}

// settle waits until all that has arrived is committed and copied, and the job is on schedule.
func (st *stream) settle(ctx context.Context) error {
	if err := awaitCopies(ctx, st.system.(system)); err != nil {
		return err
	}
	return st.catchUp(ctx)
}

// awaitCopies waits until all that a job has done so far is committed and copied.
func awaitCopies(ctx context.Context, s system) error {
	// The commit under way may have begun too early; the next holds everything, and the third follows its copying.
	const commits = 3
	before, _, err := s.commits(ctx)
	if err != nil {
		return err
	}
	return lab.Await(ctx, "the state to be committed", func(ctx context.Context) error {
		if err := harness.Sleep(ctx, 300*time.Millisecond); err != nil {
			return err
		}
		now, copied, err := s.commits(ctx)
		if err == nil && (now < before+commits || !copied) {
			err = fmt.Errorf("%d commits of %d; all copied: %t", now-before, commits, copied)
		}
		return err
	})
}

// observe is delays, sorted.
func (st *stream) observe(ctx context.Context, steps ...func(context.Context) error) ([]time.Duration, error) {
	delays, err := st.delays(ctx, steps...)
	slices.Sort(delays)
	return delays, err
}

// delays runs steps in turn, and gives the delay of each tuple that was due meanwhile, once all have arrived.
func (st *stream) delays(ctx context.Context, steps ...func(context.Context) error) ([]time.Duration, error) {
	// Tuples that are on their way when the first step begins suffer from it too.
	from := time.Now().Add(-100 * time.Millisecond)
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	to := time.Now()
	if err := st.await(ctx, "every tuple", func() error { return st.ledger.missing(to) }); err != nil {
		return nil, err
	}
	var delays []time.Duration
	st.receiver.Locked(func() { delays = st.ledger.between(from, to) })
	return delays, nil
}

// worstDelay is the longest delay from just before a disturbance until the job has been calm again for a while.
func (st *stream) worstDelay(ctx context.Context, disturb func(context.Context) error) (time.Duration, error) {
	// The first pause lets a stall show, and the second covers the next commit.
	delays, err := st.observe(ctx, disturb, pause(500*time.Millisecond), st.catchUp, pause(1200*time.Millisecond))
	if err != nil {
		return 0, err
	}
	return slices.Max(delays), nil
}

func pause(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error { return harness.Sleep(ctx, d) }
}

package connector

import (
	"context"
	"errors"
	"time"
)

const firstBackOff, longestBackOff = 10 * time.Millisecond, 2 * time.Second

// Outage sits out the failures of another system, and keeps the job's status told of them.
// Only one goroutine at a time may use it.
type Outage struct {
	Context context.Context
	Waiting func(cause error)

	backOff time.Duration
}

// Wait reports a cause, and pauses for twice as long as the last time. It fails only if the task is told to stop.
func (o *Outage) Wait(cause error) error { return o.WaitAtLeast(0, cause) }

// WaitAtLeast is Wait for a system that says when to come back.
func (o *Outage) WaitAtLeast(pause time.Duration, cause error) error {
	if o.Context.Err() == nil {
		o.Waiting(cause)
		o.backOff = min(max(2*o.backOff, firstBackOff), longestBackOff)
		select {
		case <-time.After(max(pause, o.backOff)):
		case <-o.Context.Done():
		}
	}
	return o.Context.Err()
}

// End reports that the system works again.
func (o *Outage) End() {
	if o.backOff > 0 {
		o.backOff = 0
		o.Waiting(nil)
	}
}

// Persist repeats a step until it works, the task is told to stop, or its error is marked by Fail or Pause.
func (o *Outage) Persist(step func() error) error {
	for {
		err := step()
		if err == nil || errors.As(err, new(Failure)) || errors.As(err, new(lasting)) {
			o.End()
			return err
		}
		if err := o.Wait(err); err != nil {
			return err
		}
	}
}

type lasting struct{ error }

func (l lasting) Unwrap() error { return l.error }

// Pause marks an error as one that waiting will not cure, so that Persist returns it and the job pauses.
func Pause(err error) error { return lasting{err} }

package migrate

import (
	"context"
	"sync"
	"time"
)

// broadcast is a condition variable whose waits a context can end. Its user's lock guards it.
type broadcast struct{ next chan struct{} }

func (b *broadcast) signal() {
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

// until releases the lock and waits for signals until a condition holds. It returns with the lock held.
func (b *broadcast) until(ctx context.Context, lock sync.Locker, holds func() bool) error {
	for ctx.Err() == nil && !holds() {
		if b.next == nil {
			b.next = make(chan struct{})
		}
		next := b.next
		lock.Unlock()
		select {
		case <-next:
		case <-ctx.Done():
		}
		lock.Lock()
	}
	return ctx.Err()
}

// Bell wakes one goroutine that has work to look for. Ringing never blocks, and rings that pile up count as one.
type Bell chan struct{}

// NewBell returns a bell that has not been rung.
func NewBell() Bell { return make(Bell, 1) }

// Ring wakes the waiter, now or when it next waits.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Wait returns at a ring or after d, and reports false if ctx has ended.
func (b Bell) Wait(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-b:
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// forever is longer than any wait that matters.
const forever = 24 * time.Hour

func pause(ctx context.Context, d time.Duration) bool { return Bell(nil).Wait(ctx, d) }

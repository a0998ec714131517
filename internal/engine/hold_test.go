package engine

import (
	"testing"
	"time"
)

func TestACombinerHoldsOnlyWhileInputWaitsAndTheDeadlineAllows(t *testing.T) {
	for name, c := range map[string]struct {
		deadline, held time.Duration
		caughtUp, want bool
	}{
		"behind":           {deadline: time.Second, want: true},
		"caught up":        {deadline: time.Second, caughtUp: true},
		"no deadline":      {},
		"a tight deadline": {deadline: 10 * time.Millisecond},
		"held long enough": {deadline: 100 * time.Millisecond, held: 3 * time.Hour},
	} {
		l := newLoop(&Run{Deadline: c.deadline}, true)
		// A turn that begins in an hour keeps the speed of this machine out of it.
		if l.meter.began = uptime() + time.Hour; c.caughtUp {
			l.source.next = time.Now()
		}
		o := &outlet{loop: l, heldSince: l.meter.began - c.held}
		if got := o.mayHold(); got != c.want || got != (o.heldSince != 0) {
			t.Errorf("%s: mayHold is %v, since %v", name, got, o.heldSince)
		}
	}
}

package engine

import "time"

// A combiner whose operator emits promptly may hold rows for this part of the job's deadline, and at most mostHold.
const (
	holdPart = 10
	mostHold = 50 * time.Millisecond
)

// mayHold reports whether a prompt combiner may keep its rows for another turn, to merge more of them. It may only
// while its loop has input waiting, so a job that keeps up pays nothing for it.
func (o *outlet) mayHold() bool {
	l := o.loop
	hold := min(l.owner.Deadline/holdPart, mostHold)
	if hold <= turn || !l.hasInput() {
		o.heldSince = 0
		return false
	}
	if o.heldSince == 0 {
		o.heldSince = l.meter.began
	}
	// The next turn may take as long as this one has.
	if now := uptime(); now-o.heldSince+now-l.meter.began < hold {
		return true
	}
	o.heldSince = 0
	return false
}

// hasInput reports whether the loop's next turn follows at once.
func (l *loop) hasInput() bool {
	if r := l.source; r != nil {
		return r.next.IsZero() && !r.held && !r.finished()
	}
	return l.intake.next < len(l.intake.queue) || !l.inbox.empty()
}

package engine

import (
	"time"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// pace measures what a tuple costs a loop, waiting included, so that batches and queues can be bounded in time.
type pace struct {
	rows int
	// cost is nanoseconds for each tuple, or 0 before the first.
	cost       float64
	spent      time.Duration
	counted    float64
	lastLength int
	excused    time.Duration
}

// spend notes a turn's length. Turns that handled nothing say nothing of a tuple's cost.
func (p *pace) spend(d time.Duration) {
	d, p.excused = d-p.excused, 0
	if p.rows == 0 {
		return
	}
	if p.spent > 5*turn {
		p.spent, p.counted = p.spent/2, p.counted/2
	}
	p.spent, p.counted, p.rows = p.spent+d, p.counted+float64(p.rows), 0
	p.cost = float64(p.spent) / p.counted
}

// excuse counts a hundredth of a write whose cost is mostly fixed. Counted in full, a round trip that is longer than
// a turn would shrink each batch below the last, down to one tuple. This way a saturated sink writes for 100 turns at a time.
func (p *pace) excuse(write time.Duration) { p.excused += write - write/100 }

// within is how many tuples the loop gets through in some time; at least one.
func (p *pace) within(d time.Duration) int {
	if p.cost == 0 {
		return 1
	}
	return int(max(1, min(float64(d)/p.cost, 1<<30)))
}

// batch is how many tuples a source should read next: a turn's worth, reached in steps.
func (p *pace) batch(most int) int {
	if most == 0 {
		most = tuple.BatchRows
	}
	p.lastLength = min(p.within(turn), 4*p.lastLength+1, most)
	return p.lastLength
}

// Waking every node on a path costs tens of microseconds of CPU. A source whose tuples come closer together than
// brisk therefore gathers them, as a network card moderates its interrupts: for gatherRows, or at most gatherTime.
const (
	brisk      = 150 * time.Microsecond
	gatherRows = 40
	gatherTime = time.Millisecond
)

// moderation measures the gap between a source's tuples.
type moderation struct {
	since time.Time
	rows  int
	gap   time.Duration
}

// soonest is when a source that has just caught up should be read again.
func (m *moderation) soonest(now time.Time) time.Time {
	if span := now.Sub(m.since); span >= 20*time.Millisecond {
		m.since, m.rows, m.gap = now, 0, span/time.Duration(m.rows+1)
	}
	if m.gap >= brisk {
		return now
	}
	return now.Add(min(gatherRows*m.gap, gatherTime))
}

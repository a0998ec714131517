package format

import (
	"time"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

const (
	defaultDelay = 5 * time.Second
	// DefaultIdle is how long a silent split holds time back.
	DefaultIdle = time.Minute
	// On endless input, a row this many microseconds ahead of the rest moves time only once the next row agrees.
	leap = int64(12 * time.Hour / time.Microsecond)
	// longestLook is the most silence that one look at a split can vouch for.
	longestLook = 250 * time.Millisecond
)

type clockKind int

const (
	stopped clockKind = iota // time is not needed, or stands still until the input ends
	arrival
	bounded // finite input with max_delay
	live
)

// Clock follows the event time of one split.
type Clock struct {
	// Newest is the latest time that the split is believed to have reached. It is all that must be saved.
	Newest int64

	kind  clockKind
	delay int64
	// suspect is the previous row's time, if that was a leap.
	suspect      int64
	idle, silent time.Duration
	looked       time.Time
}

// NewClock returns a clock that has seen no row.
func (t *Timing) NewClock(needed, finite bool) Clock {
	c := Clock{Newest: tuple.StartOfTime, suspect: tuple.StartOfTime, delay: defaultDelay.Microseconds(), idle: DefaultIdle}
	switch {
	case !needed:
		return c
	case t.keys == nil:
		c.kind, c.delay = arrival, 0
		return c
	case !finite:
		c.kind = live
	case t.keys.MaxDelay != nil:
		c.kind = bounded
	}
	if t.keys.MaxDelay != nil {
		c.delay = time.Duration(*t.keys.MaxDelay).Microseconds()
	}
	if t.keys.Idle != nil {
		c.idle = time.Duration(*t.keys.Idle)
	}
	return c
}

// FollowsRows reports whether the watermark depends on the order in which rows are read.
func (c *Clock) FollowsRows() bool { return c.kind >= bounded }

// Arrive returns the time of rows that arrive now. It never goes back, even if the host's clock does.
func (c *Clock) Arrive() int64 {
	c.Newest = max(c.Newest, time.Now().UnixMicro())
	return c.Newest
}

// Observe takes the times of rows, in their order.
func (c *Clock) Observe(times []uint64) {
	c.silent, c.looked = 0, time.Time{}
	if !c.FollowsRows() {
		return
	}
	now := time.Now().UnixMicro()
	for _, word := range times {
		t, believed := int64(word), c.Newest
		if believed == tuple.StartOfTime {
			believed = now
		}
		if c.kind == live && t > believed+leap {
			t, c.suspect = min(t, c.suspect), t
		} else {
			c.suspect = tuple.StartOfTime
		}
		c.Newest = max(c.Newest, t)
	}
}

// Silent notes that the split was looked at and had nothing new. A long gap between two looks means that the
// reader was held up, not the input, so it does not count.
func (c *Clock) Silent(now time.Time) {
	if gap := now.Sub(c.looked); gap <= longestLook {
		c.silent += gap
	}
	c.looked = now
}

// Idle reports whether the split has been silent for long enough to stop holding time back.
func (c *Clock) Idle() bool { return c.kind == live && c.silent >= c.idle }

// Watermark is how far the split's time has come. On endless input it never passes the host's clock.
func (c *Clock) Watermark() int64 {
	switch {
	case c.kind == arrival:
		return c.Arrive()
	case c.kind == stopped || c.Newest == tuple.StartOfTime:
		return tuple.StartOfTime
	case c.kind == live:
		return min(c.Newest, time.Now().UnixMicro()) - c.delay
	}
	return c.Newest - c.delay
}

// Least is the watermark of several splits: the least of those that are not idle or, if all are, the greatest.
func Least(clocks []*Clock) (watermark int64, idle bool) {
	least, greatest, idle := tuple.EndOfTime, tuple.StartOfTime, true
	for _, c := range clocks {
		watermark := c.Watermark()
		if greatest = max(greatest, watermark); !c.Idle() {
			least, idle = min(least, watermark), false
		}
	}
	return min(least, greatest), idle
}

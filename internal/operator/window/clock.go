package window

import (
	"time"
	_ "time/tzdata" // Zones must work on a host that has no database of them.
)

const (
	hour = int64(time.Hour / time.Microsecond)
	day  = 24 * hour
)

// Clock converts between instants and grid time. The zero Clock is UTC. One goroutine uses each copy.
//
// In a zone, grid time is the furthest that the wall clock has come: it jumps when the clock goes forward, and stands
// still while an hour is repeated. So a day runs from midnight to midnight, whether that takes 23 hours or 25.
type Clock struct {
	zone *time.Location
	period
}

// period is a stretch of instants with one offset. Before it, the wall clock had come as far as reached.
type period struct{ from, to, offset, reached int64 }

// NewClock returns the clock of a grid in a zone, which may be nil.
// Windows that start every hour, or evenly within one, stay on the wall clock's marks when it is put forward or back.
// They follow elapsed time, so that a repeated hour has windows of its own.
func NewClock(zone *time.Location, grid Grid) Clock {
	switch {
	case zone == nil:
		return Clock{}
	case hour%grid.Slide == 0:
		return Clock{offset: offsetAt(time.Date(2025, time.January, 1, 0, 0, 0, 0, zone))}
	}
	return Clock{zone: zone}
}

func offsetAt(t time.Time) int64 {
	_, seconds := t.Zone()
	return int64(seconds) * 1e6
}

func (c *Clock) enter(instant int64) {
	t := time.UnixMicro(instant).In(c.zone)
	from, to := t.ZoneBounds()
	c.period = period{from: -4 * Horizon, to: 4 * Horizon, offset: offsetAt(t), reached: -4 * Horizon}
	if !from.IsZero() {
		c.from = from.UnixMicro()
		c.reached = c.from - 1 + offsetAt(from.Add(-time.Microsecond))
	}
	if !to.IsZero() {
		c.to = to.UnixMicro()
	}
	if c.to <= instant {
		// Past a zone's listed changes, ZoneBounds ends a leap year a day early.
		c.to = Floor(instant, day) + day
	}
}

// GridTime converts an instant. It never decreases as the instant grows.
func (c *Clock) GridTime(instant int64) int64 {
	if c.zone == nil {
		return instant + c.offset
	}
	return c.wall(instant)
}

// Reached is the grid time up to which a watermark closes windows.
func (c *Clock) Reached(watermark int64) int64 { return c.GridTime(Clamp(watermark)) }

func (c *Clock) wall(instant int64) int64 {
	if instant < c.from || instant >= c.to {
		c.enter(instant)
	}
	return max(instant+c.offset, c.reached)
}

// Instant is the first instant whose grid time is at least t.
func (c *Clock) Instant(t int64) int64 {
	if c.zone == nil {
		return t - c.offset
	}
	for instant := t - day; ; instant = c.to {
		c.wall(instant)
		if t-c.offset < c.to {
			return max(t-c.offset, instant)
		}
	}
}

// Package window divides time into windows, and those into the panes that overlapping windows share.
// It works in grid time: microseconds on an axis where all windows are equally long, which a Clock converts to.
package window

import (
	"fmt"
	"time"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Horizon bounds event times, in microseconds either side of 1970, so that no arithmetic on them overflows.
const Horizon = 1 << 60

// Holds reports whether a cell is an event time within the horizon.
func Holds(kind tuple.Kind, word uint64) bool { return kind == tuple.Time && word+Horizon <= 2*Horizon }

// Timeless is the cause of rejecting a row for which Holds is false.
const Timeless = "the event time is missing, or over 36,000 years from 1970; check the source's time.format"

// Late is the cause of rejecting a row whose last window ended at an instant.
func Late(end int64) string {
	return fmt.Sprintf("late: its window, which ended at %s, was already emitted; raise the source's time.max_delay",
		time.UnixMicro(end).UTC().Format(time.RFC3339Nano))
}

// Grid is the windows of one size that start at each multiple of the slide.
type Grid struct {
	Size, Slide int64
	// Pane is the longest span that no window starts or ends within.
	Pane int64
}

// NewGrid returns a grid. The slide is at most the size.
func NewGrid(size, slide int64) Grid {
	pane := slide
	for rest := size % slide; rest != 0; {
		pane, rest = rest, pane%rest
	}
	return Grid{Size: size, Slide: slide, Pane: pane}
}

// Floor rounds t down to a multiple of step, before 1970 too.
func Floor(t, step int64) int64 {
	rest := t % step
	if rest < 0 {
		rest += step
	}
	return t - rest
}

// FirstEnd is the end of the first window that holds t.
func (g Grid) FirstEnd(t int64) int64 { return Floor(t-g.Size, g.Slide) + g.Slide + g.Size }

// LastEnd is the end of the last window that holds t.
func (g Grid) LastEnd(t int64) int64 { return Floor(t, g.Slide) + g.Size }

// Confine brings an event time within the horizon.
func Confine(t int64) int64 { return min(max(t, -Horizon), Horizon) }

// Clamp brings a watermark near enough to compute with. The ends of time stay beyond every window.
func Clamp(watermark int64) int64 { return min(max(watermark, -2*Horizon), 2*Horizon) }

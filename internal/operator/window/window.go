// Package window divides time into windows, and those into the panes that overlapping windows share.
// It works in grid time: microseconds on an axis where all windows are equally long, which a Clock converts to.
package window

// Horizon bounds event times, in microseconds either side of 1970, so that no arithmetic on them overflows.
const Horizon = 1 << 60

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

// Clamp brings a watermark near enough to compute with. The ends of time stay beyond every window.
func Clamp(watermark int64) int64 { return min(max(watermark, -2*Horizon), 2*Horizon) }

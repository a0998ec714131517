package grouping

import (
	"slices"

	"github.com/thalweg-io/thalweg/internal/operator/fold"
	"github.com/thalweg-io/thalweg/internal/operator/keyed"
	"github.com/thalweg-io/thalweg/internal/operator/window"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// windows is the aggregate over tumbling or sliding windows. Each shard has a table of groups for each pane.
// A pane never changes once a window that holds it is emitted: later rows go to a table of stragglers beside it.
type windows struct {
	*intake
	out   *output
	grid  window.Grid
	clock window.Clock

	recent []openPane
	// ends holds the end of each shard's next window, during Advance. None is before nextEnd.
	ends    []int64
	nextEnd int64
	slider  *slider
}

// openPane remembers where a shard's last row went, since the next most likely goes there too.
type openPane struct {
	start int64
	table *state.Table
}

func (p *openPane) holds(t, length int64) bool {
	return uint64(t-p.start) < uint64(length) && p.table != nil
}

func newWindows(in *intake, out *output, layout []fold.Spec) *windows {
	def, shards := in.def, len(in.env.Shards)
	return &windows{
		intake: in, out: out, grid: def.Grid, clock: window.NewClock(def.Zone, def.Grid),
		recent: make([]openPane, shards), ends: make([]int64, shards), nextEnd: tuple.StartOfTime,
		slider: newSlider(def.specs(), layout, shards, def.Grid.Size/def.Grid.Pane),
	}
}

func (w *windows) Process(b *tuple.Batch) {
	for _, row := range w.take(b) {
		t, i := int64(w.times[row]), w.shardIndex(row)
		if !b.Partial {
			t = w.clock.GridTime(t)
		}
		if w.recent[i].holds(t, w.grid.Pane) || w.open(i, t) {
			w.place(row, w.env.Shards[i], w.recent[i].table)
		} else {
			w.rejectLate(row, w.clock.Instant(w.grid.LastEnd(t)))
		}
	}
	w.locate()
	w.fold()
}

// emitted is the grid time up to which a shard's windows are closed.
func (w *windows) emitted(shard *state.Shard) int64 {
	return w.clock.Reached(shard.Watermark)
}

// open finds a shard's table for a time, and reports false if all the windows of that time are closed.
func (w *windows) open(i int, t int64) bool {
	shard := w.env.Shards[i]
	emitted := w.emitted(shard)
	if w.grid.LastEnd(t) <= emitted {
		return false
	}
	id, end := groupsAt(window.Floor(t, w.grid.Pane)), w.grid.FirstEnd(t)
	if end <= emitted {
		id.Part, end = partStragglers, w.grid.FirstEnd(emitted)
	}
	w.recent[i], w.nextEnd = openPane{id.Time, shard.Table(id)}, min(w.nextEnd, end)
	return true
}

// endAfter is the end of a shard's first window that has rows and ends after t, or EndOfTime.
func (w *windows) endAfter(shard *state.Shard, t int64) int64 {
	pane := min(keyed.Oldest(partGroups, shard), keyed.Oldest(partStragglers, shard))
	if pane == tuple.EndOfTime {
		return pane
	}
	return w.grid.FirstEnd(max(pane, t))
}

func (w *windows) Advance(watermark int64) {
	now := w.clock.Reached(watermark)
	if now < w.nextEnd {
		return
	}
	clear(w.recent)
	for i, shard := range w.env.Shards {
		if w.ends[i] = tuple.EndOfTime; shard != nil {
			w.ends[i] = w.endAfter(shard, w.emitted(shard))
		}
	}
	for w.nextEnd = slices.Min(w.ends); w.nextEnd <= now; w.nextEnd = slices.Min(w.ends) {
		for i, end := range w.ends {
			if end == w.nextEnd {
				w.fire(i, end)
				w.ends[i] = w.endAfter(w.env.Shards[i], end)
			}
		}
	}
	w.out.flush()
}

// fire emits one window of one shard, and drops the panes that no later window holds.
func (w *windows) fire(i int, end int64) {
	shard, start := w.env.Shards[i], end-w.grid.Size
	from, to := w.clock.Instant(start), w.clock.Instant(end)
	emit := func(g *fold.Group) { w.out.addWindow(g, from, to) }
	if w.grid.Slide == w.grid.Size {
		for g := range fold.Groups(shard, shard.Lookup(groupsAt(start))) {
			emit(g)
		}
	} else {
		w.slider.slide(i, shard, start, end, emit)
	}
	for _, part := range [...]uint16{partGroups, partStragglers} {
		for pane := keyed.Oldest(part, shard); pane < start+w.grid.Slide; pane = keyed.Oldest(part, shard) {
			dropGroups(shard, state.TableID{Part: part, Time: pane})
		}
	}
	if keyed.Oldest(partGroups, shard) >= end && keyed.Oldest(partStragglers, shard) >= end {
		w.slider.forget(i)
	}
}

package engine

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// TapTupleLimit is the size past which a tapped tuple is only measured, as writing it out would hold its task up.
const TapTupleLimit = 64 << 10

// tapBacklog is how many tuples wait for a tap's reader before further ones are passed over.
const tapBacklog = 256

// Tapped is one tuple of a sample.
type Tapped struct {
	Task int
	At   time.Time
	// JSON is nil for a tuple past TapTupleLimit, whose size is then Omitted.
	JSON    []byte
	Omitted int
}

// Taps holds the taps on one job's tasks on a node. It outlasts the job's runs, so a tap goes on across moves.
type Taps struct {
	changing sync.Mutex
	// open is nil while there is none. Loading it is all that a batch then pays.
	open atomic.Pointer[[]*tap]
}

type tap struct {
	vertex string
	rate   int
	tuples chan Tapped

	mu sync.Mutex
	// spent is, for each task, the time up to which it has used its share of the rate.
	spent map[int]time.Time
}

// Open samples a vertex's output, or a sink's input, at up to rate tuples a second from all of its tasks on all nodes.
func (ts *Taps) Open(vertex string, rate int) (tuples <-chan Tapped, end func()) {
	opened := &tap{vertex: vertex, rate: rate, tuples: make(chan Tapped, tapBacklog), spent: map[int]time.Time{}}
	ts.change(func(taps []*tap) []*tap { return append(taps, opened) })
	return opened.tuples, func() {
		ts.change(func(taps []*tap) []*tap { return slices.DeleteFunc(taps, func(t *tap) bool { return t == opened }) })
	}
}

func (ts *Taps) change(edit func([]*tap) []*tap) {
	ts.changing.Lock()
	defer ts.changing.Unlock()
	if taps := edit(slices.Clone(ts.list())); len(taps) > 0 {
		ts.open.Store(&taps)
	} else {
		ts.open.Store(nil)
	}
}

func (ts *Taps) list() []*tap {
	if ts != nil {
		if taps := ts.open.Load(); taps != nil {
			return *taps
		}
	}
	return nil
}

// offer shows the taps a batch that the task emits or, if it is a sink's, receives. It never waits.
func (t *task) offer(b *tuple.Batch) {
	for _, tap := range t.loop.owner.Taps.list() {
		if tap.vertex == t.vertex.Name {
			tap.sample(t, b)
		}
	}
}

func (tap *tap) sample(t *task, b *tuple.Batch) {
	now := time.Now()
	rows := tap.allow(t, now, min(b.Len, cap(tap.tuples)-len(tap.tuples)))
	if rows == 0 {
		return
	}
	writer := format.NewRowWriter(t.vertex.shown())
	for i := range rows {
		row, tapped := i*b.Len/rows, Tapped{Task: t.index, At: now}
		if size := rowBytes(b, row); size > TapTupleLimit {
			tapped.Omitted = int(size)
		} else {
			tapped.JSON = writer.Append(nil, b, row)
		}
		select {
		case tap.tuples <- tapped:
		default:
		}
	}
}

// allow returns how many of some rows fit a task's share of the rate. A task may save up a second's worth.
func (tap *tap) allow(t *task, now time.Time, rows int) int {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	each := time.Duration(len(t.layout.Tasks)) * time.Second / time.Duration(tap.rate)
	spent := later(tap.spent[t.index], now.Add(-max(each, time.Second)))
	rows = max(0, min(rows, int(now.Sub(spent)/each)))
	tap.spent[t.index] = spent.Add(time.Duration(rows) * each)
	return rows
}

// shown is the layout of what a tap on the vertex sees.
func (v *Vertex) shown() tuple.Schema {
	switch {
	case v.Source != nil:
		return v.Source.Out.Schema
	case v.Operator != nil:
		return v.Operator.Out.Schema
	}
	return v.In.Schema
}

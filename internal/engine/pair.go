package engine

import (
	"sync/atomic"

	"github.com/thalweg-io/thalweg/internal/operator"
)

// pairing is what an intake knows beyond the usual if its task tells two inputs apart.
type pairing struct {
	// loading is set while the task puts the first input's tuples off.
	loading bool
	misses  atomic.Int64
}

// followLookup tells a task whose time is its first input's how far both have come, and reports whether it is idle.
func (x *intake) followLookup(lookup operator.Lookup) (idle bool) {
	firsts := 0
	for x.inputs[firsts].side == 0 {
		firsts++
	}
	first, idle := (&frontier{x.frontier.inputs[:firsts]}).merge()
	second, _ := (&frontier{x.frontier.inputs[firsts:]}).merge()
	head := x.loop.tasks[0]
	caller := x.loop.meter.charge(&head.meter.busy)
	x.loading = lookup.Reach(first, second)
	x.loop.meter.charge(caller)
	head.passWatermark()
	return idle && !x.loading
}

// withholds reports whether an input gets no credit for now, so that few of its tuples have to wait in the shards.
// It gets some whenever the other input has brought a barrier, since its own is behind those tuples.
func (x *intake) withholds(in *input) bool {
	return x.loading && x.aligned == 0 && x.loop.tasks[0].vertex.Edges[in.side].Yields
}

func (x *intake) countMisses() {
	if pair, paired := x.loop.tasks[0].operator.(operator.Pair); paired {
		x.misses.Store(pair.Misses())
	}
}

// misses counts the tuples that a join has found no partner for. Any goroutine may call it.
func (t *task) misses() int64 {
	if t.loop.intake == nil || t != t.loop.tasks[0] {
		return 0
	}
	return t.loop.intake.misses.Load()
}

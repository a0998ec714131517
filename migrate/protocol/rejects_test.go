package protocol_test

import (
	"bytes"
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// Some jobs have a store of rejects after their sink, and their counters refuse a few tuples. As in package engine,
// a counter reads the committed store ahead of a Replay barrier, and the store lets go of the same rejects at it.
const store = sink + 1

func withStore(p protocol.Program) protocol.Program {
	p.Demands = append(p.Demands, cluster.Demand{Name: "_rejects", Inputs: []int{counter}, Shards: 1, Limit: 1})
	return p
}

// refuses picks the tuples that are rejected. Half of them fail again in a replay.
func (t *task) refuses(tuple byte, replayed bool) bool {
	return len(t.Placement) > store && tuple%4 == 1 && (!replayed || tuple%8 == 1)
}

// replay feeds a counter its share of the rejects, and reports false while it cannot read them.
func (t *task) replay(b barrier) bool {
	j, n := t.part.Job, t.part.node
	if j.Barrier == nil || j.Barrier.Point != b.point {
		return false
	}
	var kept chunk
	id := j.RejectsShard()
	if len(j.Held.Of(id)) > 0 && !slices.ContainsFunc(j.Sources(id), func(name string) bool {
		from := n.w.node(name)
		kept, _ = from.disk.find(id, j.Committed)
		return from.awake() && n.w.joined(n.at, from.at) && from.disk.holds(id, j.Committed)
	}) {
		return false
	}
	for tuple := range byte(splits * perSplit) {
		if kept.value.seen&(1<<tuple) != 0 && t.shardOf(tuple) >= 0 {
			t.count(tuple, true)
		}
	}
	return true
}

// settle ends the store's epoch.
func (t *task) settle(kind cluster.BarrierKind) {
	v := &t.shards[0].value
	if kind == cluster.Purge || kind == cluster.Replay && t.part.node.w.plant != keptTwice {
		*v = value{}
	}
	for _, tuple := range t.refused {
		v.count, v.seen = v.count+1, v.seen|1<<tuple
	}
	t.refused = nil
}

func (w *world) sweep() {
	if c, _ := w.view().Sweep([]cluster.BarrierKind{cluster.Replay, cluster.Replay, cluster.Purge}[w.IntN(3)]); c != nil {
		_ = w.apply(*c)
	}
}

// checkRejects follows the store through a change of the record. Only a purge that was asked for may lose a tuple.
func (w *world) checkRejects(old, j *protocol.Job) {
	if old == nil || len(j.Run.Placement) <= store {
		return
	}
	committed := old.Committed != j.Committed
	if old.RejectsShard() != j.RejectsShard() || committed && old.Barrier.Kind == cluster.Purge {
		require(old.Sweep != nil && old.Sweep.Kind == cluster.Purge && j.Sweep == nil, "rejects were purged unasked")
		w.purged, w.kept = w.purged|w.kept, 0
	}
	if committed {
		v := w.cuts[cutID{j.RejectsShard(), j.Committed}].value
		w.kept = v.seen
		require(w.kept&w.purged == 0, "a purged reject is back")
		compare("store", v.seen, v.seen, v.count)
		require(j.Rejected == int64(v.count), "the record counts %d rejects, and the store %d", j.Rejected, v.count)
	}
}

// checkSweepFirst requires that no new input overtakes a replay, unless that waits for the program of an update.
func checkSweepFirst(j *protocol.Job, c *protocol.Command) {
	updating := j.Move != nil && !bytes.Equal(j.Move.Run.Program.Spec, j.Run.Program.Spec)
	require(c.Ask == nil || c.Ask.Kind != cluster.Plain || j.Sweep == nil || updating, "an epoch went ahead of a sweep")
}

package protocol

import (
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/policy"
)

// confirmed lists the nodes that say they have a shard. Only answers to the present record count:
// since an older one, the node may have been told to delete it.
func (l *Leader) confirmed(v View, id cluster.ShardID, set func(Report) cluster.ShardSet) []string {
	return slices.DeleteFunc(v.Job.Recipients(id), func(node string) bool {
		r := l.report(v, node)
		return r.Version != v.Job.Version || !set(r).Has(id)
	})
}

// durable returns the copies that have the epoch in flight, if every shard has enough of them.
func (l *Leader) durable(v View) (cluster.Copies, bool) {
	// Until a new leader has counted the live nodes, it cannot say how many copies are enough.
	if v.counting() {
		return nil, false
	}
	j, held := v.Job, cluster.Copies{}
	for id := range j.Run.Placement.Shards {
		have := l.confirmed(v, id, func(r Report) cluster.ShardSet { return r.HoldsBarrier })
		enough := l.cluster.Enough(have)
		for _, node := range j.Want.Of(id) {
			if slices.Contains(have, node) || !v.up(node) || l.cluster.Full[node] || l.filling(v, id, node) {
				continue
			}
			if !enough && l.reached(v, l.cutAt.Add(stuckCopy)) {
				l.shunned[node] = v.Now.Add(shunTime)
			}
			if !l.reached(v, l.cutAt.Add(slowCopy)) {
				return nil, false
			}
		}
		if !enough {
			return nil, false
		}
		if wanted := j.wanted(id, have); l.cluster.Enough(wanted) {
			have = wanted
		}
		held.Set(id, have)
	}
	return held, true
}

// filling reports whether a copy has yet to fetch the committed state. Such a one is not slow.
func (l *Leader) filling(v View, id cluster.ShardID, node string) bool {
	j, r := v.Job, l.report(v, node)
	if len(j.Held.Of(id)) == 0 {
		return false
	}
	if r.Committed == j.Committed {
		return !r.Holds.Has(id)
	}
	return !j.Held.Has(id, node)
}

// wanted narrows a shard's copies to those that should stay. The others are let go once these are enough.
func (j *Job) wanted(id cluster.ShardID, have []string) []string {
	return slices.DeleteFunc(slices.Clone(have), func(node string) bool { return !j.Want.Has(id, node) })
}

// holds reports whether a node is alive and has a shard's committed state, as far as the leader can tell.
func (l *Leader) holds(v View, id cluster.ShardID, node string) bool {
	j, r := v.Job, l.report(v, node)
	switch {
	case r.Version == j.Version:
		return r.Holds.Has(id)
	case r.Committed == j.Committed && !r.Holds.Has(id):
		// Forgetting this at each change of the record would have a job start and wait by turns.
		return false
	}
	return v.up(node) && j.Held.Has(id, node)
}

// holders lists the nodes that hold each shard.
func (l *Leader) holders(v View) cluster.Copies {
	holders := cluster.Copies{}
	for id := range v.Job.Held.All {
		holders.Set(id, slices.DeleteFunc(v.Job.Recipients(id), func(node string) bool { return !l.holds(v, id, node) }))
	}
	return holders
}

// copyPlan is all that the choice of copies depends on. Epochs are not part of it.
type copyPlan struct {
	cluster policy.Snapshot
	record  copyInputs
}

type copyInputs struct {
	run, generations uint32
	moving           bool
	states           cluster.StateID
	recopies         uint64
}

// copy keeps the wanted copies on live nodes and, while no epoch does it, records those that have caught up.
func (l *Leader) copy(v View) *Command {
	j := v.Job
	if j.Attempt == 0 || j.Phase == Pending || v.unsure() {
		return nil
	}
	inputs := copyInputs{j.Run.Generation, j.Generations, j.Move != nil, j.States, j.Recopies}
	if l.planned.record != inputs || !l.planned.cluster.SameNodes(l.cluster) {
		if want := v.chooseCopies(l.cluster, j.placements(), nil); !want.Equal(j.Want) {
			return &Command{Copy: &Copy{Want: want}}
		}
		l.planned = copyPlan{l.cluster, inputs}
	}
	if j.Phase == Running || j.Export != nil {
		return nil
	}
	held := cluster.Copies{}
	for id, before := range j.Held.All {
		have := l.confirmed(v, id, func(r Report) cluster.ShardSet { return r.Holds })
		// A copy on a node that is down stays good while nothing commits, so a lone one does not replace it.
		if wanted := j.wanted(id, have); len(wanted) >= policy.CopyCount && l.cluster.Enough(wanted) {
			held.Set(id, j.wanted(id, slices.Concat(before, have)))
		} else {
			held.Set(id, slices.Concat(before, have))
		}
	}
	if held.Equal(j.Held) {
		return nil
	}
	return &Command{Copy: &Copy{Held: held}}
}

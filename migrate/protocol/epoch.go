package protocol

import (
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/policy"
)

// epoch asks for a barrier when one is due, and commits it when it is safe.
func (l *Leader) epoch(v View) *Command {
	j := v.Job
	switch {
	case j.Barrier != nil:
		return l.commit(v)
	case j.Phase != Running || j.Closing != "":
		return nil
	case !l.all(v, j.Run, func(r RunReport) bool { return r.Running }):
		return nil
	case j.Goal != Running:
		return j.ask(cluster.Halt)
	}
	hurried := !l.all(v, j.Run, func(r RunReport) bool { return !r.Hurry })
	if l.wantsEpoch || hurried && l.current(v, j.Run) || l.reached(v, l.due) {
		return j.ask(cluster.Plain)
	}
	return nil
}

func (j *Job) ask(kind cluster.BarrierKind) *Command {
	return &Command{Ask: &Barrier{Point: j.nextPoint(), Kind: kind}}
}

// current reports whether a run's nodes have all answered the present record.
func (l *Leader) current(v View, run Run) bool {
	for node := range run.Boots {
		if l.report(v, node).Version != v.Job.Version {
			return false
		}
	}
	return true
}

func (l *Leader) commit(v View) *Command {
	j := v.Job
	commit := &Commit{Point: j.Barrier.Point, Ended: true}
	for _, r := range l.runReports(v, j.Run) {
		if r.Cut != commit.Point {
			return nil
		}
		commit.Ended = commit.Ended && r.Ended
		commit.Rejected += r.Rejected
	}
	if j.Switching() {
		// Until the new run has opened every task, the old one must remain what a recovery goes back to.
		for _, r := range l.runReports(v, j.Move.Run) {
			if !r.Running {
				return nil
			}
			commit.Bytes += r.Received
			commit.Pause = max(commit.Pause, r.Pause)
		}
	}
	if l.cutAt.IsZero() {
		l.cutAt = v.Now
	}
	held, safe := l.durable(v)
	if !safe {
		return nil
	}
	if !held.Equal(j.Held) {
		commit.Held = held
	}
	return &Command{Commit: commit}
}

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
	j, snapshot, held := v.Job, l.snapshot(v), cluster.Copies{}
	for name := range v.Peers {
		// Until a new leader has counted the live nodes, it cannot say how many copies are enough.
		if v.unknown(name) {
			return nil, false
		}
	}
	for id := range j.Run.Placement.Shards {
		have := l.confirmed(v, id, func(r Report) cluster.ShardSet { return r.HoldsBarrier })
		enough := snapshot.Enough(have)
		for _, node := range j.Want.Of(id) {
			if slices.Contains(have, node) || !v.up(node) || snapshot.Full[node] {
				continue
			}
			// A copy that is still being filled is not slow.
			if r := l.report(v, node); !j.Held.Has(id, node) && len(j.Held.Of(id)) > 0 &&
				(r.Committed != j.Committed || !r.Holds.Has(id)) {
				continue
			}
			if !enough && l.reached(v, l.cutAt.Add(stuckCopy)) {
				l.shunned[node] = v.Now.Add(shunTime)
			}
			enough = enough && l.reached(v, l.cutAt.Add(slowCopy))
		}
		if !enough {
			return nil, false
		}
		held.Set(id, j.settled(id, have))
	}
	return held, true
}

// settled lets go of a shard's old copies once all the wanted ones have it.
func (j *Job) settled(id cluster.ShardID, have []string) []string {
	want := j.Want.Of(id)
	if len(want) == 0 || slices.ContainsFunc(want, func(node string) bool { return !slices.Contains(have, node) }) {
		return have
	}
	return want
}

// holders lists the live nodes that have each shard's committed state, as far as the leader can tell.
func (l *Leader) holders(v View) cluster.Copies {
	j, holders := v.Job, cluster.Copies{}
	for id, held := range j.Held.All {
		holders.Set(id, slices.DeleteFunc(j.Recipients(id), func(node string) bool {
			if r := l.report(v, node); r.Version == j.Version {
				return !r.Holds.Has(id)
			}
			return !v.up(node) || !slices.Contains(held, node)
		}))
	}
	return holders
}

// copy keeps the wanted copies on live nodes and, while no epoch does it, records those that have caught up.
func (l *Leader) copy(v View) *Command {
	j := v.Job
	if j.Attempt == 0 || j.Phase == Waiting || j.Phase == Pending || slices.ContainsFunc(j.Nodes(), v.unknown) {
		return nil
	}
	snapshot := l.snapshot(v)
	if want := policy.Copies(snapshot, j.placements(), j.Held, j.Want); !want.Equal(j.Want) {
		return &Command{Copy: &Copy{Want: want}}
	}
	if j.Phase == Running || j.Export != nil {
		return nil
	}
	held := cluster.Copies{}
	for id, before := range j.Held.All {
		have := l.confirmed(v, id, func(r Report) cluster.ShardSet { return r.Holds })
		if settled := j.settled(id, have); slices.Equal(settled, j.Want.Of(id)) && snapshot.Enough(settled) {
			held.Set(id, settled)
		} else {
			held.Set(id, slices.Concat(before, have))
		}
	}
	if held.Equal(j.Held) {
		return nil
	}
	return &Command{Copy: &Copy{Held: held}}
}

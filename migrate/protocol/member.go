package protocol

import (
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// Member is one boot of one node, with the newest record that it has of a job. It says what the node must do.
type Member struct {
	Node string
	Boot uint64
	Job  *Job
}

// Learn takes a record, and reports whether it is news.
func (m *Member) Learn(job *Job) bool {
	if m.Job != nil && job.Version <= m.Job.Version {
		return false
	}
	m.Job = job
	return true
}

// Runs lists the runs that should have tasks here: the current one, then the move's. All others must stop.
func (m *Member) Runs() []Run {
	var runs []Run
	if m.Job.Phase == Running {
		runs = append(runs, m.Job.Run)
	}
	if m.Job.Move != nil {
		runs = append(runs, m.Job.Move.Run)
	}
	return slices.DeleteFunc(runs, func(r Run) bool { return r.Boots[m.Node] != m.Boot })
}

// Beginning says what state a task's shard starts from.
type Beginning int

const (
	// NotYet holds a run's task back: its run is over, or waits for the switch.
	NotYet Beginning = iota
	// Unborn shards have never committed. They start empty, or from the job's savepoint.
	Unborn
	// AtPoint shards start from exactly the point given.
	AtPoint
)

// Begin says how the run of a generation gets a shard. switched is the Switch barrier that the shard has been cut
// at, if the node knows of one: that news travels with the tuples, and may overtake the record.
func (m *Member) Begin(generation uint32, id cluster.ShardID, switched cluster.Point) (Beginning, cluster.Point) {
	j := m.Job
	switch {
	case j.Phase == Running && j.Run.Generation == generation:
		if len(j.Held.Of(id)) == 0 {
			return Unborn, cluster.Point{}
		}
		return AtPoint, j.Committed
	case j.Move == nil || j.Move.Run.Generation != generation:
		return NotYet, cluster.Point{}
	case !j.Switching() && (switched.Attempt != j.Attempt || !switched.After(j.Committed)):
		return NotYet, cluster.Point{}
	case !slices.ContainsFunc(j.Run.Placement, func(l cluster.Layout) bool { return l.State == id.State }):
		return Unborn, cluster.Point{}
	case j.Switching():
		return AtPoint, j.Barrier.Point
	}
	return AtPoint, switched
}

// Keeps reports whether a shard belongs on this node's disk. One that does not may be deleted.
func (m *Member) Keeps(id cluster.ShardID) bool {
	return m.Job.Held.Has(id, m.Node) || m.Job.Want.Has(id, m.Node)
}

// StandsBy reports whether a shard belongs in this node's memory.
func (m *Member) StandsBy(id cluster.ShardID) bool {
	return !m.Job.Phase.AtRest() && m.Job.Want.Has(id, m.Node)
}

// Accepts reports whether a delta may be stored. Work from an earlier attempt is refused.
func (m *Member) Accepts(id cluster.ShardID, point cluster.Point) bool {
	return point.Attempt >= m.Job.Attempt && m.Keeps(id)
}

// Lacks reports whether the node should fetch a shard's committed state.
func (m *Member) Lacks(id cluster.ShardID, onDisk func(cluster.ShardID, cluster.Point) bool) bool {
	return m.Keeps(id) && len(m.Job.Held.Of(id)) > 0 && !onDisk(id, m.Job.Committed)
}

// Report starts a report with what the node's disk and memory hold. The caller adds what its tasks have done.
func (m *Member) Report(onDisk, inMemory func(cluster.ShardID, cluster.Point) bool) Report {
	j := m.Job
	r := Report{
		Incarnation: j.Incarnation, Version: j.Version, Attempt: j.Attempt, Boot: m.Boot, Committed: j.Committed,
		Holds: cluster.ShardSet{}, HoldsBarrier: cluster.ShardSet{}, Standbys: cluster.ShardSet{},
	}
	for id := range j.Run.Placement.Shards {
		if !m.Keeps(id) {
			continue
		}
		if onDisk(id, j.Committed) {
			r.Holds.Add(id)
		}
		if j.Barrier != nil && onDisk(id, j.Barrier.Point) {
			r.HoldsBarrier.Add(id)
		}
		if j.Move != nil && inMemory(id, j.Committed) {
			r.Standbys.Add(id)
		}
	}
	return r
}

// Report is the whole of one node's situation in one job.
type Report struct {
	Incarnation uint64
	// Version, Attempt and Committed are those of the record that the report answers.
	Attempt   uint32
	Version   uint64
	Committed cluster.Point
	Boot      uint64

	// Holds and HoldsBarrier are the shards synced to disk at the committed point and at the barrier in flight.
	Holds, HoldsBarrier cluster.ShardSet
	// Standbys are the shards that are up to date in memory; it is filled only during a move.
	Standbys cluster.ShardSet
	// DiskError is why the node cannot write copies, if it cannot.
	DiskError string
	// Problem is why the node cannot go on with the job at all, if it cannot.
	Problem string

	Runs     []RunReport
	Exported *Outcome
	// Flows counts each vertex's tuples on this node, in this attempt.
	Flows map[string]cluster.Flow
}

// RunReport is what one run's tasks on one node have done.
type RunReport struct {
	Generation uint32
	// Linked is set once the links are open, and Running once every task has its shards and has opened.
	Linked, Running bool
	// Cut is the last barrier that every task has passed; Ended says that all input had ended before it,
	// and Rejected counts the rejects kept here up to it.
	Cut      cluster.Point
	Ended    bool
	Rejected int64
	// Published is the last epoch whose output has all been published.
	Published uint64
	// Hurry asks for a barrier before the interval is over.
	Hurry bool
	// Broken names a node to which a link broke.
	Broken string
	// Problem is an error that ended a task; Fatal ones fail the job, and the others pause it.
	Problem string
	Fatal   bool
	// Waiting is why a source cannot read, or a sink write, at present.
	Waiting string
	// Received is the size of the shards that the run took over from other nodes, and Pause how long it took to.
	Received int64
	Pause    time.Duration
	// Loads counts the tuples sent to each shard since the run began.
	Loads cluster.Loads
}

func (r Report) run(generation uint32) RunReport {
	for _, run := range r.Runs {
		if run.Generation == generation {
			return run
		}
	}
	return RunReport{}
}

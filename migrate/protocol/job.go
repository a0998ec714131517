// Package protocol decides epochs, copying, recovery and handoff. It has no clock, socket or goroutine:
// events go in and actions come out, so that a seed replays any run of it.
//
// The leader keeps one Job record per job in Raft and sends it, whole, to the nodes that it involves. A node does
// what the newest record asks (Member) and answers with the whole of its own situation (Report). From the reports
// the leader picks the record's next change (Leader). As no message depends on an earlier one, any of them may be
// lost, repeated or overtaken, and a new leader needs nothing but the record.
package protocol

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/policy"
)

// Phase is what a job is doing.
type Phase string

// The phases. Tasks exist only in Running.
const (
	Pending  Phase = "pending"
	Running  Phase = "running"
	Waiting  Phase = "waiting"
	Paused   Phase = "paused"
	Stopped  Phase = "stopped"
	Finished Phase = "finished"
	Failed   Phase = "failed"
)

// AtRest reports whether the job stays as it is until a user acts.
func (p Phase) AtRest() bool { return p != Pending && p != Running && p != Waiting }

// Job is the replicated record of one job. A record is never changed: Apply makes a new one.
type Job struct {
	Name string
	// Incarnation tells this job from a deleted one of the same name.
	Incarnation uint64
	// Version is the State.Index of the last change.
	Version uint64
	Started time.Time

	// Goal is the phase that the user wants, and Cause says why Phase is not Running.
	Goal, Phase Phase
	Cause       string

	Attempt uint32
	// Generations counts the runs ever planned, so that one that was called off never shares its number.
	Generations uint32
	// States counts the state ids ever given out.
	States cluster.StateID
	Run    Run
	Move   *Move
	// Trial is that of the last move, if the leader made it by itself and has yet to judge it.
	Trial *policy.Trial `msgpack:",omitempty"`
	// Retrials counts the times that the trial was opened again, because the move that would undo it was called off.
	Retrials int `msgpack:",omitempty"`
	// Receipt is that of the last submission that changed the job.
	Receipt *Receipt `msgpack:",omitempty"`

	Committed cluster.Point
	// Rewound is set from a rewind until the next commit: later epochs than Committed may have been published.
	Rewound bool `msgpack:",omitempty"`
	// Barrier is the epoch in flight, if any.
	Barrier *Barrier
	// Closing is set once the last epoch has committed, while its output is being published.
	Closing Phase
	// Settled is set while the job has no tasks and no committed output that may be unpublished.
	Settled bool
	// Held names the in-sync copies, which have Committed on disk. A shard with none has never committed.
	// Want names the nodes that should hold each shard, and keep it as a standby.
	Held, Want cluster.Copies
	// Recopies counts the changes of copies between commits. After one, a node may have deleted the delta in flight.
	Recopies uint64
	Rejected int64
	Sweep    *Sweep

	// Restore is where shards that have never committed take their state from.
	Restore *Restore
	Export  *Export
	// Exported is when the last savepoint began or ended.
	Exported time.Time
	// Recovered is when the job last recovered from a failure, and RecoveredBefore the time before that.
	Recovered, RecoveredBefore time.Time `msgpack:",omitempty"`
}

// Program is what a job file asks for.
type Program struct {
	// Spec is the encoded job, which each node compiles for itself.
	Spec       []byte
	Demands    []cluster.Demand
	Survive    string
	Savepoints *job.Savepoints
	Goals      cluster.Goals
}

// Run is one program under one placement. Each recovery and each move starts a run of a new generation.
type Run struct {
	Generation uint32
	Program    Program
	// Placement has no Tasks for a vertex that is yet to be placed and, unless it is being restored, no Owners.
	Placement cluster.Placement
	// Boots holds the boot id of each node with a task: an agent that has restarted must not start the run again.
	Boots  map[string]uint64
	Budget Budget
}

// Move is a run that is being prepared, to take over from the current one at a Switch barrier.
type Move struct {
	Run    Run
	Reason string
	Began  time.Time
	// Flush is set if a sink's state does not carry over. The sources then halt and the sink publishes
	// before the switch, so that no output is left in it.
	Flush bool
	// Trial is set if the leader makes the move by itself, and Undoes if that is to take back an earlier one.
	Trial, Undoes *policy.Trial `msgpack:",omitempty"`
}

// Barrier asks for an epoch.
type Barrier struct {
	Point cluster.Point
	Kind  cluster.BarrierKind
}

// Restore names a savepoint, and for each state the vertex there that it comes from.
type Restore struct {
	URL      string
	Vertices map[cluster.StateID]string
}

// Export is a savepoint that one node is writing. No copy is folded meanwhile.
type Export struct {
	ID        uint64
	URL       string
	Scheduled bool
	Node      string
	Boot      uint64
	Point     cluster.Point
	Began     time.Time
}

// Switching reports whether the epoch in flight hands the job over to the move's run.
func (j *Job) Switching() bool { return j.Barrier != nil && j.Barrier.Kind == cluster.Switch }

// steady reports whether the job runs, is meant to, and has no move or savepoint under way.
func (j *Job) steady() bool {
	return j.Phase == Running && j.Goal == Running && j.Closing == "" && j.Move == nil && j.Export == nil
}

// updating reports whether a move is under way that gives the job another program.
func (j *Job) updating() bool {
	return j.Move != nil && !bytes.Equal(j.Move.Run.Program.Spec, j.Run.Program.Spec)
}

// Recipients lists the nodes that are sent a shard's deltas, and that may keep it.
func (j *Job) Recipients(id cluster.ShardID) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(j.Held.Of(id), j.Want.Of(id)))))
}

// Sources lists the nodes to ask for a shard's committed state, the likeliest first:
// the in-sync copies that are still wanted, which the leader last knew to be alive.
func (j *Job) Sources(id cluster.ShardID) []string {
	doubt := func(node string) int {
		switch {
		case !j.Held.Has(id, node):
			return 2
		case !j.Want.Has(id, node):
			return 1
		}
		return 0
	}
	return slices.SortedStableFunc(slices.Values(j.Recipients(id)), func(a, b string) int { return doubt(a) - doubt(b) })
}

// Nodes lists the nodes that the job involves, sorted.
func (j *Job) Nodes() []string {
	nodes := map[string]uint64{}
	if j.Phase == Running {
		maps.Copy(nodes, j.Run.Boots)
	}
	if j.Move != nil {
		maps.Copy(nodes, j.Move.Run.Boots)
	}
	if j.Export != nil {
		nodes[j.Export.Node] = 0
	}
	for _, copies := range []cluster.Copies{j.Held, j.Want} {
		for _, holders := range copies.All {
			for _, node := range holders {
				nodes[node] = 0
			}
		}
	}
	return slices.Sorted(maps.Keys(nodes))
}

// placements lists the current placement and that of the move, if there is one.
func (j *Job) placements() []cluster.Placement {
	if j.Move == nil {
		return []cluster.Placement{j.Run.Placement}
	}
	return []cluster.Placement{j.Run.Placement, j.Move.Run.Placement}
}

// Arrivals yields each shard with state that the move takes to another node, with that node.
func (j *Job) Arrivals(yield func(cluster.ShardID, string) bool) {
	owners := maps.Collect(j.Run.Placement.Shards)
	for id, node := range j.Move.Run.Placement.Shards {
		if owner, exists := owners[id]; exists && owner != node && !yield(id, node) {
			return
		}
	}
}

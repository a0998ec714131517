package protocol

import (
	"fmt"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// Sweep is a replay or a purge of a job's kept rejects. It stays in the record until an epoch of its kind commits,
// so a crash only has it begin again.
type Sweep struct {
	ID uint64
	// Kind is cluster.Replay or cluster.Purge.
	Kind cluster.BarrierKind
}

// The kinds of event that end a sweep.
const (
	Swept       EventKind = "rejects"
	SweepUndone EventKind = "rejects-undone"
)

// Sweep returns the command that asks for a replay or a purge, or nil if that one is under way or no reject is kept.
func (v View) Sweep(kind cluster.BarrierKind) (*Command, error) {
	j := v.Job
	// A savepoint's rejects are not counted, and are on no copy, until the first commit.
	restoring := j.Restore != nil && j.Restore.Vertices[j.RejectsShard().State] != ""
	switch {
	case j.Rejected == 0 && !restoring || j.Sweep != nil && j.Sweep.Kind == kind:
		return nil, nil
	case j.Sweep != nil && (j.Phase == Running || kind == cluster.Replay):
		return nil, ErrBusy
	case kind == cluster.Replay && restoring && (j.Phase == Pending || j.Phase == Running):
		return nil, ErrBusy
	case kind == cluster.Replay && restoring:
		return nil, fmt.Errorf("%s is %s, and must commit once before the rejects of its savepoint can be replayed", j.Name, j.Phase)
	case kind == cluster.Replay && j.Phase == Finished:
		return nil, fmt.Errorf("%s has finished, so its results are final; to use its rejects, save them with "+
			"`thalweg rejects --json` as the input of another job", j.Name)
	default:
		return j.Stamp(Command{Sweep: &Sweep{ID: j.Version, Kind: kind}}, v.Now), nil
	}
}

// sweep asks for a sweep's epoch. It goes ahead of a move's epochs, which would let new input overtake a replay,
// but waits for the program of an update.
func (l *Leader) sweep(v View) *Command {
	j := v.Job
	if j.Sweep == nil || j.Barrier != nil || j.Closing != "" || j.Goal != Running || j.updating() ||
		!l.all(v, j.Run, func(r RunReport) bool { return r.Running }) {
		return nil
	}
	return j.ask(j.Sweep.Kind)
}

// sweepAtRest purges a job that has no tasks to do it. A savepoint may be reading the rejects, and goes first.
func (j *Job) sweepAtRest() *Command {
	if j.Sweep == nil || j.Sweep.Kind != cluster.Purge || j.Phase == Running || j.Export != nil {
		return nil
	}
	return &Command{Discard: true}
}

// RejectsShard is where the job keeps its rejects.
func (j *Job) RejectsShard() cluster.ShardID {
	return cluster.ShardID{State: j.Run.Placement[len(j.Run.Placement)-1].State}
}

// discardRejects gives the store a new state, as an update does to a vertex whose own it drops.
func (j *Job) discardRejects() []Event {
	j.States++
	j.Run.Placement = j.Run.Placement.Clone()
	j.Run.Placement[len(j.Run.Placement)-1] = cluster.Layout{State: j.States}
	j.Held, j.Want = only(j.Held, j.Run.Placement), only(j.Want, j.Run.Placement)
	return j.endSweep(0)
}

// lacksStore reports whether the store of rejects has no place, as after a purge at rest. It is the one vertex that
// comes after the sinks.
func (j *Job) lacksStore() bool {
	last := len(j.Run.Placement) - 1
	return last > 0 && len(j.Run.Placement[last].Tasks) == 0 && !j.Run.Program.Demands[last].IsSink
}

// Replays reports whether a replay is waiting for its epoch.
func (j *Job) Replays() bool { return j.Sweep != nil && j.Sweep.Kind == cluster.Replay }

func (j *Job) endSweep(kept int64) []Event {
	text := fmt.Sprintf("rejects purged: %d were kept, and %d are now", j.Rejected, kept)
	if j.Replays() {
		text = fmt.Sprintf("rejects replayed: %d were kept, and %d are now", j.Rejected, kept)
	}
	event := Event{Kind: Swept, Text: text, Subject: j.Sweep.ID}
	j.Sweep, j.Rejected = nil, kept
	return []Event{event}
}

// undoReplay calls off a replay that has not committed.
func (j *Job) undoReplay(cause string) []Event {
	if !j.Replays() {
		return nil
	}
	event := Event{Kind: SweepUndone, Text: "no reject was replayed, because " + cause, Subject: j.Sweep.ID}
	j.Sweep = nil
	return []Event{event}
}

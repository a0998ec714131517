package protocol

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/policy"
)

// Once the targets have caught up, this many epochs run back to back before the switch. Each carries only what
// changed during the one before, so the last delta, for which tuples wait, is small.
const catchUpRounds = 2

// handOff takes a move to its barrier.
func (l *Leader) handOff(v View) *Command {
	j := v.Job
	if j.Phase != Running || j.Closing != "" || j.Switching() {
		return nil
	}
	if j.Move == nil {
		l.rounds = 0
		return nil
	}
	if cause := l.moveFailure(v); cause != "" {
		return &Command{Undo: &Undo{cause}}
	}
	if j.Barrier != nil || j.Goal != Running {
		return nil
	}
	ready := l.all(v, j.Run, func(r RunReport) bool { return r.Running }) &&
		l.all(v, j.Move.Run, func(r RunReport) bool { return r.Linked })
	if copied, moving := l.copied(v); !ready || copied < moving {
		// A target that has yet to answer the newest commit is not behind.
		if l.current(v, j.Move.Run) {
			l.rounds = 0
		}
		return nil
	}
	if l.rounds < catchUpRounds {
		return j.ask(cluster.Plain)
	}
	// The barrier may overtake the record, so every node that it reaches must already know which move it is for.
	if !l.current(v, j.Run) {
		return nil
	}
	if j.Move.Flush {
		return j.ask(cluster.Halt)
	}
	return j.ask(cluster.Switch)
}

func (l *Leader) moveFailure(v View) string {
	if problem, _ := l.problem(v, v.Job.Move.Run); problem != "" {
		return problem
	}
	for _, node := range v.Job.Arrivals {
		if cause := l.diskError(v, node); cause != "" {
			return fmt.Sprintf("%s cannot write copies (%s)", node, cause)
		}
	}
	return l.runFailure(v, v.Job.Move.Run)
}

// copied counts the arriving shards that their target has, committed, on disk and in memory.
func (l *Leader) copied(v View) (copied, moving int) {
	for id, node := range v.Job.Arrivals {
		moving++
		if r := l.report(v, node); r.Committed == v.Job.Committed && r.Holds.Has(id) && r.Standbys.Has(id) {
			copied++
		}
	}
	return copied, moving
}

func (v View) move(program Program, placement cluster.Placement, budget Budget, reason string) *Command {
	run := Run{
		Generation: v.Job.Generations + 1, Program: program, Placement: placement, Boots: v.boots(placement), Budget: budget,
	}
	return &Command{Move: &Move{Run: run, Reason: reason, Began: v.Now}}
}

// ErrBusy asks the caller to try again shortly.
var ErrBusy = errors.New("the job is busy with a start, a move or a savepoint")

// Replan is a change to a placement that a user asked for. It returns the new one, and the reason for the log.
type Replan func(policy.Snapshot, Run) (cluster.Placement, string, error)

// Move returns the command that starts a move. If the job is already placed as asked, it returns the one that holds
// the vertex there, or nil.
func (l *Leader) Move(v View, replan Replan) (*Command, error) {
	if err := cmp.Or(l.stalled(v, toMoveNow), v.movable()); err != nil {
		return nil, err
	}
	snapshot := l.snapshot(v)
	snapshot.Holders, snapshot.Loads = l.holders(v), l.loads(v)
	placement, reason, err := replan(snapshot, v.Job.Run)
	if err != nil {
		return nil, err
	}
	if placement.Equal(v.Job.Run.Placement) {
		for i, layout := range placement {
			if layout.Manual && !v.Job.Run.Placement[i].Manual {
				return v.Job.Stamp(Command{Release: &Release{Vertex: i, Hold: true}}, v.Now), nil
			}
		}
		return nil, nil
	}
	return v.Job.Stamp(*v.move(v.Job.Run.Program, placement, v.Job.Run.Budget, reason), v.Now), nil
}

func (v View) movable() error {
	j := v.Job
	switch {
	case v.counting() || j.Phase == Pending || j.Move != nil || j.Export != nil || j.Closing != "":
		return ErrBusy
	case j.Phase != Running:
		return fmt.Errorf("%s is %s, and only a running job can be moved", j.Name, j.Phase)
	}
	return nil
}

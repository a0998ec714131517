package protocol

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// Command is one change to the replicated state. Exactly one of the fields from Submit on is set.
type Command struct {
	Job string
	// Base is the version of the record that the command was decided on. On any other it is refused.
	Base uint64
	At   time.Time
	// Receipt goes with a command that carries out a submission.
	Receipt *Receipt `msgpack:",omitempty"`

	Submit  *Job     `msgpack:",omitempty"`
	Revise  *Revise  `msgpack:",omitempty"`
	Goal    Phase    `msgpack:",omitempty"`
	Delete  bool     `msgpack:",omitempty"`
	Start   *Start   `msgpack:",omitempty"`
	Rest    *Rest    `msgpack:",omitempty"`
	Ask     *Barrier `msgpack:",omitempty"`
	Commit  *Commit  `msgpack:",omitempty"`
	Copy    *Copy    `msgpack:",omitempty"`
	Move    *Move    `msgpack:",omitempty"`
	Undo    *Undo    `msgpack:",omitempty"`
	Judge   *Judge   `msgpack:",omitempty"`
	Release *Release `msgpack:",omitempty"`
	Export  *Export  `msgpack:",omitempty"`
	Report  *Outcome `msgpack:",omitempty"`
	Drain   *Drain   `msgpack:",omitempty"`
	Sweep   *Sweep   `msgpack:",omitempty"`
	// Discard carries a purge out on a job that has no tasks.
	Discard bool `msgpack:",omitempty"`
}

// Revise gives a job that has no tasks another program, and has it run.
type Revise struct {
	Program   Program
	Placement cluster.Placement
}

// Start begins a new attempt from the committed epoch.
type Start struct {
	Placement cluster.Placement
	Boots     map[string]uint64
	Want      cluster.Copies
	Budget    Budget
	// Cause is the failure that ended the attempt before, if any.
	Cause string
}

// Rest ends the job's tasks.
type Rest struct {
	Phase Phase
	Cause string
	// Settled says that all committed output has been published.
	Settled bool
}

// Commit commits the epoch in flight.
type Commit struct {
	Point cluster.Point
	// Held is nil if the in-sync copies are as before.
	Held     cluster.Copies
	Ended    bool
	Rejected int64
	// Bytes and Pause are those of the move that the epoch completes.
	Bytes int64
	Pause time.Duration
}

// Copy changes where the copies are, or should be. What is nil stays.
type Copy struct{ Held, Want cluster.Copies }

// Undo calls off a move that has not reached its barrier.
type Undo struct{ Cause string }

// Release ends the hold of a manual move or rescale on a vertex or, with Hold, begins one where the vertex is.
type Release struct {
	Vertex int
	Hold   bool
}

// Outcome ends the writing of a savepoint.
type Outcome struct {
	ID uint64
	// URL is where exactly it is, which for a scheduled one is below the URL that was asked for.
	URL   string
	Bytes int64
	Error string
}

// Drain has a node emptied, or filled again. Boot is as in State.Drained.
type Drain struct {
	Node string
	Boot uint64
	Undo bool
}

// ErrOutOfTurn refuses a command that does not fit the job's phase or epoch.
var ErrOutOfTurn = errors.New("the command does not fit the job's state")

// apply returns the record after a command, or nil if it deletes the job.
func (j *Job) apply(c Command) (*Job, []Event, error) {
	if c.Submit != nil {
		next := *c.Submit
		next.Goal, next.Phase, next.Exported, next.Receipt = Running, Pending, c.At, c.Receipt
		next.countStates(next.Run.Placement)
		return &next, []Event{{Kind: Submitted, Text: "submitted"}}, nil
	}
	if c.Delete {
		return nil, []Event{{Kind: Deleted, Text: "deleted, with its state"}}, nil
	}
	if !j.admits(c) {
		return nil, nil, ErrOutOfTurn
	}
	next := *j
	next.Receipt = cmp.Or(c.Receipt, j.Receipt)
	events := next.change(c)
	return &next, append(next.followTrial(j, c), events...), nil
}

func (j *Job) admits(c Command) bool {
	switch {
	case c.Start != nil:
		return j.Phase != Finished
	case c.Revise != nil:
		return j.Phase != Running && j.Export == nil
	case c.Ask != nil:
		return j.Phase == Running && j.Barrier == nil && c.Ask.Point == j.nextPoint() &&
			(c.Ask.Kind != cluster.Switch || j.Move != nil)
	case c.Commit != nil:
		return j.Barrier != nil && c.Commit.Point == j.Barrier.Point
	case c.Move != nil:
		return j.Phase == Running && j.Move == nil && j.Closing == "" && c.Move.Run.Generation == j.Generations+1
	case c.Undo != nil:
		return j.Move != nil && !j.Switching()
	case c.Judge != nil:
		return j.admitsVerdict(c.Judge)
	case c.Release != nil:
		return j.Move == nil && c.Release.Vertex < len(j.Run.Placement)
	case c.Export != nil:
		return j.Export == nil && j.Move == nil && c.Export.Point == j.Committed
	case c.Discard:
		return j.sweepAtRest() != nil
	case c.Report != nil:
		return j.Export != nil && j.Export.ID == c.Report.ID
	}
	return c.Goal != "" || c.Rest != nil || c.Copy != nil || c.Sweep != nil
}

func (j *Job) nextPoint() cluster.Point {
	return cluster.Point{Attempt: j.Attempt, Epoch: j.Committed.Epoch + 1}
}

func (j *Job) change(c Command) []Event {
	switch {
	case c.Goal != "":
		j.Goal = c.Goal
	case c.Revise != nil:
		j.Run.Program, j.Run.Placement = c.Revise.Program, c.Revise.Placement
		j.Goal, j.Phase, j.Cause = Running, Pending, ""
		j.countStates(j.Run.Placement)
		j.Held, j.Want = only(j.Held, j.Run.Placement), only(j.Want, j.Run.Placement)
		return []Event{{Kind: Submitted, Text: "updated"}}
	case c.Start != nil:
		return j.start(c)
	case c.Rest != nil:
		return j.rest(c)
	case c.Ask != nil:
		j.Barrier = c.Ask
	case c.Commit != nil:
		return j.commit(c)
	case c.Copy != nil:
		j.setCopies(c.Copy.Held, c.Copy.Want)
		j.Recopies++
	case c.Move != nil:
		j.Move, j.Generations = c.Move, c.Move.Run.Generation
		j.countStates(j.Move.Run.Placement)
	case c.Undo != nil:
		return j.undoMove(c.Undo.Cause)
	case c.Release != nil:
		j.Run.Placement = j.Run.Placement.Clone()
		// Bounds that changed during the hold must not rescale the vertex in the middle of a recovery.
		layout, demand := &j.Run.Placement[c.Release.Vertex], j.Run.Program.Demands[c.Release.Vertex]
		layout.Manual, layout.Min, layout.Max = c.Release.Hold, demand.Min, demand.Max
	case c.Export != nil:
		j.Export, j.Exported = c.Export, c.At
	case c.Report != nil:
		return j.endExport(c)
	case c.Sweep != nil:
		events := j.undoReplay("a purge was asked for")
		j.Sweep = c.Sweep
		return events
	case c.Discard:
		return j.discardRejects()
	}
	return nil
}

func (j *Job) countStates(placement cluster.Placement) {
	for _, layout := range placement {
		j.States = max(j.States, layout.State)
	}
}

func (j *Job) setCopies(held, want cluster.Copies) {
	if held != nil {
		j.Held = held
	}
	if want != nil {
		j.Want = want
	}
}

// only returns the copies of the vertices that a placement has.
func only(copies cluster.Copies, placement cluster.Placement) cluster.Copies {
	kept := cluster.Copies{}
	for _, layout := range placement {
		if shards, exists := copies[layout.State]; exists {
			kept[layout.State] = shards
		}
	}
	return kept
}

func (j *Job) start(c Command) []Event {
	events := j.undoMove(c.Start.Cause)
	j.Attempt++
	j.Settled = false
	j.Generations++
	j.Run.Generation, j.Run.Placement, j.Run.Boots = j.Generations, c.Start.Placement, c.Start.Boots
	j.Run.Budget = c.Start.Budget
	j.Phase, j.Cause, j.Barrier, j.Closing, j.Want = Running, "", nil, "", c.Start.Want
	event := Event{Kind: Began, Text: fmt.Sprintf("attempt %d starts from epoch %d", j.Attempt, j.Committed.Epoch)}
	if c.Start.Cause != "" {
		event.Kind, event.Text = Recovered, event.Text+": "+c.Start.Cause
		j.Recovered, j.RecoveredBefore = c.At, j.Recovered
	}
	return append(events, event)
}

func (j *Job) rest(c Command) []Event {
	text := string(c.Rest.Phase)
	if c.Rest.Cause != "" {
		text += ": " + c.Rest.Cause
	} else if j.Phase == Running && !c.Rest.Settled {
		text += fmt.Sprintf(" without a last epoch; resume replays what came after epoch %d", j.Committed.Epoch)
	}
	events := j.undoMove("the job is " + text)
	j.Phase, j.Cause, j.Barrier, j.Closing = c.Rest.Phase, c.Rest.Cause, nil, ""
	j.Settled = j.Settled || c.Rest.Settled
	// A pause without a cause is the user's own, who may have changed their mind since.
	if j.Phase.AtRest() && (j.Cause != "" || j.Phase == Finished) {
		j.Goal = j.Phase
		events = append(events, j.undoReplay("the job is "+text)...)
	}
	return append(events, Event{Kind: Rested, Text: text})
}

func (j *Job) undoMove(cause string) []Event {
	move := j.Move
	if move == nil {
		return nil
	}
	j.Move, j.Want = nil, only(j.Want, j.Run.Placement)
	text := fmt.Sprintf("%s: undone, because %s", move.Reason, cause)
	return []Event{{Kind: MoveUndone, Text: text, Subject: uint64(move.Run.Generation)}}
}

func (j *Job) commit(c Command) []Event {
	kind := j.Barrier.Kind
	var events []Event
	if j.Sweep != nil && j.Sweep.Kind == kind {
		events = j.endSweep(c.Commit.Rejected)
	}
	j.Committed, j.Barrier, j.Rejected, j.Restore = c.Commit.Point, nil, c.Commit.Rejected, nil
	j.Rewound = false
	j.setCopies(c.Commit.Held, nil)
	switch {
	case kind == cluster.Switch:
		move := j.Move
		j.Run, j.Move, j.Closing = move.Run, nil, ""
		j.Held, j.Want = only(j.Held, j.Run.Placement), only(j.Want, j.Run.Placement)
		return []Event{{
			Kind: Moved, Text: move.Reason, Subject: uint64(move.Run.Generation),
			Bytes: c.Commit.Bytes, Duration: max(0, c.At.Sub(move.Began)), Pause: c.Commit.Pause,
		}}
	case c.Commit.Ended:
		j.Closing = Finished
	case kind == cluster.Halt:
		j.Closing = Paused
	}
	return events
}

func (j *Job) endExport(c Command) []Event {
	export := j.Export
	// A schedule counts from here, or slow savepoints would leave no time for moves.
	j.Export, j.Exported = nil, c.At
	event := Event{
		Kind: Saved, Text: fmt.Sprintf("epoch %d saved to %s", export.Point.Epoch, c.Report.URL),
		Subject: export.ID, Bytes: c.Report.Bytes, Duration: max(0, c.At.Sub(export.Began)),
	}
	if c.Report.Error != "" {
		event.Kind, event.Text = SavepointFailed, fmt.Sprintf("no savepoint at %s: %s", export.URL, c.Report.Error)
	}
	return []Event{event}
}

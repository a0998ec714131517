package protocol

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// State is everything that Raft replicates. It is a value: Apply leaves the old one as it was.
type State struct {
	// Index is the Raft index of the last change, plus Skipped: the numbers that rewinds have left out.
	Index   uint64
	Skipped uint64 `msgpack:",omitempty"`
	Jobs    map[string]*Job
	// Drained holds the nodes that are to be left empty: for as long as they have that boot id or, if 0, for good.
	Drained map[string]uint64
	Events  []Event
}

// Event is a line of the cluster's log.
type Event struct {
	Index uint64
	At    time.Time
	Job   string
	Kind  EventKind
	Text  string
	// Subject is the generation of a move, or the id of a savepoint.
	Subject         uint64
	Bytes           int64
	Duration, Pause time.Duration
}

// EventKind sorts events.
type EventKind string

// The kinds of event.
const (
	Submitted       EventKind = "submitted"
	Began           EventKind = "started"
	Recovered       EventKind = "recovered"
	Rested          EventKind = "state"
	Moved           EventKind = "moved"
	MoveUndone      EventKind = "move-undone"
	Judged          EventKind = "judged"
	Saved           EventKind = "savepoint"
	SavepointFailed EventKind = "savepoint-failed"
	Deleted         EventKind = "deleted"
	DrainChanged    EventKind = "drain"
)

// KeptEvents is how many events the log holds before it drops the oldest.
const KeptEvents = 1000

// Errors of Apply.
var (
	ErrStale  = errors.New("the job changed meanwhile")
	ErrExists = errors.New("a job of that name exists")
	ErrNoJob  = errors.New("no job has that name")
)

// Apply returns the state after a command. It reads nothing but its arguments.
func (s State) Apply(index uint64, c Command) (State, error) {
	index += s.Skipped
	if c.Drain != nil {
		return s.drain(index, c), nil
	}
	old := s.Jobs[c.Job]
	switch {
	case old == nil && c.Submit == nil:
		return s, ErrNoJob
	case old != nil && c.Submit != nil:
		return s, ErrExists
	case old != nil && old.Version != c.Base:
		return s, ErrStale
	}
	next, events, err := old.apply(c)
	if err != nil {
		return s, err
	}
	jobs := make(map[string]*Job, len(s.Jobs)+1)
	maps.Copy(jobs, s.Jobs)
	if next == nil {
		delete(jobs, c.Job)
	} else {
		next.Version, jobs[c.Job] = index, next
	}
	s.Jobs = jobs
	return s.logged(index, c, events...), nil
}

func (s State) drain(index uint64, c Command) State {
	drained := map[string]uint64{}
	maps.Copy(drained, s.Drained)
	text := fmt.Sprintf("%s takes work again", c.Drain.Node)
	if c.Drain.Undo {
		delete(drained, c.Drain.Node)
	} else {
		text = fmt.Sprintf("%s is being drained", c.Drain.Node)
		// A drain that a user asked for outlasts the one that an agent asks for as it exits.
		if boot, already := drained[c.Drain.Node]; !already || boot != 0 {
			drained[c.Drain.Node] = c.Drain.Boot
		}
	}
	s.Drained = drained
	return s.logged(index, c, Event{Kind: DrainChanged, Text: text})
}

// IsDrained reports whether a node, in its present boot, is to be left empty.
func (s State) IsDrained(node string, boot uint64) bool {
	until, drained := s.Drained[node]
	return drained && (until == 0 || until == boot)
}

func (s State) logged(index uint64, c Command, events ...Event) State {
	s.Index = index
	for _, e := range events {
		e.Index, e.At, e.Job = index, c.At, c.Job
		s.Events = append(slices.Clip(s.Events[max(0, len(s.Events)+1-KeptEvents):]), e)
	}
	return s
}

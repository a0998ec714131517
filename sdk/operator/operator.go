// Package operator says what a custom operator, source or sink implements. It imports only the standard library.
//
// Tuples are structs. An exported field stands for the tuple's field that its `json` tag names or, without one,
// for its own name in snake case.
//
// The value that is registered holds the defaults of the vertex's keys: a field with a `key` tag is filled from the
// job file, and must be given there if it is also tagged `required:"true"`. Each task works on its own shallow copy
// of that value, from one goroutine at a time. The copy may implement Checker, Opener and io.Closer.
package operator

import (
	"context"
	"time"
)

// Stateless is an operator that looks at each tuple by itself.
//
// If Process panics or returns an error, what it emitted is discarded and it is called again, up to the vertex's
// tries in all. Then the tuple is rejected.
type Stateless[In, Out any] interface {
	Process(out Output[Out], in In) error
}

// Keyed is an operator with a State for each value of the vertex's key.
//
// A key's state starts as the zero value, and takes no room whenever it is that. It is stored when Process returns
// nil, so neither the pointer nor the Context may be kept. A failure is handled as for Stateless, and also leaves
// the state and the timers as they were.
type Keyed[In, State, Out any] interface {
	Process(c Context[Out], in In, state *State) error
}

// Timed is a Keyed operator that sets timers. OnTimer's state and failures are handled as those of Process.
type Timed[State, Out any] interface {
	OnTimer(c Context[Out], timer Timer, state *State) error
}

// Output is where an operator's tuples go.
type Output[Out any] interface {
	// Emit copies a tuple to the output. It has the event time that Time returns.
	Emit(Out)
	// Time is the event time of the tuple or timer that is being handled.
	Time() time.Time
}

// Context is the Output of a Keyed operator, with the key that is being handled and its timers.
type Context[Out any] interface {
	Output[Out]
	// Key returns the key's fields as text.
	Key() []string
	// Now is the time on the WallClock. Unlike time.Now, it follows the clock of a test.
	Now() time.Time
	// SetTimer has OnTimer called once a clock reaches a moment. A key has one timer on each clock, so this
	// replaces any that is set. From OnTimer, the moment must be later than the timer that fired on that clock.
	SetTimer(clock Clock, at time.Time)
	StopTimer(Clock)
}

// Clock is what a timer follows.
type Clock int

const (
	// EventTime follows the watermark.
	EventTime Clock = iota
	// WallClock follows the host's clock. A timer that came due while the job was not running fires when it starts.
	WallClock
)

// Timer is a timer that has fired.
type Timer struct {
	Clock Clock
	At    time.Time
	// Final is set if it fires because the input has ended. Timers that are set after that never fire.
	Final bool
}

// Source reads a stream that can be read again from a Position, which the engine stores with each epoch.
type Source[Position, Out any] interface {
	// Read waits for the tuples that follow a position, and moves the position past them. The first position is
	// the zero value. It must return when ctx ends, and not change what the tuples point to afterwards.
	// A bare io.EOF ends the input after the tuples that come with it.
	// Any other error discards them and the move, and pauses the job once it has used up the vertex's tries.
	Read(ctx context.Context, position *Position) ([]Out, error)
}

// Shaper is a Source that has several splits, or an end.
type Shaper interface {
	Shape() Shape
}

// Shape describes a source's input.
type Shape struct {
	// Splits is how many parts are read side by side, each with its own position and copy of the source. 0 is 1.
	Splits int
	// Finite inputs end, which `emit: final` needs.
	Finite bool
}

// Sink writes tuples at least once: after a crash, it is given those since the last commit again.
type Sink[In any] interface {
	// Write returns nil once the tuples are safe. It must not keep the slice, and must return when ctx ends.
	// After a failure the tuples are written again one by one, and each is rejected once it has used up the tries.
	Write(ctx context.Context, tuples []In) error
}

// Checker checks the vertex's keys when a job is validated or submitted. It should do no I/O.
type Checker interface {
	Check() error
}

// Opener prepares a task. ctx ends when the task does. An error pauses the job, unless it is an Outage.
type Opener interface {
	Open(ctx context.Context, task Task) error
}

// Task says what is being opened.
type Task struct {
	Job, Vertex string
	// Split counts a source's splits from 0.
	Split int
}

// Outage is an error that is no tuple's fault, such as a database that is down. It uses up no tries: the call is
// repeated with a back-off until it works, and meanwhile the job's status shows the cause.
type Outage struct{ Cause error }

func (o Outage) Error() string { return o.Cause.Error() }

func (o Outage) Unwrap() error { return o.Cause }

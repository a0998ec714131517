// Package operator holds the operators that a job file can name, one to a file.
// An operator keeps everything that must outlast a barrier in its shards, so that the engine can stop it at any
// barrier and open another over the same shards, here or on another node, in time that does not grow with them.
package operator

import (
	"context"
	"time"

	"github.com/thalweg-io/thalweg/internal/operator/keyed"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Config is one vertex's keys. Its fields carry `key`, `doc` and `required` tags, and job.Vertex.Decode fills them.
// Errors that one key causes are of type *job.KeyError.
type Config interface {
	// Needs checks the keys and names the input columns that are read, given those that later vertices need.
	Needs(later tuple.Needs) (tuple.Needs, error)
	// Bind resolves names to positions. The input holds every needed column that exists upstream.
	// The output holds the columns that later vertices need, and as few others as is convenient.
	Bind(in tuple.Stream, later tuple.Needs) (*Plan, error)
}

// Plan is an operator that is ready to be opened, once for each task.
type Plan struct {
	Out tuple.Stream
	// Keyed operators have shards, and get the rows whose Key columns hash to them. With no Key, one task gets all.
	Keyed bool
	Key   []int
	// Ordered operators give results that depend on the order of a key's rows.
	Ordered bool
	// Signature and Values describe the state, as in cluster.Demand.
	Signature string
	Values    []string
	Open      func(Env) (Operator, error)
	// Combine, if set, opens a combiner to run before the shuffle. Its Env has no shards.
	Combine func(Env) Combiner
	// Prompt combiners are flushed whenever their task runs out of input, and every few milliseconds;
	// the others only before a barrier and at the end.
	Prompt bool
	// Resident operators hold something that is costly to open, and implement io.Closer. A move that leaves a task
	// on its node with the same shards hands the open operator on.
	Resident bool
	// Immovable operators hold state outside their shards. Caveat, if any, says what a crash costs.
	Immovable bool
	Caveat    string
}

// Env is what the engine gives a task. Only Wake and Conceal may be used from another goroutine.
type Env struct {
	// Job and Vertex are names, and Input that of the vertex's first input.
	Job, Vertex, Input string
	// Task counts from 0, and Tasks is how many the vertex had when this one opened.
	Task, Tasks int
	// Tries is how often a tuple that itself causes a failure is tried before it is rejected.
	Tries int
	// AllowExec is set if the node lets jobs start programs.
	AllowExec bool
	// Secret reads one of the node's secrets.
	Secret func(name string) (string, error)
	// Conceal, if set, takes the vertex's credentials out of what is to be logged.
	Conceal func(string) string
	// Context ends when the task is told to stop.
	Context context.Context
	// Shards has a place for each shard of the vertex; those that other tasks own are nil.
	Shards []*state.Shard
	// Emit hands a batch on, and may wait for room. The batch is the caller's again when it returns.
	Emit   func(*tuple.Batch)
	Reject func(tuple.Reject)
	// Wait runs something that blocks, and lends the core to other tasks meanwhile.
	Wait func(func())
	// Wake has the engine call Poll soon.
	Wake func()
	// Persist repeats a step until it succeeds, backing off and showing its error as what the job waits for.
	// It fails only if the task is told to stop.
	Persist func(step func() error) error
	// Fail pauses the job, and so ends Context.
	Fail func(error)
}

func (e *Env) keyed() keyed.Env { return keyed.Env{Shards: e.Shards, Emit: e.Emit, Reject: e.Reject} }

// Operator is one running task. A tuple that it cannot process is a reject, never an error.
type Operator interface {
	Process(*tuple.Batch)
}

// Advancer is an operator that acts on time.
type Advancer interface {
	// Advance promises that only late rows are older than the watermark; tuple.EndOfTime is the end of the input.
	// Afterwards the engine raises each shard's Watermark to it. A shard's own may already be higher, and is what
	// decides whether a row is late. Whatever is emitted for good must leave the shards, since a recovery
	// repeats the call.
	Advance(watermark int64)
}

// Flusher is an operator that holds output back to make larger batches.
type Flusher interface {
	// Flush is called when the task runs out of input, every few milliseconds under load, and before a barrier.
	Flush()
}

// Poller is an operator that acts without input: on the clock, or on what another process sends.
type Poller interface {
	// Poll is called once in each turn of the task's loop, until the input ends. It returns when it is next due,
	// unless Wake comes first; the zero time is never.
	Poll() time.Time
}

// Drainer is an operator that is still working on tuples after Process has returned.
type Drainer interface {
	// Drain returns once each has had its output or its reject. It is called before a barrier, before the input
	// goes idle, and at its end.
	Drain()
	// Working reports whether there are any.
	Working() bool
	// Occupied reports whether time is being spent on one, rather than all being held for later.
	Occupied() bool
	// Watermark holds the input's back for the tuples that are being worked on.
	Watermark(input int64) int64
}

// Delegator is a resident operator, or a source, that has a subprocess do its work.
type Delegator interface {
	// TakeCPU returns the processor time that this has used since the last call. Any goroutine may call it.
	TakeCPU() time.Duration
}

// Combiner merges rows into partial batches for its operator. It may emit any row as it came instead, as long as
// each key's rows stay in order. Its memory is bounded.
type Combiner interface {
	Operator
	Flusher
	// Advance emits whatever a window that the watermark closes would need. From then on, rows that could be
	// late at that watermark pass as they came, for the operator to judge.
	Advancer
}

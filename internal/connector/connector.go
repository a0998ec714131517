// Package connector says what a source and a sink must do, and holds what several of them share.
// Each connector is a package below this one.
package connector

import (
	"context"
	"io"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Setting is where a job is compiled to run.
type Setting int

// The settings. Anywhere, which validate uses, accepts what either of the others would.
const (
	Anywhere Setting = iota
	OneProcess
	Cluster
)

// Use is what the rest of the job asks of a source or a sink.
type Use struct {
	Setting Setting
	// Pinned is set if the vertex names its node.
	Pinned bool
	// Needs holds the columns that later vertices read from a source.
	Needs tuple.Needs
	// Ordered is set if a later vertex depends on the order of the whole input, which then is one split.
	Ordered bool
	// Tries is how often a tuple that itself causes a failure is tried before it is rejected.
	Tries int
}

// SourceConfig is a source's keys, in the manner of operator.Config. Bind does no I/O.
type SourceConfig interface {
	Bind(Use) (*SourcePlan, error)
}

// SinkConfig is a sink's keys, in the manner of operator.Config. Bind does no I/O.
type SinkConfig interface {
	// Needs names the columns that the sink reads.
	Needs() tuple.Needs
	Bind(in tuple.Stream, use Use) (*SinkPlan, error)
}

// Host is what a node lets its jobs touch.
type Host struct {
	// Node is the agent, and is zero in a single process.
	Node    cluster.Node
	Files   Files
	Secrets Secrets
	Stdin   io.Reader
	Stdout  io.Writer
	// AllowExec lets jobs start programs.
	AllowExec bool
}

// Identity tells another system who a source or a sink is.
type Identity struct {
	Job, Vertex string
	// ID is 32 hexadecimal digits that name the vertex's state in this incarnation of the job. Moves, recoveries and
	// renames keep it. A job that starts from a savepoint may get another, so whoever keys a marker by it keeps
	// the first one in its shard.
	ID string
}

// SourcePlan is a source that is ready to be opened, once for each task.
type SourcePlan struct {
	Out tuple.Stream
	// Layout, if it alone makes Out of a record, lets rejects from its decoders' RejectOf be replayed.
	Layout *format.Layout
	// Shards is the fixed number of shards that the splits are dealt to, and so the most tasks that have work.
	Shards int
	// Serial sources gain nothing from a second task, so they get one unless the job asks for more.
	Serial bool
	// Each, if set, asks for a task on every node that has these labels, with a shard of its own.
	Each map[string]string
	// Signature changes when stored offsets would lose their meaning.
	Signature string
	// Caveat, if any, says how the source falls short of exactly-once.
	Caveat string
	// Immovable sources hold state outside their shards.
	Immovable bool
	Open      func(SourceEnv) (Source, error)
}

// SourceEnv is what the engine gives a source's task. Only Wake and Waiting may be used from another goroutine.
type SourceEnv struct {
	Identity
	// Task counts from 0, and Tasks is how many the vertex had when this one opened.
	Task, Tasks int
	Context     context.Context
	Host        Host
	// Shards has a place for each shard; those that other tasks own, or that have ended, are nil.
	Shards []*state.Shard
	// Homes is as in cluster.Layout.
	Homes []string
	// Started is when the job was first started. It is the same for every task and attempt.
	Started time.Time
	// Emit hands a batch on, and may wait for room. The batch is the caller's again when it returns.
	Emit   func(*tuple.Batch)
	Reject func(tuple.Reject)
	// Conceal, if set, takes the vertex's credentials out of what is to be logged. Any goroutine may call it.
	Conceal func(string) string
	// Wake has the engine call Read soon.
	Wake func()
	// Waiting says why the source cannot read at present; nil says that it can again.
	Waiting func(cause error)
	// Epochs is unset in a run that keeps no state. An Acknowledger then hears of no barrier and no commit, and
	// acknowledges what it has emitted.
	Epochs bool
}

// Source is one running task of a source.
type Source interface {
	// Read emits at most about limit tuples, and never waits for input. An error stops the job, as Fail describes.
	Read(limit int) (Progress, error)
	// Save writes to the shards what Open needs to go on exactly after the last tuple emitted.
	Save()
	Close() error
}

// Acknowledger is a source that tells its input what has committed. Neither call may wait.
type Acknowledger interface {
	// Sealed follows Save: all that was emitted so far belongs to this epoch or an earlier one.
	Sealed(epoch uint64)
	// Committed says that every sealed epoch up to this one will never be undone. It may repeat, or name an epoch
	// from before Open. What it has not covered by Close may or may not have committed.
	Committed(epoch uint64)
}

// Progress is a source's position after a Read.
type Progress struct {
	// Watermark is the least of the splits that hold time back: tuple.StartOfTime if that is unknown or EventTime
	// is not needed, and tuple.EndOfTime once all input has ended.
	Watermark int64
	// Idle is set while no split holds time back.
	Idle bool
	// Next is when to call Read again, unless Wake comes first. Zero is at once.
	Next time.Time
	// Backlog is how many tuples are due or available, and unread. It is 0 if that is unknown.
	Backlog int64
}

// SinkPlan is a sink that is ready to be opened, once for each task.
type SinkPlan struct {
	// Single sinks have one task.
	Single bool
	// ExactlyOnce sinks are Single, and implement Publisher.
	ExactlyOnce bool
	// Batches is set if a Write costs about the same for one tuple as for many, as a round trip does.
	Batches bool
	// Ordered sinks leave a result that depends on the order of their input.
	Ordered bool
	// Signature changes when the destination does.
	Signature string
	// Caveat, if any, says how the output may not be what was meant.
	Caveat string
	Open   func(SinkEnv) (Sink, error)
}

// SinkEnv is what the engine gives a sink's task.
type SinkEnv struct {
	Identity
	// Context ends when the task is told to stop; whatever blocks must then return.
	Context context.Context
	Host    Host
	// Shard is for a Single sink's own notes, in tables whose Part is 0. It is empty until the first epoch commits.
	Shard *state.Shard
	// Transient is set if the job has no epochs, so that no attempt follows this one.
	Transient bool
	Reject    func(tuple.Reject)
	// Waiting says why the sink cannot write at present; nil says that it can again.
	Waiting func(cause error)
}

// Sink is one running task of a sink. It sits out an outage by itself; an error stops the job, as Fail describes.
type Sink interface {
	// Encode appends a batch's output to dst.
	Encode(dst []byte, b *tuple.Batch) []byte
	// Write sends encoded output on at once.
	Write(output []byte) error
	// Sync returns once all that was written or published before it is as safe as the destination can make it.
	// It may run on another goroutine, beside later calls of Encode and Write.
	Sync() error
	Close() error
}

// Publisher is a sink that can deliver exactly once.
type Publisher interface {
	// Publish puts committed output at its offset in the sink's whole output. It is harmless to repeat, also from
	// a task of an earlier attempt. The first call has offset 0, and is made even if there is no output.
	// It must not keep output, whose memory is reused.
	Publish(offset int64, output []byte) error
	// Published is how much output the destination has.
	Published() (int64, error)
}

// Refuser is a Publisher whose destination may refuse a tuple only once it has committed. Publish rejects it then,
// and again each time that it is given the same output, since a reject counts only if the next epoch commits.
type Refuser interface {
	// Forget says that no output before an offset will be given to Publish again.
	Forget(offset int64)
}

// Failure is an error that no remedy would let the job get past.
type Failure struct{ error }

// Fail marks an error as the end of the job. Any other error pauses it, to be resumed once the cause is gone.
func Fail(err error) error { return Failure{err} }

func (f Failure) Unwrap() error { return f.error }

package custom

import (
	"cmp"
	"time"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/format/typed"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator"
	"github.com/thalweg-io/thalweg/internal/tuple"
	api "github.com/thalweg-io/thalweg/sdk/operator"
)

// shapes is what goes into an operator and what comes out.
type shapes[In, Out any] struct {
	in  typed.Shape[In]
	out typed.Shape[Out]
}

func shapesOf[In, Out any](code any, own ...string) (shapes[In, Out], error) {
	in, inErr := typed.ShapeOf[In]()
	out, outErr := typed.ShapeOf[Out]()
	return shapes[In, Out]{in, out}, cmp.Or(CheckKeys(code, own...), inErr, outErr)
}

// Needs implements operator.Config.
func (s shapes[In, Out]) Needs(tuple.Needs) (tuple.Needs, error) {
	return tuple.Needs{}.With(s.in.Names()...).With(tuple.EventTime, tuple.Origin, tuple.Line), nil
}

// bind makes a plan whose tasks are completed by start.
func (s shapes[In, Out]) bind(
	in tuple.Stream, later tuple.Needs, code any, start func(*task[In, Out]) operator.Operator,
) (*operator.Plan, error) {
	reader, err := s.in.Reader(in)
	stamped := later[tuple.EventTime]
	out := s.out.Stream(stamped)
	out.Finite, out.Timed = in.Finite, in.Timed
	return &operator.Plan{Out: out, Resident: true, Open: func(env operator.Env) (operator.Operator, error) {
		t := &task[In, Out]{
			env: env, retrier: Retrier{env.Context, env.Tries, env.Persist}, code: Copy(code),
			schema: in.Schema, timeColumn: in.Schema.Index(tuple.EventTime), reader: reader, writer: s.out.Writer(stamped),
		}
		return start(t), t.retrier.Open(t.code, api.Task{Job: env.Job, Vertex: env.Vertex})
	}}, err
}

// task takes batches through a user's code. It is also the api.Output that the code is given.
type task[In, Out any] struct {
	env        operator.Env
	retrier    Retrier
	code       any
	schema     tuple.Schema
	timeColumn int
	reader     typed.Reader[In]
	writer     *typed.Writer[Out]
	// calls handles the rows from row up to until. It stops at one that fails, or once the output is full.
	calls func(until int) error

	rows  []In
	times []uint64
	row   int
	// eventTime is that of the call under way, and kept is how much of the output came before it.
	eventTime int64
	kept      int
	// misuse is what the call under way did wrong, though it may return no error.
	misuse error
}

func (t *task[In, Out]) Emit(out Out) {
	if t.misuse == nil {
		t.misuse = t.writer.Append(out, t.eventTime)
	}
}

func (t *task[In, Out]) Time() time.Time { return time.UnixMicro(t.eventTime).UTC() }

func (t *task[In, Out]) Close() error { return Close(t.code) }

func (t *task[In, Out]) Process(b *tuple.Batch) {
	t.rows = t.reader.Read(b)
	t.writer.Expect(t.reader.Text)
	if t.timeColumn >= 0 {
		t.times = b.Columns[t.timeColumn].Words
	} else {
		t.times = make([]uint64, b.Len)
	}
	for t.row = 0; t.row < b.Len && t.env.Context.Err() == nil; {
		until, cause := b.Len, ""
		if len(t.reader.Causes) > 0 {
			until, cause = t.row+1, t.reader.Causes[t.row]
		}
		if cause == "" {
			cause = t.attempt(func() error { return t.calls(until) }, func() error { return t.calls(t.row + 1) })
		}
		if cause != "" {
			t.env.Reject(format.RejectOf(t.schema, b, t.row, cause))
			t.row++
		}
		if t.writer.Full() {
			t.flush()
		}
	}
	t.flush()
}

// attempt makes a first call, and others while that is called for. It returns why the last failed, if it did.
func (t *task[In, Out]) attempt(first, again func() error) (cause string) {
	err := t.guard(first)
	if err != nil {
		// What came before is not to wait for the end of an outage.
		t.flush()
		err = t.retrier.Insist(err, func() error { return t.guard(again) })
	}
	if err == nil {
		return ""
	}
	return cmp.Or(err.Error(), "an error without a message")
}

// guard makes a call, and takes back what its failure had emitted.
func (t *task[In, Out]) guard(call func() error) error {
	t.misuse = nil
	err := Guard(call)
	if err != nil {
		t.writer.Truncate(t.kept)
	}
	return err
}

func (t *task[In, Out]) flush() {
	t.writer.Flush(t.env.Emit)
	t.kept = 0
}

// Stateless returns what configures the vertices of a stateless operator.
func Stateless[In, Out any](defaults api.Stateless[In, Out]) (func(*job.Vertex) (any, error), error) {
	s, err := shapesOf[In, Out](defaults)
	return func(v *job.Vertex) (any, error) {
		code, err := Configure(v, defaults, &struct{}{})
		return &statelessConfig[In, Out]{s, code}, err
	}, err
}

type statelessConfig[In, Out any] struct {
	shapes[In, Out]
	code api.Stateless[In, Out]
}

// Bind implements operator.Config.
func (c *statelessConfig[In, Out]) Bind(in tuple.Stream, later tuple.Needs) (*operator.Plan, error) {
	return c.bind(in, later, c.code, func(t *task[In, Out]) operator.Operator {
		code, out := t.code.(api.Stateless[In, Out]), api.Output[Out](t)
		t.calls = func(until int) error {
			for t.row < until {
				t.eventTime = int64(t.times[t.row])
				if err := code.Process(out, t.rows[t.row]); err != nil || t.misuse != nil {
					return cmp.Or(err, t.misuse)
				}
				if t.row, t.kept = t.row+1, t.writer.Len; t.writer.Full() {
					break
				}
			}
			return nil
		}
		return t
	})
}

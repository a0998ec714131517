package custom

import (
	"cmp"
	"fmt"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/format/typed"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator/custom"
	"github.com/thalweg-io/thalweg/internal/tuple"
	api "github.com/thalweg-io/thalweg/sdk/operator"
)

// Sink returns what configures the vertices of a sink.
func Sink[In any](defaults api.Sink[In]) (func(*job.Vertex) (any, error), error) {
	in, err := typed.ShapeOf[In]()
	return func(v *job.Vertex) (config any, err error) {
		c := &sinkConfig[In]{in: in}
		c.code, err = custom.Configure(v, defaults, c, "delivery")
		return c, err
	}, cmp.Or(custom.CheckKeys(defaults, "delivery"), err)
}

type sinkConfig[In any] struct {
	Delivery string `key:"delivery" doc:"Only at-least-once."`

	code api.Sink[In]
	in   typed.Shape[In]
}

// Needs implements connector.SinkConfig.
func (c *sinkConfig[In]) Needs() tuple.Needs {
	return tuple.Needs{}.With(c.in.Names()...).With(tuple.Origin, tuple.Line)
}

// Bind implements connector.SinkConfig.
func (c *sinkConfig[In]) Bind(in tuple.Stream, use connector.Use) (*connector.SinkPlan, error) {
	if c.Delivery != "" && c.Delivery != "at-least-once" {
		return nil, &job.KeyError{Key: "delivery", Cause: "a custom sink is at-least-once", Fix: "remove the key"}
	}
	reader, err := c.in.Reader(in)
	return &connector.SinkPlan{Signature: fmt.Sprint(layoutVersion), Open: func(env connector.SinkEnv) (connector.Sink, error) {
		outage := &connector.Outage{Context: env.Context, Waiting: env.Waiting}
		s := &sink[In]{
			env: env, code: custom.Copy(c.code), schema: in.Schema, reader: reader, batch: tuple.NewBatch(len(in.Schema)),
			retrier: custom.Retrier{Context: env.Context, Tries: cmp.Or(use.Tries, cluster.DefaultTries), Persist: outage.Persist},
		}
		return s, s.retrier.Open(s.code, api.Task{Job: env.Job, Vertex: env.Vertex})
	}}, err
}

type sink[In any] struct {
	env     connector.SinkEnv
	code    api.Sink[In]
	retrier custom.Retrier
	schema  tuple.Schema
	reader  typed.Reader[In]
	batch   *tuple.Batch
	// fit holds the tuples that fit In, and rows where each is in the batch.
	fit  []In
	rows []int
	lent []In
}

// Encode implements connector.Sink. It only keeps the rows for Write, which may wait without holding a core.
func (s *sink[In]) Encode(dst []byte, b *tuple.Batch) []byte {
	for row := range b.Len {
		// A row without columns still takes a byte.
		dst = append(dst, 0)
		for i := range b.Columns {
			dst = tuple.AppendValue(dst, b.Columns[i].Value(row))
		}
	}
	return dst
}

// Write implements connector.Sink.
func (s *sink[In]) Write(output []byte) error {
	for len(output) > 0 && s.env.Context.Err() == nil {
		for s.batch.Reset(); len(output) > 0 && s.batch.Len < tuple.BatchRows; s.batch.Len++ {
			output = output[1:]
			for i := range s.batch.Columns {
				var v tuple.Value
				v, output = tuple.ReadValue(output)
				s.batch.Columns[i].Append(v)
			}
		}
		s.fit, s.rows = s.fit[:0], s.rows[:0]
		for row, in := range s.reader.Read(s.batch) {
			if len(s.reader.Causes) > 0 && s.reader.Causes[row] != "" {
				s.env.Reject(format.RejectOf(s.schema, s.batch, row, s.reader.Causes[row]))
			} else {
				s.fit, s.rows = append(s.fit, in), append(s.rows, row)
			}
		}
		s.deliver()
	}
	return s.env.Context.Err()
}

func (s *sink[In]) deliver() {
	once := s.retrier
	once.Tries = 1
	if len(s.fit) > 1 && once.Do(func() error { return s.write(s.fit) }) == nil {
		return
	}
	for i, row := range s.rows {
		if s.env.Context.Err() != nil {
			return
		}
		if err := s.retrier.Do(func() error { return s.write(s.fit[i : i+1]) }); err != nil {
			s.env.Reject(format.RejectOf(s.schema, s.batch, row, err.Error()))
		}
	}
}

// write lends the code a copy, which it may sort or filter in place before it fails.
func (s *sink[In]) write(tuples []In) error {
	s.lent = append(s.lent[:0], tuples...)
	return s.code.Write(s.env.Context, s.lent)
}

// Sync implements connector.Sink. What was written is safe already.
func (s *sink[In]) Sync() error { return nil }

// Close implements connector.Sink.
func (s *sink[In]) Close() error { return custom.Close(s.code) }

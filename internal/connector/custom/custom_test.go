package custom

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/connector/conformance"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
	api "github.com/thalweg-io/thalweg/sdk/operator"
)

type row struct{ ID int64 }

// system is what the source reads and the sink writes.
type system struct {
	down    atomic.Bool
	count   atomic.Int64
	mu      sync.Mutex
	written []int64
}

func (s *system) interrupt() (mend func()) {
	s.down.Store(true)
	return func() { s.down.Store(false) }
}

var errDown = api.Outage{Cause: errors.New("the system is down")}

const splits = 3

type client struct {
	*system
	split int64
}

func (*client) Shape() api.Shape { return api.Shape{Splits: splits} }

func (c *client) Open(_ context.Context, task api.Task) error {
	c.split = int64(task.Split)
	return nil
}

func (c *client) Read(_ context.Context, read *int64) (rows []row, err error) {
	for ; *read*splits+c.split < c.count.Load() && len(rows) < 7; *read++ {
		rows = append(rows, row{*read*splits + c.split})
	}
	if c.down.Load() {
		return rows, errDown
	}
	return rows, nil
}

func (c *client) Write(_ context.Context, rows []row) error {
	if c.down.Load() {
		return errDown
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range rows {
		c.written = append(c.written, r.ID)
	}
	return nil
}

func configured[Config any](configure func(*job.Vertex) (any, error), err error) Config {
	config, keysErr := configure(&job.Vertex{})
	if err := errors.Join(err, keysErr); err != nil {
		panic(err)
	}
	return config.(Config)
}

func TestSourceConformance(t *testing.T) {
	conformance.Source(t, func(*testing.T) conformance.Input {
		s := &system{}
		return conformance.Input{
			Config: configured[connector.SourceConfig](Source(&client{system: s})), Interrupt: s.interrupt,
			Send: func(_, to int64) { s.count.Store(to) },
		}
	})
}

func TestSinkConformance(t *testing.T) {
	conformance.Sink(t, func(*testing.T) conformance.Output {
		s := &system{}
		return conformance.Output{
			Config: configured[connector.SinkConfig](Sink(&client{system: s})), Interrupt: s.interrupt,
			Read: func() []int64 {
				s.mu.Lock()
				defer s.mu.Unlock()
				return slices.Clone(s.written)
			},
		}
	})
}

// filtering drops some of what it is given in place, and then fails on the id 2.
type filtering struct{ *system }

func (f *filtering) Write(ctx context.Context, rows []row) error {
	if rows = slices.DeleteFunc(rows, func(r row) bool { return r.ID == 1 }); slices.Contains(rows, row{2}) {
		return errors.New("no twos")
	}
	return (&client{system: f.system}).Write(ctx, rows)
}

func TestASinkMayChangeTheSliceThatItFailsOn(t *testing.T) {
	s, b, rejected := &system{}, tuple.NewBatch(1), ""
	in := tuple.Stream{Fields: []string{"id"}, Schema: tuple.Schema{{Name: "id", Written: true}}}
	plan, err := configured[connector.SinkConfig](Sink(&filtering{s})).Bind(in, connector.Use{})
	if err != nil {
		t.Fatal(err)
	}
	sink, _ := plan.Open(connector.SinkEnv{Context: t.Context(), Reject: func(r tuple.Reject) { rejected += string(r.Raw) }})
	for ; b.Len < 3; b.Len++ {
		b.Columns[0].Append(tuple.OfInt(int64(b.Len + 1)))
	}
	if err := sink.Write(sink.Encode(nil, b)); err != nil || !slices.Equal(s.written, []int64{3}) || rejected != `{"id":2}` {
		t.Errorf("it wrote %v and rejected %s, with %v", s.written, rejected, err)
	}
}

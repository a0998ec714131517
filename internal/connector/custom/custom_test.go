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

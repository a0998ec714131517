package stdio

import (
	"fmt"
	"sync"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Sink holds the keys of stdout.
type Sink struct {
	format.Output
}

// Bind implements connector.SinkConfig.
func (c *Sink) Bind(in tuple.Stream, use connector.Use) (*connector.SinkPlan, error) {
	if err := refuseCluster(use, "stdout"); err != nil {
		return nil, err
	}
	if err := c.Check(in); err != nil {
		return nil, err
	}
	return &connector.SinkPlan{Single: true, Signature: "stdout", Open: func(env connector.SinkEnv) (connector.Sink, error) {
		return &printer{Encoder: c.NewEncoder(in.Schema, env.Reject), env: env, written: make(chan error, 1)}, nil
	}}, nil
}

// printing keeps the lines of a job's several stdout sinks apart.
var printing sync.Mutex

type printer struct {
	*format.Encoder
	env     connector.SinkEnv
	output  []byte
	written chan error
}

// Write leaves a write to a full pipe behind when the task stops, since it cannot be interrupted.
func (p *printer) Write(output []byte) error {
	if err := p.env.Context.Err(); err != nil {
		return err
	}
	p.output = append(p.output[:0], output...)
	go func() {
		printing.Lock()
		defer printing.Unlock()
		_, err := p.env.Host.Stdout.Write(p.output)
		p.written <- err
	}()
	select {
	case <-p.env.Context.Done():
		return p.env.Context.Err()
	case err := <-p.written:
		if err != nil {
			return connector.Fail(fmt.Errorf("stdout: %w", err))
		}
		return nil
	}
}

func (p *printer) Sync() error { return nil }

func (p *printer) Close() error { return nil }

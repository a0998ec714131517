// Package discard is the sink that drops its input. It reads no field, so none is decoded or sent for its sake.
package discard

import (
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Sink has no keys.
type Sink struct{}

// Needs implements connector.SinkConfig.
func (*Sink) Needs() tuple.Needs { return tuple.Needs{} }

// Bind implements connector.SinkConfig.
func (*Sink) Bind(tuple.Stream, connector.Use) (*connector.SinkPlan, error) {
	return &connector.SinkPlan{Open: func(connector.SinkEnv) (connector.Sink, error) { return drain{}, nil }}, nil
}

type drain struct{}

func (drain) Encode(dst []byte, _ *tuple.Batch) []byte { return dst }
func (drain) Write([]byte) error                       { return nil }
func (drain) Sync() error                              { return nil }
func (drain) Close() error                             { return nil }

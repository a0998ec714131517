package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/connector/broker"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Sink holds the sink's keys.
type Sink struct {
	Connection
	broker.Output
	Key         []string `key:"key" doc:"The fields that form a message's key, which chooses its partition."`
	MarkerTopic string   `key:"marker_topic" doc:"The compacted topic that says how far the sink has come; thalweg-markers if absent."`
}

func (c *Sink) markerTopic() string { return cmp.Or(c.MarkerTopic, "thalweg-markers") }

// Needs implements connector.SinkConfig.
func (c *Sink) Needs() tuple.Needs { return c.Output.Needs().With(c.Key...) }

// Bind implements connector.SinkConfig.
func (c *Sink) Bind(in tuple.Stream, _ connector.Use) (*connector.SinkPlan, error) {
	if err := cmp.Or(c.check(), c.Check(in), checkTopic("marker_topic", c.markerTopic())); err != nil {
		return nil, err
	}
	if c.Topic == c.markerTopic() {
		return nil, &job.KeyError{Key: "topic", Cause: "that is the topic of the markers", Fix: "name another"}
	}
	for _, name := range c.Key {
		if !in.Open && !slices.Contains(in.Fields, name) {
			return nil, &job.KeyError{Key: "key", Cause: fmt.Sprintf("there is no field %q", name),
				Fix: job.Suggest(name, in.Fields)}
		}
	}
	once := c.Delivery != connector.AtLeastOnce
	return &connector.SinkPlan{
		Single: once, ExactlyOnce: once, Signature: fmt.Sprintf("kafka 1 once=%t %s %s", once, c.markerTopic(), c.Topic),
		Open: func(env connector.SinkEnv) (connector.Sink, error) { return c.open(env, in.Schema, once) },
	}, nil
}

// A transaction takes pieces of output until it has this many bytes.
const transactionBytes = 8 << 20

// writer is a task of the sink. The engine either writes to it or publishes, and never both.
type writer struct {
	*broker.Encoder
	*broker.Queue
	producer *producer
	stop     context.CancelFunc
	// unsent is output from the offset from on, that is published at the next Sync. An epoch is then one transaction.
	unsent []byte
	from   int64
	due    bool
}

func (c *Sink) open(env connector.SinkEnv, schema tuple.Schema, once bool) (connector.Sink, error) {
	d, err := c.dialer()
	if err != nil {
		return nil, err
	}
	w := &writer{Encoder: c.NewEncoder(schema, c.Key, env.Reject)}
	env.Context, w.stop = context.WithCancel(env.Context)
	p := &producer{Sink: c, env: env, dialer: d, restrict: w.Restrict}
	if once {
		p.marker = env.Marker()
	}
	w.producer, w.Queue = p, broker.NewQueue(p.write)
	ctx, cancel := context.WithTimeout(env.Context, broker.FirstLook)
	defer cancel()
	_, _ = p.inspectTopic(ctx) // An outage is reported when there is something to send.
	return w, nil
}

// Publish implements connector.Publisher.
func (w *writer) Publish(offset int64, output []byte) error {
	if w.due && (offset != w.from+int64(len(w.unsent)) || len(w.unsent) >= transactionBytes) {
		if err := w.Sync(); err != nil {
			return err
		}
	}
	if !w.due {
		w.due, w.from, w.unsent = true, offset, w.unsent[:0]
	}
	w.unsent = append(w.unsent, output...)
	return nil
}

// Sync implements connector.Sink.
func (w *writer) Sync() error {
	if !w.due {
		return w.Queue.Sync()
	}
	w.due = false
	return w.producer.publish(w.from, w.unsent)
}

// Published implements connector.Publisher.
func (w *writer) Published() (int64, error) {
	if err := w.Sync(); err != nil {
		return 0, err
	}
	// Only a new fence shows what another task has published since the last.
	w.producer.disconnect()
	err := w.producer.persist(true, func(context.Context) error { return nil })
	return w.producer.last.Published, err
}

// Close implements connector.Sink.
func (w *writer) Close() error {
	w.stop()
	w.Settle()
	w.producer.disconnect()
	return nil
}

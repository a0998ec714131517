package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/connector/broker"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Sink holds the sink's keys.
type Sink struct {
	Connection
	Subject string `key:"subject" doc:"The subject to publish to, which the stream must take." required:"true"`
	broker.Output
}

// Bind implements connector.SinkConfig.
func (c *Sink) Bind(in tuple.Stream, _ connector.Use) (*connector.SinkPlan, error) {
	if err := cmp.Or(c.check(), checkSubject(c.Subject, false), c.Check(in)); err != nil {
		return nil, err
	}
	if c.Delivery == connector.ExactlyOnce {
		return nil, &job.KeyError{Key: "delivery", Fix: "write at-least-once, and have readers drop repeats by a field",
			Cause: "JetStream recognises a repeat only within its duplicate window, and has no marker that outlasts its messages"}
	}
	return &connector.SinkPlan{
		Signature: fmt.Sprintf("nats 1 %s %s", c.Stream, c.Subject),
		Open:      func(env connector.SinkEnv) (connector.Sink, error) { return c.open(env, in.Schema) },
	}, nil
}

const (
	// unacknowledged stays under the 10,000 messages that a stream of NATS 2.11 queues before it drops some.
	unacknowledged = 4000
	// tooLarge is the server's code for a message past the stream's max_msg_size.
	tooLarge jetstream.ErrorCode = 10054
)

// writer is a task of the sink. Once it is open, only its queue's goroutine uses the session.
type writer struct {
	*broker.Encoder
	*broker.Queue
	keys *Sink
	env  connector.SinkEnv
	stop context.CancelFunc

	session   *session
	publisher jetstream.JetStream
	answers   *answers
	futures   []jetstream.PubAckFuture
}

// answers follows a session's messages. The library's PublishAsyncComplete may report that all were answered before
// its handler has been told that the last was refused.
type answers struct {
	awaited atomic.Int64
	// none is signalled whenever awaited falls to 0, and refused is the first error.
	none    chan struct{}
	refused atomic.Pointer[error]
}

func (a *answers) note(err error) {
	if err != nil {
		a.refused.CompareAndSwap(nil, new(err))
	}
	if a.awaited.Add(-1) == 0 {
		signal(a.none)
	}
}

func (c *Sink) open(env connector.SinkEnv, schema tuple.Schema) (connector.Sink, error) {
	if _, err := c.options(); err != nil {
		return nil, err
	}
	w := &writer{Encoder: c.NewEncoder(schema, nil, env.Reject), keys: c, env: env}
	w.env.Context, w.stop = context.WithCancel(env.Context)
	w.Queue = broker.NewQueue(w.send)
	ctx, cancel := context.WithCancel(w.env.Context)
	impatient := time.AfterFunc(broker.FirstLook, cancel)
	// An outage is reported when there is something to send.
	if err := w.connect(ctx); !impatient.Stop() || err != nil {
		w.disconnect()
	}
	return w, nil
}

func (w *writer) connect(ctx context.Context) (err error) {
	if w.session, err = w.keys.connect(ctx); err != nil {
		return err
	}
	a := &answers{none: make(chan struct{}, 1)}
	w.answers = a
	w.publisher, err = jetstream.New(w.session.conn, jetstream.WithPublishAsyncMaxPending(unacknowledged),
		jetstream.WithPublishAsyncErrHandler(func(_ jetstream.JetStream, _ *nats.Msg, err error) { a.note(err) }),
		jetstream.WithPublishAsyncAckHandler(func(jetstream.JetStream, *nats.Msg, *jetstream.PubAck) { a.note(nil) }))
	if err != nil {
		return err
	}
	stream, err := ask(w.session, func(ctx context.Context) (jetstream.Stream, error) {
		return w.publisher.Stream(ctx, w.keys.Stream)
	})
	if err != nil {
		return err
	}
	taker, err := ask(w.session, func(ctx context.Context) (string, error) {
		return w.publisher.StreamNameBySubject(ctx, w.keys.Subject)
	})
	if errors.Is(err, jetstream.ErrStreamNotFound) || err == nil && taker != w.keys.Stream {
		return fmt.Errorf("it does not take the subject %s, only %q", w.keys.Subject, stream.CachedInfo().Config.Subjects)
	}
	limit := int(w.session.conn.MaxPayload())
	if own := int(stream.CachedInfo().Config.MaxMsgSize); own > 0 {
		limit = min(limit, own)
	}
	w.Restrict(limit)
	return err
}

func (w *writer) disconnect() {
	if w.session != nil {
		w.session.close()
		w.session = nil
	}
}

// send returns once the stream has acknowledged all of the output's messages.
func (w *writer) send(output []byte) error {
	outage := connector.Outage{Context: w.env.Context, Waiting: w.env.Waiting}
	return outage.Persist(func() (err error) {
		if w.session == nil {
			// One message goes first, so that a stream that is still full is not sent them all.
			if err = w.connect(w.env.Context); err == nil {
				output, err = w.publish(output, 1)
			}
		}
		for err == nil && len(output) > 0 {
			outage.End()
			output, err = w.publish(output, 16*unacknowledged)
		}
		if err == nil {
			return nil
		}
		if w.session != nil {
			err = w.session.explain(err)
		}
		w.disconnect()
		if errors.Is(err, &jetstream.APIError{ErrorCode: tooLarge}) || errors.Is(err, nats.ErrMaxPayload) {
			err = connector.Pause(fmt.Errorf("%w; resume the job, and that message will be a reject", err))
		}
		return fmt.Errorf("cannot write to the NATS stream %s: %w", w.keys.Stream, err)
	})
}

// publish sends up to count messages, and returns the output from the first that was not acknowledged.
func (w *writer) publish(output []byte, count int) (rest []byte, err error) {
	// The library's own retries would change the order.
	options := []jetstream.PublishOpt{jetstream.WithRetryAttempts(0), jetstream.WithStallWait(answerTimeout)}
	defer func() { clear(w.futures) }()
	rest, w.futures = output, w.futures[:0]
	for len(rest) > 0 && len(w.futures) < count && err == nil && w.answers.refused.Load() == nil {
		var value []byte
		var future jetstream.PubAckFuture
		_, value, rest = broker.Cut(rest)
		if future, err = w.publisher.PublishAsync(w.keys.Subject, value, options...); err == nil {
			w.futures = append(w.futures, future)
		}
	}
	w.answers.awaited.Add(int64(len(w.futures)))
	if errors.Is(err, jetstream.ErrTooManyStalledMsgs) {
		err = errNoAnswer
	} else {
		err = cmp.Or(w.awaitAnswers(), err)
	}
	if cause := w.answers.refused.Load(); cause != nil {
		err = *cause
	}
	if err == nil {
		return rest, nil
	}
	for _, future := range w.futures {
		if len(future.Ok()) == 0 {
			break
		}
		_, _, output = broker.Cut(output)
	}
	return output, err
}

func (w *writer) awaitAnswers() error {
	for awaited := w.answers.awaited.Load(); awaited > 0; awaited = w.answers.awaited.Load() {
		select {
		case <-w.answers.none:
		case <-w.session.ctx.Done():
			return context.Cause(w.session.ctx)
		case <-time.After(answerTimeout):
			if w.answers.awaited.Load() == awaited {
				return errNoAnswer
			}
		}
	}
	return nil
}

// Close implements connector.Sink.
func (w *writer) Close() error {
	w.stop()
	w.Settle()
	w.disconnect()
	return nil
}

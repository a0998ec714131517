package nats

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// The server removes a consumer that has not been pulled from for this long.
const consumerLife = 30 * time.Second

// errRestart ends a session that has nothing wrong with its server.
var errRestart = errors.New("the consumer must be made again")

// feed reads the stream through one short-lived consumer after another. The library's ordered consumer does much the
// same, but passes over expired messages and outages in silence.
type feed struct {
	*Source
	env connector.SourceEnv
	// cursor is after all that has been handed to the task.
	cursor     cursor
	deliveries chan<- delivery
	outage     connector.Outage

	session *session
	stream  jetstream.Stream
	// beginning is set until a new job has its first message. A full stream drops its oldest all the time, so
	// the earliest is whichever is delivered first.
	beginning bool
}

func (f *feed) run() {
	f.outage = connector.Outage{Context: f.env.Context, Waiting: f.env.Waiting}
	err := f.outage.Persist(func() error {
		err := f.read()
		for errors.Is(err, errRestart) {
			err = f.read()
		}
		f.deliver(delivery{})
		return fmt.Errorf("cannot read the NATS stream %s: %w", f.Stream, err)
	})
	f.deliver(delivery{err: err})
}

func (f *feed) deliver(d delivery) {
	if d.then = f.cursor; f.env.Context.Err() != nil {
		return
	}
	select {
	case f.deliveries <- d:
		f.env.Wake()
	case <-f.env.Context.Done():
	}
}

// read runs one session, until it fails.
func (f *feed) read() (err error) {
	if f.session, err = f.connect(f.env.Context); err != nil {
		return err
	}
	defer f.session.close()
	consumer, err := f.begin()
	if err == nil {
		err = f.consume(consumer)
	}
	return f.session.explain(err)
}

func (f *feed) begin() (jetstream.Consumer, error) {
	js, err := jetstream.New(f.session.conn)
	if err != nil {
		return nil, err
	}
	f.stream, err = ask(f.session, func(ctx context.Context) (jetstream.Stream, error) { return js.Stream(ctx, f.Stream) })
	if err != nil {
		return nil, err
	}
	info := f.stream.CachedInfo()
	if info.Config.Retention != jetstream.LimitsPolicy {
		return nil, connector.Pause(errors.New("it deletes messages as they are read, so none could be read again " +
			"after a failure; read a stream with limits retention, which may have this one as its source"))
	}
	f.beginning = f.cursor.Next == 0 && !f.Latest() && info.State.Msgs > 0
	if f.cursor.Next == 0 {
		if f.cursor = (cursor{Next: first(info), Created: info.Created.UnixNano()}); f.Latest() {
			f.cursor.Next = info.State.LastSeq + 1
		}
	}
	if err := f.checkCursor(info, f.cursor.Next); err != nil {
		return nil, err
	}
	f.deliver(delivery{})
	return ask(f.session, func(ctx context.Context) (jetstream.Consumer, error) {
		return f.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
			Description: "thalweg " + f.env.Job, FilterSubject: f.Subject, DeliverPolicy: jetstream.DeliverByStartSequencePolicy,
			OptStartSeq: f.cursor.Next, AckPolicy: jetstream.AckNonePolicy, InactiveThreshold: consumerLife,
			MemoryStorage: true, Replicas: 1,
		})
	})
}

func first(info *jetstream.StreamInfo) uint64 { return max(info.State.FirstSeq, 1) }

// checkCursor notices that a sequence that was not delivered is gone. With skip_lost it moves the cursor past the loss.
func (f *feed) checkCursor(info *jetstream.StreamInfo, wanted uint64) error {
	var cause string
	next := first(info)
	// A stream with messages older than itself was restored, and has its sequences still.
	if info.State.Msgs > 0 && info.State.FirstTime.Before(info.Created) {
		f.cursor.Created = info.Created.UnixNano()
	}
	switch {
	case info.Created.UnixNano() != f.cursor.Created:
		cause = "the stream was deleted and made again, or this is another server"
	case wanted < next:
		cause = fmt.Sprintf("sequences %d to %d expired or were deleted before they were read", wanted, next-1)
	case wanted > info.State.LastSeq+1:
		next = info.State.LastSeq + 1
		cause = fmt.Sprintf("the stream was cut back to sequence %d after it was read up to %d", next-1, wanted-1)
	default:
		return nil
	}
	if err := f.Skip(cause, fmt.Sprint("sequence ", next)); err != nil {
		return err
	}
	f.cursor = cursor{Next: next, Created: info.Created.UnixNano()}
	f.deliver(delivery{lost: &tuple.Reject{Cause: cause, Origin: f.Stream, Line: int64(wanted)}})
	return errRestart
}

func (f *feed) streamInfo() (*jetstream.StreamInfo, error) {
	return ask(f.session, func(ctx context.Context) (*jetstream.StreamInfo, error) { return f.stream.Info(ctx) })
}

func (f *feed) consume(consumer jetstream.Consumer) error {
	in := newInbox(f.session.ctx)
	pulling, err := consumer.Consume(in.add, jetstream.PullMaxBytes(max(4<<20, 2*int(f.session.conn.MaxPayload()))))
	if err != nil {
		return err
	}
	defer pulling.Stop()
	f.outage.End()
	probes := time.NewTimer(f.probePause(f.stream.CachedInfo()))
	defer probes.Stop()
	p := probe{consumer: consumer, moved: time.Now()}
	for err == nil {
		select {
		case <-in.arrived:
			got := in.take()
			if err = f.pass(got); got.broken && err == nil {
				err = errRestart
			}
			p.received, p.moved = p.received+uint64(len(got.messages)), time.Now()
		case <-probes.C:
			err = f.probe(&p)
			probes.Reset(f.probePause(f.stream.CachedInfo()))
		case <-f.session.ctx.Done():
			err = context.Cause(f.session.ctx)
		}
	}
	return err
}

// pass delivers messages. A gap among their sequences is harmless if it holds other subjects, or messages that were
// replaced or deleted singly. It is a loss if the stream's start has gone past it.
func (f *feed) pass(got arrivals) error {
	if f.beginning && len(got.messages) > 0 {
		f.beginning, f.cursor.Next = false, got.messages[0].sequence
	}
	var info *jetstream.StreamInfo
	whole, next := 0, f.cursor.Next
	for _, m := range got.messages {
		if m.sequence > next && info == nil {
			var err error
			if info, err = f.streamInfo(); err != nil {
				return err
			} else if next < first(info) {
				break
			}
		}
		whole, next = whole+1, m.sequence+1
	}
	if whole > 0 {
		f.cursor.Next = next
		f.deliver(delivery{messages: got.messages[:whole], backlog: int64(got.pending)})
	}
	if whole < len(got.messages) {
		return f.checkCursor(info, next)
	}
	return nil
}

package nats

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/connector/broker"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Source holds the source's keys.
type Source struct {
	Connection
	Subject string `key:"subject" doc:"Reads only the subjects that match, with * and > as wildcards; all if absent."`
	format.MessageInput
	broker.Position
}

// Bind implements connector.SourceConfig.
func (c *Source) Bind(use connector.Use) (*connector.SourcePlan, error) {
	err := cmp.Or(c.check(), c.Check())
	if err == nil && c.Subject != "" {
		err = checkSubject(c.Subject, true)
	}
	if err != nil {
		return nil, err
	}
	layout, err := c.Layout(use.Needs)
	if err != nil {
		return nil, err
	}
	return &connector.SourcePlan{
		Out: layout.Out, Layout: layout.Layout, Shards: connector.SourceShards, Serial: true,
		Signature: "nats 1 " + c.Stream,
		Open:      func(env connector.SourceEnv) (connector.Source, error) { return c.open(env, layout) },
	}, nil
}

const cursorNote, newestNote = "cursor", "newest"

// cursor is where the stream is to be read on; Next is 0 until it has been seen. The plan's Signature is its version.
type cursor struct {
	Next uint64
	// Created tells the stream from a later one of its name.
	Created int64
}

type message struct {
	sequence uint64
	data     []byte
}

// delivery is what a feed hands its task: messages, and what holds once they are read.
type delivery struct {
	messages []message
	then     cursor
	backlog  int64
	// quiet is when the server showed that there is no more.
	quiet time.Time
	// lost, if set, is a reject for messages that were skipped, and err the end of the feed.
	lost *tuple.Reject
	err  error
}

// reader is the task that has the stream, which is one split in shard 0.
type reader struct {
	origin     string
	env        connector.SourceEnv
	messages   *format.MessageReader
	clock      format.Clock
	cursor     cursor
	current    delivery
	deliveries chan delivery
	stop       context.CancelFunc
	stopped    chan struct{}
}

func (c *Source) open(env connector.SourceEnv, layout *format.MessageLayout) (connector.Source, error) {
	shard := env.Shards[0]
	if shard == nil {
		return connector.Splitless{}, nil
	}
	if _, err := c.options(); err != nil {
		return nil, err
	}
	r := &reader{origin: c.Stream, env: env, messages: layout.NewReader(env.Emit, env.Reject), clock: layout.NewClock(),
		deliveries: make(chan delivery, 1), stopped: make(chan struct{})}
	r.clock.Newest = connector.SavedNumber(shard, newestNote, tuple.StartOfTime)
	if note := shard.Note(cursorNote); note != nil {
		if err := json.Unmarshal(note, &r.cursor); err != nil {
			return nil, err
		}
	}
	env.Context, r.stop = context.WithCancel(env.Context)
	f := &feed{Source: c, env: env, cursor: r.cursor, deliveries: r.deliveries}
	go func() {
		defer close(r.stopped)
		f.run()
	}()
	return r, nil
}

// Read implements connector.Source.
func (r *reader) Read(limit int) (progress connector.Progress, err error) {
	d, now := &r.current, time.Now()
	if len(d.messages) == 0 {
		select {
		case *d = <-r.deliveries:
			if d.err != nil {
				return progress, d.err
			} else if d.lost != nil {
				r.env.Reject(*d.lost)
			}
			r.emit(limit)
		default:
			// The stream is silent only if the server says so: an outage must not make what it holds back late.
			if progress.Next = now.Add(connector.Poll); now.Sub(d.quiet) < answerTimeout {
				r.clock.Silent(now)
			}
		}
	} else {
		r.emit(limit)
	}
	progress.Watermark, progress.Idle, progress.Backlog = r.clock.Watermark(), r.clock.Idle(), d.backlog+int64(len(d.messages))
	return progress, nil
}

func (r *reader) emit(limit int) {
	d, count := &r.current, 0
	for size := 0; count < min(max(limit, 1), tuple.BatchRows, len(d.messages)) && size < tuple.BatchBytes; count++ {
		m := d.messages[count]
		r.messages.Add(r.origin, int64(m.sequence), m.data)
		size, r.cursor.Next = size+len(m.data), m.sequence+1
	}
	r.messages.Emit(r.origin, &r.clock)
	if d.messages = d.messages[count:]; len(d.messages) == 0 {
		r.cursor = d.then
	}
}

// Save implements connector.Source.
func (r *reader) Save() {
	note, _ := json.Marshal(r.cursor)
	r.env.Shards[0].SetNote(cursorNote, note)
	connector.SaveNumber(r.env.Shards[0], newestNote, r.clock.Newest)
}

// Close implements connector.Source.
func (r *reader) Close() error {
	r.stop()
	<-r.stopped
	return nil
}

package kafka

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/connector/broker"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Source holds the source's keys.
type Source struct {
	Connection
	format.MessageInput
	Group string `key:"group" doc:"A consumer group that committed offsets are mirrored to, for lag monitors."`
	broker.Position
}

// Bind implements connector.SourceConfig.
func (c *Source) Bind(use connector.Use) (*connector.SourcePlan, error) {
	if err := cmp.Or(c.check(), c.Check()); err != nil {
		return nil, err
	}
	layout, err := c.Layout(use.Needs)
	if err != nil {
		return nil, err
	}
	// The signature leaves out the brokers, whose addresses may change. The topic's id tells clusters apart.
	return &connector.SourcePlan{
		Out: layout.Out, Layout: layout.Layout, Shards: connector.SourceShards, Serial: use.Ordered,
		Signature: "kafka 1 " + c.Topic,
		Open:      func(env connector.SourceEnv) (connector.Source, error) { return c.open(env, layout) },
	}, nil
}

// cursorsNote lists the cursors of a shard's partitions. It is there, if only empty, once the shard has seen the topic:
// a partition that appears after that is read from its beginning, whatever start says.
const cursorsNote = "cursors"

// cursor is where a partition is to be read on. The plan's Signature is its version.
type cursor struct {
	Partition int32
	TopicID   []byte
	Next      int64
	// LeaderEpoch is that of the last message read, or -1. With it the broker can tell that its log was cut back.
	LeaderEpoch int32
	Newest      int64
}

// partition is a split.
type partition struct {
	cursor
	origin string
	clock  format.Clock
	// end is the offset after the last message that the partition is known to have.
	end int64
	// surveyed is where the cursor was at the last survey.
	surveyed int64
}

func shardOf(partition int32) int { return int(partition) % connector.SourceShards }

// reader is a task of the source. Its watcher and its feed have goroutines; all else runs on the task's.
type reader struct {
	*Source
	env      connector.SourceEnv
	layout   *format.MessageLayout
	messages *format.MessageReader
	dialer   dialer
	stop     context.CancelFunc
	running  sync.WaitGroup

	partitions map[int32]*partition
	clocks     []*format.Clock
	begun      [connector.SourceShards]bool
	watermark  int64

	watcher *watcher
	// survey is the last that was taken up.
	survey *survey
	// feed is nil from the moment dropped until a later survey has shown that the cursors are good.
	feed    *feed
	dropped time.Time
	// refusal is why the last feed broke, and waiting is set while the job's status has a cause.
	refusal error
	waiting bool
	sealed  []sealedCursors
}

func (c *Source) open(env connector.SourceEnv, layout *format.MessageLayout) (_ connector.Source, err error) {
	r := &reader{Source: c, layout: layout, partitions: map[int32]*partition{}, watermark: tuple.StartOfTime}
	r.messages = layout.NewReader(env.Emit, env.Reject)
	for i, shard := range env.Shards {
		if shard == nil || shard.Note(cursorsNote) == nil {
			continue
		}
		var cursors []cursor
		if err := json.Unmarshal(shard.Note(cursorsNote), &cursors); err != nil {
			return nil, err
		}
		for _, saved := range cursors {
			r.add(saved)
		}
		r.begun[i] = true
	}
	if r.dialer, err = c.dialer(); err != nil {
		return nil, err
	}
	if r.watcher, err = newWatcher(c, r.dialer, env); err != nil {
		return nil, err
	}
	r.env = env
	r.env.Context, r.stop = context.WithCancel(env.Context)
	r.running.Go(func() { r.watcher.run(r.env.Context) })
	return r, nil
}

func (r *reader) add(at cursor) *partition {
	p := &partition{cursor: at, origin: fmt.Sprintf("%s/%d", r.Topic, at.Partition), clock: r.layout.NewClock(), end: at.Next}
	p.clock.Newest = at.Newest
	r.partitions[at.Partition], r.clocks = p, append(r.clocks, &p.clock)
	return p
}

// Read implements connector.Source.
func (r *reader) Read(limit int) (progress connector.Progress, err error) {
	if latest := r.watcher.survey.Load(); latest != r.survey {
		if err := r.takeUp(latest); err != nil {
			return progress, err
		}
	}
	busy, err := r.readFeed(min(max(limit, 1), tuple.BatchRows))
	now := time.Now()
	if !busy {
		progress.Next = now.Add(connector.Poll)
	}
	// A partition is silent only if the brokers say so: an outage must not make what it holds back late.
	inTouch := r.survey.fresh(now) && r.feed != nil
	for _, p := range r.partitions {
		if progress.Backlog += max(p.end-p.Next, 0); inTouch && p.Next >= p.end {
			p.clock.Silent(now)
		}
	}
	if len(r.clocks) > 0 {
		least, idle := format.Least(r.clocks)
		r.watermark, progress.Idle = max(r.watermark, least), idle
	} else if progress.Idle = r.hasBegun(); progress.Idle {
		progress.Next = now.Add(time.Hour) // The next survey wakes it.
	}
	progress.Watermark = r.watermark
	return progress, err
}

func (r *reader) hasBegun() bool {
	for i, shard := range r.env.Shards {
		if shard != nil && !r.begun[i] {
			return false
		}
	}
	return true
}

// Save implements connector.Source.
func (r *reader) Save() {
	var cursors [connector.SourceShards][]cursor
	for _, c := range r.cursors() {
		cursors[shardOf(c.Partition)] = append(cursors[shardOf(c.Partition)], c)
	}
	for i, shard := range r.env.Shards {
		if r.begun[i] {
			note, _ := json.Marshal(cursors[i])
			shard.SetNote(cursorsNote, note)
		}
	}
}

// Close implements connector.Source.
func (r *reader) Close() error {
	if !r.env.Epochs {
		r.watcher.mirror(r.cursors())
	}
	r.stop()
	r.running.Wait()
	return nil
}

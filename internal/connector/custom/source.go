// Package custom runs the sources and sinks that users write against sdk/operator.
// A source is exactly-once if it can read again from a position; a sink is at-least-once.
package custom

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/format/typed"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator/custom"
	"github.com/thalweg-io/thalweg/internal/state/packed"
	"github.com/thalweg-io/thalweg/internal/tuple"
	api "github.com/thalweg-io/thalweg/sdk/operator"
)

// layoutVersion is in the signature, so that no other layout of the notes is taken for this one.
const layoutVersion = 1

// Source returns what configures the vertices of a source.
func Source[Position, Out any](defaults api.Source[Position, Out]) (func(*job.Vertex) (any, error), error) {
	out, outErr := typed.ShapeOf[Out]()
	codec, codecErr := packed.For[Position]()
	return func(v *job.Vertex) (config any, err error) {
		c := &sourceConfig[Position, Out]{out: out, codec: codec}
		c.code, err = custom.Configure(v, defaults, c, "time")
		return c, err
	}, cmp.Or(custom.CheckKeys(defaults, "time"), outErr, codecErr)
}

type sourceConfig[Position, Out any] struct {
	Time *format.Time `key:"time" doc:"Takes each tuple's time from one of its fields."`

	code  api.Source[Position, Out]
	out   typed.Shape[Out]
	codec packed.Codec[Position]
}

// Bind implements connector.SourceConfig.
func (c *sourceConfig[Position, Out]) Bind(use connector.Use) (*connector.SourcePlan, error) {
	var shape api.Shape
	if shaper, has := c.code.(api.Shaper); has {
		if err := custom.Guard(func() error { shape = shaper.Shape(); return nil }); err != nil {
			return nil, err
		}
	}
	if shape.Splits = cmp.Or(shape.Splits, 1); shape.Splits < 0 || shape.Splits > job.MaxParallelism {
		return nil, fmt.Errorf("it has %d splits, and may have from 1 to %d", shape.Splits, job.MaxParallelism)
	}
	timing, err := format.NewTiming(c.Time)
	if err != nil {
		return nil, err
	}
	stamped, timeColumn := use.Needs[tuple.EventTime], -1
	out := c.out.Stream(stamped)
	if out.Finite, out.Timed = shape.Finite, c.Time != nil; out.Timed {
		if c.Time.Clock != "" {
			return nil, &job.KeyError{Key: "time.clock", Cause: "a source of your own gives the time in one field"}
		}
		if timeColumn = slices.Index(out.Fields, c.Time.Field); timeColumn < 0 {
			return nil, &job.KeyError{
				Key: "time.field", Cause: fmt.Sprintf("there is no field %q", c.Time.Field), Fix: job.Suggest(c.Time.Field, out.Fields),
			}
		}
	}
	open := func(env connector.SourceEnv) (connector.Source, error) {
		ctx, stop := context.WithCancel(env.Context)
		s := &source[Position, Out]{
			sourceConfig: c, env: env, stop: stop, tries: cmp.Or(use.Tries, cluster.DefaultTries), stamped: stamped,
			timeColumn: timeColumn, times: timing.NewReader(), writer: c.out.Writer(false), causes: map[int]error{},
		}
		for index, shard := range env.Shards {
			if shard != nil {
				s.start(ctx, index, timing.NewClock(stamped, shape.Finite))
			}
		}
		return s, nil
	}
	return &connector.SourcePlan{
		Out: out, Shards: shape.Splits, Signature: fmt.Sprintf("%d splits=%d", layoutVersion, shape.Splits), Open: open,
	}, nil
}

// source is one task. A goroutine for each split calls the user's Read, at most two portions ahead of the engine.
type source[Position, Out any] struct {
	*sourceConfig[Position, Out]
	env     connector.SourceEnv
	stop    context.CancelFunc
	readers sync.WaitGroup
	tries   int
	splits  []*split[Out]
	turn    int

	stamped    bool
	timeColumn int
	times      format.TimeReader
	writer     *typed.Writer[Out]
	stamps     tuple.Column
	view       tuple.Batch

	mu     sync.Mutex
	causes map[int]error
}

type split[Out any] struct {
	index    int
	portions chan portion[Out]
	// position follows the last portion that was emitted.
	position []byte
	ended    bool
	clock    format.Clock
}

// portion is the result of one Read. No position lies within it, so it is emitted whole.
type portion[Out any] struct {
	tuples   []Out
	position []byte
	ends     bool
	err      error
}

func (s *source[Position, Out]) start(ctx context.Context, index int, clock format.Clock) {
	shard := s.env.Shards[index]
	clock.Newest = connector.SavedNumber(shard, "newest", clock.Newest)
	p := &split[Out]{
		index: index, portions: make(chan portion[Out], 1), clock: clock,
		position: slices.Clone(shard.Note("position")), ended: connector.SavedNumber(shard, "ended", 0) == 1,
	}
	if s.splits = append(s.splits, p); !p.ended {
		position := p.position
		s.readers.Go(func() { s.follow(ctx, p, position) })
	}
}

// waiting keeps one split's recovery from hiding another's outage.
func (s *source[Position, Out]) waiting(index int, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.causes[index] = cause
	for _, other := range s.causes {
		cause = cmp.Or(cause, other)
	}
	s.env.Waiting(cause)
}

func (s *source[Position, Out]) follow(ctx context.Context, p *split[Out], position []byte) {
	outage := &connector.Outage{Context: ctx, Waiting: func(cause error) { s.waiting(p.index, cause) }}
	retrier, code := custom.Retrier{Context: ctx, Tries: s.tries, Persist: outage.Persist}, custom.Copy(s.code)
	next := portion[Out]{position: position}
	if next.err = retrier.Open(code, api.Task{Job: s.env.Job, Vertex: s.env.Vertex, Split: p.index}); next.err == nil {
		// A failure to close loses nothing, as the position is stored.
		defer func() { _ = custom.Close(code) }()
	}
	for {
		select {
		case p.portions <- next:
			s.env.Wake()
		case <-ctx.Done():
			return
		}
		if next.ends || next.err != nil {
			return
		}
		next = s.readPortion(retrier, code, next.position)
	}
}

func (s *source[Position, Out]) readPortion(r custom.Retrier, code api.Source[Position, Out], from []byte) (p portion[Out]) {
	p.err = r.Do(func() error {
		var position Position
		if err := s.codec.Read(from, &position); err != nil {
			return fmt.Errorf("its stored position does not fit %T: %w", position, err)
		}
		tuples, err := code.Read(r.Context, &position)
		// An outage's cause is often the EOF of a connection, so only the bare error ends the input.
		if p.ends = err == io.EOF; err != nil && !p.ends { //nolint:errorlint // See above.
			return err
		}
		// The user may reuse the slice in the next call, which runs beside the engine.
		p.tuples, p.position = slices.Clone(tuples), s.codec.Append(nil, &position)
		return nil
	})
	if p.err == nil && len(p.tuples) == 0 && !p.ends {
		select {
		case <-time.After(connector.Poll):
		case <-r.Context.Done():
		}
	}
	return p
}

// Read implements connector.Source.
func (s *source[Position, Out]) Read(limit int) (connector.Progress, error) {
	now := time.Now()
	progress := connector.Progress{Watermark: tuple.EndOfTime, Next: now.Add(connector.Poll)}
	var clocks []*format.Clock
	s.turn++
	for i := range s.splits {
		p := s.splits[(s.turn+i)%len(s.splits)]
		if len(p.portions) == 0 {
			p.clock.Silent(now)
		} else if progress.Next = (time.Time{}); limit > 0 {
			next := <-p.portions
			if next.err != nil {
				return progress, next.err
			}
			s.emit(p, next.tuples, now)
			p.position, p.ended, limit = next.position, next.ends, limit-len(next.tuples)
		}
		if !p.ended {
			clocks = append(clocks, &p.clock)
		}
	}
	if len(clocks) > 0 {
		progress.Watermark, progress.Idle = format.Least(clocks)
	}
	return progress, nil
}

func (s *source[Position, Out]) emit(p *split[Out], tuples []Out, now time.Time) {
	if len(tuples) == 0 {
		p.clock.Silent(now)
	}
	for i := range tuples {
		before := s.writer.Len
		if err := custom.Guard(func() error { return s.add(tuples[i]) }); err != nil {
			s.writer.Truncate(before)
			s.env.Reject(tuple.Reject{Cause: err.Error(), Origin: fmt.Sprint("split ", p.index), Raw: fmt.Appendf(nil, "%+v", tuples[i])})
		}
		if s.writer.Full() || i == len(tuples)-1 {
			s.writer.Flush(func(b *tuple.Batch) { s.env.Emit(s.stamp(p, b)) })
			s.stamps.Reset()
		}
	}
}

func (s *source[Position, Out]) add(row Out) error {
	if err := s.writer.Append(row, 0); err != nil || !s.stamped || s.timeColumn < 0 {
		return err
	}
	moment, err := s.times.Read(s.writer.Columns[s.timeColumn].Value(s.writer.Len - 1))
	if err != nil {
		return fmt.Errorf("%s: %w", s.Time.Field, err)
	}
	s.stamps.AppendWord(tuple.Time, uint64(moment))
	return nil
}

// stamp adds the event times to a batch, if they are needed.
func (s *source[Position, Out]) stamp(p *split[Out], b *tuple.Batch) *tuple.Batch {
	if !s.stamped {
		return b
	}
	if s.timeColumn < 0 {
		s.stamps.Repeat(tuple.OfTime(p.clock.Arrive()), b.Len)
	}
	p.clock.Observe(s.stamps.Words)
	s.view.Len, s.view.Columns = b.Len, append(append(s.view.Columns[:0], b.Columns...), s.stamps)
	return &s.view
}

// Save implements connector.Source.
func (s *source[Position, Out]) Save() {
	for _, p := range s.splits {
		shard := s.env.Shards[p.index]
		shard.SetNote("position", p.position)
		connector.SaveNumber(shard, "newest", p.clock.Newest)
		if p.ended {
			connector.SaveNumber(shard, "ended", 1)
		}
	}
}

// Close implements connector.Source.
func (s *source[Position, Out]) Close() error {
	s.stop()
	s.readers.Wait()
	return nil
}

package engine

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// A source passes its watermark on at most this often, so that one does not follow every tuple to every task.
const watermarkInterval = 10 * time.Millisecond

// reading drives a loop that starts with a source.
type reading struct {
	loop   *loop
	source connector.Source
	// next is when the source wants to be read again, unless it sets woken first.
	next       time.Time
	woken      atomic.Bool
	moderation moderation
	silence    silence
	// watermark is the source's newest, which is passed on at nextWatermark.
	watermark     int64
	nextWatermark time.Time
	idle, held    bool
}

func (t *task) openSource() error {
	r := t.loop.source
	// A shard that has ended stays ended: a file that has grown since must not add to final results.
	unread := slices.Clone(t.shards)
	for i, shard := range unread {
		if shard != nil && shard.Watermark == tuple.EndOfTime {
			unread[i] = nil
		}
	}
	e, err := t.takeEndpoint()
	switch {
	case err != nil:
		return err
	case !slices.ContainsFunc(unread, func(s *state.Shard) bool { return s != nil }):
		r.watermark = tuple.EndOfTime
		return nil
	case e.Closer != nil:
		r.source = e.Closer.(connector.Source)
		return nil
	}
	run := t.loop.owner
	r.source, err = t.vertex.Source.Open(connector.SourceEnv{
		Context: e.ctx, Host: run.Host, Shards: unread, Started: run.Started, Reject: e.reject,
		Task: t.index, Tasks: len(t.layout.Tasks), Homes: t.layout.Homes,
		Identity: t.identity(), Waiting: e.waiting, Epochs: run.Keeper != nil, Conceal: t.vertex.Conceal,
		Emit: func(b *tuple.Batch) { e.task.Load().loop.source.emit(b) },
		Wake: func() { e.task.Load().loop.source.wake() },
	})
	if err == nil {
		e.Closer = r.source
	}
	return err
}

func (r *reading) wake() {
	r.woken.Store(true)
	r.loop.inbox.signal()
}

func (r *reading) emit(b *tuple.Batch) {
	r.setIdle(false)
	r.loop.pace.rows += b.Len
	r.moderation.rows += b.Len
	r.loop.startMarker()
	r.loop.tasks[0].emit(b)
}

func (r *reading) setIdle(idle bool) {
	if r.idle != idle {
		r.idle = idle
		r.loop.tasks[0].setIdle(idle)
	}
}

func (r *reading) finished() bool { return r.loop.halted || r.watermark == tuple.EndOfTime }

func (r *reading) hasNews() bool {
	run := r.loop.owner
	return run.barrier.Load().point != r.loop.cut ||
		!r.finished() && (run.inputEnds.Load() || r.held != r.loop.holdsSource() || !r.held && r.woken.Load())
}

// read takes one turn at the source, and returns when the next is due.
func (r *reading) read(now time.Time) time.Time {
	run, head := r.loop.owner, r.loop.tasks[0]
	if b := run.barrier.Load(); b.point != r.loop.cut {
		r.startBarrier(*b)
		return now
	}
	if run.inputEnds.Load() {
		r.watermark = tuple.EndOfTime
	}
	next := never
	if r.held = r.loop.holdsSource(); !r.finished() && !r.held {
		if r.woken.Swap(false) || !r.next.After(now) {
			progress, err := r.source.Read(r.loop.pace.batch(run.BatchRows))
			if err != nil {
				head.fail(err)
				return never
			}
			head.noteBacklog(progress.Backlog)
			r.silence.watch(head, &progress, now)
			if r.watermark, r.next = max(r.watermark, progress.Watermark), progress.Next; !r.next.IsZero() {
				r.next = later(r.next, r.moderation.soonest(now))
			}
			if progress.Idle != r.idle {
				r.setIdle(false)
				head.advance(r.watermark)
				r.setIdle(progress.Idle && !r.finished())
			}
		}
		next = r.next
	}
	if r.watermark == head.watermark {
		return next
	}
	if now.Before(r.nextWatermark) && r.watermark != tuple.EndOfTime && !run.Stepwise {
		return earlier(next, r.nextWatermark)
	}
	r.nextWatermark = now.Add(watermarkInterval)
	head.advance(r.watermark)
	return next
}

func (r *reading) startBarrier(b barrier) {
	head := r.loop.tasks[0]
	head.advance(r.watermark)
	if r.source != nil {
		r.source.Save()
	}
	if source, listens := r.source.(connector.Acknowledger); listens {
		source.Sealed(b.point.Epoch)
	}
	if r.watermark == tuple.EndOfTime {
		for _, shard := range head.ownShards {
			shard.Watermark = tuple.EndOfTime
		}
	}
	r.loop.pass(b)
}

package engine

import (
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// pass takes a barrier through the loop's tasks: everything before it has been processed, and nothing after it.
func (l *loop) pass(b barrier) {
	if b.kind == cluster.Replay {
		l.replay(b.point)
	}
	for _, t := range l.tasks {
		t.flush(true)
	}
	l.settleRejects(b.kind)
	for _, t := range l.tasks {
		for _, out := range t.outlets {
			out.broadcast(message{kind: barrierMessage, barrier: b})
		}
	}
	l.wait(l.send)
	// A task that was told to stop may have dropped output, so its state must never be part of an epoch.
	if l.owner.ctx.Err() != nil {
		return
	}
	var chunks []state.Chunk
	loads := cluster.Loads{}
	for _, t := range l.tasks {
		if t.sink != nil {
			t.sink.seal(b.point.Epoch)
			t.sealMarkers(b.point.Epoch)
		}
		for id, shard := range t.ownShards {
			chunks = append(chunks, shard.Cut(id, b.point))
		}
		for _, out := range t.outlets {
			loads.Add(out.loads())
		}
	}
	l.owner.Keeper.Cut(chunks, b.kind)
	l.cut, l.halted, l.over = b.point, l.halted || b.kind == cluster.Halt, b.kind == cluster.Switch
	ended, rejected := l.tasks[0].watermark == tuple.EndOfTime, l.rejected()
	ended = ended && !slices.ContainsFunc(l.tasks, func(t *task) bool { return t.sink.owesRejects() })
	// A destination may take long to confirm what it has: only the acknowledgement waits for that, not the tuples.
	sync := l.syncSinks()
	l.owner.done.Go(func() {
		if sync() {
			l.announce(func(m *milestones) { m.cut, m.endedAtCut, m.rejected, m.loads = b.point, ended, rejected, loads })
		}
	})
}

// syncSinks returns what makes all output written so far safe. That must be called, on any goroutine.
func (l *loop) syncSinks() func() (safe bool) {
	var unsynced []*task
	for _, t := range l.tasks {
		if t.sink != nil && t.sink.takeUnsynced() {
			t.endpoint.syncing.Add(1)
			unsynced = append(unsynced, t)
		}
	}
	return func() bool {
		for _, t := range unsynced {
			t.fail(t.sink.sink.Sync())
			t.endpoint.syncing.Done()
		}
		return l.owner.ctx.Err() == nil
	}
}

func (l *loop) noticeCommit() {
	point := *l.owner.committed.Load()
	if point == l.committed {
		return
	}
	l.committed, l.nextMeasure = point, time.Time{}
	// A round of tidying that is under way goes on, or the last shards might never have their turn.
	newRound := len(l.untidy) == 0
	for _, t := range l.tasks {
		for _, shard := range t.ownShards {
			if shard.Commit(point); newRound {
				l.untidy = append(l.untidy, shard)
			}
		}
		if t.endpoint != nil {
			t.endpoint.acknowledge(point.Epoch)
		}
		if t.sink != nil {
			before := l.meter.charge(&t.meter.busy)
			t.sink.publish(point.Epoch)
			l.meter.charge(before)
			t.publishMarkers(point.Epoch)
		}
	}
	if l.owner.ctx.Err() == nil {
		l.announce(func(m *milestones) { m.published = point.Epoch })
	}
}

// tidyRest is how many times as long as it has spent on tidying a shard a loop keeps for its tuples before the next.
// Many shards may be due after one commit, and with a turn between them their times would add up to one stall.
const tidyRest = 3

// tidy compacts or enlarges at most one shard, and returns when the next should be looked at.
func (l *loop) tidy() time.Time {
	if len(l.untidy) == 0 {
		return never
	}
	if began := time.Now(); !began.Before(l.nextTidy) {
		for worked := false; !worked && len(l.untidy) > 0; l.untidy = l.untidy[1:] {
			worked = l.untidy[0].Tidy()
		}
		l.nextTidy = time.Now().Add(min(tidyRest*time.Since(began), time.Second))
	}
	if len(l.untidy) == 0 {
		return never
	}
	return l.nextTidy
}

// measure sizes the loop's shards now and then, spending at most a hundredth of its time on that.
func (l *loop) measure(now time.Time) {
	if now.Before(l.nextMeasure) || l.owner.Keeper == nil {
		return
	}
	var total state.Size
	for _, t := range l.tasks {
		others := total.Memory
		for _, shard := range t.ownShards {
			size := shard.Size()
			total.Memory += size.Memory
			// Output that compresses well must not pile up, since the loop publishes an epoch's all at once.
			total.Uncommitted += max(size.Uncommitted, t.sink.unpublished())
		}
		t.meter.stateBytes.Store(int64(total.Memory - others))
	}
	l.nextMeasure = now.Add(max(10*time.Millisecond, 100*time.Since(now)))
	l.memory.Store(int64(total.Memory))
	if change := int64(total.Uncommitted) - l.uncommitted; change != 0 {
		l.uncommitted += change
		l.owner.addUncommitted(change)
	}
}

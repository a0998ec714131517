package grouping

import (
	"github.com/thalweg-io/thalweg/internal/operator/fold"
	"github.com/thalweg-io/thalweg/internal/operator/keyed"
	"github.com/thalweg-io/thalweg/internal/operator/window"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// timersPerTTL is how finely expiry is timed: a key may outlive its ttl by this fraction of it.
const timersPerTTL = 16

// totals is the aggregate without a window. Each shard has one table of groups.
type totals struct {
	*intake
	out *output
	// tables holds the groups of each shard that has had a row.
	tables []*state.Table
	// latest is which of the folder's values is a group's latest event time, if it has one.
	latest int
	// changed holds the keys that Flush has yet to emit.
	changed state.Table
	// unarmed holds the batch's groups that need a timer, and nextTimer is no later than the first timer.
	unarmed   []fold.Slot
	nextTimer int64
}

func newTotals(in *intake, out *output) *totals {
	return &totals{
		intake: in, out: out, tables: make([]*state.Table, len(in.env.Shards)),
		latest: len(in.def.Values), nextTimer: tuple.StartOfTime,
	}
}

func (t *totals) Process(b *tuple.Batch) {
	rows := t.take(b)
	for _, row := range rows {
		i := t.shardIndex(row)
		if t.tables[i] == nil {
			t.tables[i] = t.env.Shards[i].Table(groupsAt(0))
		}
		t.place(row, t.env.Shards[i], t.tables[i])
	}
	t.locate()
	t.findUnarmed()
	if t.def.Emit == Every {
		t.emitEach(rows)
	} else {
		t.fold()
	}
	for _, slot := range t.unarmed {
		g := slot.Group(&t.keys)
		t.arm(g.Shard, g.Key, t.expiry(g.Cells))
	}
	if t.def.Emit == Changes {
		for _, row := range rows {
			hash := t.keys.Hashes[row]
			t.changed.Confirm(t.changed.Guess(hash), hash, t.keys.Key(int(row)), 0)
		}
	}
}

func (t *totals) emitEach(rows []int32) {
	t.folder.AddEach(t.rows(), t.out.values)
	for i, column := range t.def.Key {
		t.out.key[i].Select(&t.batch.Columns[column], rows)
	}
	if t.def.Stamped {
		t.out.stamp[0].Select(&t.batch.Columns[t.timeColumn], rows)
	}
	t.out.batch.Len = len(rows)
	t.out.flush()
}

// Flush emits the keys that changed.
func (t *totals) Flush() {
	if t.changed.Len() == 0 {
		return
	}
	for key := range t.changed.All {
		t.emit(t.lookUp(groupsAt(0), key))
	}
	t.changed.Reset()
	t.out.flush()
}

func (t *totals) emit(g *fold.Group) {
	var eventTime int64
	if t.def.Stamped {
		eventTime, _ = t.folder.Moment(t.latest, g.Cells)
	}
	t.out.add(g, eventTime)
}

func (t *totals) Advance(watermark int64) {
	t.Flush()
	if t.def.TTL > 0 && watermark >= t.nextTimer {
		t.expire(watermark)
	}
	if t.def.Emit != Final || watermark != tuple.EndOfTime {
		return
	}
	for shard := range t.env.Owned {
		for g := range fold.Groups(shard, shard.Lookup(groupsAt(0))) {
			t.emit(g)
		}
		dropGroups(shard, groupsAt(0))
	}
	clear(t.tables)
	t.out.flush()
}

// A key gets its timer with its first row. Later rows leave it alone: when it fires, it is set again if need be.
func (t *totals) findUnarmed() {
	if t.def.TTL == 0 {
		return
	}
	t.unarmed = t.unarmed[:0]
	for _, slot := range t.slots {
		if _, armed := t.folder.Moment(t.latest, slot.Table.At(slot.Place)); !armed {
			t.unarmed = append(t.unarmed, slot)
		}
	}
}

func (t *totals) expiry(cells []byte) int64 {
	latest, _ := t.folder.Moment(t.latest, cells)
	return window.Clamp(latest) + t.def.TTL
}

func (t *totals) arm(shard *state.Shard, key []byte, expiry int64) {
	step := max(1, t.def.TTL/timersPerTTL)
	due := window.Floor(expiry+step-1, step)
	shard.Table(state.TableID{Part: partTimers, Time: due}).Locate(tuple.Hash(key), key, 0)
	t.nextTimer = min(t.nextTimer, due)
}

func (t *totals) expire(watermark int64) {
	for shard := range t.env.Owned {
		for len(shard.Tables(partTimers)) > 0 && keyed.Oldest(partTimers, shard) <= watermark {
			timers := shard.Tables(partTimers)[0]
			for key := range timers.All {
				g := t.lookUp(groupsAt(0), key)
				if expiry := t.expiry(g.Cells); g.Cells != nil && expiry > watermark {
					t.arm(shard, key, expiry)
				} else if g.Cells != nil {
					t.folder.Erase(g)
				}
			}
			shard.Drop(timers.ID)
		}
	}
	t.nextTimer = keyed.Oldest(partTimers, t.env.Shards...)
}

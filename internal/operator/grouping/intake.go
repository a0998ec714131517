package grouping

import (
	"runtime"
	"slices"

	"github.com/thalweg-io/thalweg/internal/expr"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/operator/fold"
	"github.com/thalweg-io/thalweg/internal/operator/keyed"
	"github.com/thalweg-io/thalweg/internal/operator/window"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// The columns of a partial batch: the key, the start of the pane in grid time, and the packed group.
const (
	partialKey = iota
	partialPane
	partialGroup
	partialWidth
)

// intake takes a batch as far as every kind of aggregate has in common. It rejects the bad rows before any group
// changes; its user then finds a slot for each good one, and folds them in.
type intake struct {
	def    *Definition
	env    keyed.Env
	folder *fold.Folder

	batch *tuple.Batch
	keys  tuple.Keys
	times []uint64
	slots []fold.Slot
	// group is the one at hand. It is here because the folder takes a pointer, which would put a local on the heap.
	group fold.Group

	evaluators []*expr.Evaluator
	// timeColumn is -1 if the aggregate has no use for time.
	timeColumn int
	// causes is empty unless some row of the batch is bad.
	causes  []string
	loading string
	refuse  func(row int, cause string)
	// all counts from 0, and good is the same without the bad rows.
	all, good []int32
}

func newIntake(def *Definition, env keyed.Env, folder *fold.Folder) *intake {
	in := &intake{def: def, env: env, folder: folder, timeColumn: def.In.Schema.Index(tuple.EventTime)}
	in.evaluators = make([]*expr.Evaluator, len(def.Values))
	for i, v := range def.Values {
		if v.Argument != nil {
			in.evaluators[i] = v.Argument.Evaluator()
		}
	}
	in.refuse = func(row int, cause string) { in.blame(row, in.loading+": "+cause) }
	return in
}

func (in *intake) blame(row int, cause string) {
	if len(in.causes) == 0 {
		in.causes = slices.Grow(in.causes, in.batch.Len)[:in.batch.Len]
		clear(in.causes)
	}
	if in.causes[row] == "" {
		in.causes[row] = cause
	}
}

// take starts on a batch, and returns its good rows.
func (in *intake) take(b *tuple.Batch) []int32 {
	in.keys.Fill(b, in.def.Key)
	return in.check(b)
}

// check is take but for the keys. It leaves room for a slot for each row.
func (in *intake) check(b *tuple.Batch) []int32 {
	in.batch, in.causes, in.slots = b, in.causes[:0], slices.Grow(in.slots[:0], b.Len)
	for len(in.all) < b.Len {
		in.all = append(in.all, int32(len(in.all)))
	}
	if b.Partial {
		in.times = b.Columns[partialPane].Words
	} else {
		in.loadTimes()
		in.loadArguments()
	}
	if len(in.causes) == 0 {
		return in.all[:b.Len]
	}
	in.good = in.good[:0]
	for row, cause := range in.causes {
		if cause == "" {
			in.good = append(in.good, int32(row))
		} else {
			in.reject(row, cause)
		}
	}
	return in.good
}

func (in *intake) loadTimes() {
	if in.timeColumn < 0 {
		return
	}
	column := &in.batch.Columns[in.timeColumn]
	in.times = column.Words
	if !in.def.windowed() {
		return
	}
	kinds := column.Kinds[:len(column.Words)]
	for row, word := range column.Words {
		if !window.Holds(kinds[row], word) {
			in.blame(row, window.Timeless)
		}
	}
}

func (in *intake) loadArguments() {
	for i, evaluator := range in.evaluators {
		if evaluator == nil {
			continue
		}
		in.loading = in.def.Values[i].Name
		arguments, failures := evaluator.Eval(in.batch)
		for _, failure := range failures {
			in.refuse(failure.Row, failure.Cause)
		}
		in.folder.Load(i, arguments, in.refuse)
	}
}

func (in *intake) reject(row int, cause string) {
	in.env.Reject(format.RejectOf(in.def.In.Schema, in.batch, row, cause))
}

// rejectLate rejects a row whose last window ended at an instant.
func (in *intake) rejectLate(row int32, end int64) {
	cause := window.Late(end)
	if !in.batch.Partial {
		in.reject(int(row), cause)
		return
	}
	// The watermark passed a combiner that was idle. Its rows are no longer apart, so they are reported by their key.
	key := tuple.NewBatch(len(in.def.Key))
	tuple.AppendKeyFields(key.Columns, in.keys.Key(int(row)))
	key.Len = 1
	schema := make(tuple.Schema, len(in.def.Key))
	for i, column := range in.def.Key {
		schema[i] = tuple.Field{Name: in.def.In.Schema[column].Name, Written: true}
	}
	reject := format.RejectOf(schema, key, 0, cause+" (this stands for all of the key's rows that were combined)")
	reject.Replay = nil
	in.env.Reject(reject)
}

func (in *intake) shardIndex(row int32) int {
	return in.env.Index(in.keys.Hashes[row])
}

// place gives a row a slot in a table. Where in the table is for locate to find.
func (in *intake) place(row int32, shard *state.Shard, table *state.Table) {
	in.slots = append(in.slots, fold.Slot{Shard: shard, Table: table, Row: row})
}

// locate finds or makes the group of each slot. Short loops let the processor fetch for many rows at once.
func (in *intake) locate() {
	slots, hashes, size := in.slots, in.keys.Hashes, in.folder.Size()
	for i := range slots {
		slot := &slots[i]
		slot.Place = slot.Table.Guess(hashes[slot.Row])
	}
	var touched byte
	for i := range slots {
		touched += slots[i].Table.Touch(slots[i].Place, size)
	}
	runtime.KeepAlive(touched)
	for i := range slots {
		slot := &slots[i]
		slot.Place = slot.Table.Confirm(slot.Place, hashes[slot.Row], in.keys.Key(int(slot.Row)), size)
	}
}

// lookUp makes a key's group the one at hand. Its cells are nil if the table has none.
func (in *intake) lookUp(id state.TableID, key []byte) *fold.Group {
	hash := tuple.Hash(key)
	shard := in.env.Shard(hash)
	in.group = fold.Group{Shard: shard, Table: id, Key: key, Cells: shard.Table(id).Get(hash, key)}
	return &in.group
}

func (in *intake) rows() fold.Rows {
	return fold.Rows{Slots: in.slots, Keys: &in.keys, Times: in.times, ByTime: in.def.In.Timed || in.def.windowed()}
}

// fold adds the located rows to their groups.
func (in *intake) fold() {
	if !in.batch.Partial {
		in.folder.Add(in.rows())
		return
	}
	for _, slot := range in.slots {
		in.group = slot.Group(&in.keys)
		in.folder.Absorb(&in.group, in.batch.Columns[partialGroup].Bytes(int(slot.Row)))
	}
}

package grouping

import (
	"github.com/thalweg-io/thalweg/internal/operator/fold"
	"github.com/thalweg-io/thalweg/internal/operator/keyed"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// output gathers result rows into batches.
type output struct {
	folder *fold.Folder
	emit   func(*tuple.Batch)
	batch  *tuple.Batch
	// These divide the batch's columns. Bounds and stamp may be empty.
	key, bounds, values, stamp []tuple.Column
}

func newOutput(def *Definition, env keyed.Env, folder *fold.Folder) *output {
	afterKey := len(def.Key)
	afterBounds := afterKey
	if def.windowed() {
		afterBounds += 2
	}
	afterValues := afterBounds + len(def.Values)
	width := afterValues
	if def.Stamped {
		width++
	}
	b := tuple.NewBatch(width)
	return &output{
		folder: folder, emit: env.Emit, batch: b,
		key: b.Columns[:afterKey], bounds: b.Columns[afterKey:afterBounds],
		values: b.Columns[afterBounds:afterValues], stamp: b.Columns[afterValues:],
	}
}

func (o *output) addWindow(g *fold.Group, start, end int64) {
	o.bounds[0].AppendWord(tuple.Time, uint64(start))
	o.bounds[1].AppendWord(tuple.Time, uint64(end))
	o.add(g, end-1)
}

func (o *output) add(g *fold.Group, eventTime int64) {
	tuple.AppendKeyFields(o.key, g.Key)
	o.folder.Results(g, o.values)
	if len(o.stamp) > 0 {
		o.stamp[0].AppendWord(tuple.Time, uint64(eventTime))
	}
	if o.batch.Len++; o.batch.Full() {
		o.flush()
	}
}

func (o *output) flush() {
	if o.batch.Len > 0 {
		o.emit(o.batch)
	}
	o.batch.Reset()
}

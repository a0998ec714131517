package pairing

import (
	"slices"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// output gathers pairs. One half of each is a row of the batch at hand, whose bytes are borrowed; the other is stored.
type output struct {
	*Definition
	emit func(*tuple.Batch)

	// in is the batch at hand, which is of the side own. Without one, that half of each pair is null.
	in   *tuple.Batch
	own  int
	rows []int32
	// borrowed and decoded hold the two halves; size is the bytes of decoded.
	borrowed, decoded [2]tuple.Batch
	size              int

	halves   [2]*tuple.Batch
	computed []tuple.Column
	merger   *merger
	batch    tuple.Batch
}

func newOutput(d *Definition, emit func(*tuple.Batch)) *output {
	o := &output{Definition: d, emit: emit, computed: make([]tuple.Column, len(d.Columns))}
	for side := range d.Sides {
		o.borrowed[side].Resize(d.Sides[side].Carried)
		o.decoded[side].Resize(d.Sides[side].Carried)
	}
	if d.Merge != nil {
		o.merger = newMerger(d)
	}
	return o
}

// begin names the batch at hand. All pairs so far must have been flushed.
func (o *output) begin(side int, in *tuple.Batch) { o.own, o.in = side, in }

// add pairs a row of the batch at hand with a stored row of the other side, or with nulls if that is nil.
func (o *output) add(row int, stored []byte) {
	o.rows, o.size = append(o.rows, int32(row)), o.size+len(stored)
	columns := o.decoded[1-o.own].Columns
	for i := range columns {
		if stored == nil {
			columns[i].AppendWord(tuple.Null, 0)
		} else {
			stored = columns[i].AppendStored(stored)
		}
	}
	if len(o.rows) >= tuple.BatchRows || o.size >= tuple.BatchBytes {
		o.flush()
	}
}

func (o *output) flush() {
	n := len(o.rows)
	if n == 0 {
		return
	}
	own, other := &o.borrowed[o.own], &o.decoded[1-o.own]
	for i := range own.Columns {
		if o.in != nil {
			own.Columns[i].Select(&o.in.Columns[i], o.rows)
		} else {
			own.Columns[i].Reset()
			own.Columns[i].Repeat(tuple.Value{}, n)
		}
	}
	own.Len, other.Len, o.batch.Len = n, n, n
	o.halves[o.own], o.halves[1-o.own] = own, other
	o.batch.Columns = o.batch.Columns[:0]
	for i, places := range o.Columns {
		o.batch.Columns = append(o.batch.Columns, *o.firstPresent(places, &o.computed[i]))
	}
	if o.merger != nil {
		o.batch.Columns = append(o.batch.Columns, *o.merger.records(o.halves))
	}
	o.emit(&o.batch)
	other.Reset()
	o.rows, o.size = o.rows[:0], 0
}

func (o *output) at(p Place) *tuple.Column { return &o.halves[p.Side].Columns[p.Column] }

// firstPresent nearly always finds that one input has the field and the other has not, and then copies nothing.
func (o *output) firstPresent(places []Place, mixed *tuple.Column) *tuple.Column {
	for len(places) > 1 && !o.at(places[0]).AnyPresent() {
		places = places[1:]
	}
	if first := o.at(places[0]); len(places) == 1 || !slices.Contains(first.Kinds, tuple.Null) {
		return first
	}
	mixed.Reset()
	for row := range o.batch.Len {
		var v tuple.Value
		for i := 0; i < len(places) && !v.Present(); i++ {
			v = o.at(places[i]).Value(row)
		}
		mixed.Append(v)
	}
	return mixed
}

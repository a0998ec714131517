package fold

import (
	"github.com/thalweg-io/thalweg/internal/operator/keyed"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// inline is part of the accumulators that never use the side table.
type inline struct{}

func (inline) export(dst []byte, _ *Group) []byte { return dst }
func (inline) erase(*Group)                       {}

// counter counts the rows that have an argument or, without arguments, all of them.
type counter struct {
	inline
	at    int
	kinds []tuple.Kind
}

func (c *counter) load(arguments *tuple.Column, _ func(int, string)) { c.kinds = arguments.Kinds }

func (c *counter) step(slot *Slot) uint64 {
	cell := slot.Table.Word(slot.Place + uint32(c.at))
	n := le.Uint64(cell)
	if c.kinds == nil || c.kinds[slot.Row] != tuple.Null {
		n++
	}
	le.PutUint64(cell, n)
	return n
}

func (c *counter) add(rows Rows) {
	if at, slots := uint32(c.at), rows.Slots; c.kinds == nil {
		for i := range slots {
			cell := slots[i].Table.Word(slots[i].Place + at)
			le.PutUint64(cell, le.Uint64(cell)+1)
		}
		return
	}
	for i := range rows.Slots {
		c.step(&rows.Slots[i])
	}
}

func (c *counter) addEach(rows Rows, out *tuple.Column) {
	kinds, words := out.Extend(len(rows.Slots))
	for i := range rows.Slots {
		kinds[i], words[i] = tuple.Int, c.step(&rows.Slots[i])
	}
}

func (c *counter) merge(g *Group, cell, exported []byte) []byte {
	le.PutUint64(g.Cells[c.at:], le.Uint64(g.Cells[c.at:])+le.Uint64(cell))
	return exported
}

func (c *counter) result(g *Group, out *tuple.Column) {
	out.AppendWord(tuple.Int, le.Uint64(g.Cells[c.at:]))
}

// moment keeps the earliest or the latest event time, with bits flipped so that the one to keep is the greatest.
type moment struct {
	inline
	at   int
	flip uint64
}

func (m *moment) load(*tuple.Column, func(int, string)) {}

func (m *moment) add(rows Rows) {
	for _, slot := range rows.Slots {
		cell := slot.Table.At(slot.Place)[m.at:]
		le.PutUint64(cell, max(le.Uint64(cell), rows.Times[slot.Row]^m.flip))
	}
}

func (m *moment) merge(g *Group, cell, exported []byte) []byte {
	le.PutUint64(g.Cells[m.at:], max(le.Uint64(g.Cells[m.at:]), le.Uint64(cell)))
	return exported
}

func (m *moment) result(g *Group, out *tuple.Column) {
	if word := le.Uint64(g.Cells[m.at:]); word != 0 {
		out.AppendWord(tuple.Time, word^m.flip)
	} else {
		out.AppendWord(tuple.Null, 0)
	}
}

// distinct counts different values exactly. Values are the same if they would be the same key.
type distinct struct {
	list
	arguments *tuple.Column
}

func (d *distinct) load(arguments *tuple.Column, _ func(int, string)) { d.arguments = arguments }

func (d *distinct) add(rows Rows) {
	for _, slot := range rows.Slots {
		if v := d.arguments.Value(int(slot.Row)); v.Kind != tuple.Null {
			g := slot.Group(rows.Keys)
			d.member = tuple.AppendValue(d.member[:0], tuple.Canonical(v))
			d.insert(&g, d.member)
		}
	}
}

func (d *distinct) insert(g *Group, member []byte) {
	if d.get(g, tagMember, member) == nil {
		d.put(g, tagMember, member, nil)
		d.enlist(g, member)
	}
}

func (d *distinct) export(dst []byte, g *Group) []byte {
	for n := range d.len(g) {
		dst = keyed.AppendChunk(dst, d.nth(g, n))
	}
	return dst
}

func (d *distinct) merge(g *Group, cell, exported []byte) []byte {
	for range le.Uint64(cell) {
		var member []byte
		member, exported = keyed.ReadChunk(exported)
		d.insert(g, member)
	}
	return exported
}

func (d *distinct) result(g *Group, out *tuple.Column) { out.AppendWord(tuple.Int, d.len(g)) }

package fold

import (
	"bytes"
	"cmp"
	"fmt"
	"math"

	"github.com/thalweg-io/thalweg/internal/operator/keyed"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// A held value is its kind, its length and its content. Longer content is in the side table.
const (
	heldSize = 32
	heldLong = 0xFF
)

// held is part of the accumulators that keep one of their arguments.
type held struct{ side }

func (h *held) isLong(g *Group) bool { return g.Cells[h.at+1] == heldLong }

func (h *held) value(g *Group) tuple.Value {
	v := heldValue(g.Cells[h.at:])
	if h.isLong(g) {
		v.Bytes = h.get(g, tagOverflow, nil)
	}
	return v
}

func heldValue(cell []byte) tuple.Value {
	kind := tuple.Kind(cell[0])
	switch {
	case !kind.HasBytes():
		return tuple.Value{Kind: kind, Word: le.Uint64(cell[2:])}
	case cell[1] == heldLong:
		return tuple.Value{Kind: kind}
	}
	return tuple.Value{Kind: kind, Bytes: cell[2 : 2+cell[1]]}
}

func (h *held) hold(g *Group, v tuple.Value) {
	cell := g.Cells[h.at:]
	if len(v.Bytes) > heldSize-2 {
		h.put(g, tagOverflow, nil, v.Bytes)
		cell[0], cell[1] = byte(v.Kind), heldLong
		return
	}
	h.erase(g)
	cell[0], cell[1] = byte(v.Kind), byte(len(v.Bytes))
	le.PutUint64(cell[2:], v.Word)
	copy(cell[2:], v.Bytes)
}

func (h *held) export(dst []byte, g *Group) []byte {
	if h.isLong(g) {
		dst = keyed.AppendChunk(dst, h.value(g).Bytes)
	}
	return dst
}

func unpackHeld(cell, exported []byte) (tuple.Value, []byte) {
	v := heldValue(cell)
	if cell[1] == heldLong {
		v.Bytes, exported = keyed.ReadChunk(exported)
	}
	return v, exported
}

func (h *held) erase(g *Group) {
	if h.isLong(g) {
		h.remove(g, tagOverflow, nil)
	}
}

func (h *held) result(g *Group, out *tuple.Column) { out.Append(h.value(g)) }

// extreme keeps the greatest value if sign is 1, and the least if it is -1.
type extreme struct {
	held
	sign      int
	arguments *tuple.Column
}

func (e *extreme) load(arguments *tuple.Column, refuse func(int, string)) {
	e.arguments = arguments
	for row, kind := range arguments.Kinds {
		if kind == tuple.JSON {
			refuse(row, "an array or an object has no order")
		} else if kind == tuple.Float && math.IsNaN(math.Float64frombits(arguments.Words[row])) {
			refuse(row, "NaN has no order")
		} else if kind == tuple.String && isDressedNumber(arguments.Bytes(row)) {
			refuse(row, fmt.Sprintf("%.40q would be compared as text, and lose to any number; %s", arguments.Bytes(row), declareIt))
		}
	}
}

func (e *extreme) add(rows Rows) {
	for _, slot := range rows.Slots {
		kind, word := e.arguments.Kinds[slot.Row], e.arguments.Words[slot.Row]
		if cell := slot.Table.At(slot.Place)[e.at:]; cell[0] == byte(kind) {
			if kind == tuple.Int && cmp.Compare(int64(word), int64(le.Uint64(cell[2:]))) != e.sign ||
				kind == tuple.Float && cmp.Compare(math.Float64frombits(word), readFloat(cell[2:])) == -e.sign {
				continue
			}
		}
		v := e.arguments.Value(int(slot.Row))
		if kind == tuple.String {
			if len(v.Bytes) == 0 {
				continue
			}
			if number, ok := tuple.ParseNumber(v.Bytes); ok {
				v = number
			}
		}
		g := slot.Group(rows.Keys)
		e.offer(&g, v)
	}
}

func (e *extreme) offer(g *Group, v tuple.Value) {
	if v.Kind != tuple.Null && e.beats(v, e.value(g)) {
		e.hold(g, v)
	}
}

// beats is a total order, so that the winner is the same whichever comes first. A number beats anything else.
func (e *extreme) beats(v, old tuple.Value) bool {
	switch {
	case old.Kind == tuple.Null:
		return true
	case isNumber(v.Kind) != isNumber(old.Kind):
		return isNumber(v.Kind)
	}
	if order := tuple.Compare(v, old); order != 0 {
		return order*e.sign > 0
	}
	return cmp.Or(cmp.Compare(v.Kind, old.Kind), bytes.Compare(v.Bytes, old.Bytes), cmp.Compare(v.Word, old.Word)) < 0
}

func (e *extreme) merge(g *Group, cell, exported []byte) []byte {
	v, rest := unpackHeld(cell, exported)
	e.offer(g, v)
	return rest
}

// edge keeps the first or the last value, followed by its time.
type edge struct {
	held
	last      bool
	arguments *tuple.Column
}

func (e *edge) load(arguments *tuple.Column, _ func(int, string)) { e.arguments = arguments }

func (e *edge) add(rows Rows) {
	for _, slot := range rows.Slots {
		var time uint64
		if rows.ByTime {
			time = rows.Times[slot.Row]
		}
		g := slot.Group(rows.Keys)
		e.offer(&g, e.arguments.Value(int(slot.Row)), time)
	}
}

func (e *edge) offer(g *Group, v tuple.Value, time uint64) {
	cell := g.Cells[e.at:]
	earlier := int64(time) < int64(le.Uint64(cell[heldSize:]))
	if v.Kind != tuple.Null && (tuple.Kind(cell[0]) == tuple.Null || earlier != e.last) {
		e.hold(g, v)
		le.PutUint64(cell[heldSize:], time)
	}
}

func (e *edge) merge(g *Group, cell, exported []byte) []byte {
	v, rest := unpackHeld(cell, exported)
	e.offer(g, v, le.Uint64(cell[heldSize:]))
	return rest
}

package fold

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// ordinal is a finite float as an integer of the same order. None is 0.
type ordinal uint64

func ordinalOf(f float64) ordinal {
	if f < 0 {
		return ordinal(^math.Float64bits(f))
	}
	return ordinal(math.Float64bits(f) | 1<<63)
}

func (o ordinal) float() float64 {
	if o>>63 == 0 {
		return math.Float64frombits(^uint64(o))
	}
	return math.Float64frombits(uint64(o) &^ (1 << 63))
}

func (o ordinal) name() (name [8]byte) {
	le.PutUint64(name[:], uint64(o))
	return name
}

// tally says how often a number was seen.
type tally struct {
	number ordinal
	count  uint64
}

// multiset keeps a group's tallies in the side table.
type multiset interface {
	insert(g *Group, tallies []tally)
	appendTallies(dst []tally, g *Group) []tally
	// prepare returns how many numbers there are, and lets ranked find them by their position from 0 in sorted order.
	prepare(g *Group) uint64
	ranked(g *Group, position uint64) ordinal
	erase(g *Group)
}

// percentile is exact: it counts each different number, and interpolates between the two nearest to the rank.
type percentile struct {
	percent   float64
	running   bool
	bag       bag
	tree      tree
	arguments []ordinal
	tallies   []tally
	group     Group
}

func (p *percentile) load(arguments *tuple.Column, refuse func(int, string)) {
	p.arguments = slices.Grow(p.arguments[:0], arguments.Len())[:arguments.Len()]
	clear(p.arguments)
	for row := range p.arguments {
		number, cause := numberOf(arguments.Value(row))
		if cause != "" {
			refuse(row, cause)
		} else if number.Kind != tuple.Null {
			if f, _ := tuple.AsFloat(number); isFinite(f) {
				p.arguments[row] = ordinalOf(f)
			} else {
				refuse(row, "the number is too large for a float")
			}
		}
	}
}

// numbers is the multiset that a group has, which depends on what kind of aggregate gave it its first number.
func (p *percentile) numbers(g *Group) multiset {
	if cell := le.Uint64(g.Cells[p.bag.at:]); !isBag(cell) || cell == 0 && p.running {
		return &p.tree
	}
	return &p.bag
}

func (p *percentile) members(g *Group) int { return p.bag.size(g) }

func (p *percentile) add(rows Rows) {
	for _, slot := range rows.Slots {
		if number := p.arguments[slot.Row]; number != 0 {
			p.group, p.tallies = slot.Group(rows.Keys), append(p.tallies[:0], tally{number, 1})
			p.numbers(&p.group).insert(&p.group, p.tallies)
		}
	}
}

func (p *percentile) export(dst []byte, g *Group) []byte {
	if p.tallies = p.numbers(g).appendTallies(p.tallies[:0], g); len(p.tallies) == 0 {
		return dst
	}
	dst = binary.AppendUvarint(dst, uint64(len(p.tallies)))
	for _, t := range p.tallies {
		dst = le.AppendUint64(binary.AppendUvarint(dst, t.count), uint64(t.number))
	}
	return dst
}

func (p *percentile) merge(g *Group, cell, exported []byte) []byte {
	if le.Uint64(cell) == 0 {
		return exported
	}
	tallies, n := binary.Uvarint(exported)
	p.tallies, exported = p.tallies[:0], exported[n:]
	for range tallies {
		count, n := binary.Uvarint(exported)
		p.tallies, exported = append(p.tallies, tally{ordinal(le.Uint64(exported[n:])), count}), exported[n+8:]
	}
	p.numbers(g).insert(g, p.tallies)
	return exported
}

func (p *percentile) result(g *Group, out *tuple.Column) {
	numbers := p.numbers(g)
	total := numbers.prepare(g)
	if total == 0 {
		out.AppendWord(tuple.Null, 0)
		return
	}
	whole, fraction := math.Modf(p.percent * float64(total-1) / 100)
	value := numbers.ranked(g, uint64(whole)).float()
	if fraction > 0 {
		// The conversions keep two operations from being fused on some processors and not on others.
		if next := numbers.ranked(g, uint64(whole)+1).float(); isFinite(next - value) {
			value += float64(fraction * (next - value))
		} else {
			value = float64((1-fraction)*value) + float64(fraction*next)
		}
	}
	out.Append(tuple.OfFloat(value))
}

func (p *percentile) erase(g *Group) { p.numbers(g).erase(g) }

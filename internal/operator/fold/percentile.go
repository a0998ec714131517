package fold

import (
	"cmp"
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
	insert(g *Group, t tally)
	appendTallies(dst []tally, g *Group) []tally
	// prepare returns how many numbers there are, and lets ranked find them by their position from 0 in sorted order.
	prepare(g *Group) uint64
	ranked(g *Group, position uint64) ordinal
	erase(g *Group)
}

// percentile is exact: it counts each different number, and interpolates between the two nearest to the rank.
type percentile struct {
	percent   float64
	numbers   multiset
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

func (p *percentile) add(rows Rows) {
	for _, slot := range rows.Slots {
		if number := p.arguments[slot.Row]; number != 0 {
			p.group = slot.Group(rows.Keys)
			p.numbers.insert(&p.group, tally{number, 1})
		}
	}
}

func (p *percentile) export(dst []byte, g *Group) []byte {
	p.tallies = p.numbers.appendTallies(p.tallies[:0], g)
	for _, t := range p.tallies {
		dst = le.AppendUint64(binary.AppendUvarint(dst, t.count), uint64(t.number))
	}
	return append(dst, 0)
}

func (p *percentile) merge(g *Group, _, exported []byte) []byte {
	for {
		count, n := binary.Uvarint(exported)
		if count == 0 {
			return exported[n:]
		}
		p.numbers.insert(g, tally{ordinal(le.Uint64(exported[n:])), count})
		exported = exported[n+8:]
	}
}

func (p *percentile) result(g *Group, out *tuple.Column) {
	total := p.numbers.prepare(g)
	if total == 0 {
		out.AppendWord(tuple.Null, 0)
		return
	}
	whole, fraction := math.Modf(p.percent * float64(total-1) / 100)
	value := p.numbers.ranked(g, uint64(whole)).float()
	if fraction > 0 {
		// The conversion keeps the two operations from being fused on some processors and not on others.
		value += float64(fraction * (p.numbers.ranked(g, uint64(whole)+1).float() - value))
	}
	out.Append(tuple.OfFloat(value))
}

func (p *percentile) erase(g *Group) { p.numbers.erase(g) }

// bag is the multiset that is quick to add to, and is sorted when read.
type bag struct {
	list
	sorted []tally
}

func (b *bag) insert(g *Group, t tally) {
	name := t.number.name()
	count, created := b.update(g, tagMember, name[:], 8)
	le.PutUint64(count, le.Uint64(count)+t.count)
	if created {
		b.enlist(g, name[:])
	}
}

func (b *bag) appendTallies(dst []tally, g *Group) []tally {
	for n := range b.len(g) {
		name := b.nth(g, n)
		dst = append(dst, tally{ordinal(le.Uint64(name)), le.Uint64(b.get(g, tagMember, name))})
	}
	return dst
}

func (b *bag) prepare(g *Group) (total uint64) {
	b.sorted = b.appendTallies(b.sorted[:0], g)
	slices.SortFunc(b.sorted, func(x, y tally) int { return cmp.Compare(x.number, y.number) })
	for _, t := range b.sorted {
		total += t.count
	}
	return total
}

func (b *bag) ranked(_ *Group, position uint64) ordinal {
	i := 0
	for ; position >= b.sorted[i].count; i++ {
		position -= b.sorted[i].count
	}
	return b.sorted[i].number
}

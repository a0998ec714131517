package fold

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
)

// bag is the multiset that is quick to add to, and is sorted when read. It is a run of tallies in pages, in which
// a number may come many times. Whenever the run has grown a few times over, it is sorted and those are made one.
// An entry for each number was rejected: it costs a wait for memory for each row, and another when it is read.
//
// Its cell is the length of the run, under the base 2 logarithm of the length at which it is next sorted.
type bag struct {
	side
	sorted []tally
}

const (
	tallyBytes, pageTallies = 16, 64
	lengthBits              = 40
	// No run is sorted before it has 1<<firstSort tallies.
	firstSort = 6
)

// isBag tells a bag's cell from a tree's, which is an ordinal and so has some bit of its exponent set.
func isBag(cell uint64) bool { return cell < 1<<52 }

func (b *bag) size(g *Group) int { return int(le.Uint64(g.Cells[b.at:]) & (1<<lengthBits - 1)) }

func pageName(room *[binary.MaxVarintLen64]byte, position int) []byte {
	return binary.AppendUvarint(room[:0], uint64(position/pageTallies))
}

// write fills the run from a position on.
func (b *bag) write(g *Group, position int, tallies []tally) {
	var room [binary.MaxVarintLen64]byte
	for len(tallies) > 0 {
		from, capacity := position%pageTallies, pageTallies
		n := min(len(tallies), pageTallies-from)
		if position < pageTallies {
			// Most groups are small, so the first page grows by doubling.
			capacity = 1 << bits.Len(uint(from+n-1))
		}
		page, _ := b.update(g, tagPage, pageName(&room, position), capacity*tallyBytes)
		for i, t := range tallies[:n] {
			le.PutUint64(page[(from+i)*tallyBytes:], uint64(t.number))
			le.PutUint64(page[(from+i)*tallyBytes+8:], t.count)
		}
		position, tallies = position+n, tallies[n:]
	}
}

func (b *bag) insert(g *Group, tallies []tally) {
	b.write(g, b.size(g), tallies)
	cell := le.Uint64(g.Cells[b.at:]) + uint64(len(tallies))
	if le.PutUint64(g.Cells[b.at:], cell); b.size(g) < 1<<max(firstSort, cell>>lengthBits) {
		return
	}
	b.prepare(g)
	distinct := len(b.sorted)
	if distinct < b.size(g) {
		b.removeFrom(g, distinct)
		b.write(g, 0, b.sorted)
	}
	le.PutUint64(g.Cells[b.at:], uint64(bits.Len(uint(distinct))+1)<<lengthBits|uint64(distinct))
}

// removeFrom deletes the pages that hold nothing before a position.
func (b *bag) removeFrom(g *Group, position int) {
	var room [binary.MaxVarintLen64]byte
	for at := (position + pageTallies - 1) / pageTallies * pageTallies; at < b.size(g); at += pageTallies {
		b.remove(g, tagPage, pageName(&room, at))
	}
}

func (b *bag) erase(g *Group) { b.removeFrom(g, 0) }

func (b *bag) appendTallies(dst []tally, g *Group) []tally {
	var room [binary.MaxVarintLen64]byte
	for at, size := 0, b.size(g); at < size; at += pageTallies {
		page := b.get(g, tagPage, pageName(&room, at))
		for i := range min(pageTallies, size-at) {
			dst = append(dst, tally{ordinal(le.Uint64(page[i*tallyBytes:])), le.Uint64(page[i*tallyBytes+8:])})
		}
	}
	return dst
}

func (b *bag) prepare(g *Group) (total uint64) {
	all := b.appendTallies(b.sorted[:0], g)
	slices.SortFunc(all, func(x, y tally) int { return cmp.Compare(x.number, y.number) })
	b.sorted = all[:0]
	for _, t := range all {
		if last := len(b.sorted) - 1; last >= 0 && b.sorted[last].number == t.number {
			b.sorted[last].count += t.count
		} else {
			b.sorted = append(b.sorted, t)
		}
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

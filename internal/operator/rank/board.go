package rank

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// board holds the best of the records offered to one ranking.
type board struct {
	group []byte
	// end is that of the pane whose rows are ranked, if there is one.
	end int64
	// records holds the best N in order. Tied holds the others that have the last one's score, if those are kept.
	records, tied []record
	// Every whole score under bar is outclassed.
	bar     int64
	changed bool
}

// outclasses reports whether a score is too low to be worth a record.
func (b *board) outclasses(d *Definition, score tuple.Value) bool {
	return len(b.records) == d.N && tuple.Compare(score, b.records[d.N-1].score()) < 0
}

// offer copies a record in if it is among the best.
func (b *board) offer(d *Definition, rec record) {
	if b.outclasses(d, rec.score()) {
		return
	}
	at, _ := slices.BinarySearchFunc(b.records, rec, d.compare)
	if at == d.N && !d.Ties {
		return
	}
	b.records, b.changed = appendCopy(b.records, rec), true
	added := b.records[len(b.records)-1]
	copy(b.records[at+1:], b.records[at:])
	b.records[at] = added
	if len(b.records) > d.N {
		last := b.records[d.N]
		if b.records = b.records[:d.N]; d.Ties && !b.outclasses(d, last.score()) {
			b.tied = appendCopy(b.tied, last)
		} else {
			b.tied = b.tied[:0]
		}
	}
	if lowest := b.records[len(b.records)-1].score(); len(b.records) == d.N && lowest.Kind == tuple.Int {
		b.bar = lowest.Int()
	}
}

// appendCopy reuses the memory of the record that last had the place.
func appendCopy(records []record, rec record) []record {
	records = slices.Grow(records, 1)[:len(records)+1]
	records[len(records)-1] = append(records[len(records)-1][:0], rec...)
	return records
}

// ranked yields the records in order, each with its position from 0. Where ties are kept, they share the first's.
func (b *board) ranked(d *Definition, yield func(rec record, position int)) {
	position := 0
	for i, rec := range b.records {
		if !d.Ties || tuple.Compare(rec.score(), b.records[position].score()) != 0 {
			position = i
		}
		yield(rec, position)
	}
	slices.SortFunc(b.tied, d.compare)
	for _, rec := range b.tied {
		yield(rec, position)
	}
}

// boards finds boards by their pane and ranking. Those made after a reset reuse the memory of those before.
type boards struct {
	positions state.Table
	all       []board
	key       []byte
}

// find returns a board, which is good until the next call, and makes it if need be.
func (s *boards) find(end int64, group []byte) (b *board, created bool) {
	s.key = binary.LittleEndian.AppendUint64(append(s.key[:0], group...), uint64(end))
	position, created := s.positions.Update(tuple.Hash(s.key), s.key, 4)
	if !created {
		return &s.all[binary.LittleEndian.Uint32(position)], false
	}
	binary.LittleEndian.PutUint32(position, uint32(len(s.all)))
	s.all = slices.Grow(s.all, 1)[:len(s.all)+1]
	b = &s.all[len(s.all)-1]
	*b = board{group: append(b.group[:0], group...), end: end, records: b.records[:0], tied: b.tied[:0], bar: math.MinInt64}
	return b, true
}

// reset forgets the boards. Their memory goes too if it is large, lest each place grow to the most it ever held.
func (s *boards) reset() {
	s.positions.Reset()
	kept := 0
	for i := range s.all {
		for _, records := range [...][]record{s.all[i].records, s.all[i].tied} {
			for _, rec := range records[:cap(records)] {
				kept += cap(rec)
			}
		}
	}
	if kept > boardBytes {
		s.all = nil
	}
	s.all = s.all[:0]
}

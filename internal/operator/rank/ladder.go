package rank

import (
	"bytes"
	"cmp"
	"container/heap"
	"encoding/binary"
	"math"
	"slices"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// contender is one key of a running ranking. It is a leader, or else at a position in the heap of the rest.
type contender struct {
	// These two settle most comparisons without the record. The score is rounded, or NaN if it is no number.
	// The initials are the first bytes of a key that is text, if the score is a whole number and exact, or else 0.
	score    float64
	initials uint64

	record   record
	leads    bool
	position int
	// room holds a short record, where reading it costs no second wait for memory.
	room [40]byte
}

// ladder is a running ranking: the best N in order, and the rest in a heap with the best of them on top.
// A key that changes goes to the heap, and settle sorts out who leads.
type ladder struct {
	def     *Definition
	group   []byte
	leaders []*contender
	rest    []*contender
	// shown is the ranking as last emitted, with copies of the records.
	shown   []showing
	touched bool
}

type showing struct {
	contender *contender
	record    record
}

func (l *ladder) Len() int           { return len(l.rest) }
func (l *ladder) Less(i, j int) bool { return l.order(l.rest[i], l.rest[j]) < 0 }

func (l *ladder) Swap(i, j int) {
	l.rest[i], l.rest[j] = l.rest[j], l.rest[i]
	l.rest[i].position, l.rest[j].position = i, j
}

func (l *ladder) Push(item any) {
	c := item.(*contender)
	c.leads, c.position, l.rest = false, len(l.rest), append(l.rest, c)
}

func (l *ladder) Pop() any {
	last := l.rest[len(l.rest)-1]
	l.rest = slices.Delete(l.rest, len(l.rest)-1, len(l.rest))
	return last
}

func (l *ladder) order(a, b *contender) int {
	switch {
	case a.score > b.score:
		return -1
	case a.score < b.score:
		return 1
	case a.initials != b.initials && a.initials != 0 && b.initials != 0:
		return cmp.Compare(a.initials, b.initials)
	}
	return l.def.compare(a.record, b.record)
}

func (c *contender) set(rec record, keyed bool) {
	if c.record == nil {
		c.record = c.room[:0]
	}
	c.record, c.score, c.initials = append(c.record[:0], rec...), math.NaN(), 0
	score, rest := tuple.ReadValue(rec)
	if rounded, ok := tuple.AsFloat(score); ok {
		c.score = rounded
	}
	if !keyed || score.Kind != tuple.Int || math.Abs(c.score) >= 1<<53 {
		return
	}
	if key, _ := tuple.ReadValue(rest); key.Kind == tuple.String {
		var first [8]byte
		copy(first[:], key.Bytes)
		c.initials = binary.BigEndian.Uint64(first[:])
	}
}

// update copies in a contender's new record, or takes it out if that is nil. A new contender has no record yet.
func (l *ladder) update(c *contender, rec record) {
	inHeap := c.record != nil && !c.leads
	if c.leads {
		at := slices.Index(l.leaders, c)
		l.leaders, c.leads = slices.Delete(l.leaders, at, at+1), false
	}
	if rec == nil {
		if inHeap {
			heap.Remove(l, c.position)
		}
		return
	}
	if c.set(rec, len(l.def.Key) > 0); inHeap {
		heap.Fix(l, c.position)
	} else {
		heap.Push(l, c)
	}
}

func (l *ladder) promote() {
	n := l.def.N
	for len(l.rest) > 0 && (len(l.leaders) < n || l.order(l.rest[0], l.leaders[n-1]) < 0) {
		best := heap.Pop(l).(*contender)
		if len(l.leaders) == n {
			heap.Push(l, l.leaders[n-1])
			l.leaders = l.leaders[:n-1]
		}
		at, _ := slices.BinarySearchFunc(l.leaders, best, l.order)
		l.leaders, best.leads = slices.Insert(l.leaders, at, best), true
	}
}

// settle emits how the ranking differs from the one shown. Deletions come first, so that the rows give the right
// result whether they are applied by rank or by key.
func (l *ladder) settle(emit func(rec record, position int, deleted bool)) {
	l.promote()
	for position, old := range l.shown {
		if position >= len(l.leaders) || l.def.Departures && !old.contender.leads {
			emit(old.record, position, true)
		}
	}
	for position, c := range l.leaders {
		if position == len(l.shown) {
			l.shown = append(l.shown, showing{})
		}
		if old := &l.shown[position]; old.contender != c || !bytes.Equal(old.record, c.record) {
			old.contender, old.record = c, append(old.record[:0], c.record...)
			emit(c.record, position, false)
		}
	}
	l.shown = slices.Delete(l.shown, len(l.leaders), len(l.shown))
}

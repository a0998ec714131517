package state

import (
	"math/bits"
	"slices"
	"sync"
)

func (t *Table) wasteful() bool { return t.garbage > len(t.log)/2+1024 }

// tidy makes room ahead of need, and reports whether that was due. It would rather reuse the log than enlarge it,
// since touching fresh memory costs several times as much as moving entries, and far more on a virtual machine.
func (t *Table) tidy() (worked bool) {
	if t.committed > 0 && (t.wasteful() || t.cramped() && t.garbage > len(t.log)/4) {
		t.compact()
		worked = true
	}
	if t.cramped() && cap(t.log) < tableLimit {
		t.grow(0)
		worked = true
	}
	return worked
}

// compact drops replaced entries from the committed part of the log, in place unless most of its memory is spare.
func (t *Table) compact() {
	into := t.log[:0]
	if wanted := 2*len(t.log) - t.garbage - t.committed; wanted < cap(t.log)/4 {
		into = allocate[byte](wanted + wanted/4)[:0]
	}
	dropped := t.squeeze(t.committed, into)
	t.committed, t.cut = t.committed-dropped, t.cut-dropped
}

// dropGarbage compacts a table that was never cut. It leaves the old log alone, as a write's key may be part of it.
func (t *Table) dropGarbage() {
	live := len(t.log) - t.garbage
	t.squeeze(len(t.log), allocate[byte](live + live/4)[:0])
}

// squeeze moves the log, in order, to memory that may be its own. Of the entries before upTo it takes only those that
// the index or an undo leads to. It returns how many bytes it left out.
func (t *Table) squeeze(upTo int, into []byte) (dropped int) {
	r := relocations.Get().(*relocation)
	defer relocations.Put(r)
	r.kept = t.liveStarts(r.kept, upTo)
	for _, v := range t.undo {
		r.kept.add(v.replaced, upTo)
	}
	into = r.move(t, into)
	if len(into) == 0 && t.committed > 0 {
		// An empty log would mean that no copy has the table, and its drop would not be sent. So one deletion stays.
		into = append(into, 0, 0)
	}
	dropped = upTo - len(into)
	t.log, t.garbage = AppendLarge(into, t.log[upTo:]), t.garbage-dropped

	place := func(at uint32) uint32 {
		switch {
		case int(at) < upTo:
			return r.place(at)
		case at == absent:
			return absent
		}
		return at - uint32(dropped)
	}
	for i, s := range t.index.slots {
		if s != 0 {
			t.index.slots[i] = newSlot(s.tag(), place(s.at()))
		}
	}
	for i, v := range t.undo {
		t.undo[i] = version{place(v.at), place(v.replaced)}
	}
	t.index.shrink()
	return dropped
}

// starts has a bit for each byte of a log, set where certain entries start. It gives them in the log's order,
// without a lookup for each.
type starts []uint64

func (s starts) add(at uint32, upTo int) {
	if int(at) < upTo {
		s[at/64] |= 1 << (at % 64)
	}
}

// liveStarts marks the entries before upTo that the index points to, in the memory of spare if that will do.
func (t *Table) liveStarts(spare starts, upTo int) starts {
	live := slices.Grow(spare[:0], upTo/64+1)[:upTo/64+1]
	clear(live)
	for _, s := range t.index.slots {
		live.add(s.at(), upTo) // A free slot's entry is absent.
	}
	return live
}

// relocation says where each entry that was kept has gone.
type relocation struct {
	kept starts
	// before counts the entries ahead of each word of kept, and places lists them all.
	before, places []uint32
}

var relocations = sync.Pool{New: func() any { return new(relocation) }}

// move appends the kept entries to a log, neighbours in one copy.
func (r *relocation) move(t *Table, log []byte) []byte {
	before, places := slices.Grow(r.before[:0], len(r.kept)), slices.Grow(r.places[:0], t.Len())
	from, to := 0, 0
	for i, word := range r.kept {
		before = append(before, uint32(len(places)))
		for ; word != 0; word &= word - 1 {
			at := 64*i + bits.TrailingZeros64(word)
			if at != to {
				log, from = AppendLarge(log, t.log[from:to]), at
			}
			places = append(places, uint32(len(log)+at-from))
			_, _, to = t.entry(uint32(at))
		}
	}
	r.before, r.places = before, places
	return AppendLarge(log, t.log[from:to])
}

func (r *relocation) place(at uint32) uint32 {
	return r.places[int(r.before[at/64])+bits.OnesCount64(r.kept[at/64]&(1<<(at%64)-1))]
}

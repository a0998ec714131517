package state

import (
	"math/bits"
	"math/rand/v2"
)

// index finds a table's entries by open addressing with linear probing.
type index struct {
	slots []slot
	used  int
	// likely is how many keys the window before had.
	likely int
	// Each index scatters tags in its own way. Otherwise, filling one in another's order makes probes quadratic.
	multiplier uint32
	shift      uint8
}

// slot is the low half of a key's hash and its entry's offset plus one; 0 is free.
type slot uint64

func newSlot(tag, at uint32) slot { return slot(tag)<<32 | slot(at+1) }
func (s slot) tag() uint32        { return uint32(s >> 32) }
func (s slot) at() uint32         { return uint32(s) - 1 }

func (x *index) home(tag uint32) int { return int(tag * x.multiplier >> (x.shift & 31)) }

func (x *index) fits(keys int) bool { return keys*8 <= len(x.slots)*5 }

// point moves a key, whose probe ended at position i, from one entry to another. Either may be absent.
func (x *index) point(i int, tag, from, to uint32) {
	switch {
	case to == absent:
		if from != absent {
			x.remove(i)
		}
	case from != absent:
		x.slots[i] = newSlot(tag, to)
	default:
		x.used++
		if x.fits(x.used) {
			x.slots[i] = newSlot(tag, to)
			return
		}
		x.resize(max(x.used, min(x.likely, longestStep*x.used)))
		x.insert(newSlot(tag, to))
	}
}

func (x *index) insert(s slot) {
	i := x.home(s.tag())
	for x.slots[i] != 0 {
		i = (i + 1) & (len(x.slots) - 1)
	}
	x.slots[i] = s
}

// remove frees a slot and closes the gap, so that no probe ends early.
func (x *index) remove(gap int) {
	mask := len(x.slots) - 1
	for i := (gap + 1) & mask; x.slots[i] != 0; i = (i + 1) & mask {
		if (i-x.home(x.slots[i].tag()))&mask >= (i-gap)&mask {
			x.slots[gap], gap = x.slots[i], i
		}
	}
	x.slots[gap] = 0
	x.used--
}

// resize makes just enough room for a number of keys.
func (x *index) resize(keys int) {
	if x.multiplier == 0 {
		x.multiplier = rand.Uint32() | 1
	}
	old, width := x.slots, max(2, bits.Len(uint(keys*8/5)))
	x.slots, x.shift = allocate[slot](1<<width), uint8(32-width)
	for _, s := range old {
		if s != 0 {
			x.insert(s)
		}
	}
}

func (x *index) shrink() {
	if x.used*8 < len(x.slots) {
		x.resize(2 * x.used)
	}
}

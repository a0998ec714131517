// Package state holds shards: in memory, as tables that the garbage collector need not scan, and on disk, as copies.
// Cutting a delta and undoing an epoch both cost what changed, not what is stored.
package state

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"runtime"
	"slices"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// TableID names a table within its shard. Tables sort by Part, then Time: a window's start, a timer's moment, or 0.
type TableID struct {
	Part uint16
	Time int64
}

// ErrTableFull is what a write panics with once one table holds 4 GiB.
var ErrTableFull = errors.New("one shard's state has passed 4 GiB; keep less of it, as with a ttl or a shorter window, " +
	"or submit the job afresh with a parallelism above 64, which gives it more shards")

// tableLimit keeps every place in a log below absent. Only tests change it.
var tableLimit = absent - 1

// Table maps keys to values, both bytes. Every hash given to it must be tuple.Hash of the key.
// A slice that it returns is valid until its next write, or until its shard is tidied.
//
// Entries sit in a log, and the first write to a key after a cut appends a new version in place of changing the
// old one. So an epoch's delta is the end of the log, as it stands, and undoing it only repoints the index.
// A dirty set with an undo log was rejected: it encodes each changed entry twice, and stalls at the barrier.
type Table struct {
	ID TableID

	log   []byte
	index index
	// The log up to committed is committed, and up to cut belongs to an epoch that has been cut.
	committed, cut int
	garbage        int
	// undo lists the entries appended since committed, unless they are all that the table has.
	undo []version
	// likelyBytes is the size of the window before. A table grows to that in few, long steps.
	likelyBytes int
}

// version is an entry of the log with the one that it replaced, or absent.
type version struct{ at, replaced uint32 }

const absent = math.MaxUint32

// An entry is its key's length, its value's length plus one (0 for a deletion), the key and the value.
func (t *Table) entry(at uint32) (key, value []byte, end int) {
	log := t.log[at:]
	keyLen, stored, head := int(log[0]), int(log[1]), 2
	if keyLen|stored >= 0x80 {
		keyLen, stored, head = longHead(log)
	}
	key = log[head : head+keyLen : head+keyLen]
	if stored == 0 {
		return key, nil, int(at) + head + keyLen
	}
	size := head + keyLen + stored - 1
	return key, log[head+keyLen : size : size], int(at) + size
}

func longHead(log []byte) (keyLen, stored, head int) {
	first, n := binary.Uvarint(log)
	second, m := binary.Uvarint(log[n:])
	return int(first), int(second), n + m
}

// find returns a key's slot, entry and value, or the free slot where it would go and absent.
func (t *Table) find(hash uint64, key []byte) (slot int, at uint32, value []byte) {
	slots := t.index.slots
	if len(slots) == 0 {
		return 0, absent, nil
	}
	for slot = t.index.home(uint32(hash)); ; slot = (slot + 1) & (len(slots) - 1) {
		s := slots[slot]
		if s == 0 {
			return slot, absent, nil
		}
		if s.tag() == uint32(hash) {
			if stored, value, _ := t.entry(s.at()); string(stored) == string(key) {
				return slot, s.at(), value
			}
		}
	}
}

// Len is the number of keys.
func (t *Table) Len() int { return t.index.used }

// Get returns a key's value, to be read only, or nil if there is none.
func (t *Table) Get(hash uint64, key []byte) []byte {
	_, _, value := t.find(hash, key)
	return value
}

// Update returns a key's value for writing, padded with zeros to at least size bytes, and whether the key is new.
func (t *Table) Update(hash uint64, key []byte, size int) (value []byte, created bool) {
	slot, at, old := t.find(hash, key)
	if at != absent && int(at) >= t.cut && len(old) >= size {
		return old, false
	}
	value = t.appendVersion(hash, key, slot, at, max(size, len(old))+1)
	clear(value[copy(value, old):])
	return value, at == absent
}

// Locate is Update for those who come back later: it returns where the value is, for At.
// The place holds through further calls of Locate, and until any other write or a cut.
func (t *Table) Locate(hash uint64, key []byte, size int) uint32 {
	slot, at, old := t.find(hash, key)
	if at != absent && int(at) >= t.cut && len(old) >= size {
		_, _, end := t.entry(at)
		return uint32(end - len(old))
	}
	value := t.appendEntry(hash, key, slot, at, max(size, len(old))+1)
	clear(value[copy(value, old):])
	return uint32(len(t.log) - len(value))
}

// Guess returns where a key's entry most likely is, for Confirm. No branch depends on what it reads, so that a loop
// of guesses waits for memory once and not for each key.
func (t *Table) Guess(hash uint64) uint32 {
	slots := t.index.slots
	if len(slots) == 0 {
		return absent
	}
	i := t.index.home(uint32(hash))
	s, next := slots[i], slots[(i+1)&(len(slots)-1)]
	if s.tag() != uint32(hash) {
		s = next
	}
	if s.tag() != uint32(hash) {
		s = 0 // or else Touch would fetch another key's entry
	}
	return s.at()
}

// Touch reads both ends of where a guessed entry would be, so that a loop of touches has it cached for Confirm.
// The caller keeps the result alive, or else the compiler drops the reads.
func (t *Table) Touch(guess uint32, size int) byte {
	if len(t.log) == 0 {
		return 0
	}
	const usualKey = 8
	first, last := int(guess), int(guess)+usualKey+size
	return t.log[first&((first-len(t.log))>>63)] + t.log[last&((last-len(t.log))>>63)]
}

// Confirm is Locate made quick by a guess, since which the table has had no write but Locate with the same size.
// It compares a short key as two words, since a branch on its length would be a toss-up.
func (t *Table) Confirm(guess uint32, hash uint64, key []byte, size int) uint32 {
	at, le := int(guess), binary.LittleEndian
	if at < t.cut || at >= len(t.log) || len(key) >= 0x80 || size >= 0x7F ||
		int(le.Uint16(t.log[at:])) != len(key)|(size+1)<<8 {
		return t.Locate(hash, key, size)
	}
	stored := t.log[at+2:]
	if len(key) <= 16 && cap(key) >= 16 && cap(stored) >= 16 {
		a, b, mask := stored[:16], key[:16], &keyMasks[len(key)]
		if (le.Uint64(a)^le.Uint64(b))&mask[0]|(le.Uint64(a[8:])^le.Uint64(b[8:]))&mask[1] == 0 {
			return uint32(at + 2 + len(key))
		}
	} else if string(stored[:len(key)]) == string(key) {
		return uint32(at + 2 + len(key))
	}
	return t.Locate(hash, key, size)
}

// keyMasks selects, for each length, that many bytes of two words.
var keyMasks = func() (masks [17][2]uint64) {
	for length := range masks {
		masks[length] = [2]uint64{1<<(8*min(length, 8)) - 1, 1<<(8*max(length-8, 0)) - 1}
	}
	return masks
}()

// At returns the bytes from a place that Locate gave. Only those of the value may be touched.
func (t *Table) At(place uint32) []byte { return t.log[place:] }

// Word is the first eight bytes of At, and takes half the instructions.
func (t *Table) Word(place uint32) []byte { return t.log[place : int(place)+8 : int(place)+8] }

// Reset empties a table that belongs to no cut, and keeps its memory unless little of it was in use.
func (t *Table) Reset() {
	t.index.shrink()
	clear(t.index.slots)
	t.log, t.garbage, t.index.used = t.log[:0], 0, 0
}

// Bytes is the size of the table's entries, replaced ones included.
func (t *Table) Bytes() int { return len(t.log) }

// Put sets a key's value.
func (t *Table) Put(hash uint64, key, value []byte) {
	slot, at, room := t.find(hash, key)
	if at == absent || int(at) < t.cut || len(room) != len(value) {
		room = t.appendVersion(hash, key, slot, at, len(value)+1)
	}
	copy(room, value)
}

// Delete removes a key, if it is there.
func (t *Table) Delete(hash uint64, key []byte) {
	if slot, at, _ := t.find(hash, key); at != absent {
		t.appendVersion(hash, key, slot, at, 0)
	}
}

// All yields each key with its value, to be read only. The table must not be written meanwhile.
func (t *Table) All(yield func(key, value []byte) bool) {
	if t.garbage == 0 {
		for at := 0; at < len(t.log); {
			key, value, end := t.entry(uint32(at))
			if at = end; !yield(key, value) {
				return
			}
		}
		return
	}
	var few [64]uint64
	for i, word := range t.liveStarts(few[:], len(t.log)) {
		for ; word != 0; word &= word - 1 {
			if key, value, _ := t.entry(uint32(64*i + bits.TrailingZeros64(word))); !yield(key, value) {
				return
			}
		}
	}
}

// appendVersion adds an entry that replaces old, found at slot, and returns its value for the caller to fill.
func (t *Table) appendVersion(hash uint64, key []byte, slot int, old uint32, stored int) []byte {
	// A table that was never cut has no commit to tidy after, and nothing to undo to.
	if t.cut == 0 && t.wasteful() {
		t.dropGarbage()
		slot, old, _ = t.find(hash, key)
	}
	return t.appendEntry(hash, key, slot, old, stored)
}

func (t *Table) appendEntry(hash uint64, key []byte, slot int, old uint32, stored int) []byte {
	at, size := len(t.log), max(stored-1, 0)
	t.reserve(2*binary.MaxVarintLen32 + len(key) + size)
	t.log = binary.AppendUvarint(binary.AppendUvarint(t.log, uint64(len(key))), uint64(stored))
	t.log = append(t.log, key...)
	t.log = t.log[:len(t.log)+size]
	t.link(hash, slot, version{uint32(at), old}, len(t.log), stored == 0)
	return t.log[len(t.log)-size : len(t.log) : len(t.log)]
}

func (t *Table) reserve(n int) {
	if len(t.log)+n <= cap(t.log) {
		return
	}
	if len(t.log)+n > tableLimit {
		panic(ErrTableFull)
	}
	t.grow(n)
}

// link points the index at an entry that is already in the log.
func (t *Table) link(hash uint64, slot int, v version, end int, deletion bool) {
	if t.cut > 0 {
		t.undo = append(t.undo, v)
	}
	if v.replaced != absent {
		_, _, oldEnd := t.entry(v.replaced)
		t.garbage += oldEnd - int(v.replaced)
	}
	if deletion {
		t.garbage += end - int(v.at)
		v.at = absent
	}
	t.index.point(slot, uint32(hash), v.replaced, v.at)
}

// replay appends entries that another table wrote.
func (t *Table) replay(entries []byte) {
	// The owner had room for them, but may have compacted sooner.
	if len(t.log)+len(entries) > tableLimit && t.committed > 0 {
		t.compact()
	}
	at := len(t.log)
	t.reserve(len(entries))
	t.log = AppendLarge(t.log, entries)
	t.linkFrom(at)
}

// linkFrom points the index at each entry from a place in the log to its end.
func (t *Table) linkFrom(at int) {
	// Short loops over a run of entries let the processor fetch for all of them at once.
	var hashes [64]uint64
	var guesses [len(hashes)]uint32
	var touched byte
	for at < len(t.log) {
		n := 0
		for next := at; next < len(t.log) && n < len(hashes); n++ {
			key, _, end := t.entry(uint32(next))
			hashes[n], next = tuple.Hash(key), end
		}
		for i, hash := range hashes[:n] {
			guesses[i] = t.Guess(hash)
		}
		for _, guess := range guesses[:n] {
			touched += t.Touch(guess, 0)
		}
		for _, hash := range hashes[:n] {
			key, value, end := t.entry(uint32(at))
			slot, old, _ := t.find(hash, key)
			t.link(hash, slot, version{uint32(at), old}, end, value == nil)
			at = end
		}
	}
	runtime.KeepAlive(touched)
}

// rewind undoes everything after a length that the log had at a cut.
func (t *Table) rewind(length int) {
	if length == 0 {
		*t = Table{ID: t.ID}
		return
	}
	for len(t.undo) > 0 && int(t.undo[len(t.undo)-1].at) >= length {
		v := t.undo[len(t.undo)-1]
		t.undo = t.undo[:len(t.undo)-1]
		key, value, end := t.entry(v.at)
		if value == nil {
			t.garbage -= end - int(v.at)
		}
		if v.replaced != absent {
			_, _, oldEnd := t.entry(v.replaced)
			t.garbage -= oldEnd - int(v.replaced)
		}
		hash := tuple.Hash(key)
		slot, current, _ := t.find(hash, key)
		t.index.point(slot, uint32(hash), current, v.replaced)
	}
	t.log, t.cut = t.log[:length], length
}

// commit gives up the means to undo the epoch that was cut.
func (t *Table) commit() {
	t.committed = t.cut
	open, _ := slices.BinarySearchFunc(t.undo, t.cut, func(v version, cut int) int { return int(v.at) - cut })
	if kept := t.undo[open:]; cap(t.undo) > 4*len(t.undo)+1024 {
		t.undo = slices.Clone(kept)
	} else {
		t.undo = append(t.undo[:0], kept...)
	}
}

func (t *Table) memory() int { return cap(t.log) + 8*len(t.index.slots) + 8*cap(t.undo) }

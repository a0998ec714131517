package grouping

import (
	"encoding/binary"
	"runtime"

	"github.com/thalweg-io/thalweg/internal/operator/fold"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

const (
	memoBits = 17
	// memoKeyBytes is the longest key that fits an entry beside its length.
	memoKeyBytes = 11
	// memoRun is how many rows are looked up together, few enough for their entries to stay in the nearest cache.
	memoRun = 256
	// memoMisses is how many misses are worth fetching together. Waiting for more would miss a new key's next rows too.
	memoMisses = 32
)

// memo remembers where short keys are in one table that is never cut, so that a row of such a key costs two loads,
// a multiplication and one comparison. An entry holds the whole key, and gives way to any other that maps to it.
type memo struct {
	table   *state.Table
	entries *[1 << memoBits]memoEntry
	// used lists the entries to clear, and missed the slots that are left for the table to find.
	used, missed []int32
	hashes       []uint64
	// For one run of rows, wanted holds each key with the index of its entry as its place, and found that entry.
	wanted, found [memoRun]memoEntry
}

type memoEntry struct {
	head uint64
	// tail is the key's last three bytes and its length plus one, so that no key is the zero entry.
	tail, place uint32
}

var memoMasks = func() (masks [16]memoEntry) {
	for length := range memoKeyBytes + 1 {
		masks[length] = memoEntry{head: 1<<(8*min(length, 8)) - 1, tail: 1<<(8*max(length-8, 0)) - 1}
	}
	return masks
}()

// memoKey reads a key of a length from the 12 bytes where it starts.
func memoKey(from *[memoKeyBytes + 1]byte, length uint32) (head uint64, tail uint32) {
	mask := &memoMasks[length&15]
	return binary.LittleEndian.Uint64(from[:]) & mask.head, binary.LittleEndian.Uint32(from[8:])&mask.tail | (length+1)<<24
}

func memoIndex(head uint64, tail uint32) uint64 {
	return (head ^ head>>29 + uint64(tail)*0x2545F491) * 0x9E3779B97F4A7C15 >> (64 - memoBits)
}

func fitsMemo(span uint64, data []byte) bool {
	return uint32(span) <= memoKeyBytes && int(span>>32)+memoKeyBytes < len(data)
}

func (m *memo) forget() {
	for _, i := range m.used {
		m.entries[i] = memoEntry{}
	}
	m.used = m.used[:0]
}

// locate fills a slot for each row.
func (m *memo) locate(slots []fold.Slot, rows []int32, keys *tuple.Column, shard *state.Shard, table *state.Table, size int) {
	if m.entries == nil {
		m.entries = new([1 << memoBits]memoEntry)
	}
	if m.table != table {
		m.table = table
		m.forget()
	}
	if len(m.missed) < len(rows) {
		m.missed, m.hashes = make([]int32, cap(slots)), make([]uint64, cap(slots))
	}
	misses := 0
	for from := 0; from < len(rows); from += memoRun {
		run := rows[from:min(from+memoRun, len(rows))]
		m.ask(run, keys)
		m.fetch(len(run))
		if misses += m.recall(slots[from:], run, shard, m.missed[misses:], from); misses >= memoMisses {
			m.learn(slots, rows, keys, m.missed[:misses], size)
			misses = 0
		}
	}
	m.learn(slots, rows, keys, m.missed[:misses], size)
}

// learn has the table find the slots that were missed, and remembers their keys.
func (m *memo) learn(slots []fold.Slot, rows []int32, keys *tuple.Column, missed []int32, size int) {
	table := m.table
	for _, i := range missed {
		m.hashes[i] = tuple.Hash(keys.Bytes(int(rows[i])))
	}
	for _, i := range missed {
		slots[i].Place = table.Guess(m.hashes[i])
	}
	var touched byte
	for _, i := range missed {
		touched += table.Touch(slots[i].Place, size)
	}
	runtime.KeepAlive(touched)
	for _, i := range missed {
		span := keys.Words[rows[i]]
		slots[i].Place = table.Confirm(slots[i].Place, m.hashes[i], keys.Data[span>>32:][:uint32(span)], size)
	}
	for _, i := range missed {
		slot, span := &slots[i], keys.Words[rows[i]]
		if fitsMemo(span, keys.Data) {
			head, tail := memoKey((*[memoKeyBytes + 1]byte)(keys.Data[span>>32:]), uint32(span))
			at := memoIndex(head, tail)
			if m.entries[at].tail == 0 {
				m.used = append(m.used, int32(at))
			}
			m.entries[at] = memoEntry{head, tail, slot.Place}
		}
	}
}

// ask fills wanted. A key that does not fit gets a length that no entry has.
func (m *memo) ask(rows []int32, keys *tuple.Column) {
	spans, data, wanted := keys.Words, keys.Data, m.wanted[:len(rows)]
	for i, row := range rows {
		if span := spans[row]; fitsMemo(span, data) {
			at := span >> 32
			head, tail := memoKey((*[memoKeyBytes + 1]byte)(data[at:at+memoKeyBytes+1]), uint32(span))
			wanted[i].head, wanted[i].tail, wanted[i].place = head, tail, uint32(memoIndex(head, tail))
		} else {
			wanted[i] = memoEntry{tail: 0xFF << 24}
		}
	}
}

// fetch fills found. It does nothing else, because the shorter a loop is, the more of its loads wait at once.
func (m *memo) fetch(n int) {
	entries := m.entries
	for i := range m.found[:n] {
		m.found[i] = entries[m.wanted[i].place%(1<<memoBits)]
	}
}

// recall fills the slots from found, and lists those for which that was wrong, numbered from first.
// It does not branch on which.
func (m *memo) recall(slots []fold.Slot, rows []int32, shard *state.Shard, missed []int32, first int) (misses int) {
	table, slots := m.table, slots[:len(rows)]
	for i := range m.found[:len(rows)] {
		slot, wanted, found := &slots[i], &m.wanted[i], &m.found[i]
		if slot.Row, slot.Place = rows[i], found.place; slot.Table != table {
			slot.Shard, slot.Table = shard, table
		}
		differs := (found.head ^ wanted.head) | uint64(found.tail^wanted.tail)
		missed[misses] = int32(first + i)
		misses += int((differs | -differs) >> 63)
	}
	return misses
}

package grouping

import (
	"encoding/binary"

	"github.com/thalweg-io/thalweg/internal/operator/fold"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

const (
	memoBits = 17
	// memoKeyBytes is the longest key that fits an entry beside its length.
	memoKeyBytes = 11
)

// memo remembers where short keys are in one table that is never cut, so that a row of such a key costs two loads,
// a multiplication and one comparison. An entry holds the whole key, and gives way to any other that maps to it.
type memo struct {
	table   *state.Table
	entries *[1 << memoBits]memoEntry
	// used lists the entries to clear, and missed the slots that are left for the table to find.
	used, missed []int32
	hashes       []uint64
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
	missed := m.missed[:m.recall(slots, rows, keys, shard)]
	for _, i := range missed {
		m.hashes[i] = tuple.Hash(keys.Bytes(int(rows[i])))
	}
	for _, i := range missed {
		slots[i].Place = table.Guess(m.hashes[i])
	}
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

// recall fills the slots from the entries, and lists those for which that was wrong. It does not branch on which.
func (m *memo) recall(slots []fold.Slot, rows []int32, keys *tuple.Column, shard *state.Shard) (misses int) {
	entries, missed, table, spans, data := m.entries, m.missed, m.table, keys.Words, keys.Data
	for i, row := range rows {
		span, differs, slot := spans[row], uint64(1), &slots[i]
		if slot.Row = row; slot.Table != table {
			slot.Shard, slot.Table = shard, table
		}
		if fitsMemo(span, data) {
			head, tail := memoKey((*[memoKeyBytes + 1]byte)(data[span>>32:]), uint32(span))
			entry := &entries[memoIndex(head, tail)]
			slot.Place, differs = entry.place, (entry.head^head)|uint64(entry.tail^tail)
		}
		missed[misses] = int32(i)
		misses += int((differs | -differs) >> 63)
	}
	return misses
}

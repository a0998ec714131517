package state

import (
	"math/rand/v2"
	"runtime"
	"unsafe"
)

// Below this size a table is quick to copy, and too small for huge pages.
const largeTable = 2 << 20

// longestStep is the most that a table multiplies its memory by, however large it is likely to get.
const longestStep = 6

// allocate returns n zeroed elements. Large tables ask for huge pages, which make them quicker to fill and to probe,
// and let a killed process free them, and so close its sockets, much sooner.
func allocate[T byte | slot](n int) []T {
	memory := make([]T, n)
	if size := n * int(unsafe.Sizeof(T(0))); size >= largeTable {
		adviseHugePages(unsafe.Slice((*byte)(unsafe.Pointer(&memory[0])), size))
	}
	return memory
}

// isBlob reports whether a table's whole log is one large entry, as a piece of a sink's output is. Once cut, such a
// table shares the memory of its chunk: what is cut is never written again, and a later entry moves the log.
func isBlob(entries, bytes int) bool { return entries == 1 && bytes >= copyStep }

// cramped reports whether a large table will soon run out of room.
func (t *Table) cramped() bool {
	return len(t.log) >= largeTable/8 && t.Len() > 1 && cap(t.log)-len(t.log) < len(t.log)/8
}

// grow adds about a half, at random. A vertex's shards fill at one pace, and would otherwise all be due at once.
func (t *Table) grow(more int) {
	room := len(t.log) + len(t.log)/3 + rand.IntN(len(t.log)/3+1) + more + more/4
	if needed := len(t.log) + more; needed < t.likelyBytes {
		room = min(t.likelyBytes+t.likelyBytes/8, longestStep*needed)
	}
	t.log = AppendLarge(allocate[byte](min(room, tableLimit))[:0], t.log)
}

// Reuse returns an empty slice with room for size bytes: spare, if that will do. One that was outgrown is replaced
// by one with a margin.
func Reuse(spare []byte, size int) []byte {
	if cap(spare) >= size {
		return spare[:0]
	}
	return allocate[byte](size + min(cap(spare), size/4))[:0]
}

// AppendLarge is append, in steps. One long copy cannot be interrupted, and a garbage collection that is waiting
// for it keeps every other goroutine of the process stopped.
func AppendLarge(dst, src []byte) []byte {
	if len(dst)+len(src) > cap(dst) && len(src) > copyStep {
		dst = AppendLarge(make([]byte, 0, len(dst)+len(dst)/4+len(src)), dst)
	}
	for len(src) > copyStep {
		dst, src = append(dst, src[:copyStep]...), src[copyStep:]
		runtime.Gosched()
	}
	return append(dst, src...)
}

const copyStep = 512 << 10

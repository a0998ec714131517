package grouping

import (
	"cmp"
	"math/bits"
	"slices"
)

// timer is void if its group has had a later row since.
type timer struct {
	due           int64
	keyAt, keyEnd int
}

func byDue(a, b timer) int { return cmp.Compare(a.due, b.due) }

// sortTimers sorts in place, by the leading byte in which the times differ and then within each such bucket.
// Sorting a large pane by comparisons alone mispredicts a branch at every other step.
func sortTimers(timers []timer) {
	const buckets, few = 256, 32
	if len(timers) <= few {
		slices.SortFunc(timers, byDue)
		return
	}
	first, last := timers[0].due, timers[0].due
	for _, t := range timers {
		first, last = min(first, t.due), max(last, t.due)
	}
	shift := max(0, bits.Len64(uint64(last-first))-8)
	bucket := func(t timer) uint8 { return uint8(uint64(t.due-first) >> shift) }
	var next, ends [buckets]int
	for _, t := range timers {
		ends[bucket(t)]++
	}
	for b := 1; b < buckets; b++ {
		next[b] = ends[b-1]
		ends[b] += next[b]
	}
	start := 0
	for b, end := range ends {
		for next[b] < end {
			// Each swap puts one timer in its bucket, and does not wait for the one before.
			for i := next[b]; i < end; i++ {
				to := &next[bucket(timers[i])]
				timers[i], timers[*to] = timers[*to], timers[i]
				*to++
			}
		}
		if shift > 0 {
			sortTimers(timers[start:end])
		}
		start = end
	}
}

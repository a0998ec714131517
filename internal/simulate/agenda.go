package simulate

import "container/heap"

// agenda hands events back in the order of their times, and of their arrival among equal times.
type agenda[E any] struct {
	entries []entry[E]
	added   int
}

type entry[E any] struct {
	at    float64
	order int
	event E
}

func (a *agenda[E]) add(at float64, event E) {
	a.added++
	a.entries = append(a.entries, entry[E]{at, a.added, event})
	heap.Fix(a, len(a.entries)-1)
}

func (a *agenda[E]) next() (float64, E) {
	head := a.entries[0]
	heap.Pop(a)
	return head.at, head.event
}

// These are for container/heap. Entries go in and out by add and next, which spares each an allocation.

func (a *agenda[E]) Len() int      { return len(a.entries) }
func (a *agenda[E]) Swap(i, j int) { a.entries[i], a.entries[j] = a.entries[j], a.entries[i] }
func (a *agenda[E]) Push(e any)    { a.entries = append(a.entries, e.(entry[E])) }

func (a *agenda[E]) Pop() any {
	a.entries = a.entries[:len(a.entries)-1]
	return nil
}

func (a *agenda[E]) Less(i, j int) bool {
	x, y := &a.entries[i], &a.entries[j]
	return x.at < y.at || x.at == y.at && x.order < y.order
}

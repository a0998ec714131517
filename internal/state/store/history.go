package store

import (
	"cmp"
	"maps"
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

const recentPoints = 8

// history indexes one shard's chunks, which form trees. A record is held if it is a base or its parent is held.
type history struct {
	records map[cluster.Point]*record
	// orphans lists the points that are not held, under the parent that each waits for.
	orphans map[cluster.Point][]cluster.Point
	recent  []cluster.Point
}

func newHistory() *history {
	return &history{records: map[cluster.Point]*record{}, orphans: map[cluster.Point][]cluster.Point{}}
}

func newestFirst(a, b cluster.Point) int {
	return cmp.Or(cmp.Compare(b.Attempt, a.Attempt), cmp.Compare(b.Epoch, a.Epoch))
}

func (h *history) holds(p cluster.Point) bool {
	if p == (cluster.Point{}) {
		return true
	}
	if h == nil {
		return false
	}
	r := h.records[p]
	return r != nil && r.held
}

func (h *history) holdsAny() bool { return h != nil && len(h.recent) > 0 }

// add indexes a record. Of two for one point the later wins, unless the earlier is held by way of another parent.
func (h *history) add(r *record) {
	old := h.records[r.point]
	if old != nil && old.held && old.parent != r.parent && !r.isBase() {
		return
	}
	h.records[r.point] = r
	if r.held = old != nil && old.held; r.held {
		return
	}
	if !h.holds(r.parent) {
		if !slices.Contains(h.orphans[r.parent], r.point) {
			h.orphans[r.parent] = append(h.orphans[r.parent], r.point)
		}
		return
	}
	for reached := []cluster.Point{r.point}; len(reached) > 0; reached = reached[1:] {
		if next := h.records[reached[0]]; !next.held && h.holds(next.parent) {
			h.hold(next)
			reached = append(reached, h.orphans[next.point]...)
			delete(h.orphans, next.point)
		}
	}
}

func (h *history) hold(r *record) {
	r.held = true
	if i, _ := slices.BinarySearchFunc(h.recent, r.point, newestFirst); i < recentPoints {
		h.recent = slices.Insert(h.recent[:min(len(h.recent), recentPoints-1)], i, r.point)
	}
}

// drop removes records, and works out anew which of the others are held.
func (h *history) drop(unwanted func(*record) bool) {
	kept := slices.DeleteFunc(h.all(), unwanted)
	*h = *newHistory()
	for _, r := range kept {
		h.add(r)
	}
}

func (h *history) all() []*record { return slices.Collect(maps.Values(h.records)) }

// chain lists the records that lead to a held point, from a base or from the newest point in have.
func (h *history) chain(p cluster.Point, have []cluster.Point) (chain []*record) {
	for p != (cluster.Point{}) && !slices.Contains(have, p) {
		r := h.records[p]
		chain, p = append(chain, r), r.parent
	}
	slices.Reverse(chain)
	return chain
}

func (h *history) points() []cluster.Point {
	if h == nil || len(h.recent) == 0 {
		return nil
	}
	points := slices.Clone(h.recent)
	// Attempts that fail in a row must not crowd out the commit that they all started from.
	if newest := h.records[points[0]]; !newest.isBase() && !slices.Contains(points, newest.parent) {
		points = append(points, newest.parent)
	}
	return points
}

func (h *history) size() (size int64) {
	for _, r := range h.records {
		size += r.size
	}
	return size
}

func (h *history) newestBaseSize() int64 {
	if len(h.recent) == 0 {
		return 0
	}
	return h.chain(h.recent[0], nil)[0].size
}

package grouping

import (
	"cmp"
	"slices"

	"github.com/thalweg-io/thalweg/internal/operator/fold"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// slider sums up the panes of sliding windows, at a cost for each window that does not depend on how many they are.
// What it holds is derived from the shards, and is built again at the first window after a move or a recovery.
type slider struct {
	folder *fold.Folder
	queues []*paneQueue
	total  *state.Shard
	// queued is set if a window has so many panes that a queue costs less than merging them all.
	queued bool
}

// fewPanes is about how many merges a queue costs for each group and window.
const fewPanes = 5

// paneQueue is a shard's current window as a queue made of two stacks. New panes are merged into back.
// When the oldest pane of back is to leave, all of them are merged into front instead, newest first,
// so that taking out the oldest is only undoing the last merge.
type paneQueue struct {
	scratch     *state.Shard
	front, back *state.Table
	// The panes before loaded have entered, and back's are those from backFrom on.
	backFrom, loaded int64
	undo             []replacement
	saved            []byte
	// apart lists the panes that have a side table, which undoing does not cover. They are merged for each window.
	apart []*state.Table
}

// replacement is a group of front as it was before a pane was merged in: saved[key:cells] and saved[cells:end].
type replacement struct {
	pane            int64
	key, cells, end int
}

func newSlider(specs, layout []fold.Spec, shards int, panes int64) *slider {
	return &slider{
		folder: fold.New(specs, layout, false), queues: make([]*paneQueue, shards), total: state.NewShard(),
		queued: panes > fewPanes,
	}
}

func (s *slider) forget(i int) { s.queues[i] = nil }

func panesWithin(shard *state.Shard, part uint16, from, to int64) []*state.Table {
	tables, byTime := shard.Tables(part), func(t *state.Table, time int64) int { return cmp.Compare(t.ID.Time, time) }
	first, _ := slices.BinarySearchFunc(tables, from, byTime)
	last, _ := slices.BinarySearchFunc(tables, to, byTime)
	return tables[first:last]
}

// slide emits each group of a shard's next window.
func (s *slider) slide(i int, shard *state.Shard, start, end int64, emit func(*fold.Group)) {
	total := s.total.Table(groupsAt(0))
	mergeAll := func(from *state.Shard, tables ...*state.Table) {
		for _, table := range tables {
			s.folder.MergeTable(s.total, total, from, table)
		}
	}
	if q := s.queue(i, shard, start, end); q != nil {
		mergeAll(q.scratch, q.front, q.back)
		mergeAll(shard, q.apart...)
	} else {
		mergeAll(shard, panesWithin(shard, partGroups, start, end)...)
	}
	mergeAll(shard, panesWithin(shard, partStragglers, start, end)...)
	for g := range fold.Groups(s.total, total) {
		emit(g)
	}
	total.Reset()
	s.total.Table(fold.SideOf(total.ID)).Reset()
}

// queue moves a shard's queue on to a window. It returns nil if the panes are to be merged one by one.
func (s *slider) queue(i int, shard *state.Shard, start, end int64) *paneQueue {
	if !s.queued {
		return nil
	}
	q := s.queues[i]
	if q == nil || q.backFrom < start {
		q = s.refill(shard, start, end)
	} else {
		q.evict(start)
		s.push(q, shard, end)
	}
	if s.queues[i] = q; q.scratch.Lookup(fold.SideOf(q.front.ID)) != nil {
		// A sum outgrew its cell within front.
		s.forget(i)
	}
	return s.queues[i]
}

func (s *slider) refill(shard *state.Shard, start, end int64) *paneQueue {
	q := &paneQueue{scratch: state.NewShard(), backFrom: end, loaded: end}
	q.front, q.back = q.scratch.Table(groupsAt(0)), q.scratch.Table(groupsAt(1))
	for _, pane := range slices.Backward(panesWithin(shard, partGroups, start, end)) {
		if q.setApart(shard, pane) {
			continue
		}
		for g := range fold.Groups(shard, pane) {
			r := replacement{pane: pane.ID.Time, key: len(q.saved), cells: len(q.saved) + len(g.Key)}
			q.saved = append(append(q.saved, g.Key...), q.front.Get(tuple.Hash(g.Key), g.Key)...)
			r.end = len(q.saved)
			q.undo = append(q.undo, r)
			s.folder.Merge(q.scratch, q.front, g)
		}
	}
	return q
}

func (s *slider) push(q *paneQueue, shard *state.Shard, end int64) {
	for _, pane := range panesWithin(shard, partGroups, q.loaded, end) {
		if !q.setApart(shard, pane) {
			s.folder.MergeTable(q.scratch, q.back, shard, pane)
		}
	}
	q.loaded = end
}

func (q *paneQueue) setApart(shard *state.Shard, pane *state.Table) bool {
	if shard.Lookup(fold.SideOf(pane.ID)) == nil {
		return false
	}
	q.apart = append(q.apart, pane)
	return true
}

// evict takes out the panes before start, none of which is in back.
func (q *paneQueue) evict(start int64) {
	for len(q.undo) > 0 && q.undo[len(q.undo)-1].pane < start {
		r := q.undo[len(q.undo)-1]
		q.undo = q.undo[:len(q.undo)-1]
		if key := q.saved[r.key:r.cells]; r.cells == r.end {
			q.front.Delete(tuple.Hash(key), key)
		} else {
			q.front.Put(tuple.Hash(key), key, q.saved[r.cells:r.end])
		}
	}
	q.apart = slices.DeleteFunc(q.apart, func(pane *state.Table) bool { return pane.ID.Time < start })
}

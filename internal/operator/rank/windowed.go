package rank

import (
	"encoding/binary"

	"github.com/thalweg-io/thalweg/internal/operator/keyed"
	"github.com/thalweg-io/thalweg/internal/operator/window"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// windowed ranks each window's rows. A shard has a table for each pane's end, from a ranking's key to its best N
// records. Between flushes, the rankings that are being added to are boards in memory.
//
// Ties with the last of the N may be any number, so they are never read back before the window closes. Each flush
// adds a page of them to a second table, under the ranking's key and a number from 1. Page 0 is their count.
type windowed struct {
	sifter
	pageKey []byte
}

func newWindowed(d *Definition, env keyed.Env) *windowed {
	return &windowed{sifter: newSifter(newRecorder(d, env, d.Carried, d.Added), tuple.StartOfTime)}
}

func rowsAt(end int64) state.TableID { return state.TableID{Part: partRows, Time: end} }
func tiesAt(end int64) state.TableID { return state.TableID{Part: partTies, Time: end} }

func (w *windowed) Process(b *tuple.Batch) {
	if w.sift(b, w.open); w.offered > boardBytes {
		w.Flush()
	}
}

func (w *windowed) open(b *tuple.Batch, row int, t int64) *board {
	hash, group := w.group(row)
	shard := w.env.Shard(hash)
	if end := w.grid.LastEnd(t); end <= w.clock.Reached(shard.Watermark) {
		w.reject(b, row, window.Late(w.clock.Instant(end)))
		return nil
	}
	ranking, created := w.boardAt(t, group)
	if !created {
		return ranking
	}
	if table := shard.Lookup(rowsAt(ranking.end)); table != nil {
		stored := table.Get(hash, group)
		w.offerAll(ranking, stored)
		// If N was lowered, ties have moved out of the stored records.
		ranking.changed, w.offered = len(ranking.tied) > 0, w.offered+len(stored)
	}
	return ranking
}

func (w *windowed) offerAll(ranking *board, stored []byte) {
	for len(stored) > 0 {
		var rec []byte
		rec, stored = keyed.ReadChunk(stored)
		ranking.offer(w.Definition, rec)
	}
}

// Flush stores the boards.
func (w *windowed) Flush() {
	if len(w.boards.all) == 0 {
		return
	}
	for i := range w.boards.all {
		if ranking := &w.boards.all[i]; ranking.changed {
			hash := tuple.Hash(ranking.group)
			shard := w.env.Shard(hash)
			shard.Table(rowsAt(ranking.end)).Put(hash, ranking.group, w.packed(ranking.records))
			if len(ranking.tied) > 0 {
				w.storeTies(shard.Table(tiesAt(ranking.end)), ranking)
			}
		}
	}
	w.empty()
}

func (w *windowed) packed(records []record) []byte {
	w.scratch = w.scratch[:0]
	for _, rec := range records {
		w.scratch = keyed.AppendChunk(w.scratch, rec)
	}
	return w.scratch
}

func (w *windowed) page(group []byte, number uint32) (hash uint64, key []byte) {
	w.pageKey = binary.LittleEndian.AppendUint32(append(w.pageKey[:0], group...), number)
	return tuple.Hash(w.pageKey), w.pageKey
}

func (w *windowed) pages(ties *state.Table, group []byte) uint32 {
	if count := ties.Get(w.page(group, 0)); count != nil {
		return binary.LittleEndian.Uint32(count)
	}
	return 0
}

// storeTies adds a page, in place of the earlier ones if those have been outclassed.
func (w *windowed) storeTies(ties *state.Table, ranking *board) {
	pages := w.pages(ties, ranking.group)
	if pages > 0 {
		if first, _ := keyed.ReadChunk(ties.Get(w.page(ranking.group, 1))); ranking.outclasses(w.Definition, record(first).score()) {
			for ; pages > 0; pages-- {
				ties.Delete(w.page(ranking.group, pages))
			}
		}
	}
	hash, key := w.page(ranking.group, pages+1)
	ties.Put(hash, key, w.packed(ranking.tied))
	hash, key = w.page(ranking.group, 0)
	count, _ := ties.Update(hash, key, 4)
	binary.LittleEndian.PutUint32(count, pages+1)
}

func (w *windowed) Advance(watermark int64) {
	now := w.clock.Reached(watermark)
	if now < w.nextEnd {
		return
	}
	w.Flush()
	for w.findNextEnd(tuple.StartOfTime); w.nextEnd <= now; w.findNextEnd(w.nextEnd) {
		for shard := range w.env.Owned {
			if w.endAfter(shard, w.nextEnd-1) == w.nextEnd {
				w.fire(shard, w.nextEnd)
			}
		}
	}
	w.send()
}

func (w *windowed) findNextEnd(after int64) {
	w.nextEnd = tuple.EndOfTime
	for shard := range w.env.Owned {
		w.nextEnd = min(w.nextEnd, w.endAfter(shard, after))
	}
}

// endAfter is the end of a shard's first open window that has rows and ends after t, or EndOfTime.
func (w *windowed) endAfter(shard *state.Shard, t int64) int64 {
	paneEnd := keyed.Oldest(partRows, shard)
	if paneEnd == tuple.EndOfTime {
		return paneEnd
	}
	return w.grid.FirstEnd(max(paneEnd-1, t, w.clock.Reached(shard.Watermark)))
}

// fire emits one window of one shard, and drops the panes that no later window holds.
func (w *windowed) fire(shard *state.Shard, end int64) {
	for _, pane := range shard.Tables(partRows) {
		if pane.ID.Time > end {
			break
		}
		ties := shard.Lookup(tiesAt(pane.ID.Time))
		for group, stored := range pane.All {
			ranking, _ := w.boards.find(end, group)
			if w.offerAll(ranking, stored); ties != nil {
				for page := range w.pages(ties, group) {
					w.offerAll(ranking, ties.Get(w.page(group, page+1)))
				}
			}
		}
	}
	start := end - w.grid.Size
	from, to := w.clock.Instant(start), w.clock.Instant(end)
	for i := range w.boards.all {
		w.boards.all[i].ranked(w.Definition, func(rec record, position int) {
			w.emit(rec, rankAt(position), tuple.OfTime(from), tuple.OfTime(to), tuple.OfTime(to-1))
		})
	}
	w.empty()
	keyed.DropBefore(shard, partRows, start+w.grid.Slide+1)
	keyed.DropBefore(shard, partTies, start+w.grid.Slide+1)
}

package rank

import (
	"slices"

	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// boardRows is how many records may be offered to the boards in memory before they are flushed.
const boardRows = 1 << 16

// windowed ranks each window's rows. A shard has a table for each window's end, from a ranking's key to its best N
// records. Between flushes, the rankings that are being added to are boards in memory.
type windowed struct {
	*recorder
	shards  []*state.Shard
	boards  directory[board]
	offered int
	// No window ends before nextEnd.
	nextEnd int64
}

func newWindowed(d *Definition, env Env) *windowed {
	return &windowed{recorder: newRecorder(d, env, d.Carried, 1), shards: env.owned(), nextEnd: tuple.StartOfTime}
}

func rowsAt(end int64) state.TableID { return state.TableID{Part: partRows, Time: end} }

func (w *windowed) Process(b *tuple.Batch) {
	ends := &b.Columns[w.Per[0]]
	w.scores(b, func(row int, score tuple.Value) {
		hash, group, end := w.groups.Hashes[row], w.groups.Key(row), int64(ends.Words[row])
		shard := w.env.shardOf(hash)
		if ends.Kinds[row] != tuple.Time {
			w.reject(b, row, "window_end is no longer a time; change it only after the top")
			return
		}
		if end <= shard.Watermark {
			w.reject(b, row, "late: its window was already ranked")
			return
		}
		ranking, created := w.boards.find(hash, group)
		if created {
			ranking.group, w.nextEnd = slices.Clone(group), min(w.nextEnd, end)
			ranking.load(w.Definition, shard.Table(rowsAt(end)).Get(hash, group))
		}
		if !ranking.outclasses(w.Definition, score) {
			ranking.offer(w.Definition, w.record(b, row, score))
			w.offered++
		}
	})
	if w.offered > boardRows {
		w.Flush()
	}
}

func (b *board) load(d *Definition, stored []byte) {
	for stored = slices.Clone(stored); len(stored) > 0 && len(b.records) < d.N; {
		var rec []byte
		rec, stored = readChunk(stored)
		b.records = append(b.records, slices.Clip(rec))
	}
}

// Flush stores the boards.
func (w *windowed) Flush() {
	if len(w.boards.items) == 0 {
		return
	}
	for _, ranking := range w.boards.items {
		if !ranking.changed {
			continue
		}
		w.scratch = w.scratch[:0]
		for _, rec := range ranking.records {
			w.scratch = appendChunk(w.scratch, rec)
		}
		// A key of several fields is a mark and then their values.
		end, _ := tuple.ReadValue(ranking.group[1:])
		hash := tuple.Hash(ranking.group)
		w.env.shardOf(hash).Table(rowsAt(end.Int())).Put(hash, ranking.group, w.scratch)
	}
	w.boards.reset()
	w.offered = 0
}

func (w *windowed) Advance(watermark int64) {
	if watermark < w.nextEnd {
		return
	}
	w.Flush()
	for w.findNextEnd() && w.nextEnd <= watermark {
		for _, shard := range w.shards {
			if table := shard.Lookup(rowsAt(w.nextEnd)); table != nil {
				w.emitTable(table)
				shard.Drop(table.ID)
			}
		}
	}
	w.send()
}

func (w *windowed) findNextEnd() (found bool) {
	w.nextEnd = tuple.EndOfTime
	for _, shard := range w.shards {
		if tables := shard.Tables(partRows); len(tables) > 0 {
			w.nextEnd, found = min(w.nextEnd, tables[0].ID.Time), true
		}
	}
	return found
}

func (w *windowed) emitTable(table *state.Table) {
	for _, stored := range table.All {
		for position := 0; len(stored) > 0 && position < w.N; position++ {
			var rec []byte
			rec, stored = readChunk(stored)
			w.emitRanked(rec, position, false)
		}
	}
}

// combiner lets through only the rows that are among the best N that it has seen of their ranking, as they came.
type combiner struct {
	*recorder
	boards  directory[board]
	offered int
}

// Combine starts a combiner for a Windowed top.
func (d *Definition) Combine(env Env) Task {
	all := make([]int, len(d.In))
	for i := range all {
		all[i] = i
	}
	return &combiner{recorder: newRecorder(d, env, all, 0)}
}

func (c *combiner) Process(b *tuple.Batch) {
	c.scores(b, func(row int, score tuple.Value) {
		if ranking, _ := c.boards.find(c.groups.Hashes[row], c.groups.Key(row)); !ranking.outclasses(c.Definition, score) {
			ranking.offer(c.Definition, c.record(b, row, score))
			c.offered++
		}
	})
	if c.offered > boardRows {
		c.Flush()
	}
}

// Advance emits everything: a window's rows come just before the watermark that closes it.
func (c *combiner) Advance(int64) { c.Flush() }

func (c *combiner) Flush() {
	if c.offered == 0 {
		return
	}
	for _, ranking := range c.boards.items {
		for _, rec := range ranking.records {
			c.emit(rec)
		}
	}
	c.send()
	c.boards.reset()
	c.offered = 0
}

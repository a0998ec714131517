package pairing

import (
	"time"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/operator/keyed"
	"github.com/thalweg-io/thalweg/internal/operator/window"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

const (
	shortestPeriod = int64(time.Second / time.Microsecond)
	// stepsPerPeriod is how finely misses are timed.
	stepsPerPeriod = 8
)

// Forever is the Within of a join that keeps every row until the input ends. Its sides have no Time.
const Forever = window.Horizon

// Interval pairs the rows of a key whose times are at most Within apart, as soon as the second of them comes.
// Each side has a table for each period, so a row looks into at most three, and rows expire a table at a time.
type Interval struct {
	joining
	lists
	period int64
	// reached is the watermark that the task has acted on, in whole steps.
	reached int64
	// near has a place for each shard, and batches counts those so far.
	near    []neighbours
	batches uint64
	warmer  state.Warmer
	// restamped is the batch at hand, with times.
	restamped tuple.Batch
	times     tuple.Column
}

// OpenInterval opens a task of a join within a time.
func (d *Definition) OpenInterval(env keyed.Env) *Interval {
	return &Interval{
		joining: d.joining(env), period: max(d.Within, shortestPeriod), reached: tuple.StartOfTime,
		near: make([]neighbours, len(env.Shards)),
	}
}

// Process takes a batch of either input.
func (j *Interval) Process(b *tuple.Batch) {
	side := &j.Sides[j.side]
	if j.keys.Fill(b, side.Key); side.Time >= 0 && !side.Timed {
		b = j.restamp(b, side.Time)
	}
	j.batches++
	j.out.begin(j.side, b)
	for row, hash := range j.keys.Hashes {
		if row%rowsWarmed == 0 {
			j.warm(b, row, min(row+rowsWarmed, b.Len))
		}
		shard, at := j.env.Shards[j.shardIndex(row)], side.timeOf(b, row)
		switch {
		case side.Time >= 0 && at < shard.Watermark:
			j.env.Reject(format.RejectOf(side.Schema, b, row,
				"late: the watermark has passed it, so its partners may be gone; raise the source's time.max_delay"))
		case Keyless(b, side.Key, row):
			j.missKeyless(row)
		default:
			near := j.around(row, at)
			if near.own == nil {
				near.own = shard.Table(headsOf(j.side, near.period))
			}
			j.stored = side.appendRow(j.stored[:0], b, row, at, j.pair(shard, near, row, at))
			j.add(shard, j.side, near.own, hash, j.keys.Key(row), j.stored)
		}
	}
	j.out.flush()
}

// warm fetches the lists that some rows will be added to, and look into.
func (j *Interval) warm(b *tuple.Batch, from, to int) {
	for row := from; row < to; row++ {
		hash, at := j.keys.Hashes[row], j.Sides[j.side].timeOf(b, row)
		near := j.around(row, at)
		j.warmer.Add(near.own, hash)
		for _, heads := range near.others {
			if j.reaches(heads, at) {
				j.warmer.Add(heads, hash)
			}
		}
	}
	j.warmer.Warm()
}

// reaches reports whether a table, which may be nil, can hold partners for a row of a time.
func (j *Interval) reaches(heads *state.Table, at int64) bool {
	return heads != nil && heads.ID.Time <= at+j.Within && heads.ID.Time+j.period > at-j.Within
}

func (s *Side) timeOf(b *tuple.Batch, row int) int64 {
	if s.Time < 0 {
		return 0
	}
	return window.Confine(int64(b.Columns[s.Time].Words[row]))
}

// neighbours is the tables of one shard that a row of a period is stored in and looks into. Any may be nil.
// The next row nearly always has the same, so they are kept for the rest of the batch.
type neighbours struct {
	batch  uint64
	period int64
	own    *state.Table
	others [3]*state.Table
}

func (j *Interval) around(row int, at int64) *neighbours {
	i := j.shardIndex(row)
	near := &j.near[i]
	if near.batch != j.batches || at < near.period || at >= near.period+j.period {
		shard := j.env.Shards[i]
		near.batch, near.period = j.batches, window.Floor(at, j.period)
		near.own = shard.Lookup(headsOf(j.side, near.period))
		for step := range near.others {
			near.others[step] = shard.Lookup(headsOf(1-j.side, near.period+int64(step-1)*j.period))
		}
	}
	return near
}

// restamp keeps times of arrival from being late, as they could be after a move between hosts whose clocks differ.
func (j *Interval) restamp(b *tuple.Batch, column int) *tuple.Batch {
	j.times.Reset()
	for row, word := range b.Columns[column].Words {
		j.times.AppendWord(tuple.Time, uint64(max(int64(word), j.env.Shards[j.shardIndex(row)].Watermark)))
	}
	j.restamped.Len, j.restamped.Columns = b.Len, append(j.restamped.Columns[:0], b.Columns...)
	j.restamped.Columns[column] = j.times
	return &j.restamped
}

func (j *Interval) missKeyless(row int) {
	if j.side == Left {
		if j.misses++; j.Outer {
			j.out.add(row, nil)
		}
	}
}

// pair emits a row with each partner that is stored, and reports whether it had any.
func (j *Interval) pair(shard *state.Shard, near *neighbours, row int, at int64) (paired bool) {
	hash, key, other := j.keys.Hashes[row], j.keys.Key(row), 1-j.side
	for _, heads := range near.others {
		if !j.reaches(heads, at) {
			continue
		}
		head := heads.Get(hash, key)
		if head == nil {
			continue
		}
		for page := range sealedPages(head) {
			sealed := shard.Lookup(sealedOf(other, heads.ID.Time))
			pageHash, pageKey := j.keyOf(key, page)
			paired = j.pairPage(sealed, pageHash, pageKey, sealed.Get(pageHash, pageKey), row, at) || paired
		}
		paired = j.pairPage(heads, hash, key, head, row, at) || paired
	}
	return paired
}

func (j *Interval) pairPage(table *state.Table, hash uint64, key, page []byte, row int, at int64) (paired bool) {
	writable := false
	for place, end := pageHeader, pageEnd(page); place < end; {
		moment, columns, next := readRow(page, place)
		if moment >= at-j.Within && moment <= at+j.Within {
			j.out.add(row, columns)
			if paired = true; j.side == Right && page[place] == 0 {
				if !writable {
					page, _ = table.Update(hash, key, 0)
				}
				page[place], writable = 1, true
			}
		}
		place = next
	}
	return paired
}

// settled is the time before which rows can find no more partners, at a watermark.
func (j *Interval) settled(watermark int64) int64 {
	return window.Floor(window.Clamp(watermark), j.period/stepsPerPeriod) - j.Within
}

// Advance settles the left rows that can no longer find a partner, and forgets whole periods of such rows.
func (j *Interval) Advance(watermark int64) {
	settled := j.settled(watermark)
	if settled <= j.reached {
		return
	}
	j.reached = settled
	j.out.begin(Right, nil)
	for shard := range j.env.Owned {
		j.findMisses(shard, settled)
		for part := uint16(partHeads); part < partLatest; part++ {
			keyed.DropBefore(shard, part, settled-j.period+1)
		}
	}
	j.out.flush()
}

// findMisses needs no mark for the misses that are out already: the shard's watermark says which those are.
// An inner join only counts them, and so reads a period once, when it expires.
func (j *Interval) findMisses(shard *state.Shard, settled int64) {
	from := j.settled(shard.Watermark)
	if !j.Outer {
		from, settled = tuple.StartOfTime, window.Floor(settled, j.period)
	}
	for _, part := range [...]uint16{partSealed + Left, partHeads + Left} {
		for _, table := range shard.Tables(part) {
			if table.ID.Time >= settled {
				break
			}
			for _, page := range table.All {
				for place, end := pageHeader, pageEnd(page); place < end; {
					moment, columns, next := readRow(page, place)
					if page[place] == 0 && moment >= from && moment < settled {
						if j.misses++; j.Outer {
							j.out.add(0, columns)
						}
					}
					place = next
				}
			}
		}
	}
}

// Watermark is the output's. A pair has its left row's time, which may be Within before that of the right.
func (j *Interval) Watermark(input int64) int64 {
	switch {
	case input == tuple.StartOfTime || input == tuple.EndOfTime:
		return input
	case j.Outer:
		return j.settled(input)
	}
	return window.Clamp(input) - j.Within
}

package rank

import (
	"slices"

	"github.com/thalweg-io/thalweg/internal/operator/keyed"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// combiner lets through only the rows that are among the best that it has seen of their pane and ranking, as they came.
type combiner struct {
	sifter
	// Rows of a window that ends by watermark, in grid time, all pass, for the operator to judge.
	watermark int64
	passing   []int32
	passed    tuple.Batch
	thrift    keyed.Thrift
}

// Combine starts a combiner for a Windowed top.
func (d *Definition) Combine(env keyed.Env) Task {
	// The carried columns come first, so that ties are broken here as the operator would break them.
	columns := slices.Clone(d.Carried)
	for column := range d.In {
		if !slices.Contains(columns, column) {
			columns = append(columns, column)
		}
	}
	r := newRecorder(d, env, columns, 0)
	r.places = columns
	return &combiner{sifter: newSifter(r, tuple.EndOfTime), watermark: tuple.StartOfTime}
}

func (c *combiner) Process(b *tuple.Batch) {
	if c.thrift.Rests(b.Len) {
		c.env.Emit(b)
		return
	}
	c.passing = c.passing[:0]
	c.sift(b, c.open)
	if c.thrift.Taken += b.Len - len(c.passing); len(c.passing) > 0 {
		c.passed.Select(b, c.passing)
		c.env.Emit(&c.passed)
	}
	if c.offered > boardBytes {
		c.Flush()
	}
}

func (c *combiner) open(_ *tuple.Batch, row int, t int64) *board {
	if c.grid.FirstEnd(t) <= c.watermark {
		c.passing = append(c.passing, int32(row))
		return nil
	}
	_, group := c.group(row)
	ranking, _ := c.boardAt(t, group)
	return ranking
}

func (c *combiner) Advance(watermark int64) {
	if c.watermark = max(c.watermark, c.clock.Reached(watermark)); c.watermark >= c.nextEnd {
		c.Flush()
	}
}

func (c *combiner) Flush() {
	for i := range c.boards.all {
		for _, records := range [...][]record{c.boards.all[i].records, c.boards.all[i].tied} {
			for _, rec := range records {
				c.emit(rec)
			}
			c.thrift.Given += len(records)
		}
	}
	c.send()
	c.empty()
	c.thrift.Judge()
	c.nextEnd = tuple.EndOfTime
}

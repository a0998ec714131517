package grouping

import (
	"github.com/thalweg-io/thalweg/internal/operator/fold"
	"github.com/thalweg-io/thalweg/internal/operator/keyed"
	"github.com/thalweg-io/thalweg/internal/operator/window"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

const (
	// A combiner empties itself when its entries pass this many bytes, each table counting for tableBytes more.
	combinerBytes = 8 << 20
	tableBytes    = 2 << 10
)

// Combiner folds rows into groups ahead of the shuffle, in a shard of its own that is never cut.
type Combiner struct {
	*intake
	shard  *state.Shard
	clock  window.Clock
	recent openPane
	memo   memo
	// Rows of a window that ends by watermark, in grid time, pass as they came. No held pane is due before nextEnd.
	watermark, nextEnd int64
	// A group that is given counts as a row, and so does each of its members.
	thrift keyed.Thrift

	partial *tuple.Batch
	passing []int32
	passed  tuple.Batch
}

// Combinable reports whether the aggregate's rows may be merged before they reach it.
func (d *Definition) Combinable() bool { return d.Emit != Every && d.Gap == 0 }

// Combine starts a combiner.
func (d *Definition) Combine(env keyed.Env) *Combiner {
	c := &Combiner{
		intake: newIntake(d, env, fold.New(d.specs(), d.specs(), false)), shard: state.NewShard(),
		watermark: tuple.StartOfTime, nextEnd: tuple.EndOfTime, partial: tuple.NewBatch(partialWidth),
	}
	c.partial.Partial = true
	if d.windowed() {
		c.clock = window.NewClock(d.Zone, d.Grid)
	}
	return c
}

// Process folds a batch, or hands it on while folding does not pay.
func (c *Combiner) Process(b *tuple.Batch) {
	if c.thrift.Rests(b.Len) {
		c.env.Emit(b)
		return
	}
	rows := c.check(b)
	if table := c.soleTable(rows); table != nil {
		c.slots = c.slots[:len(rows)]
		c.memo.locate(c.slots, rows, c.keys.Form(b, c.def.Key), c.shard, table, c.folder.Size())
	} else {
		c.keys.Fill(b, c.def.Key)
		c.placeInPanes(rows)
		c.locate()
	}
	c.fold()
	c.thrift.Taken += len(c.slots)
	if c.held() > combinerBytes {
		c.Flush()
	}
}

// soleTable returns the table that all of the rows go to, if that is quick to tell.
func (c *Combiner) soleTable(rows []int32) *state.Table {
	if !c.def.windowed() {
		return c.shard.Table(groupsAt(0))
	}
	if c.recent.table == nil {
		return nil
	}
	from, to := c.clock.Instant(c.recent.start), c.clock.Instant(c.recent.start+c.def.Grid.Pane)
	times := c.times
	for _, row := range rows {
		if times[row]-uint64(from) >= uint64(to-from) {
			return nil
		}
	}
	return c.recent.table
}

func (c *Combiner) placeInPanes(rows []int32) {
	grid := c.def.Grid
	c.passing = c.passing[:0]
	for _, row := range rows {
		if t := c.clock.GridTime(int64(c.times[row])); !c.recent.holds(t, grid.Pane) {
			end, pane := grid.FirstEnd(t), window.Floor(t, grid.Pane)
			if end <= c.watermark {
				c.passing = append(c.passing, row)
				continue
			}
			c.recent, c.nextEnd = openPane{pane, c.shard.Table(groupsAt(pane))}, min(c.nextEnd, end)
		}
		c.place(row, c.shard, c.recent.table)
	}
	if len(c.passing) > 0 {
		c.passed.Select(c.batch, c.passing)
		c.env.Emit(&c.passed)
	}
}

func (c *Combiner) held() (bytes int) {
	for _, part := range [...]uint16{partGroups, partGroups + 1} {
		for _, table := range c.shard.Tables(part) {
			bytes += table.Bytes() + tableBytes
		}
	}
	return bytes
}

// Advance emits the panes of the windows that a watermark closes.
func (c *Combiner) Advance(watermark int64) {
	if !c.def.windowed() {
		// A key must not expire, nor a later window close, for want of a row that is held here.
		if c.def.Emit == Changes || watermark == tuple.EndOfTime {
			c.Flush()
		}
		return
	}
	c.watermark = max(c.watermark, c.clock.Reached(watermark))
	c.release(c.watermark)
}

// Flush emits all that is held.
func (c *Combiner) Flush() {
	if c.thrift.Taken == 0 {
		return
	}
	if c.def.windowed() {
		c.release(tuple.EndOfTime - 1)
	} else {
		table := c.shard.Table(groupsAt(0))
		c.give(table)
		c.send()
		table.Reset()
		c.memo.forget()
		c.shard.Table(fold.SideOf(table.ID)).Reset()
	}
	c.thrift.Judge()
}

// release emits and drops the panes whose first window ends by a grid time.
func (c *Combiner) release(until int64) {
	for c.nextEnd <= until {
		table := c.shard.Tables(partGroups)[0]
		c.give(table)
		c.shard.Recycle(table)
		c.shard.Drop(fold.SideOf(table.ID))
		c.recent = openPane{}
		if c.nextEnd = keyed.Oldest(partGroups, c.shard); c.nextEnd != tuple.EndOfTime {
			c.nextEnd = c.def.Grid.FirstEnd(c.nextEnd)
		}
	}
	c.send()
}

func (c *Combiner) give(table *state.Table) {
	columns := c.partial.Columns
	for g := range fold.Groups(c.shard, table) {
		columns[partialKey].AppendBytes(tuple.String, g.Key)
		columns[partialPane].AppendWord(tuple.Int, uint64(table.ID.Time))
		packed := &columns[partialGroup]
		start := len(packed.Data)
		packed.Data = c.folder.Pack(packed.Data, g)
		packed.AppendWord(tuple.String, tuple.Span(start, len(packed.Data)-start))
		c.thrift.Given += 1 + c.folder.Members(g)
		if c.partial.Len++; c.partial.Full() {
			c.send()
		}
	}
}

func (c *Combiner) send() {
	if c.partial.Len > 0 {
		c.env.Emit(c.partial)
		c.partial.Reset()
	}
}

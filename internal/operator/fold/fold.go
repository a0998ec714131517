// Package fold holds the aggregate functions. Each keeps a cell of fixed size in its group's value, where zeros mean
// that nothing was added, and puts whatever can grow in a side table.
// A result does not depend on how the rows were divided into batches or merged, but for ties of first and last.
package fold

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

var le = binary.LittleEndian

// Function names an aggregate function. The names are stored with the state.
type Function string

// The functions of a job file, and two that keep a group's range of event times.
const (
	Count         Function = "count"
	Sum           Function = "sum"
	Min           Function = "min"
	Max           Function = "max"
	Avg           Function = "avg"
	First         Function = "first"
	Last          Function = "last"
	CountDistinct Function = "count_distinct"
	Percentile    Function = "percentile"

	Earliest Function = "earliest"
	Latest   Function = "latest"
)

var cellSizes = map[Function]int{
	Count: 8, Sum: sumSize, Avg: sumSize + 8, Min: heldSize, Max: heldSize, First: heldSize + 8, Last: heldSize + 8,
	CountDistinct: 8, Percentile: 8, Earliest: 8, Latest: 8,
}

// Spec describes one value of a group.
type Spec struct {
	// ID tells the value from any other that the state has held.
	ID       string
	Function Function
	// Percent is the second argument of Percentile.
	Percent float64
}

// Slot says where the group of one row is.
type Slot struct {
	Shard *state.Shard
	Table *state.Table
	Place uint32
	Row   int32
}

// Group is one key's state in one table. Its side table has the next Part and the same Time.
type Group struct {
	Shard *state.Shard
	Table state.TableID
	Key   []byte
	Cells []byte
}

// Group returns the group that a slot points to.
func (s Slot) Group(keys *tuple.Keys) Group {
	return Group{Shard: s.Shard, Table: s.Table.ID, Key: keys.Key(int(s.Row)), Cells: s.Table.At(s.Place)}
}

// Groups yields the groups of a table, which may be nil. Each is good until the next.
func Groups(shard *state.Shard, table *state.Table) iter.Seq[*Group] {
	return func(yield func(*Group) bool) {
		if table == nil {
			return
		}
		g := &Group{Shard: shard, Table: table.ID}
		for g.Key, g.Cells = range table.All {
			if !yield(g) {
				return
			}
		}
	}
}

// SideOf names the side table of a table of groups.
func SideOf(id state.TableID) state.TableID { return state.TableID{Part: id.Part + 1, Time: id.Time} }

// Rows is a batch whose groups have been found.
type Rows struct {
	Slots []Slot
	Keys  *tuple.Keys
	// Times holds each row's event time. First and last follow it if ByTime, and otherwise the order of arrival.
	Times  []uint64
	ByTime bool
}

// accumulator is one function at work on one cell.
type accumulator interface {
	// load takes a batch's arguments, and reports the rows that it cannot use. It changes no group.
	load(arguments *tuple.Column, refuse func(row int, cause string))
	add(Rows)
	// export appends what the cell keeps in the side table, for merge.
	export(dst []byte, g *Group) []byte
	// merge adds another cell, whose rows came later, and returns what follows its part of exported.
	merge(g *Group, cell, exported []byte) []byte
	result(g *Group, out *tuple.Column)
	// erase deletes what the cell keeps in the side table.
	erase(g *Group)
}

// collector is an accumulator whose state grows with the different values that it is given.
type collector interface {
	members(g *Group) int
}

// Folder computes a list of values. One goroutine uses it.
type Folder struct {
	accumulators []accumulator
	collectors   []collector
	offsets      []int
	// packed holds the offsets in a packed group, which follow the specs whatever the state's history.
	packed   []int
	size     int
	scratch  []byte
	padding  []byte
	current  Group
	arrivals []arrival
}

// New returns a folder of specs whose cells lie in the order of layout, which holds at least those specs.
// Groups that are read over and over as they grow should be running, which makes adding slower and reading faster.
func New(specs, layout []Spec, running bool) *Folder {
	f, offsets := &Folder{packed: []int{0}}, map[string]int{}
	for _, spec := range layout {
		offsets[spec.ID] = f.size
		f.size += cellSizes[spec.Function]
	}
	for i, spec := range specs {
		f.offsets = append(f.offsets, offsets[spec.ID])
		f.packed = append(f.packed, f.packed[i]+cellSizes[spec.Function])
		f.accumulators = append(f.accumulators, newAccumulator(spec, offsets[spec.ID], running))
		if c, collects := f.accumulators[i].(collector); collects {
			f.collectors = append(f.collectors, c)
		}
	}
	return f
}

func newAccumulator(spec Spec, at int, running bool) accumulator {
	s := side{at: at}
	switch spec.Function {
	case Count:
		return &counter{at: at}
	case Sum, Avg:
		return &summer{side: s, average: spec.Function == Avg}
	case Min:
		return &extreme{held: held{s}, sign: -1}
	case Max:
		return &extreme{held: held{s}, sign: 1}
	case First, Last:
		return &edge{held: held{s}, last: spec.Function == Last}
	case CountDistinct:
		return &distinct{side: s}
	case Percentile:
		return &percentile{percent: spec.Percent, running: running, bag: bag{side: s}, tree: tree{side: s}}
	case Earliest:
		return &moment{at: at, flip: 1<<63 - 1}
	}
	return &moment{at: at, flip: 1 << 63}
}

// Size is the length of a group's value.
func (f *Folder) Size() int { return f.size }

// Load takes the arguments of value i for the next Add, and reports the rows that must be left out of it.
// The count of rows has none.
func (f *Folder) Load(i int, arguments *tuple.Column, refuse func(row int, cause string)) {
	f.accumulators[i].load(arguments, refuse)
}

// Add folds rows into their groups.
func (f *Folder) Add(rows Rows) {
	for _, a := range f.accumulators {
		a.add(rows)
	}
}

// AddEach is Add that also appends the first len(out) values as they are after each row.
func (f *Folder) AddEach(rows Rows, out []tuple.Column) {
	for i, a := range f.accumulators {
		if i >= len(out) {
			a.add(rows)
		} else if c, ok := a.(*counter); ok {
			c.addEach(rows, &out[i])
		} else {
			one := rows
			for n, slot := range rows.Slots {
				one.Slots = rows.Slots[n : n+1]
				a.add(one)
				f.current = slot.Group(rows.Keys)
				a.result(&f.current, &out[i])
			}
		}
	}
}

// padded gives a group that was last written before values were added the cells that it lacks, to be read only.
func (f *Folder) padded(cells []byte) []byte {
	if len(cells) >= f.size {
		return cells
	}
	f.padding = slices.Grow(f.padding[:0], f.size)[:f.size]
	clear(f.padding[copy(f.padding, cells):])
	return f.padding
}

func (f *Folder) pad(g *Group) {
	if len(g.Cells) < f.size {
		g.Cells = f.padded(g.Cells)
	}
}

// Results appends a group's first len(out) values.
func (f *Folder) Results(g *Group, out []tuple.Column) {
	f.pad(g)
	for i := range out {
		f.accumulators[i].result(g, &out[i])
	}
}

// Moment is value i, an Earliest or a Latest, and whether it was ever set.
func (f *Folder) Moment(i int, cells []byte) (int64, bool) {
	m := f.accumulators[i].(*moment)
	if len(cells) <= m.at || le.Uint64(cells[m.at:]) == 0 {
		return 0, false
	}
	return int64(le.Uint64(cells[m.at:]) ^ m.flip), true
}

// Erase deletes a group from its table and from the side table.
func (f *Folder) Erase(g *Group) {
	if g.Shard.Lookup(SideOf(g.Table)) != nil {
		f.pad(g)
		for _, a := range f.accumulators {
			a.erase(g)
		}
	}
	g.Shard.Table(g.Table).Delete(tuple.Hash(g.Key), g.Key)
}

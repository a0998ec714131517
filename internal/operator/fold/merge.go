package fold

import (
	"runtime"

	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Pack appends a group, with all that it keeps in the side table, for any folder of the same specs to Absorb.
func (f *Folder) Pack(dst []byte, g *Group) []byte {
	f.pad(g)
	for i, at := range f.offsets {
		dst = append(dst, g.Cells[at:at+f.packed[i+1]-f.packed[i]]...)
	}
	for _, a := range f.accumulators {
		dst = a.export(dst, g)
	}
	return dst
}

// Absorb adds a packed group, whose rows came later, to one whose cells may be written.
func (f *Folder) Absorb(g *Group, packed []byte) {
	exported := packed[f.packed[len(f.offsets)]:]
	for i, a := range f.accumulators {
		exported = a.merge(g, packed[f.packed[i]:], exported)
	}
}

// Members is about how many values a group keeps in the side table. The folder must not be running.
func (f *Folder) Members(g *Group) (n int) {
	for _, c := range f.collectors {
		n += c.members(g)
	}
	return n
}

// Merge adds a group, whose rows came later, to the same key's in another table.
func (f *Folder) Merge(shard *state.Shard, table *state.Table, from *Group) {
	f.scratch = f.Pack(f.scratch[:0], from)
	cells, _ := table.Update(tuple.Hash(from.Key), from.Key, f.size)
	f.current = Group{Shard: shard, Table: table.ID, Key: from.Key, Cells: cells}
	f.Absorb(&f.current, f.scratch)
}

// arrival is a group on its way into another table.
type arrival struct {
	key, cells []byte
	hash       uint64
	guess      uint32
}

// arrivalRun is how many groups have their entries fetched together.
const arrivalRun = 128

// MergeTable is Merge for each group of a table.
func (f *Folder) MergeTable(shard *state.Shard, table *state.Table, fromShard *state.Shard, from *state.Table) {
	if fromShard.Lookup(SideOf(from.ID)) != nil {
		for g := range Groups(fromShard, from) {
			f.Merge(shard, table, g)
		}
		return
	}
	f.current.Shard, f.current.Table = shard, table.ID
	for key, cells := range from.All {
		if f.arrivals = append(f.arrivals, arrival{key: key, cells: cells, hash: tuple.Hash(key)}); len(f.arrivals) == arrivalRun {
			f.mergeArrivals(table)
		}
	}
	f.mergeArrivals(table)
}

// mergeArrivals takes groups that keep nothing in a side table, so that their cells need no packing.
func (f *Folder) mergeArrivals(table *state.Table) {
	arrivals := f.arrivals
	for i := range arrivals {
		arrivals[i].guess = table.Guess(arrivals[i].hash)
	}
	var touched byte
	for i := range arrivals {
		touched += table.Touch(arrivals[i].guess, f.size)
	}
	runtime.KeepAlive(touched)
	for i := range arrivals {
		from, groups := &arrivals[i], table.Len()
		cells := table.At(table.Confirm(from.guess, from.hash, from.key, f.size))[:f.size]
		if table.Len() > groups {
			copy(cells, from.cells)
			continue
		}
		f.current.Key, f.current.Cells = from.key, cells
		padded := f.padded(from.cells)
		for n, a := range f.accumulators {
			a.merge(&f.current, padded[f.offsets[n]:], nil)
		}
	}
	clear(arrivals)
	f.arrivals = arrivals[:0]
}

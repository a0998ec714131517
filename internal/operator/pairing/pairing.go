// Package pairing runs a join: it pairs the rows of two inputs that have one key.
// Every row that may still find a partner is in a shard, and leaves it once it no longer can.
package pairing

import (
	"github.com/thalweg-io/thalweg/internal/operator/keyed"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// The inputs of a join.
const (
	Left = iota
	Right
)

// The parts of a shard. Those of a side's rows are its number more than the left's.
const (
	partHeads   = 1
	partSealed  = 3
	partLatest  = 5
	partWaiting = 6
)

// rowsWarmed is how many rows have their entries fetched together.
const rowsWarmed = 128

// Side describes the batches of one input.
type Side struct {
	Schema tuple.Schema
	// The first Carried columns are what the output is made from.
	Carried int
	Key     []int
	// Time and Deleted are columns, or -1.
	Time, Deleted int
	// Timed is set if the time comes from the data, so that a row can be late.
	Timed bool
}

// Place is a carried column of a side.
type Place struct{ Side, Column int }

// Definition is a join, bound to its inputs. Tasks share it.
type Definition struct {
	Sides [2]Side
	// Outer joins also emit the left rows that have no partner.
	Outer bool
	// Within is how many microseconds partners may be apart, unless the join is of the latest rows.
	Within int64
	// Loads is set if left rows wait for the end of the right input.
	Loads bool
	// Columns says where each output column comes from: the first of its places whose row has the field.
	Columns [][]Place
	// Merge, if set, makes one more column, which is tuple.Record.
	Merge *Merge
}

// joining is what both kinds of join have.
type joining struct {
	*Definition
	env  keyed.Env
	out  *output
	keys tuple.Keys
	// side is the input that batches now come from.
	side   int
	misses int64
	stored []byte
}

func (d *Definition) joining(env keyed.Env) joining {
	return joining{Definition: d, env: env, out: newOutput(d, env.Emit)}
}

// From says which input the next batches come from.
func (j *joining) From(side int) { j.side = side }

// Misses counts the left rows that this task has found to have no partner.
func (j *joining) Misses() int64 { return j.misses }

func (j *joining) shardIndex(row int) int {
	return j.env.Index(j.keys.Hashes[row])
}

// Keyless reports whether a row lacks a field of its key. Such a row equals no other.
func Keyless(b *tuple.Batch, key []int, row int) bool {
	for _, column := range key {
		if b.Columns[column].Kinds[row] == tuple.Null {
			return true
		}
	}
	return false
}

// appendCarried adds a row's carried columns to dst, in the form that output reads.
func (s *Side) appendCarried(dst []byte, b *tuple.Batch, row int) []byte {
	for i := range s.Carried {
		dst = b.Columns[i].Store(dst, row)
	}
	return dst
}

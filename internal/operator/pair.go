package operator

import "github.com/thalweg-io/thalweg/internal/tuple"

// PairConfig is the Config of an operator that has two inputs and tells them apart, in place of their union.
type PairConfig interface {
	// Needs checks the keys, and names the columns that are read from each input.
	Needs(later tuple.Needs) ([2]tuple.Needs, error)
	// Bind returns a keyed plan, whose Key is that of the first input and whose tasks are Pairs.
	Bind(in [2]tuple.Stream, later tuple.Needs) (*Plan, [2]Input, error)
}

// Input is what an operator with two inputs takes from one of them.
type Input struct {
	// Columns holds the position upstream of each column of its batches, or -1 for nulls. Key is among the former.
	Columns, Key []int
	// Ordered is set if results depend on the order of a key's rows.
	Ordered bool
	// LoadsFirst is set on a second input whose end the rows of the first wait for.
	LoadsFirst bool
}

// Pair is a task with two inputs.
type Pair interface {
	Operator
	// From says which input, 0 or 1, the next batches come from.
	From(input int)
	// Misses counts the tuples of the first input that the task has found to have no partner.
	Misses() int64
}

// Lookup is a Pair whose output keeps the time of its first input alone.
type Lookup interface {
	// Reach takes each input's watermark, and reports whether tuples of the first are being put off.
	Reach(first, second int64) (loading bool)
}

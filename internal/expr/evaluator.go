package expr

import (
	"slices"

	"github.com/expr-lang/expr/vm"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Failure is a row for which an expression has no value.
type Failure struct {
	Row   int
	Cause string
}

// Evaluator computes an expression for one task.
type Evaluator struct {
	*Bound
	// byColumn is nil if some part of the expression needs the virtual machine.
	byColumn step
	batch    *tuple.Batch
	// unusual lists the rows that a step left to the virtual machine, which alone skips what and, or and ?: guard.
	unusual  []int
	scratch  []byte
	failures []Failure

	machine vm.VM
	row     int
	env     fieldReader
	out     tuple.Column
}

// Evaluator returns a new evaluator.
func (b *Bound) Evaluator() *Evaluator {
	e := &Evaluator{Bound: b}
	e.byColumn = e.stepOf(b.root)
	e.env = func(slot int) (any, error) {
		if b.columns[slot] < 0 {
			return nil, nil
		}
		return toNative(e.batch.Columns[b.columns[slot]].Value(e.row))
	}
	return e
}

// Eval returns a value for each row, and the rows that failed, in order; those are null.
// Both are read-only, and valid until the next call and for as long as the batch is.
func (e *Evaluator) Eval(b *tuple.Batch) (*tuple.Column, []Failure) {
	e.batch, e.unusual, e.failures = b, e.unusual[:0], e.failures[:0]
	var computed *tuple.Column
	if e.byColumn != nil {
		if computed = e.byColumn(); len(e.unusual) == 0 {
			return computed, nil
		}
		slices.Sort(e.unusual)
	}
	e.out.Reset()
	for row := range b.Len {
		if _, unusual := slices.BinarySearch(e.unusual, row); computed != nil && !unusual {
			e.out.Append(computed.Value(row))
			continue
		}
		v, err := e.run(row)
		if err != nil {
			v, e.failures = tuple.Value{}, append(e.failures, Failure{Row: row, Cause: err.Error()})
		}
		e.out.Append(v)
	}
	return &e.out, e.failures
}

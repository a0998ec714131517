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
	// spent is the cost of the current row or, by column, the bytes built for the batch.
	spent int
	out   tuple.Column
}

// Evaluator returns a new evaluator.
func (b *Bound) Evaluator() *Evaluator {
	e := &Evaluator{Bound: b, machine: vm.VM{MemoryBudget: maxSteps}}
	e.byColumn = e.stepOf(b.root)
	return e
}

// Eval returns a value for each row, and the rows that failed, in order; those are null.
// Both are read-only, and valid until the next call and for as long as the batch is.
func (e *Evaluator) Eval(b *tuple.Batch) (*tuple.Column, []Failure) {
	e.batch, e.unusual, e.failures, e.spent = b, e.unusual[:0], e.failures[:0], 0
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
		if len(e.out.Data)+len(v.Bytes) > maxResults {
			err = errResults
		}
		if err != nil {
			v, e.failures = tuple.Value{}, append(e.failures, Failure{Row: row, Cause: err.Error()})
		}
		e.out.Append(v)
	}
	return &e.out, e.failures
}

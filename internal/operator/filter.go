package operator

import (
	"fmt"
	"slices"

	"github.com/thalweg-io/thalweg/internal/expr"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Filter passes the tuples for which an expression is true.
type Filter struct {
	Where string `key:"where" doc:"The condition that a tuple must meet." required:"true"`
}

// Preserves implements Preserver.
func (*Filter) Preserves(string) bool { return true }

// Needs implements Config.
func (f *Filter) Needs(later tuple.Needs) (tuple.Needs, error) {
	where, err := expr.Parse(f.Where)
	if err != nil {
		return nil, job.Blame("where", err)
	}
	return later.With(where.Fields()...).With(tuple.Origin, tuple.Line), nil
}

// Paths implements PathReader.
func (f *Filter) Paths() [][]string { return pathsOf(f.Where) }

// Bind implements Config.
func (f *Filter) Bind(in tuple.Stream, later tuple.Needs) (*Plan, error) {
	where, err := expr.Parse(f.Where)
	if err != nil {
		return nil, job.Blame("where", err)
	}
	bound, err := where.Bind(in)
	if err != nil {
		return nil, job.Blame("where", err)
	}
	if kind := bound.Kind(); kind > tuple.Bool {
		return nil, &job.KeyError{Key: "where", Cause: notACondition(kind), Fix: "compare it with something"}
	}
	columns, out := carry(in, later)
	return &Plan{Out: out, Open: func(env Env) (Operator, error) {
		return &filtering{env: env, schema: in.Schema, where: bound.Evaluator(), columns: columns}, nil
	}}, nil
}

func notACondition(kind tuple.Kind) string {
	return fmt.Sprintf("the condition is of type %s, not true or false", kind)
}

type filtering struct {
	env         Env
	schema      tuple.Schema
	where       *expr.Evaluator
	columns     carried
	rows        []int32
	whole, part tuple.Batch
}

func (f *filtering) Process(b *tuple.Batch) {
	verdicts, failures := f.where.Eval(b)
	for _, failure := range failures {
		f.env.Reject(format.RejectOf(f.schema, b, failure.Row, "where: "+failure.Cause))
	}
	// Each row is written, and counted only if it passes, since a branch on the verdict would be a toss-up.
	rows, passed := slices.Grow(f.rows[:0], b.Len)[:b.Len], uint64(0)
	for row, kind := range verdicts.Kinds {
		if kind == tuple.Bool {
			verdict := verdicts.Words[row]
			rows[passed] = int32(row)
			passed += (verdict | -verdict) >> 63
		} else if kind > tuple.Bool {
			f.env.Reject(format.RejectOf(f.schema, b, row, "where: "+notACondition(kind)))
		}
	}
	f.rows = rows[:passed]
	switch len(f.rows) {
	case 0:
	case b.Len:
		f.env.Emit(f.columns.view(&f.whole, b))
	default:
		f.env.Emit(f.columns.pick(&f.part, b, f.rows))
	}
}

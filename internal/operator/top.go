package operator

import (
	"fmt"
	"slices"

	"github.com/thalweg-io/thalweg/internal/expr"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator/rank"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// The fields that top adds.
const (
	rankField    = "rank"
	deletedField = "_deleted"
)

// maxRanks bounds a ranking, which is stored and compared whole.
const maxRanks = 10_000

// Top ranks rows, and keeps the best.
type Top struct {
	N   int      `key:"n" doc:"How many rows each ranking holds." required:"true"`
	By  string   `key:"by" doc:"The expression to rank by, greatest first." required:"true"`
	Key []string `key:"key" doc:"The fields that name what is ranked; ties go to the lesser key."`
	Per []string `key:"per" doc:"Keeps a ranking for each value of these fields."`
}

func (t *Top) check() (*expr.Expr, error) {
	if t.N < 1 || t.N > maxRanks {
		return nil, &job.KeyError{
			Key: "n", Cause: fmt.Sprintf("%d is out of range", t.N), Fix: fmt.Sprintf("write a number from 1 to %d", maxRanks),
		}
	}
	by, err := expr.Parse(t.By)
	if err != nil {
		return nil, underKey("by", err)
	}
	return by, nil
}

// Needs implements Config. What kind of input it has is not known yet, so it asks for the fields of each kind.
func (t *Top) Needs(later tuple.Needs) (tuple.Needs, error) {
	by, err := t.check()
	if err != nil {
		return nil, err
	}
	own := slices.Concat(by.Fields(), t.Key, t.Per)
	return later.Without(rankField).With(own...).With(tuple.Origin, tuple.Line).
		WithOptional(windowStart, windowEnd, deletedField), nil
}

// Bind implements Config.
func (t *Top) Bind(in tuple.Stream, later tuple.Needs) (*Plan, error) {
	by, err := t.check()
	if err != nil {
		return nil, err
	}
	def := &rank.Definition{In: in.Schema, N: t.N, Deleted: -1}
	if def.By, err = by.Bind(in); err != nil {
		return nil, underKey("by", err)
	}
	if def.Key, err = groupColumns(in, "key", t.Key); err != nil {
		return nil, err
	}
	if def.Per, err = groupColumns(in, "per", t.Per); err != nil {
		return nil, err
	}
	switch {
	case in.Windowed:
		bounds, err := groupColumns(in, "inputs", []string{windowEnd, windowStart})
		if err != nil {
			return nil, err
		}
		def.Mode, def.Per = rank.Windowed, append(bounds, def.Per...)
	case len(t.Key) == 0:
		return nil, &job.KeyError{
			Key: "key", Cause: "without a window, each row replaces its key's earlier one, and there is no key",
			Fix: "name the fields that say what is ranked",
		}
	case in.Finite && !in.Revised && len(in.Running) == 0:
		def.Mode = rank.Final
	default:
		// Asking for the field by name, as a later top does, is asking to hear of each key that leaves the ranking.
		def.Mode, def.Departures = rank.Running, later[deletedField]
		if in.Revised {
			def.Deleted = in.Schema.Index(deletedField)
		}
	}
	plan := &Plan{Keyed: true, Key: def.Per, Ordered: !in.Windowed}
	plan.Out, def.Carried = rankedStream(in, later, def.Mode)
	var carried []string
	for _, column := range def.Carried {
		carried = append(carried, in.Schema[column].Name)
	}
	plan.Signature = fmt.Sprintf("top windowed=%t by=%q key=%q per=%q fields=%q", in.Windowed, t.By, t.Key, t.Per, carried)
	plan.Open = func(env Env) (Operator, error) { return def.Open(rankEnv(env)) }
	if in.Windowed {
		plan.Combine = func(env Env) Combiner { return def.Combine(rankEnv(env)) }
	}
	return plan, nil
}

func rankEnv(env Env) rank.Env {
	return rank.Env{Shards: env.Shards, Emit: env.Emit, Reject: env.Reject}
}

// rankedStream describes top's output, and lists the input columns that it starts with.
func rankedStream(in tuple.Stream, later tuple.Needs, mode rank.Mode) (out tuple.Stream, carried []int) {
	added := tuple.Schema{{Name: rankField, Kind: tuple.Int, Written: true}}
	if mode == rank.Running {
		added = append(added, tuple.Field{Name: deletedField, Kind: tuple.Bool, Written: true})
	}
	replaced := func(name string) bool { return added.Index(name) >= 0 }
	out = in
	out.Schema, out.Fields = nil, slices.DeleteFunc(slices.Clone(in.Fields), replaced)
	for column, field := range in.Schema {
		if later.Has(field.Name) && !replaced(field.Name) {
			out.Schema, carried = append(out.Schema, field), append(carried, column)
		}
	}
	for _, field := range added {
		out.Schema, out.Fields = append(out.Schema, field), append(out.Fields, field.Name)
	}
	if mode == rank.Running {
		out.Revised, out.Running = true, append(slices.Clone(in.Running), rankField)
	}
	return out, carried
}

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
	N      int      `key:"n" doc:"How many rows each ranking holds." required:"true"`
	By     string   `key:"by" doc:"The expression to rank by, greatest first." required:"true"`
	Key    []string `key:"key" doc:"The fields that name what is ranked; ties go to the lesser key."`
	Per    []string `key:"per" doc:"Keeps a ranking for each value of these fields."`
	Window *Window  `key:"window" doc:"Ranks the tuples of each tumbling or sliding window, each by itself, when it closes."`
	Ties   bool     `key:"ties" doc:"Gives equal rows one rank, and keeps all that equal the last, even if that makes more than n."`
}

// check does all that can be done without knowing the input.
func (t *Top) check() (def *rank.Definition, by *expr.Expr, err error) {
	if t.N < 1 || t.N > maxRanks {
		return nil, nil, &job.KeyError{
			Key: "n", Cause: fmt.Sprintf("%d is out of range", t.N), Fix: fmt.Sprintf("write a number from 1 to %d", maxRanks),
		}
	}
	if by, err = expr.Parse(t.By); err != nil {
		return nil, nil, job.Blame("by", err)
	}
	def = &rank.Definition{N: t.N, Ties: t.Ties, Deleted: -1}
	if t.Window != nil && t.Window.Gap != nil {
		return nil, nil, &job.KeyError{Key: "window.gap", Cause: "a top has no sessions", Fix: "write {size} or {size, slide}"}
	} else if t.Window != nil {
		def.Grid, def.Zone, err = t.Window.grid()
	}
	return def, by, err
}

// Needs implements Config. What kind of input it has is not known yet, so it asks for the fields of each kind.
func (t *Top) Needs(later tuple.Needs) (tuple.Needs, error) {
	_, by, err := t.check()
	if err != nil {
		return nil, err
	}
	own := slices.Concat(by.Fields(), t.Key, t.Per, []string{tuple.Origin, tuple.Line})
	if t.Window != nil {
		return later.Without(rankField, windowStart, windowEnd).With(own...).With(tuple.EventTime), nil
	}
	return later.Without(rankField).With(own...).WithOptional(windowStart, windowEnd, deletedField), nil
}

// Paths implements PathReader.
func (t *Top) Paths() [][]string { return pathsOf(t.By) }

// Bind implements Config.
func (t *Top) Bind(in tuple.Stream, later tuple.Needs) (*Plan, error) {
	def, by, err := t.check()
	if err != nil {
		return nil, err
	}
	def.In = in.Schema
	if def.By, err = by.Bind(in); err != nil {
		return nil, job.Blame("by", err)
	}
	if def.Key, err = namedColumns(in, "key", t.Key); err != nil {
		return nil, err
	}
	if def.Per, err = namedColumns(in, "per", t.Per); err != nil {
		return nil, err
	}
	if err := t.chooseMode(def, in, later); err != nil {
		return nil, err
	}
	windowed := def.Mode == rank.Windowed
	plan := &Plan{Keyed: true, Key: def.Per, Ordered: !windowed, Out: rankedStream(def, in, later)}
	var carried []string
	for _, column := range def.Carried {
		carried = append(carried, in.Schema[column].Name)
	}
	plan.Signature = fmt.Sprintf("top windowed=%t by=%q key=%q per=%q fields=%q", windowed, t.By, t.Key, t.Per, carried)
	if def.MakesWindows() {
		plan.Signature += fmt.Sprintf(" size=%d slide=%d zone=%s", def.Grid.Size, def.Grid.Slide, def.Zone)
	} else if def.Time < 0 {
		plan.Signature += " whole"
	}
	plan.Open = func(env Env) (Operator, error) { return def.Open(env.keyed()) }
	if windowed {
		plan.Combine = func(env Env) Combiner { return def.Combine(env.keyed()) }
	}
	return plan, nil
}

// chooseMode decides when rankings are emitted.
func (t *Top) chooseMode(def *rank.Definition, in tuple.Stream, later tuple.Needs) error {
	switch settled := in.Finite && !in.Revised && len(in.Running) == 0; {
	case t.Window != nil && in.Revised:
		return &job.KeyError{
			Key: "window", Cause: "the input restates a row whenever it changes, so one row would take several ranks",
			Fix: "move the window to the earlier aggregate",
		}
	case t.Window != nil:
		if def.Mode, def.Time = rank.Windowed, in.Schema.Index(tuple.EventTime); def.Time < 0 {
			return &job.KeyError{Cause: "its input has no event time"}
		}
	case in.Windowed:
		bounds, err := namedColumns(in, "inputs", []string{windowEnd, windowStart})
		if err != nil {
			return err
		}
		def.Mode, def.Time, def.Per = rank.Windowed, bounds[0], append(bounds, def.Per...)
	case len(t.Key) == 0 && settled:
		def.Mode, def.Time = rank.Windowed, -1
	case len(t.Key) == 0:
		return &job.KeyError{
			Key: "key", Cause: "in a running ranking each row replaces its key's earlier one, and there is no key",
			Fix: "name the fields that say what is ranked, or add a window",
		}
	case settled:
		def.Mode = rank.Final
	case t.Ties:
		return &job.KeyError{
			Key: "ties", Cause: "a running ranking is updated rank by rank, so rows cannot share one",
			Fix: "remove ties, or give the top or its input a window",
		}
	default:
		// Asking for the field by name, as a later top does, is asking to hear of each key that leaves the ranking.
		def.Mode, def.Departures = rank.Running, later[deletedField]
		if in.Revised {
			def.Deleted = in.Schema.Index(deletedField)
		}
	}
	return nil
}

// rankedStream describes top's output, and fills in the definition's Carried and Added.
func rankedStream(def *rank.Definition, in tuple.Stream, later tuple.Needs) tuple.Stream {
	out, added := in, tuple.Schema{{Name: rankField, Kind: tuple.Int, Written: true}}
	if def.Mode == rank.Running {
		added = append(added, tuple.Field{Name: deletedField, Kind: tuple.Bool, Written: true})
		out.Revised, out.Running = true, append(slices.Clone(in.Running), rankField)
	}
	if def.MakesWindows() {
		added = append(added, tuple.Field{Name: windowStart, Kind: tuple.Time, Written: true},
			tuple.Field{Name: windowEnd, Kind: tuple.Time, Written: true})
		if out.Windowed = true; later.Has(tuple.EventTime) {
			added = append(added, tuple.Field{Name: tuple.EventTime, Kind: tuple.Time})
		}
	}
	replaced := func(name string) bool { return added.Index(name) >= 0 }
	out.Schema, out.Fields = nil, slices.DeleteFunc(slices.Clone(in.Fields), replaced)
	for column, field := range in.Schema {
		if later.Has(field.Name) && !replaced(field.Name) {
			out.Schema, def.Carried = append(out.Schema, field), append(def.Carried, column)
		}
	}
	for _, field := range added {
		if out.Schema = append(out.Schema, field); field.Written {
			out.Fields = append(out.Fields, field.Name)
		}
	}
	def.Added = len(added)
	return out
}

package operator

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator/fold"
	"github.com/thalweg-io/thalweg/internal/operator/grouping"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Aggregate groups tuples and computes values over each group.
type Aggregate struct {
	Key    []string            `key:"key" doc:"The fields to group by; without any, all tuples are one group."`
	Values job.Mapping[string] `key:"values" doc:"The fields to compute, each as function(expression)." required:"true"`
	Window *Window             `key:"window" doc:"Groups by time as well, and emits each window when it closes."`
	Emit   string              `key:"emit" doc:"When rows leave if there is no window: changes (the default), every or final."`
	TTL    *job.Duration       `key:"ttl" doc:"Forgets a key that has had no tuple for this long, if there is no window."`
}

// Needs implements Config.
func (a *Aggregate) Needs(later tuple.Needs) (tuple.Needs, error) {
	def, calls, err := a.check()
	if err != nil {
		return nil, err
	}
	needs := tuple.Needs{}.With(a.Key...)
	mayReject, usesTime := a.Window != nil, a.Window != nil || def.TTL > 0 || later.Has(tuple.EventTime)
	for _, c := range calls {
		if c.argument != nil {
			needs, mayReject = needs.With(c.argument.Fields()...), true
		}
		usesTime = usesTime || c.ordered()
	}
	if usesTime {
		needs = needs.With(tuple.EventTime)
	}
	if mayReject {
		needs = needs.With(tuple.Origin, tuple.Line)
	}
	return needs, nil
}

// Paths implements PathReader.
func (a *Aggregate) Paths() (paths [][]string) {
	_, calls, _ := a.check()
	for _, c := range calls {
		if c.argument != nil {
			paths = append(paths, c.argument.Paths()...)
		}
	}
	return paths
}

// check does all that can be done without knowing the input.
func (a *Aggregate) check() (*grouping.Definition, []aggregateCall, error) {
	def := &grouping.Definition{}
	timing := a.checkUnwindowed
	if a.Window != nil {
		timing = a.checkWindowed
	}
	if err := timing(def); err != nil {
		return nil, nil, err
	}
	if len(a.Values) == 0 {
		return nil, nil, &job.KeyError{Key: "values", Cause: "there is nothing to compute", Fix: "write {n: count()}"}
	}
	names := a.outputFields()
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			key := "key"
			if i >= len(names)-len(a.Values) {
				key = "values." + name
			}
			return nil, nil, &job.KeyError{
				Key: key, Cause: fmt.Sprintf("the output would have two fields named %q", name), Fix: "rename or remove one",
			}
		}
	}
	calls := make([]aggregateCall, len(a.Values))
	for i, entry := range a.Values {
		var err error
		if calls[i], err = parseAggregateCall(entry.Key, entry.Value); err != nil {
			return nil, nil, err
		}
	}
	return def, calls, nil
}

func (a *Aggregate) outputFields() []string {
	names := slices.Clone(a.Key)
	if a.Window != nil {
		names = append(names, windowStart, windowEnd)
	}
	for _, entry := range a.Values {
		names = append(names, entry.Key)
	}
	return names
}

func (a *Aggregate) checkUnwindowed(def *grouping.Definition) (err error) {
	def.Emit = cmp.Or(grouping.Emit(a.Emit), grouping.Changes)
	if def.Emit != grouping.Changes && def.Emit != grouping.Every && def.Emit != grouping.Final {
		return &job.KeyError{
			Key: "emit", Cause: fmt.Sprintf("%q is not a way to emit", a.Emit), Fix: "write changes, every or final",
		}
	}
	if a.TTL != nil && def.Emit == grouping.Final {
		return &job.KeyError{
			Key: "ttl", Cause: "with emit: final, keys would be forgotten before they are emitted", Fix: "remove ttl",
		}
	}
	def.TTL, err = spanMicros("ttl", a.TTL)
	return err
}

func (a *Aggregate) checkWindowed(def *grouping.Definition) (err error) {
	switch {
	case a.Emit != "":
		return &job.KeyError{Key: "emit", Cause: "a window is emitted once, when it closes", Fix: "remove emit or window"}
	case a.TTL != nil:
		return &job.KeyError{Key: "ttl", Cause: "a window is forgotten when it closes", Fix: "remove ttl or window"}
	case a.Window.Gap != nil:
		def.Gap, err = a.Window.gap()
	default:
		def.Grid, def.Zone, err = a.Window.grid()
	}
	return err
}

// Bind implements Config.
func (a *Aggregate) Bind(in tuple.Stream, later tuple.Needs) (*Plan, error) {
	def, calls, err := a.check()
	if err != nil {
		return nil, err
	}
	if def.Emit == grouping.Final && !in.Finite {
		return nil, &job.KeyError{
			Key: "emit", Cause: "the input never ends, so final would emit nothing", Fix: "use a window, or emit: changes",
		}
	}
	if def.Key, err = namedColumns(in, "key", a.Key); err != nil {
		return nil, err
	}
	def.In, def.Stamped = in, later.Has(tuple.EventTime)
	plan := &Plan{
		Keyed: true, Key: def.Key, Ordered: def.Emit == grouping.Every, Prompt: def.Emit == grouping.Changes,
		Signature: fmt.Sprintf("aggregate key=%q size=%d slide=%d gap=%d zone=%s",
			a.Key, def.Grid.Size, def.Grid.Slide, def.Gap, def.Zone),
	}
	for _, c := range calls {
		value, err := c.bind(in)
		if err != nil {
			return nil, err
		}
		def.Values, plan.Values = append(def.Values, value), append(plan.Values, value.ID)
		plan.Ordered = plan.Ordered || c.ordered()
	}
	if (a.Window != nil || def.TTL > 0 || def.Stamped) && in.Schema.Index(tuple.EventTime) < 0 {
		return nil, &job.KeyError{Cause: "its input has no event time"}
	}
	plan.Out = a.outputStream(def)
	plan.Open = func(env Env) (Operator, error) { return def.Open(env.keyed()) }
	if def.Combinable() {
		plan.Combine = func(env Env) Combiner { return def.Combine(env.keyed()) }
	}
	return plan, nil
}

func (a *Aggregate) outputStream(def *grouping.Definition) tuple.Stream {
	out := tuple.Stream{
		Fields: a.outputFields(), Finite: def.In.Finite, Timed: def.In.Timed,
		Windowed: a.Window != nil, Revised: def.Emit == grouping.Changes,
	}
	add := func(name string, kind tuple.Kind) {
		out.Schema = append(out.Schema, tuple.Field{Name: name, Kind: kind, Written: !tuple.IsHidden(name)})
	}
	for _, column := range def.Key {
		field := def.In.Schema[column]
		if field.Kind == tuple.Float || field.Kind == tuple.Decimal {
			field.Kind = tuple.Null // A whole number comes out of a key as an Int.
		}
		add(field.Name, field.Kind)
	}
	if out.Windowed {
		add(windowStart, tuple.Time)
		add(windowEnd, tuple.Time)
	}
	for _, v := range def.Values {
		add(v.Name, aggregateKind(v))
		if def.Emit == grouping.Changes || def.Emit == grouping.Every {
			out.Running = append(out.Running, v.Name)
		}
	}
	if def.Stamped {
		add(tuple.EventTime, tuple.Time)
	}
	return out
}

// aggregateKind is what a value is known to be.
func aggregateKind(v grouping.Value) tuple.Kind {
	switch v.Function {
	case fold.Count, fold.CountDistinct:
		return tuple.Int
	case fold.Avg, fold.Percentile:
		return tuple.Float
	}
	// Text may turn into a number, and a sum of integers into a decimal.
	kind := v.Argument.Kind()
	if v.Function == fold.Sum && kind != tuple.Float || kind == tuple.String && (v.Function == fold.Min || v.Function == fold.Max) {
		return tuple.Null
	}
	return kind
}

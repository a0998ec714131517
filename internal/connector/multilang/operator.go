package multilang

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/internal/expr"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

const boltCaveat = "whatever the subprocess keeps in memory is lost in a crash or a recovery, and what it did since the " +
	"last commit is done again; so it is never moved or rescaled unasked. Set state: false if it keeps nothing, " +
	"or state: true to have the engine keep it"

// Operator holds the keys of the exec operator, whose subprocess is a bolt.
type Operator struct {
	Program
	Fields []string     `key:"fields" doc:"The fields that it is sent, in order; all of them if absent."`
	Key    []string     `key:"key" doc:"The fields whose values decide which task gets a tuple, and its state."`
	Tick   job.Duration `key:"tick" doc:"The time between ticks; if absent, only a bolt that holds tuples gets them."`
}

// Needs implements operator.Config.
func (o *Operator) Needs(later tuple.Needs) (tuple.Needs, error) {
	needs := tuple.Needs{tuple.Origin: true, tuple.Line: true}.With(o.Fields...).With(o.Key...)
	if len(o.Fields) == 0 {
		needs[tuple.Record] = true
	}
	if later[tuple.EventTime] {
		needs[tuple.EventTime] = true
	}
	if o.Tick != 0 && time.Duration(o.Tick) < time.Millisecond {
		return nil, &job.KeyError{Key: "tick", Cause: "it must be at least 1ms"}
	}
	return needs, cmp.Or(o.check(), checkNames("fields", o.Fields))
}

// Bind implements operator.Config.
func (o *Operator) Bind(in tuple.Stream, later tuple.Needs) (*operator.Plan, error) {
	key, err := operator.KeyColumns(in, o.Key)
	if err != nil {
		return nil, err
	}
	fields := o.Fields
	if len(fields) == 0 && !in.Open {
		fields = append([]string{}, in.Fields...)
	}
	for _, name := range fields {
		if _, err := expr.Column(in, name); err != nil {
			return nil, job.Blame("fields", err)
		}
	}
	plan := &operator.Plan{
		Out:   tuple.Stream{Fields: o.outputs().fields, Finite: in.Finite, Timed: in.Timed},
		Keyed: len(key) > 0 || o.keepsState(), Key: key, Ordered: o.keepsState() || o.mayHideState() && len(key) > 0,
		Resident: true, Immovable: o.mayHideState(),
	}
	for _, name := range plan.Out.Fields {
		plan.Out.Schema = append(plan.Out.Schema, tuple.Field{Name: name, Written: true})
	}
	if later[tuple.EventTime] {
		plan.Out.Schema = append(plan.Out.Schema, tuple.Field{Name: tuple.EventTime, Kind: tuple.Time})
	}
	if o.keepsState() {
		plan.Signature = fmt.Sprintf("state %d key=%q", stateVersion, o.Key)
	} else if o.mayHideState() {
		plan.Caveat = boltCaveat
	}
	plan.Open = func(env operator.Env) (operator.Operator, error) {
		if !env.AllowExec {
			return nil, errNotAllowed
		}
		return newBolt(o, env, newInput(in.Schema, fields, key), len(plan.Out.Schema)), nil
	}
	return plan, nil
}

func (o *Operator) boltHandshake(who identity, source string, fields []string) map[string]any {
	conf := map[string]any{}
	if o.Tick > 0 {
		conf["topology.tick.tuple.freq.secs"] = time.Duration(o.Tick).Seconds()
	}
	grouping := map[string]any{"type": "SHUFFLE"}
	if len(o.Key) > 0 {
		grouping = map[string]any{"type": "FIELDS", "fields": o.Key}
	}
	return o.handshake(who, conf, map[string]any{
		"source->stream->fields":   map[string]any{source: map[string]any{defaultStream: identifiers(fields)}},
		"source->stream->grouping": map[string]any{source: map[string]any{defaultStream: grouping}},
	})
}

var (
	notInIdentifier = regexp.MustCompile(`[^\pL\d_]`)
	pythonKeywords  = strings.Fields("False None True and as assert async await break class continue def del elif else " +
		"except finally for from global if import in is lambda nonlocal not or pass raise return try while with yield")
)

// identifiers respells field names for pystorm, which makes a named tuple of them and exits if it cannot.
func identifiers(fields []string) []string {
	names := []string{}
	for _, field := range fields {
		name := strings.TrimLeft(notInIdentifier.ReplaceAllString(field, "_"), "_")
		if name == "" || name[0] <= '9' {
			name = "f" + name
		}
		for slices.Contains(pythonKeywords, name) || slices.Contains(names, name) || name != field && slices.Contains(fields, name) {
			name += "_"
		}
		names = append(names, name)
	}
	return names
}

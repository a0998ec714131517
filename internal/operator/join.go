package operator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator/pairing"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Join pairs the tuples of two inputs that have one key.
type Join struct {
	Key      []string      `key:"key" doc:"The fields that partners have in common."`
	RightKey []string      `key:"right_key" doc:"The key's fields in the second input, if they are named otherwise there."`
	Kind     string        `key:"kind" doc:"inner (the default), or left, which also emits the first input's tuples that have no partner."`
	Within   *job.Duration `key:"within" doc:"How far apart the times of partners may be."`
	Latest   bool          `key:"latest" doc:"Pairs each tuple with the second input's newest row of its key; a finite one loads first."`
	Prefix   string        `key:"prefix" doc:"Goes before the name of a field of the second input that the first has too; right_ by default."`
}

func (j *Join) prefix() string { return cmp.Or(j.Prefix, "right_") }

// keys names the key's fields in each input. Windowed rows are partners only within their window.
func (j *Join) keys(byWindow bool) [2][]string {
	keys := [2][]string{j.Key, j.RightKey}
	if j.RightKey == nil {
		keys[pairing.Right] = j.Key
	}
	for side := range keys {
		if byWindow {
			keys[side] = slices.Concat(keys[side], []string{windowStart, windowEnd})
		}
	}
	return keys
}

func (j *Join) check() (within int64, err error) {
	switch {
	case j.Kind != "" && j.Kind != "inner" && j.Kind != "left":
		return 0, &job.KeyError{Key: "kind", Cause: fmt.Sprintf("%q is not a kind of join", j.Kind), Fix: "write inner or left"}
	case j.RightKey != nil && len(j.RightKey) != len(j.Key):
		return 0, &job.KeyError{
			Key: "right_key", Cause: fmt.Sprintf("it has %d fields, and key has %d", len(j.RightKey), len(j.Key)),
			Fix: "name the same fields in the same order",
		}
	case j.Latest && j.Within != nil:
		return 0, &job.KeyError{Key: "within", Cause: "with latest, a row is the partner until another replaces it", Fix: "remove one"}
	case j.Within != nil && *j.Within != 0:
		within, err = spanMicros("within", j.Within)
	}
	return within, cmp.Or(err,
		checkFieldNames("key", j.Key...), checkFieldNames("right_key", j.RightKey...), checkFieldNames("prefix", j.prefix()))
}

// Needs implements PairConfig. Which input has a field is not known yet, so it asks both.
func (j *Join) Needs(later tuple.Needs) (needs [2]tuple.Needs, err error) {
	if _, err := j.check(); err != nil {
		return needs, err
	}
	for side, key := range j.keys(false) {
		needs[side] = tuple.Needs{}.With(key...).WithOptional(later.Names()...)
		if !j.Latest {
			needs[side] = needs[side].With(tuple.EventTime, tuple.Origin, tuple.Line)
		}
		if !j.Latest && j.Within == nil {
			needs[side] = needs[side].WithOptional(windowStart, windowEnd)
		}
	}
	for name := range later {
		if bare, prefixed := strings.CutPrefix(name, j.prefix()); prefixed && bare != "" {
			needs[pairing.Right] = needs[pairing.Right].WithOptional(bare)
		}
	}
	if j.Latest {
		needs[pairing.Right] = needs[pairing.Right].With(tuple.EventTime).WithOptional(deletedField)
	}
	return needs, nil
}

// Bind implements PairConfig.
func (j *Join) Bind(in [2]tuple.Stream, later tuple.Needs) (plan *Plan, inputs [2]Input, err error) {
	left, right := in[pairing.Left], in[pairing.Right]
	def := &pairing.Definition{Outer: j.Kind == "left", Loads: j.Latest && right.Finite}
	if def.Within, err = j.check(); err != nil {
		return nil, inputs, err
	}
	untimed := !j.Latest && j.Within == nil
	byWindow := untimed && left.Windowed && right.Windowed
	if untimed && !byWindow {
		def.Within = pairing.Forever
	}
	keys := j.keys(byWindow)
	if err := j.checkInputs(in, keys, def.Within == pairing.Forever); err != nil {
		return nil, inputs, err
	}
	fields := joinedFields{in: in, prefix: j.prefix(), def: def, traced: j.Latest}
	out, err := fields.bind(keys, later)
	if err != nil {
		return nil, inputs, err
	}
	for i := range def.Sides {
		side := &def.Sides[i]
		side.Time, side.Deleted, side.Timed = -1, -1, in[i].Timed
		for _, name := range keys[i] {
			side.Key = append(side.Key, fields.column(i, name))
		}
		switch {
		case j.Latest && i == pairing.Right && right.Revised:
			// Its rows are restated in order, and may have no time.
			side.Deleted = fields.column(i, deletedField)
		case j.Latest && i == pairing.Right && right.Timed:
			side.Time = fields.column(i, tuple.EventTime)
		case !j.Latest && def.Within != pairing.Forever:
			if side.Time = fields.column(i, tuple.EventTime); side.Time < 0 {
				return nil, inputs, &job.KeyError{Key: fmt.Sprint("inputs.", i), Cause: "it has no event time"}
			}
			fields.column(i, tuple.Origin)
			fields.column(i, tuple.Line)
		}
		inputs[i] = Input{Columns: fields.upstream[i], Key: side.Key}
	}
	inputs[pairing.Right].Ordered, inputs[pairing.Right].LoadsFirst = j.Latest, def.Loads
	out.Finite, out.Timed, out.Revised = left.Finite && (right.Finite || j.Latest), left.Timed, left.Revised || right.Revised && !j.Latest
	out.Windowed = left.Windowed
	plan = &Plan{Out: out, Keyed: true, Key: inputs[pairing.Left].Key}
	plan.Signature = fmt.Sprintf("join 1 key=%q latest=%t right=%q", keys, j.Latest, fields.carried(pairing.Right))
	if !j.Latest {
		plan.Signature += fmt.Sprintf(" within=%d left=%q", def.Within, fields.carried(pairing.Left))
	}
	plan.Open = func(env Env) (Operator, error) {
		if j.Latest {
			return def.OpenLatest(env.keyed())
		}
		return def.OpenInterval(env.keyed()), nil
	}
	return plan, inputs, nil
}

// checkInputs refuses a join that would grow without end, or that could pair nothing.
func (j *Join) checkInputs(in [2]tuple.Stream, keys [2][]string, forever bool) error {
	left, right := in[pairing.Left], in[pairing.Right]
	switch {
	case len(keys[pairing.Left]) == 0:
		return &job.KeyError{Cause: `the key "key" is missing`, Fix: "name the fields that partners have in common"}
	case forever && (!left.Finite || !right.Finite):
		return &job.KeyError{
			Cause: "an input never ends, so the join would keep every tuple for ever",
			Fix:   "add within: 10m for partners close in time, or latest: true to look tuples up in the second input",
		}
	case j.Within != nil && left.Timed != right.Timed && (left.Timed && left.Finite || right.Timed && right.Finite):
		return &job.KeyError{
			Key: "within", Cause: "one input has the times in its data, and the other those of its arrival",
			Fix: "give both sources a time: {field: NAME}",
		}
	case !j.Latest && right.Revised && slices.Contains(right.Fields, deletedField):
		return &job.KeyError{Key: "inputs.1", Cause: "it deletes rows, and a pair cannot be taken back", Fix: "use latest: true"}
	}
	leftKey, err := namedColumns(left, "key", keys[pairing.Left])
	if err != nil {
		return err
	}
	rightKey, err := namedColumns(right, "right_key", keys[pairing.Right])
	if blamed, ok := errors.AsType[*job.KeyError](err); ok && j.RightKey == nil {
		return &job.KeyError{Key: "key", Cause: "in the second input: " + blamed.Cause, Fix: "name its key with right_key"}
	} else if err != nil {
		return err
	}
	for i := range leftKey {
		a, b := left.Schema[leftKey[i]], right.Schema[rightKey[i]]
		if a.Kind != tuple.Null && b.Kind != tuple.Null && a.Kind != b.Kind && (!isNumeric(a.Kind) || !isNumeric(b.Kind)) {
			return &job.KeyError{
				Key: "key", Cause: fmt.Sprintf("%q is of type %s in the first input, and %q of type %s in the second, so none are equal",
					a.Name, a.Kind, b.Name, b.Kind),
				Fix: "declare one type for both where they are read, with fields",
			}
		}
	}
	return nil
}

func isNumeric(kind tuple.Kind) bool {
	return kind == tuple.Int || kind == tuple.Float || kind == tuple.Decimal
}

package format

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Layout is a format bound to the columns that a job needs. It is read-only, so tasks share it.
type Layout struct {
	Out tuple.Stream
	// Timing is never nil.
	Timing *Timing

	format   string
	input    Input
	pattern  *regexp.Regexp
	firstTry firstTry
	// A slot is a field that is decoded. The first ones are the leading columns; the rest only serve the time.
	slots   []slot
	slotOf  map[string]int
	columns int
	// slotAt holds the slot, or -1, of each field of the combined format or each group of the pattern.
	slotAt []int
	// typed lists the slots that are typed.
	typed []int
	// Positions of the hidden columns, or -1.
	eventTime, origin, line, record int
	// The time is in timeSlot or, failing that, at timePath within parentSlot. The time of day may be in clockSlot.
	// Each may be -1.
	timeSlot, parentSlot, clockSlot int
	timePath                        []string
}

type slot struct {
	name string
	kind tuple.Kind
	// optional is set if a header may lack it.
	optional bool
	// typed is set if its cells may need converting.
	typed bool
}

var declarable = map[string]tuple.Kind{
	"int": tuple.Int, "float": tuple.Float, "decimal": tuple.Decimal,
	"bool": tuple.Bool, "string": tuple.String, "time": tuple.Time,
}

// NewParser lays out the fields found in one piece of text, by a pattern or else as json, logfmt or combined.
func NewParser(name string, pattern *regexp.Regexp, typing Typing, needs tuple.Needs) (*Layout, error) {
	l := &Layout{format: name, input: Input{Typing: typing}, pattern: pattern}
	switch {
	case pattern != nil:
		l.format, l.firstTry = "pattern", firstTryOf(pattern)
		for _, group := range pattern.SubexpNames() {
			if group != "" && !slices.Contains(l.Out.Fields, group) {
				l.Out.Fields = append(l.Out.Fields, group)
			}
		}
	case name == "combined":
		l.Out.Fields = combinedFields
	case name != "json" && name != "logfmt":
		return nil, unknownFormat(name, "json, logfmt or combined")
	}
	err := l.bind(needs.Without(tuple.Origin, tuple.Line))
	names := combinedFields
	if pattern != nil {
		names = pattern.SubexpNames()
	}
	for _, name := range names {
		l.slotAt = append(l.slotAt, l.slot([]byte(name)))
	}
	return l, err
}

func unknownFormat(name, known string) error {
	return &job.KeyError{Key: "format", Cause: fmt.Sprintf("there is no format %q", name), Fix: "write " + known}
}

func (l *Layout) bind(needs tuple.Needs) (err error) {
	l.Out.Open, l.Out.Timed = l.Out.Fields == nil, l.input.Time != nil
	if l.Timing, err = NewTiming(l.input.Time); err != nil {
		return err
	}
	if err := l.checkTyping(); err != nil {
		return err
	}
	names := l.Out.Fields
	if l.Out.Open {
		for _, field := range l.input.Fields {
			l.Out.Fields = append(l.Out.Fields, field.Key)
		}
		names = needs.With(l.Out.Fields...).Names()
	}
	l.slotOf = map[string]int{}
	for _, name := range names {
		if needs.Has(name) && !tuple.IsHidden(name) {
			kind := l.slots[l.addSlot(name)].kind
			l.slots[l.addSlot(name)].optional = kind == tuple.Null && needs.Optional(name)
			written := !l.Out.Open || kind != tuple.Null
			l.Out.Schema = append(l.Out.Schema, tuple.Field{Name: name, Kind: cmp.Or(kind, l.nativeKind(name)), Written: written})
		}
	}
	l.columns = len(l.slots)
	l.eventTime = l.addHidden(tuple.EventTime, tuple.Time, needs[tuple.EventTime])
	l.origin = l.addHidden(tuple.Origin, tuple.String, needs[tuple.Origin])
	l.line = l.addHidden(tuple.Line, tuple.Int, needs[tuple.Line])
	l.record = l.addHidden(tuple.Record, tuple.JSON, needs[tuple.Record] && l.Out.Open)
	l.bindTime()
	return nil
}

func (l *Layout) checkTyping() error {
	if mark := l.input.Decimal; mark != "" && mark != "." && mark != "," {
		return &job.KeyError{Key: "decimal", Cause: fmt.Sprintf("%q is not a decimal mark", mark), Fix: `write "." or ","`}
	}
	for _, field := range l.input.Fields {
		if declarable[field.Value] == tuple.Null {
			return &job.KeyError{Key: "fields." + field.Key, Cause: fmt.Sprintf("there is no type %q", field.Value),
				Fix: "write int, float, decimal, bool, string or time"}
		}
		if err := l.checkField("fields."+field.Key, field.Key); err != nil {
			return err
		}
	}
	if t := l.input.Time; t != nil {
		return cmp.Or(l.checkField("time.field", t.Field), l.checkField("time.clock", cmp.Or(t.Clock, t.Field)))
	}
	return nil
}

func (l *Layout) checkField(key, name string) error {
	if l.Out.Open || slices.Contains(l.Out.Fields, name) {
		return nil
	}
	return &job.KeyError{Key: key, Cause: fmt.Sprintf("there is no field %q", name),
		Fix: "the fields are " + strings.Join(l.Out.Fields, ", ")}
}

// nativeKind is the kind that the format gives a field whose type is not declared, if it is always the same.
func (l *Layout) nativeKind(name string) tuple.Kind {
	switch l.format {
	case "json", "msgpack":
		return tuple.Null
	case "combined":
		return cmp.Or(combinedKinds[name], tuple.String)
	}
	return tuple.String
}

func (l *Layout) addSlot(name string) int {
	if i, found := l.slotOf[name]; found {
		return i
	}
	added := slot{name: name}
	for _, field := range l.input.Fields {
		if field.Key == name {
			added.kind = declarable[field.Value]
		}
	}
	if added.typed = added.kind != tuple.Null || len(l.input.Missing) > 0; added.typed {
		l.typed = append(l.typed, len(l.slots))
	}
	l.slotOf[name], l.slots = len(l.slots), append(l.slots, added)
	return len(l.slots) - 1
}

func (l *Layout) addHidden(name string, kind tuple.Kind, needed bool) int {
	if !needed {
		return -1
	}
	l.Out.Schema = append(l.Out.Schema, tuple.Field{Name: name, Kind: kind})
	return len(l.Out.Schema) - 1
}

func (l *Layout) bindTime() {
	l.timeSlot, l.parentSlot, l.clockSlot = -1, -1, -1
	if l.eventTime < 0 || l.input.Time == nil {
		return
	}
	l.timeSlot = l.addSlot(l.input.Time.Field)
	l.slots[l.timeSlot].optional = false
	if clock := l.input.Time.Clock; clock != "" {
		l.clockSlot = l.addSlot(clock)
		l.slots[l.clockSlot].optional = false
	}
	if path := strings.Split(l.input.Time.Field, "."); len(path) > 1 && (l.format == "json" || l.format == "msgpack") {
		l.parentSlot, l.timePath = l.addSlot(path[0]), path[1:]
	}
}

func (l *Layout) slot(name []byte) int {
	if i, found := l.slotOf[string(name)]; found {
		return i
	}
	return -1
}

// NewClock returns the clock of one split.
func (l *Layout) NewClock() Clock { return l.Timing.NewClock(l.eventTime >= 0, l.Out.Finite) }

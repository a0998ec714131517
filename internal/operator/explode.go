package operator

import (
	"cmp"
	"fmt"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Explode emits one tuple for each element of an array.
type Explode struct {
	Field string `key:"field" doc:"The field that holds the array." required:"true"`
	As    string `key:"as" doc:"The field that gets each element; if absent, the same one."`
}

func (e *Explode) as() string { return cmp.Or(e.As, e.Field) }

// Preserves implements Preserver.
func (e *Explode) Preserves(field string) bool { return field != e.as() }

// Needs implements Config.
func (e *Explode) Needs(later tuple.Needs) (tuple.Needs, error) {
	return later.Without(e.as()).With(e.Field, tuple.Origin, tuple.Line),
		cmp.Or(checkFieldNames("field", e.Field), checkFieldNames("as", e.as()))
}

// Bind implements Config.
func (e *Explode) Bind(in tuple.Stream, later tuple.Needs) (*Plan, error) {
	fan, out, err := bindFanout(in, later, e.Field, e.as(), tuple.Null)
	if err != nil {
		return nil, err
	}
	cause := fmt.Sprintf("the field %q is not an array", e.Field)
	if fan.from >= 0 && in.Schema[fan.from].Kind != tuple.Null && in.Schema[fan.from].Kind != tuple.JSON {
		return nil, &job.KeyError{Key: "field", Cause: cause, Fix: "use split for text, or fromJSON() in a map"}
	}
	return &Plan{Out: out, Open: func(env Env) (Operator, error) {
		return &exploding{fanout: fan, env: env, schema: in.Schema, cause: cause}, nil
	}}, nil
}

type exploding struct {
	fanout
	env      Env
	schema   tuple.Schema
	cause    string
	elements tuple.Column
	rows     []int32
	scratch  []byte
}

func (e *exploding) Process(b *tuple.Batch) {
	if e.from < 0 {
		return
	}
	for row := range b.Len {
		array := b.Columns[e.from].Value(row)
		isArray := format.Elements(array, &e.scratch, func(element tuple.Value) {
			e.elements.Append(element)
			if e.rows = append(e.rows, int32(row)); len(e.rows) == tuple.BatchRows || len(e.elements.Data) >= tuple.BatchBytes {
				e.send(b)
			}
		})
		if !isArray && array.Kind != tuple.Null {
			e.env.Reject(format.RejectOf(e.schema, b, row, e.cause))
		}
	}
	e.send(b)
}

func (e *exploding) send(b *tuple.Batch) {
	e.emit(&e.env, b, &e.elements, e.rows)
	e.elements.Reset()
	e.rows = e.rows[:0]
}

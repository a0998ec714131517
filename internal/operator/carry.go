package operator

import (
	"slices"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Preserver is the Config of an operator without state that says which fields it hands on as they came.
type Preserver interface {
	Preserves(field string) bool
}

// Wanted reports whether vertices with the given needs read a column.
// The mark of a deletion goes wherever its row does, asked for or not.
func Wanted(field tuple.Field, later tuple.Needs) bool {
	return later[field.Name] || field.Written && (later[tuple.Record] || field.Name == deletedField)
}

// carried lists the input columns that an operator hands on.
type carried []int

// carry prunes a stream to the columns that later vertices read.
func carry(in tuple.Stream, later tuple.Needs) (carried, tuple.Stream) {
	var columns carried
	out := in
	out.Schema = nil
	for i, field := range in.Schema {
		if Wanted(field, later) {
			columns, out.Schema = append(columns, i), append(out.Schema, field)
		}
	}
	return columns, out
}

// view makes out share the carried columns of in. Such a batch must never be reset or appended to.
func (c carried) view(out, in *tuple.Batch) *tuple.Batch {
	out.Resize(len(c))
	out.Len = in.Len
	for i, column := range c {
		out.Columns[i] = in.Columns[column]
	}
	return out
}

// pick makes out the given rows of the carried columns of in.
func (c carried) pick(out, in *tuple.Batch, rows []int32) *tuple.Batch {
	out.Resize(len(c))
	out.Len = len(rows)
	for i, column := range c {
		out.Columns[i].Select(&in.Columns[column], rows)
	}
	return out
}

// withField returns a stream in which a written field replaces its namesake, or follows the others.
func withField(in tuple.Stream, name string, kind tuple.Kind, running bool) tuple.Stream {
	field := tuple.Field{Name: name, Kind: kind, Written: true}
	in.Schema = slices.Clone(in.Schema)
	if i := in.Schema.Index(name); i >= 0 {
		in.Schema[i] = field
	} else {
		in.Schema = append(in.Schema, field)
	}
	if !slices.Contains(in.Fields, name) {
		in.Fields = append(slices.Clip(in.Fields), name)
	}
	if in.Running = namesWithout(in.Running, name); running {
		in.Running = append(in.Running, name)
	}
	return in
}

func namesWithout(names []string, gone ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(gone, name) })
}

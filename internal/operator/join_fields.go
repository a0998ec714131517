package operator

import (
	"fmt"
	"slices"
	"strings"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator/pairing"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// joinedFields works out which input each field of a join's output comes from, and so what each edge carries.
type joinedFields struct {
	in     [2]tuple.Stream
	prefix string
	def    *pairing.Definition
	// traced is set if the output says where its left row was read. That is not worth storing with every row.
	traced bool
	// shared names the key's fields that have one name in both inputs.
	shared []string
	// upstream holds, for each column of a side, its position in that input.
	upstream [2][]int
}

// column makes a side's batches hold a column of its input, and returns where; or -1 if the input lacks it.
func (f *joinedFields) column(side int, name string) int {
	schema, from := &f.def.Sides[side].Schema, f.in[side].Schema.Index(name)
	if from >= 0 && schema.Index(name) < 0 {
		*schema, f.upstream[side] = append(*schema, f.in[side].Schema[from]), append(f.upstream[side], from)
	}
	return schema.Index(name)
}

// carried names what is stored of a side's rows.
func (f *joinedFields) carried(side int) (names []string) {
	for _, field := range f.def.Sides[side].Schema[:f.def.Sides[side].Carried] {
		names = append(names, field.Name)
	}
	return names
}

func (f *joinedFields) declares(side int, name string) bool {
	return slices.Contains(f.in[side].Fields, name)
}

// bind describes the output, and fills in the definition's columns.
func (f *joinedFields) bind(keys [2][]string, later tuple.Needs) (out tuple.Stream, err error) {
	left, right := f.in[pairing.Left], f.in[pairing.Right]
	for i, name := range keys[pairing.Left] {
		if name == keys[pairing.Right][i] {
			f.shared = append(f.shared, name)
		}
	}
	out = tuple.Stream{Open: left.Open || right.Open, Fields: slices.Clone(left.Fields), Running: slices.Clone(left.Running)}
	for _, name := range namesWithout(right.Fields, append(f.shared, deletedField)...) {
		renamed := name
		if f.declares(pairing.Left, name) {
			if renamed = f.prefix + name; f.declares(pairing.Left, renamed) || f.declares(pairing.Right, renamed) {
				return out, &job.KeyError{
					Key: "prefix", Cause: fmt.Sprintf("both inputs have the field %q, and %q is taken too", name, renamed),
					Fix: "choose another prefix, or drop one of them with a map",
				}
			}
		}
		if out.Fields = append(out.Fields, renamed); slices.Contains(right.Running, name) && !f.traced {
			out.Running = append(out.Running, renamed)
		}
	}
	merged := out.Open && later[tuple.Record]
	for _, name := range slices.Concat(out.Fields, namesWithout(later.Without(tuple.Record).Names(), out.Fields...)) {
		field := tuple.Field{Name: name, Written: slices.Contains(out.Fields, name)}
		if merged && !f.declares(pairing.Left, name) && left.Open {
			// Only the record can tell whether the left row has it too.
			field.Written = false
		}
		if Wanted(field, later) {
			f.addColumn(&out, field)
		}
	}
	if merged {
		f.addRecord(&out)
	}
	for side := range f.def.Sides {
		f.def.Sides[side].Carried = len(f.def.Sides[side].Schema)
	}
	return out, nil
}

func (f *joinedFields) addColumn(out *tuple.Stream, field tuple.Field) {
	var places []pairing.Place
	look := func(side int, name string) {
		if column := f.column(side, name); column >= 0 {
			kind := f.def.Sides[side].Schema[column].Kind
			if places = append(places, pairing.Place{Side: side, Column: column}); len(places) == 1 {
				field.Kind = kind
			} else if field.Kind != kind {
				field.Kind = tuple.Null
			}
		}
	}
	name := field.Name
	if f.traced || name != tuple.Origin && name != tuple.Line {
		look(pairing.Left, name)
	}
	if !tuple.IsHidden(name) && name != deletedField && !f.declares(pairing.Left, name) && !slices.Contains(f.shared, name) {
		look(pairing.Right, name)
		if bare, prefixed := strings.CutPrefix(name, f.prefix); prefixed {
			look(pairing.Right, bare)
		}
	}
	if len(places) > 0 {
		out.Schema, f.def.Columns = append(out.Schema, field), append(f.def.Columns, places)
	}
}

func (f *joinedFields) addRecord(out *tuple.Stream) {
	for side, in := range f.in {
		for _, field := range in.Schema {
			if field.Name == tuple.Record || field.Written && (side == pairing.Left || field.Name != deletedField) {
				f.column(side, field.Name)
			}
		}
	}
	f.def.Merge = &pairing.Merge{Shared: f.shared, Prefix: f.prefix}
	out.Schema = append(out.Schema, tuple.Field{Name: tuple.Record, Kind: tuple.JSON})
}

package multilang

import (
	"errors"
	"fmt"
	"slices"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// input turns rows into the lists of values that a bolt is sent.
type input struct {
	schema tuple.Schema
	key    []int
	// fields is nil until the first row, if the input's are known only once they are read.
	fields []string
	// columns holds the column of each field. It is nil if they are members of each row's record.
	columns   []int
	eventTime int

	rows    *format.RowWriter
	record  []byte
	members [][]byte
}

func newInput(schema tuple.Schema, fields []string, key []int) *input {
	in := &input{
		schema: schema, fields: fields, key: key, rows: format.NewRowWriter(schema),
		eventTime: schema.Index(tuple.EventTime),
	}
	if fields != nil {
		in.columns = make([]int, len(fields))
		for i, name := range fields {
			in.columns[i] = schema.Index(name)
		}
	}
	return in
}

// appendValues adds a row as a JSON list.
func (in *input) appendValues(dst []byte, b *tuple.Batch, row int) ([]byte, error) {
	if in.columns != nil {
		return appendColumns(dst, b, row, in.columns), nil
	}
	in.record = in.rows.Append(in.record[:0], b, row)
	first := in.fields == nil
	clear(in.members)
	m := format.MembersOf(in.record)
	for at := 0; m.Next(); at++ {
		if at >= len(in.fields) || in.fields[at] != string(m.Name) {
			at = slices.IndexFunc(in.fields, func(name string) bool { return name == string(m.Name) })
		}
		switch {
		case at >= 0:
			in.members[at] = m.Raw
		case first:
			at, in.fields, in.members = len(in.fields), append(in.fields, string(m.Name)), append(in.members, m.Raw)
		case string(m.Raw) != "null":
			return dst, fmt.Errorf("the subprocess is sent the fields of its first tuple, which had no %q; set fields", m.Name)
		}
	}
	if in.fields == nil {
		return dst, errNoFields
	}
	dst = append(dst, '[')
	for _, raw := range in.members {
		if dst = append(dst, raw...); raw == nil {
			dst = append(dst, "null"...)
		}
		dst = append(dst, ',')
	}
	return append(dst[:len(dst)-1], ']'), nil
}

var errNoFields = errors.New("the tuple has no fields to send; set fields")

func appendColumns(dst []byte, b *tuple.Batch, row int, columns []int) []byte {
	dst = append(dst, '[')
	for i, column := range columns {
		if i > 0 {
			dst = append(dst, ',')
		}
		var v tuple.Value
		if column >= 0 {
			v = b.Columns[column].Value(row)
		}
		dst = format.AppendJSON(dst, v)
	}
	return append(dst, ']')
}

func appendRow(dst []byte, b *tuple.Batch, row int) []byte {
	for i := range b.Columns {
		dst = tuple.AppendValue(dst, b.Columns[i].Value(row))
	}
	return dst
}

// rejectOf describes a tuple that the bolt has failed.
func (in *input) rejectOf(t *tracked, cause string) tuple.Reject {
	b, rest := tuple.NewBatch(len(in.schema)), t.row
	for i := range b.Columns {
		var v tuple.Value
		v, rest = tuple.ReadValue(rest)
		b.Columns[i].Append(v)
	}
	b.Len = 1
	return format.RejectOf(in.schema, b, 0, cause)
}

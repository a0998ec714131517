package typed

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/thalweg-io/thalweg/internal/expr"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Reader turns batches into structs, a column at a time. The text of a column is one allocation for each batch,
// so that its strings stay good however long they are kept.
type Reader[T any] struct {
	// Causes is empty unless some row of the last batch does not fit. It then has a place for each row.
	Causes []string

	fields  []field
	columns []int
	rows    []T
	// texts holds, for each field, the one string that its values in the last batch are parts of.
	texts []string
}

// Reader binds the shape to a stream. The result may be copied, once for each task, until it is first used.
func (s Shape[T]) Reader(in tuple.Stream) (Reader[T], error) {
	var r Reader[T]
	for _, f := range s.fields {
		column, err := expr.Column(in, f.name)
		if err != nil {
			return r, err
		}
		if column >= 0 {
			r.fields, r.columns = append(r.fields, f), append(r.columns, column)
		}
	}
	return r, nil
}

// Read returns a struct for each row. The slice is good until the next call.
func (r *Reader[T]) Read(b *tuple.Batch) []T {
	r.rows, r.Causes = slices.Grow(r.rows[:0], b.Len)[:b.Len], r.Causes[:0]
	clear(r.rows)
	r.texts = append(r.texts[:0], make([]string, len(r.fields))...)
	for i := range r.fields {
		f, column := &r.fields[i], &b.Columns[r.columns[i]]
		if f.plain && f.kind == tuple.String {
			r.texts[i] = r.readText(f, column)
			continue
		}
		for row, kind := range column.Kinds[:b.Len] {
			if kind == f.kind && f.plain {
				*(*uint64)(r.at(f, row)) = column.Words[row]
			} else if kind != tuple.Null {
				r.convert(f, column, row)
			}
		}
	}
	return r.rows
}

func (r *Reader[T]) at(f *field, row int) unsafe.Pointer {
	return unsafe.Add(unsafe.Pointer(&r.rows[row]), f.offset)
}

func (r *Reader[T]) convert(f *field, column *tuple.Column, row int) {
	if err := f.read(column.Value(row), r.at(f, row)); err != nil {
		if len(r.Causes) == 0 {
			r.Causes = append(r.Causes, make([]string, len(r.rows))...)
		}
		r.Causes[row] = fmt.Sprintf("%s: %v", f.name, err)
	}
}

func (r *Reader[T]) readText(f *field, column *tuple.Column) string {
	kinds, words, used := column.Kinds[:len(r.rows)], column.Words[:len(r.rows)], 0
	for row, kind := range kinds {
		if kind == tuple.String {
			used += int(uint32(words[row]))
		} else if kind != tuple.Null {
			r.convert(f, column, row)
		}
	}
	// One copy of everything beats one for each row, unless the rows are a small part of what the column borrows.
	if len(column.Data) <= 4*used {
		text := string(column.Data)
		for row, kind := range kinds {
			if kind == tuple.String {
				*(*string)(r.at(f, row)) = text[words[row]>>32:][:uint32(words[row])]
			}
		}
		return text
	}
	text := make([]byte, 0, used)
	for row, kind := range kinds {
		if length := int(uint32(words[row])); kind == tuple.String && length > 0 {
			text = append(text, column.Bytes(row)...)
			*(*string)(r.at(f, row)) = unsafe.String(&text[len(text)-length], length)
		}
	}
	return unsafe.String(unsafe.SliceData(text), len(text))
}

// Text returns the one string that a field's values in the last batch are parts of, if there is one.
func (r *Reader[T]) Text(name string) string {
	if i := slices.IndexFunc(r.fields, func(f field) bool { return f.name == name }); i >= 0 {
		return r.texts[i]
	}
	return ""
}

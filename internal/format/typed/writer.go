package typed

import (
	"fmt"
	"unsafe"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Writer gathers structs into a batch, laid out as Shape.Stream says.
type Writer[T any] struct {
	tuple.Batch

	fields []field
	// expected holds, for each field, a string that its column begins with.
	expected []string
	bytes    int
	// row is on the heap already, which an argument whose address is taken would be moved to.
	row   T
	slice tuple.Batch
}

// Writer returns an empty writer.
func (s Shape[T]) Writer(stamped bool) *Writer[T] {
	return &Writer[T]{Batch: *tuple.NewBatch(len(s.Stream(stamped).Schema)), fields: s.fields, expected: make([]string, len(s.fields))}
}

// Expect tells an empty writer what string each field's values are likely to be parts of, as those that an operator
// hands on are. That is then copied once, and not piece by piece.
func (w *Writer[T]) Expect(text func(field string) string) {
	for i := range w.fields {
		if f := &w.fields[i]; f.plain && f.kind == tuple.String {
			w.expected[i] = text(f.name)
			w.Columns[i].Data = append(w.Columns[i].Data[:0], w.expected[i]...)
		}
	}
}

// Append adds a row. After an error, the batch must be truncated.
func (w *Writer[T]) Append(row T, eventTime int64) error {
	w.row = row
	for i := range w.fields {
		f, c := &w.fields[i], &w.Columns[i]
		switch p := unsafe.Add(unsafe.Pointer(&w.row), f.offset); {
		case !f.plain:
			before := len(c.Data)
			if err := f.write(c, p); err != nil {
				return fmt.Errorf("%s: %w", f.name, err)
			}
			w.bytes += len(c.Data) - before
		case f.kind == tuple.String:
			text, expected := *(*string)(p), w.expected[i]
			offset := uintptr(unsafe.Pointer(unsafe.StringData(text))) - uintptr(unsafe.Pointer(unsafe.StringData(expected)))
			if offset < uintptr(len(expected)) && len(text) <= len(expected)-int(offset) {
				c.AppendWord(tuple.String, tuple.Span(int(offset), len(text)))
				continue
			}
			c.AppendWord(tuple.String, tuple.Span(len(c.Data), len(text)))
			c.Data, w.bytes = append(c.Data, text...), w.bytes+len(text)
		default:
			c.AppendWord(f.kind, *(*uint64)(p))
		}
	}
	if len(w.Columns) > len(w.fields) {
		w.Columns[len(w.fields)].AppendWord(tuple.Time, uint64(eventTime))
	}
	w.Len++
	return nil
}

// Truncate keeps the first rows.
func (w *Writer[T]) Truncate(rows int) {
	w.Len = rows
	for i := range w.Columns {
		w.Columns[i].Truncate(rows)
	}
}

// Full reports whether the batch should be sent on.
func (w *Writer[T]) Full() bool { return w.Len >= tuple.BatchRows || w.bytes >= tuple.BatchBytes }

// Send emits rows from one up to another, in batches of the usual size.
func (w *Writer[T]) Send(from, to int, emit func(*tuple.Batch)) {
	w.slice.Resize(len(w.Columns))
	for ; from < to; from += w.slice.Len {
		w.slice.Len = min(to-from, tuple.BatchRows)
		for i, column := range w.Columns {
			column.Kinds, column.Words = column.Kinds[from:][:w.slice.Len], column.Words[from:][:w.slice.Len]
			w.slice.Columns[i] = column
		}
		emit(&w.slice)
	}
}

// Flush emits every row, and empties the batch.
func (w *Writer[T]) Flush(emit func(*tuple.Batch)) {
	w.Send(0, w.Len, emit)
	w.Reset()
	w.bytes = 0
	clear(w.expected)
}

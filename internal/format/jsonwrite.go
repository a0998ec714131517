package format

import (
	"encoding/binary"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// AppendJSON adds v as JSON. NaN and the infinities, which JSON lacks, become null.
func AppendJSON(dst []byte, v tuple.Value) []byte {
	switch {
	case v.Kind == tuple.String:
		return appendQuoted(dst, v.Bytes)
	case v.Kind == tuple.Time:
		return append(tuple.AppendText(append(dst, '"'), v), '"')
	case v.Kind == tuple.Null, v.Kind == tuple.Float && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)):
		return append(dst, "null"...)
	}
	return tuple.AppendText(dst, v)
}

var escapeLetter = [128]byte{'"': '"', '\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

// isPlain reports whether text is ASCII with nothing to escape. It reads whole words, the last of which may overlap.
func isPlain(text []byte) bool {
	le, n := binary.LittleEndian, len(text)
	var last uint64
	switch {
	case n >= 8:
		last = le.Uint64(text[n-8:])
	case n >= 4:
		last = uint64(le.Uint32(text)) | uint64(le.Uint32(text[n-4:]))<<32
	case n > 0:
		last = uint64(text[0]) | uint64(text[n/2])<<8 | uint64(text[n-1])*(lowBits>>16<<16)
	default:
		return true
	}
	stops := stringStops(last) | last
	for ; len(text) > 8; text = text[8:] {
		word := le.Uint64(text)
		stops |= stringStops(word) | word
	}
	return stops&highBits == 0
}

func appendQuoted(dst, text []byte) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	if isPlain(text) {
		return append(append(dst, text...), '"')
	}
	copied := 0
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c >= utf8.RuneSelf {
			if _, size := utf8.DecodeRune(text[i:]); size > 1 {
				i += size - 1
				continue
			}
		} else if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst, copied = append(dst, text[copied:i]...), i+1
		switch {
		case c >= utf8.RuneSelf:
			dst = utf8.AppendRune(dst, utf8.RuneError)
		case escapeLetter[c] != 0:
			dst = append(dst, '\\', escapeLetter[c])
		default:
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(append(dst, text[copied:]...), '"')
}

// appendMember adds `"name":value,`.
func appendMember(dst, name []byte, v tuple.Value) []byte {
	return append(AppendJSON(append(appendQuoted(dst, name), ':'), v), ',')
}

// RowWriter writes rows as JSON objects: the members of Record, with the written columns replacing or following them.
type RowWriter struct {
	record  int
	columns []int
	names   []string
	labels  [][]byte
	placed  []bool
}

// NewRowWriter returns a writer for batches of the given layout.
func NewRowWriter(schema tuple.Schema) *RowWriter {
	w := &RowWriter{record: schema.Index(tuple.Record)}
	for i, field := range schema {
		if !tuple.IsHidden(field.Name) && (field.Written || w.record < 0) {
			w.columns, w.names = append(w.columns, i), append(w.names, field.Name)
			w.labels = append(w.labels, append(appendQuoted(nil, []byte(field.Name)), ':'))
		}
	}
	w.placed = make([]bool, len(w.columns))
	return w
}

// Append adds one row.
func (w *RowWriter) Append(dst []byte, b *tuple.Batch, row int) []byte {
	var record []byte
	if w.record >= 0 {
		record = b.Columns[w.record].Value(row).Bytes
		if len(w.columns) == 0 && len(record) > 0 {
			return append(dst, record...)
		}
		clear(w.placed)
	}
	dst = append(dst, '{')
	if len(record) > 0 {
		m := MembersOf(record)
		for m.Next() {
			if i := indexOf(w.names, m.Name); i < 0 {
				dst = append(append(dst, m.Text...), ',')
			} else if !w.placed[i] {
				dst, w.placed[i] = w.appendColumn(dst, b, row, i), true
			}
		}
	}
	for i := range w.columns {
		if !w.placed[i] {
			dst = w.appendColumn(dst, b, row, i)
		}
	}
	return closeWith(dst, '}')
}

func (w *RowWriter) appendColumn(dst []byte, b *tuple.Batch, row, i int) []byte {
	dst = append(dst, w.labels[i]...)
	// The commonest kinds are spared the copies of a Value.
	switch c := &b.Columns[w.columns[i]]; c.Kinds[row] {
	case tuple.Int:
		dst = strconv.AppendInt(dst, int64(c.Words[row]), 10)
	case tuple.String:
		dst = appendQuoted(dst, c.Bytes(row))
	default:
		dst = AppendJSON(dst, c.Value(row))
	}
	return append(dst, ',')
}

// RejectOf describes a row that a vertex could not process. Its raw form holds the fields that the batch has.
func RejectOf(schema tuple.Schema, b *tuple.Batch, row int, cause string) tuple.Reject {
	reject := tuple.Reject{Cause: cause, Raw: NewRowWriter(schema).Append(nil, b, row), Replay: keepRow(schema, b, row)}
	if i := schema.Index(tuple.Origin); i >= 0 {
		reject.Origin = string(b.Columns[i].Value(row).Bytes)
	}
	if i := schema.Index(tuple.Line); i >= 0 {
		reject.Line = b.Columns[i].Value(row).Int()
	}
	return reject
}

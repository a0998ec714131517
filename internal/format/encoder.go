package format

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tinylib/msgp/msgp"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Output holds the keys of a sink that writes bytes.
type Output struct {
	Format  string   `key:"format" doc:"json, csv, tsv, msgpack or lines; json if absent."`
	Columns []string `key:"columns" doc:"The columns of csv or tsv, in order; the first row's fields if absent."`
}

// Name is the format's name, with the default filled in.
func (o Output) Name() string { return cmp.Or(o.Format, "json") }

// Tabular reports whether the output starts with a header.
func (o Output) Tabular() bool { return o.Format == "csv" || o.Format == "tsv" }

// Needs names the columns that are written.
func (o Output) Needs() tuple.Needs {
	if len(o.Columns) > 0 {
		return tuple.Needs{}.With(o.Columns...)
	}
	return tuple.Needs{tuple.Record: true}
}

// Check reports whether the stream can be written.
func (o Output) Check(in tuple.Stream) error {
	switch {
	case !slices.Contains([]string{"json", "csv", "tsv", "msgpack", "lines"}, o.Name()):
		return unknownFormat(o.Format, recordFormats)
	case len(o.Columns) > 0 && !o.Tabular():
		return &job.KeyError{Key: "columns", Cause: "only csv and tsv have them", Fix: "use a map operator with keep"}
	case o.Format == "lines" && !in.Open && len(in.Fields) > 1 && !slices.Contains(in.Fields, "line"):
		return &job.KeyError{Key: "format", Cause: notOneLine, Fix: "use a map operator with keep, or another format"}
	}
	for _, name := range o.Columns {
		if !in.Open && !slices.Contains(in.Fields, name) {
			return &job.KeyError{Key: "columns", Cause: fmt.Sprintf("there is no field %q", name),
				Fix: fmt.Sprintf("the fields are %q", in.Fields)}
		}
	}
	return nil
}

const notOneLine = "the lines format writes a tuple's only field, or the one named line"

// Encoder writes batches for one task.
type Encoder struct {
	// Header is the columns of a table whose header has been written, and nil until then.
	Header []string

	keys   Output
	schema tuple.Schema
	reject func(tuple.Reject)
	rows   *RowWriter
	// The current row's fields. Those of the written columns come first.
	names   [][]byte
	values  []tuple.Value
	fields  []int
	cells   []int
	scratch []byte
	texts   []byte
}

// NewEncoder returns an encoder for keys that passed Check.
func (o Output) NewEncoder(schema tuple.Schema, reject func(tuple.Reject)) *Encoder {
	if len(o.Columns) > 0 {
		schema = slices.Clone(schema)
		for i := range schema {
			schema[i].Written = true
		}
	}
	e := &Encoder{keys: o, schema: schema, reject: reject, rows: NewRowWriter(schema)}
	for _, name := range e.rows.names {
		e.names = append(e.names, []byte(name))
	}
	return e
}

// Encode appends a batch's output to dst. A row that the format cannot hold is rejected.
func (e *Encoder) Encode(dst []byte, b *tuple.Batch) []byte {
	for row := range b.Len {
		var cause string
		if dst, cause = e.EncodeRow(dst, b, row); cause != "" {
			e.reject(RejectOf(e.schema, b, row, cause))
		}
	}
	return dst
}

// EncodeRow appends one row's output to dst, or says why the format cannot hold it.
func (e *Encoder) EncodeRow(dst []byte, b *tuple.Batch, row int) (out []byte, cause string) {
	name := e.keys.Name()
	if name == "json" {
		return append(e.rows.Append(dst, b, row), '\n'), ""
	}
	e.gather(b, row)
	switch name {
	case "msgpack":
		dst = msgp.AppendMapHeader(dst, uint32(len(e.fields)))
		for _, i := range e.fields {
			dst = appendMsgpack(msgp.AppendStringFromBytes(dst, e.names[i]), e.values[i], &e.scratch)
		}
		return dst, ""
	case "lines":
		return e.appendLine(dst)
	}
	return e.appendRow(dst)
}

// gather fills names and values, and lists them in fields in the order that RowWriter would write them.
func (e *Encoder) gather(b *tuple.Batch, row int) {
	w := e.rows
	e.names, e.values, e.fields, e.texts = e.names[:len(w.columns)], e.values[:0], e.fields[:0], e.texts[:0]
	for _, column := range w.columns {
		e.values = append(e.values, b.Columns[column].Value(row))
	}
	if w.record >= 0 {
		clear(w.placed)
		m := MembersOf(b.Columns[w.record].Value(row).Bytes)
		for m.Next() {
			if i := indexOf(w.names, m.Name); i < 0 {
				v, from := ValueOf(m.Raw, &e.scratch), len(e.texts)
				e.texts = append(e.texts, v.Bytes...)
				v.Bytes = e.texts[from:]
				e.fields, e.names, e.values = append(e.fields, len(e.values)), append(e.names, m.Name), append(e.values, v)
			} else if !w.placed[i] {
				e.fields, w.placed[i] = append(e.fields, i), true
			}
		}
	}
	for i, placed := range w.placed {
		if !placed {
			e.fields = append(e.fields, i)
		}
	}
}

func (e *Encoder) appendLine(dst []byte) (out []byte, cause string) {
	for _, i := range e.fields {
		if len(e.fields) == 1 || string(e.names[i]) == "line" {
			return append(tuple.AppendText(dst, e.values[i]), '\n'), ""
		}
	}
	return dst, notOneLine
}

func (e *Encoder) appendRow(dst []byte) (out []byte, cause string) {
	if e.Header == nil {
		if len(e.fields) == 0 && len(e.keys.Columns) == 0 {
			return dst, "the row has no fields to make a header from; set columns"
		}
		dst = e.appendHeader(dst)
	}
	e.cells = slices.Grow(e.cells[:0], len(e.Header))[:len(e.Header)]
	clear(e.cells)
	for column, i := range e.fields {
		if column >= len(e.Header) || e.Header[column] != string(e.names[i]) {
			column = indexOf(e.Header, e.names[i])
		}
		if column >= 0 {
			e.cells[column] = i + 1
		} else if len(e.keys.Columns) == 0 && e.values[i].Kind != tuple.Null {
			return dst, fmt.Sprintf("the header, made from the first row, has no column %q; set columns", e.names[i])
		}
	}
	for _, i := range e.cells {
		var v tuple.Value
		if i > 0 {
			v = e.values[i-1]
		}
		if v.Kind == tuple.Null && len(e.cells) == 1 {
			v = tuple.OfText(nil) // An empty line would be no row at all.
		}
		dst = e.appendCell(dst, v)
	}
	dst[len(dst)-1] = '\n'
	return dst, ""
}

func (e *Encoder) appendHeader(dst []byte) []byte {
	if e.Header = e.keys.Columns; len(e.Header) == 0 {
		for _, i := range e.fields {
			e.Header = append(e.Header, string(e.names[i]))
		}
	}
	for _, name := range e.Header {
		dst = e.appendCell(dst, tuple.OfString(name))
	}
	dst[len(dst)-1] = '\n'
	return dst
}

// Delimiter is what separates the cells of a table.
func (o Output) Delimiter() byte {
	if o.Format == "tsv" {
		return '\t'
	}
	return ','
}

// Semicolons are quoted too, since some spreadsheets split on them.
var needsQuotes = [256]bool{'"': true, ',': true, ';': true, '\t': true, '\r': true, '\n': true}

// appendCell adds a cell and the delimiter. Text that a spreadsheet would run as a formula gets an apostrophe.
func (e *Encoder) appendCell(dst []byte, v tuple.Value) []byte {
	if v.Kind != tuple.String && v.Kind != tuple.JSON {
		return append(tuple.AppendText(dst, v), e.keys.Delimiter())
	}
	quoted := len(v.Bytes) == 0 || slices.ContainsFunc(v.Bytes, func(c byte) bool { return needsQuotes[c] })
	if quoted {
		dst = append(dst, '"')
	}
	if c := at(v.Bytes, skipSpace(v.Bytes, 0)); c == '=' || c == '+' || c == '-' || c == '@' {
		if _, isNumber := tuple.ParseNumber(v.Bytes); !isNumber {
			dst = append(dst, '\'')
		}
	}
	if !quoted {
		return append(append(dst, v.Bytes...), e.keys.Delimiter())
	}
	for _, c := range v.Bytes {
		if dst = append(dst, c); c == '"' {
			dst = append(dst, c)
		}
	}
	return append(dst, '"', e.keys.Delimiter())
}

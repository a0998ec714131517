package postgres

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Output is lines in the text format of COPY, which leaves it to the server to read each value as its column's type.
// A line that starts with headerMark, a byte that no row holds, says what the rows after it are. Each piece of output
// starts with one, so a job that was updated can still publish what its earlier form sealed.
const headerMark, outputVersion = 0, 1

type header struct {
	Version int
	// Fields starts with the Keys fields of the key. If there are any, each row has one more cell: whether it deletes.
	Fields []string
	Keys   int
	// Found is set if the names came from the data, which makes a wrong one the fault of its row and not of the job.
	Found bool
}

func (h header) appendTo(dst []byte) []byte {
	text, _ := json.Marshal(h)
	return append(append(append(dst, headerMark), text...), '\n')
}

// run is rows that follow one header.
type run struct {
	header
	rows []byte
	// start is the place of the rows in their piece.
	start int
}

func (r run) end() int { return r.start + len(r.rows) }

// runs is a piece of output, or a part of one. Places count from the piece's start, and include its headers.
type runs []run

func readRuns(piece []byte) (all runs, err error) {
	for at := 0; at < len(piece); at = all[len(all)-1].end() {
		var r run
		text, rest, _ := bytes.Cut(piece[at+1:], []byte("\n"))
		if err := json.Unmarshal(text, &r.header); err != nil || r.Version != outputVersion {
			return nil, fmt.Errorf("its pending output is not in format %d; run the release that wrote it", outputVersion)
		}
		r.rows, _, _ = bytes.Cut(rest, []byte{headerMark})
		r.start = len(piece) - len(rest)
		all = append(all, r)
	}
	return all, nil
}

// take returns the first row from a place on, and those after it that end within reach of that place.
func (all runs) take(from, reach int) (taken runs) {
	first, _ := slices.BinarySearchFunc(all, from+1, func(r run, place int) int { return r.end() - place })
	for _, r := range all[first:] {
		r.rows, r.start = r.rows[max(from-r.start, 0):], max(from, r.start)
		length := bytes.LastIndexByte(r.rows[:min(max(from+reach-r.start, 0), len(r.rows))], '\n') + 1
		if length == 0 && taken != nil {
			break
		} else if length == 0 {
			length = bytes.IndexByte(r.rows, '\n') + 1
		}
		r.rows = r.rows[:length]
		taken = append(taken, r)
	}
	return taken
}

func (all runs) end() int { return all[len(all)-1].end() }

func (all runs) isOneRow() bool {
	return len(all) == 1 && bytes.IndexByte(all[0].rows, '\n') == len(all[0].rows)-1
}

type encoder struct {
	header
	schema tuple.Schema
	reject func(tuple.Reject)
	// columns holds those of Fields or, if the others are Found, those of the key.
	columns []int
	deleted int
	whole   *format.RowWriter

	object, cells, scratch []byte
}

func newEncoder(c *Sink, in tuple.Stream, reject func(tuple.Reject)) *encoder {
	e := &encoder{schema: in.Schema, reject: reject, deleted: -1, whole: format.NewRowWriter(in.Schema)}
	e.header = header{Version: outputVersion, Fields: slices.Clone(c.Key), Keys: len(c.Key)}
	if len(c.Key) > 0 && deletes(in) {
		e.deleted = in.Schema.Index(deletedField)
	}
	others := c.Columns
	if len(others) == 0 {
		if e.Found = in.Schema.Index(tuple.Record) >= 0; !e.Found {
			others = in.Fields
		}
	}
	for _, name := range others {
		if !slices.Contains(c.Key, name) && (e.deleted < 0 || name != deletedField) {
			e.Fields = append(e.Fields, name)
		}
	}
	for _, name := range e.Fields {
		e.columns = append(e.columns, in.Schema.Index(name))
	}
	return e
}

// Encode implements connector.Sink.
func (e *encoder) Encode(dst []byte, b *tuple.Batch) []byte {
	for row := range b.Len {
		if at := e.missingKey(b, row); at >= 0 {
			// A unique index takes no two nulls for equal, so each such row would be added and none replaced.
			e.reject(format.RejectOf(e.schema, b, row, fmt.Sprintf("the key field %q is missing", e.Fields[at])))
			continue
		}
		changed := e.Found && e.findFields(b, row)
		if len(e.Fields) == 0 {
			e.reject(format.RejectOf(e.schema, b, row, "the tuple has no fields"))
			continue
		}
		if changed || len(dst) == 0 {
			dst = e.appendTo(dst)
		}
		for _, column := range e.columns {
			dst = appendCell(dst, b.Columns[column].Value(row))
		}
		if dst = append(dst, e.cells...); e.Keys == 0 {
			dst[len(dst)-1] = '\n'
		} else if e.deleted >= 0 && b.Columns[e.deleted].Kinds[row] == tuple.Bool && b.Columns[e.deleted].Words[row] != 0 {
			dst = append(dst, "t\n"...)
		} else {
			dst = append(dst, "f\n"...)
		}
	}
	return dst
}

func (e *encoder) missingKey(b *tuple.Batch, row int) int {
	return slices.IndexFunc(e.columns[:e.Keys], func(column int) bool { return b.Columns[column].Kinds[row] == tuple.Null })
}

// findFields fills cells with a row's fields besides the key, and reports whether they have other names than the last.
func (e *encoder) findFields(b *tuple.Batch, row int) (changed bool) {
	e.object, e.cells = e.whole.Append(e.object[:0], b, row), e.cells[:0]
	count := e.Keys
	m := format.MembersOf(e.object)
	for m.Next() {
		isKey := slices.ContainsFunc(e.Fields[:e.Keys], func(key string) bool { return key == string(m.Name) })
		if isKey || e.deleted >= 0 && string(m.Name) == deletedField {
			continue
		}
		if count == len(e.Fields) || e.Fields[count] != string(m.Name) {
			e.Fields, changed = append(e.Fields[:count], string(m.Name)), true
		}
		e.cells, count = appendCell(e.cells, format.ValueOf(m.Raw, &e.scratch)), count+1
	}
	if count < len(e.Fields) {
		e.Fields, changed = e.Fields[:count], true
	}
	return changed
}

// The server refuses text with a zero byte, and so the row that has one.
var escapes = [256]string{0: `\000`, '\\': `\\`, '\t': `\t`, '\n': `\n`, '\r': `\r`}

const null = `\N`

func appendCell(dst []byte, v tuple.Value) []byte {
	if v.Kind == tuple.Null {
		return append(dst, null+"\t"...)
	} else if !v.Kind.HasBytes() {
		return append(tuple.AppendText(dst, v), '\t')
	}
	copied := 0
	for i, c := range v.Bytes {
		if escapes[c] != "" {
			dst, copied = append(append(dst, v.Bytes[copied:i]...), escapes[c]...), i+1
		}
	}
	return append(append(dst, v.Bytes[copied:]...), '\t')
}

var unescaper = strings.NewReplacer(`\000`, "\x00", `\\`, `\`, `\t`, "\t", `\n`, "\n", `\r`, "\r")

// reject describes a run of one row, with each value as the text that the server was given.
func (r run) reject(cause string) tuple.Reject {
	cells := strings.Split(strings.TrimSuffix(string(r.rows), "\n"), "\t")
	var schema tuple.Schema
	b := &tuple.Batch{Len: 1}
	add := func(name string, v tuple.Value) {
		schema, b.Columns = append(schema, tuple.Field{Name: name, Written: true}), append(b.Columns, tuple.Column{})
		b.Columns[len(schema)-1].Append(v)
	}
	for i, name := range r.Fields {
		// A name from the data must not pass for a hidden column.
		if name = strings.ReplaceAll(name, "\x00", "\uFFFD"); cells[i] == null {
			add(name, tuple.Value{})
		} else {
			add(name, tuple.OfString(unescaper.Replace(cells[i])))
		}
	}
	if r.Keys > 0 && cells[len(r.Fields)] == "t" {
		add(deletedField, tuple.OfBool(true))
	}
	// A replay into a stream whose fields are not known wants the whole tuple as well.
	add(tuple.Record, tuple.Value{Kind: tuple.JSON, Bytes: format.NewRowWriter(schema).Append(nil, b, 0)})
	return format.RejectOf(schema, b, 0, cause)
}

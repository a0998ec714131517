package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// A reject's Replay starts with its form, which is also its version. Values in the manner of tuple.AppendValue follow.
const (
	// keptRecord has the origin, the line, and a table's header and delimiter. The record itself is the reject's Raw.
	keptRecord = 'r'
	// keptRow has each column's name and value. Raw would not do: JSON drops the kinds and the hidden columns.
	keptRow = 'c'
)

// RejectOf describes a record that Decode refused, in a way that lets it be replayed.
func (d *Decoder) RejectOf(record []byte, origin string, line int64, cause error) tuple.Reject {
	replay := []byte{keptRecord}
	for _, v := range []tuple.Value{
		tuple.OfString(origin), tuple.OfInt(line), tuple.OfText(d.table.header), tuple.OfInt(int64(d.table.delimiter)),
	} {
		replay = tuple.AppendValue(replay, v)
	}
	return tuple.Reject{Cause: cause.Error(), Origin: origin, Line: line, Raw: bytes.Clone(record), Replay: replay}
}

func keepRow(schema tuple.Schema, b *tuple.Batch, row int) []byte {
	replay := []byte{keptRow}
	for i, field := range schema {
		replay = tuple.AppendValue(tuple.AppendValue(replay, tuple.OfString(field.Name)), b.Columns[i].Value(row))
	}
	return replay
}

func checkForm(replay []byte, form byte) error {
	switch {
	case len(replay) == 0:
		return errors.New("the tuple was not kept whole")
	case replay[0] != keptRecord && replay[0] != keptRow:
		return errors.New("a newer Thalweg kept it")
	case replay[0] != form:
		return errors.New("a source has taken an operator's name, or the reverse")
	}
	if count, ok := tuple.Sound(replay[1:]); !ok || count%2 != 0 || form == keptRecord && count != 4 {
		return errors.New("what was kept of it is damaged")
	}
	return nil
}

// Redecoder decodes a source's rejects again, under a layout that may have changed since.
type Redecoder struct {
	*Decoder
	// header is the one that the decoder has adopted, with its delimiter.
	header string
}

// NewRedecoder returns a redecoder with an empty batch.
func (l *Layout) NewRedecoder() *Redecoder {
	// The header has been found already, so it is on the first line of what is kept.
	own := *l
	own.input.HeaderLine = 1
	return &Redecoder{Decoder: own.NewDecoder()}
}

// Check says why a reject cannot be decoded again, if it cannot.
func (r *Redecoder) Check(replay []byte) error {
	_, _, err := r.prepare(replay)
	return err
}

func (r *Redecoder) prepare(replay []byte) (origin, line tuple.Value, err error) {
	if err := checkForm(replay, keptRecord); err != nil {
		return origin, line, err
	}
	origin, rest := tuple.ReadValue(replay[1:])
	line, rest = tuple.ReadValue(rest)
	if !r.tabular() || string(rest) == r.header {
		return origin, line, nil
	}
	header, after := tuple.ReadValue(rest)
	delimiter, _ := tuple.ReadValue(after)
	if len(header.Bytes) == 0 {
		return origin, line, errors.New("it was not read as a table, so no header was kept")
	}
	asked := r.input.Delimiter
	if asked == "" {
		r.input.Delimiter = string([]byte{byte(delimiter.Word)})
	}
	if _, err = r.readHeader(header.Bytes, true); err == nil {
		r.header = string(rest)
	}
	r.input.Delimiter = asked
	return origin, line, err
}

// Add decodes a reject that passes Check into the batch, as arriving at now. If that fails again, so does Add.
func (r *Redecoder) Add(raw, replay []byte, now int64) (again tuple.Reject, ok bool) {
	origin, line, err := r.prepare(replay)
	if err == nil {
		err = r.decodeMessage(raw)
	}
	if err != nil {
		return tuple.Reject{Cause: err.Error(), Origin: string(origin.Bytes), Line: line.Int(), Raw: raw, Replay: replay}, false
	}
	if r.origin >= 0 {
		r.Batch.Columns[r.origin].Append(origin)
	}
	if r.line >= 0 {
		r.Batch.Columns[r.line].Append(line)
	}
	if r.eventTime >= 0 && r.timeSlot < 0 {
		r.Batch.Columns[r.eventTime].Append(tuple.OfTime(now))
	}
	return again, true
}

// Rebuilder lays rejected rows out as a vertex's input, which may have changed since.
type Rebuilder struct {
	in tuple.Stream
	// typing has a slot for each column, and converts as a source does.
	typing *Decoder
	kept   map[string]tuple.Value
}

// NewRebuilder returns a rebuilder for the input of an operator or a sink.
func NewRebuilder(in tuple.Stream) *Rebuilder {
	layout := &Layout{}
	layout.Timing, _ = NewTiming(nil) // without keys, nothing can be wrong
	for _, field := range in.Schema {
		layout.slots = append(layout.slots, slot{name: field.Name, kind: field.Kind})
	}
	return &Rebuilder{in: in, typing: layout.NewDecoder(), kept: map[string]tuple.Value{}}
}

// Row returns a value for each column, good until the next call, or says why the row cannot be had.
// It never passes a field that was not kept off as missing.
func (r *Rebuilder) Row(replay []byte, now int64) ([]tuple.Value, error) {
	if err := checkForm(replay, keptRow); err != nil {
		return nil, err
	}
	if r.in.Revised {
		return nil, errors.New("its input restates rows as they change, so it could undo a newer one")
	}
	clear(r.kept)
	for rest := replay[1:]; len(rest) > 0; {
		var name tuple.Value
		name, rest = tuple.ReadValue(rest)
		r.kept[string(name.Bytes)], rest = tuple.ReadValue(rest)
	}
	record, whole := r.kept[tuple.Record]
	cells := r.typing.cells
	for i, field := range r.in.Schema {
		var kept bool
		switch cells[i], kept = r.kept[field.Name]; {
		case field.Name == tuple.EventTime && !r.in.Timed:
			cells[i] = tuple.OfTime(now)
		case kept, field.Name == tuple.Origin, field.Name == tuple.Line:
		case whole && !field.Written && !tuple.IsHidden(field.Name):
			cells[i] = ValueOf(Member(record.Bytes, field.Name), new([]byte))
		default:
			return nil, fmt.Errorf("the job now needs %s, which it did not use when the tuple was rejected, and so "+
				"did not keep", describeColumn(field.Name))
		}
		// A sink may have kept an array or an object as the text that it sent.
		if cell := &cells[i]; field.Kind == tuple.JSON && cell.Kind == tuple.String && json.Valid(cell.Bytes) {
			*cell = ValueOf(cell.Bytes, new([]byte))
		}
		if r.typing.convert(i, &cells[i]) != nil {
			return nil, fmt.Errorf("%s is now of type %s, which the value that was kept is not", field.Name, field.Kind)
		}
	}
	return cells, nil
}

func describeColumn(name string) string {
	switch name {
	case tuple.Record:
		return "the whole tuple"
	case tuple.EventTime:
		return "the event time"
	}
	return "the field " + strings.TrimPrefix(name, "\x00")
}

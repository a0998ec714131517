package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// MessageInput holds the keys of a source whose input comes as messages, one record in each.
type MessageInput struct {
	Format string `key:"format" doc:"json, lines, csv, tsv or msgpack; json if absent."`
	Typing
	Columns   []string `key:"columns" doc:"The names of the cells of csv or tsv, since messages have no header."`
	Delimiter string   `key:"delimiter" doc:"What separates CSV cells; a comma if absent."`
}

// MessageLayout is a Layout for messages.
type MessageLayout struct {
	*Layout
	header []byte
}

// Layout binds the keys.
func (in MessageInput) Layout(needs tuple.Needs) (*MessageLayout, error) {
	keys := Input{Format: cmp.Or(in.Format, "json"), Typing: in.Typing, Delimiter: in.Delimiter}
	table := Output{Format: in.Format}
	if table.Tabular() {
		keys.Delimiter = cmp.Or(in.Delimiter, string(table.Delimiter()))
	}
	layout, err := keys.Layout("", needs, false)
	switch {
	case err != nil:
		return nil, err
	case !table.Tabular() && len(in.Columns) > 0:
		return nil, &job.KeyError{Key: "columns", Cause: "only csv and tsv have them", Fix: "set format: csv"}
	case !table.Tabular():
		return &MessageLayout{Layout: layout}, nil
	case len(in.Columns) == 0:
		return nil, &job.KeyError{Key: "format", Cause: "messages have no header", Fix: "name their cells with columns"}
	}
	var names []string
	for _, name := range in.Columns {
		names = append(names, `"`+strings.ReplaceAll(name, `"`, `""`)+`"`)
	}
	l := &MessageLayout{Layout: layout, header: []byte(strings.Join(names, keys.Delimiter))}
	if _, err := l.NewDecoder().readHeader(l.header, true); err != nil {
		return nil, &job.KeyError{Key: "columns", Cause: err.Error()}
	}
	return l, nil
}

// MessageReader gathers the messages of one split into a batch, and can turn to another split after each Emit.
type MessageReader struct {
	decoder *Decoder
	emit    func(*tuple.Batch)
	reject  func(tuple.Reject)
}

// NewReader returns a reader for one task.
func (l *MessageLayout) NewReader(emit func(*tuple.Batch), reject func(tuple.Reject)) *MessageReader {
	r := &MessageReader{decoder: l.NewDecoder(), emit: emit, reject: reject}
	if l.header != nil {
		_, _ = r.decoder.readHeader(l.header, true) // Layout has checked it.
	}
	return r
}

// Add decodes or rejects a message. Its number is its offset or sequence within the origin.
func (r *MessageReader) Add(origin string, number int64, message []byte) {
	d := r.decoder
	switch err := d.decodeMessage(message); {
	case err == nil && d.line >= 0:
		d.Batch.Columns[d.line].AppendWord(tuple.Int, uint64(number))
	case err != nil && !errors.Is(err, errBlank):
		reject := d.RejectOf(message, originOf(origin, number), number, err)
		if len(message) > MaxRecord {
			reject.Raw, reject.Replay = reject.Raw[:shownOfLong], nil
		} else if errors.Is(err, errNotOneRecord) {
			reject.Replay = nil // A replay would take its first record, and drop the rest.
		}
		r.reject(reject)
	}
}

// originOf spells out the number 0, which as a reject's Line would mean that it is unknown.
func originOf(origin string, number int64) string {
	if number == 0 {
		return origin + ":0"
	}
	return origin
}

var errNotOneRecord = errors.New("the message is not one whole record")

func (d *Decoder) decodeMessage(message []byte) error {
	switch {
	case len(message) > MaxRecord:
		return fmt.Errorf("the message is larger than %d MiB", MaxRecord>>20)
	case d.format != "msgpack":
		if at(message, len(message)-1) == '\n' {
			message = bytes.TrimSuffix(message[:len(message)-1], []byte("\r"))
		}
		if d.table.delimiter != 0 && bytes.IndexByte(message, '\n') >= 0 && d.table.rowEnd(message, true) >= 0 {
			return errNotOneRecord
		}
	case len(message) == 0:
		return errBlank
	default:
		if end, err := msgpackEnd(message); err != nil || end != len(message) {
			return errNotOneRecord
		}
	}
	return d.Decode(message)
}

// Emit hands on the rows that were added, and shows their times to their split's clock.
func (r *MessageReader) Emit(origin string, clock *Clock) {
	d, b := r.decoder, &r.decoder.Batch
	if b.Len == 0 {
		return
	}
	if d.origin >= 0 && d.line >= 0 {
		b.Columns[d.origin].Repeat(tuple.OfString(originOf(origin, int64(b.Columns[d.line].Words[0]))), 1)
	}
	d.emit(origin, clock, r.emit)
	b.Reset()
}

package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"unicode/utf8"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

const (
	// MaxRecord is the most bytes that a record may have, with its line end.
	MaxRecord = 16 << 20

	// The buffer grows to a size that stays in a core's cache, and beyond only for a long record.
	firstBuffer, usualBuffer = 16 << 10, 256 << 10
	// A reject keeps this much of a record that is past the limit.
	shownOfLong = 1 << 10
	// So much text is checked for UTF-8 at once, which is several times quicker than record by record.
	checkedAtOnce = 4 << 10
)

// ErrWaiting is what an input returns, and a Reader passes on, when it has nothing now but has not ended.
var ErrWaiting = errors.New("no input at present")

var errBareReturn = errors.New("lines end in a bare carriage return; save the file with LF or CRLF line ends")

var byteOrderMark = []byte("\xEF\xBB\xBF")

// Position is the start of a record: how many bytes and lines come before it. In MessagePack, a record is a line.
type Position struct{ Offset, Line int64 }

// Reader cuts one input into records and decodes them.
type Reader struct {
	// Position is that of the next record.
	Position
	// Stop is the offset at which no more records may start.
	Stop  int64
	Clock *Clock
	// Passed, if set, sees the bytes that Position has just moved past.
	Passed func([]byte)

	decoder *Decoder
	run     *jsonRun
	origin  string
	in      io.Reader
	// unread is the part of buffer from Position on, less the dropped bytes of a record that is too long.
	buffer, unread, long []byte
	dropped              int64
	begun, ended         bool
}

// NewReader returns a reader that has no input yet.
func (l *Layout) NewReader() *Reader {
	d := l.NewDecoder()
	return &Reader{decoder: d, run: d.newRun()}
}

// Start turns to the beginning of an input.
func (r *Reader) Start(origin string, in io.Reader) {
	r.origin, r.begun, r.Stop = origin, false, math.MaxInt64
	r.Move(in, Position{})
}

// Move goes on at another record of the same input, which in starts with. Begin must have succeeded, unless that is
// the first.
func (r *Reader) Move(in io.Reader, to Position) {
	r.in, r.Position, r.unread, r.dropped, r.ended = in, to, nil, 0, false
}

// Begin reads what comes before the first record: a byte order mark, titles and a header.
func (r *Reader) Begin() error {
	for !r.begun {
		length, err := r.preamble()
		if err != nil {
			return fmt.Errorf("%s: %w", r.origin, err)
		}
		if length >= 0 {
			r.begun = true
			r.pass(length, bytes.Count(r.unread[:length], []byte("\n")))
		} else if err := r.fill(); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) preamble() (int, error) {
	if r.decoder.format == "msgpack" {
		return 0, nil
	}
	if !r.ended && len(r.unread) < len(byteOrderMark) && bytes.HasPrefix(byteOrderMark, r.unread) {
		return -1, nil
	}
	text := bytes.TrimPrefix(r.unread, byteOrderMark)
	mark := len(r.unread) - len(text)
	if !r.decoder.tabular() {
		return mark, nil
	}
	length, err := r.decoder.readHeader(text, r.ended)
	if length < 0 && len(r.unread) >= MaxRecord {
		return 0, fmt.Errorf("there is no header in the first %d MiB", MaxRecord>>20)
	} else if length < 0 {
		return -1, nil
	}
	return mark + length, err
}

func (r *Reader) pass(length, lines int) {
	passed := r.unread[:length]
	r.unread, r.Offset, r.Line = r.unread[length:], r.Offset+int64(length), r.Line+int64(lines)
	if r.Passed != nil && length > 0 {
		r.Passed(passed)
	}
}

// fill reads more, and leaves unread no longer than MaxRecord. A long record is read until its length has doubled,
// if that much is there, so that it is not scanned again after each small read.
func (r *Reader) fill() error {
	size := max(len(r.buffer), firstBuffer)
	if size < usualBuffer && cap(r.unread)-len(r.unread) < size/8 && r.unread != nil || 2*len(r.unread) > size {
		size = min(4*size, MaxRecord)
	}
	if size > len(r.buffer) {
		r.buffer = make([]byte, size)
	}
	had := copy(r.buffer, r.unread)
	room := r.buffer[:min(size, max(usualBuffer, 2*had))]
	// io.ReadAtLeast would hide the difference between an end and a compressed file that is cut short.
	var err error
	for r.unread = room[:had]; err == nil && len(r.unread) < min(2*had+1, len(room)); {
		var n int
		n, err = r.in.Read(room[len(r.unread):])
		r.unread = room[:len(r.unread)+n]
	}
	switch {
	case err == nil, len(r.unread) > had && errors.Is(err, ErrWaiting):
		return nil
	case errors.Is(err, io.EOF):
		r.ended = true
		return nil
	case errors.Is(err, ErrWaiting):
		return ErrWaiting
	}
	return fmt.Errorf("%s: %w", r.origin, err)
}

// cut finds the record that data starts with. Its length, which includes the line end, is 0 if data lacks some of it.
func (r *Reader) cut(data []byte) (record []byte, length, lines int, err error) {
	end := -1
	switch d := r.decoder; {
	case d.table.delimiter != 0:
		end = d.table.rowEnd(data, r.ended || len(data) >= MaxRecord)
	case d.format != "msgpack":
		end = bytes.IndexByte(data, '\n')
	case len(data) > 0:
		if end, err = msgpackEnd(data); err != nil {
			return nil, 0, 0, fmt.Errorf("%s: record %d is not MessagePack: %w", r.origin, r.Line+1, err)
		} else if end >= 0 {
			return data[:end], end, 1, nil
		} else if !r.ended {
			return nil, 0, 0, nil
		}
		return data, len(data), 1, nil
	}
	if length = end + 1; end < 0 && !r.ended {
		return nil, 0, 0, nil
	} else if end < 0 {
		if len(data) == len(r.unread) && r.returnsOnly() {
			return nil, 0, 0, fmt.Errorf("%s: %w", r.origin, errBareReturn)
		}
		end, length = len(data), len(data)
	}
	if lines = 1; r.decoder.table.delimiter != 0 {
		lines += bytes.Count(data[:end], []byte("\n"))
	}
	if at(data, end-1) == '\r' {
		end--
	}
	return data[:end], length, lines, nil
}

// returnsOnly is asked when unread has no line feed. It reports whether all the input so far is such lines as the
// classic Mac OS wrote, which would pass for one.
func (r *Reader) returnsOnly() bool {
	return r.Line == 0 && r.dropped == 0 && bytes.ContainsRune(bytes.TrimSpace(r.unread), '\r')
}

// more is called when unread holds no whole record. It reports whether it passed a line that is too long.
func (r *Reader) more() (passedLong bool, err error) {
	if r.dropped == 0 && len(r.unread) < MaxRecord {
		return false, r.fill()
	}
	if r.decoder.format == "msgpack" {
		return false, fmt.Errorf("%s: record %d is broken, or larger than %d MiB", r.origin, r.Line+1, MaxRecord>>20)
	}
	if r.returnsOnly() {
		return false, fmt.Errorf("%s: %w", r.origin, errBareReturn)
	}
	if r.dropped == 0 {
		r.long = bytes.Clone(r.unread[:shownOfLong])
	}
	for {
		if end := bytes.IndexByte(r.unread, '\n'); end >= 0 || r.ended {
			r.Offset, r.dropped = r.Offset+r.dropped, 0
			r.pass(end+1, 1)
			return true, nil
		}
		r.dropped, r.unread = r.dropped+int64(len(r.unread)), nil
		if err := r.fill(); err != nil {
			return false, err
		}
	}
}

func (r *Reader) done() bool {
	return r.Offset >= r.Stop || r.ended && len(r.unread) == 0 && r.dropped == 0
}

// Read decodes at most limit records, and emits at most one batch. It returns io.EOF at the end or at Stop.
func (r *Reader) Read(limit int, emit func(*tuple.Batch), reject func(tuple.Reject)) error {
	if err := r.Begin(); err != nil {
		return err
	}
	for !r.done() {
		if r.dropped == 0 {
			from := r.Offset
			if err := r.decodeBuffered(min(max(limit, 1), tuple.BatchRows), reject); err != nil {
				return err
			}
			if r.Offset > from {
				r.decoder.emit(r.origin, r.Clock, emit)
				return nil
			}
		}
		if long, err := r.more(); err != nil {
			return err
		} else if long {
			cause := fmt.Sprintf("the line is longer than %d MiB", MaxRecord>>20)
			reject(tuple.Reject{Cause: cause, Origin: r.origin, Line: r.Line, Raw: r.long})
			return nil
		}
	}
	return io.EOF
}

func (r *Reader) decodeBuffered(limit int, reject func(tuple.Reject)) error {
	d, data := r.decoder, r.unread
	d.Batch.Reset()
	borrowing := d.format == "lines" && len(d.typed) == 0 && d.timeSlot < 0 && d.columns == 1
	if borrowing {
		d.Batch.Columns[0].Borrow(data)
	}
	used, line, checkedTo := 0, r.Line, 0
	if d.format != "json" && !d.tabular() {
		checkedTo = len(data)
	}
	for stop := int(min(r.Stop-r.Offset, int64(len(data)))); limit > 0 && used < stop; {
		if r.run != nil {
			if length, lines := r.run.decode(data[used:], stop-used, limit); lines > 0 {
				d.numberRows(line+1, lines)
				used, line, limit = used+length, line+int64(lines), limit-lines
				continue
			}
		}
		record, length, lines, err := r.cut(data[used:])
		if err != nil && used == 0 {
			return err
		} else if length == 0 {
			break
		}
		if used+length > checkedTo {
			checkedTo = used + max(length, bytes.LastIndexByte(data[used:min(used+checkedAtOnce, len(data))], '\n')+1)
			d.checked = utf8.Valid(data[used:checkedTo])
		}
		if borrowing {
			d.Batch.Columns[0].AppendWord(tuple.String, tuple.Span(used, len(record)))
			d.Batch.Len++
		} else if err = d.Decode(record); err != nil && !errors.Is(err, errBlank) {
			reject(d.RejectOf(record, r.origin, line+1, err))
		}
		if err == nil && d.line >= 0 {
			d.Batch.Columns[d.line].AppendWord(tuple.Int, uint64(line+1))
		}
		used, line, limit = used+length, line+int64(lines), limit-1
	}
	if borrowing {
		d.Batch.Columns[0].Data = data[:used:used]
	}
	d.checked = false
	r.pass(used, int(line-r.Line))
	return nil
}

// numberRows gives the batch's last rows their lines, which follow one another.
func (d *Decoder) numberRows(first int64, rows int) {
	if d.line < 0 {
		return
	}
	kinds, words := d.Batch.Columns[d.line].Extend(rows)
	for i := range words {
		kinds[i], words[i] = tuple.Int, uint64(first)+uint64(i)
	}
}

// emit gives the batch's rows the origin and the time that they lack, and hands it on.
func (d *Decoder) emit(origin string, clock *Clock, emit func(*tuple.Batch)) {
	b := &d.Batch
	if b.Len == 0 {
		return
	}
	if d.origin >= 0 {
		b.Columns[d.origin].Repeat(tuple.OfString(origin), b.Len-b.Columns[d.origin].Len())
	}
	if d.timeSlot >= 0 {
		clock.Observe(b.Columns[d.eventTime].Words)
	} else if d.eventTime >= 0 {
		b.Columns[d.eventTime].Repeat(tuple.OfTime(clock.Arrive()), b.Len)
	}
	emit(b)
}

// Skip moves to the first record that starts at or after an offset, or to the end, without decoding.
func (r *Reader) Skip(offset int64) error {
	if err := r.Begin(); err != nil {
		return err
	}
	for r.Offset < offset && !r.done() {
		var length, lines int
		var err error
		if r.dropped == 0 {
			if length, lines = r.plainLines(offset); length == 0 {
				_, length, lines, err = r.cut(r.unread)
			}
		}
		if length > 0 {
			r.pass(length, lines)
		} else if err == nil {
			_, err = r.more()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// plainLines measures the unread lines that end by an offset and are each a record, as are a table's up to its first quote.
func (r *Reader) plainLines(offset int64) (length, lines int) {
	if r.decoder.format == "msgpack" {
		return 0, 0
	}
	plain := r.unread[:min(int64(len(r.unread)), offset-r.Offset)]
	if r.decoder.tabular() {
		plain, _, _ = bytes.Cut(plain, []byte(`"`))
	}
	return bytes.LastIndexByte(plain, '\n') + 1, bytes.Count(plain, []byte("\n"))
}

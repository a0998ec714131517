package format

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// MaxFields is the most fields or cells that a record may have. A spreadsheet has 16,384 columns.
const MaxFields = 20_000

var (
	// errBlank marks a record that holds no tuple and is no fault.
	errBlank      = errors.New("the text is blank")
	errManyFields = fmt.Errorf("the record has more than %d fields", MaxFields)
	errDeep       = fmt.Errorf("values are nested more than %d deep", maxDepth)
	errNotUTF8    = errors.New("the text is not UTF-8; set encoding, for example to windows-1252")
)

// Decoder turns records into the rows of a batch. A record that fails adds nothing to it.
type Decoder struct {
	Batch tuple.Batch

	*Layout
	// parse fills cells and, if the Record column is needed, whole.
	parse func(record []byte) error
	cells []tuple.Value
	// scratch holds, for each slot, bytes that the record lacks; spare serves values that have no slot.
	scratch      [][]byte
	spare        []byte
	whole, built []byte
	// joined is a date and its time of day.
	joined  []byte
	times   TimeReader
	members knownMembers
	names   []knownName
	groups  []int
	table   table
	// units holds, by slot, the first that stood beside a number.
	units []string
	// checked is set while records come from text that is known to be UTF-8.
	checked bool
}

// NewDecoder returns a decoder for one task.
func (l *Layout) NewDecoder() *Decoder {
	d := &Decoder{Layout: l, cells: make([]tuple.Value, len(l.slots)), scratch: make([][]byte, len(l.slots))}
	d.Batch.Resize(len(l.Out.Schema))
	d.members.forget()
	d.units = make([]string, len(l.slots))
	d.groups = make([]int, 2*len(l.slotAt))
	d.times = l.Timing.NewReader()
	d.parse = map[string]func([]byte) error{
		"lines": d.parseLine, "json": d.parseJSON, "csv": d.parseCSV, "tsv": d.parseCSV, "msgpack": d.parseMsgpack,
		"logfmt": d.parseLogfmt, "combined": d.parseCombined, "pattern": d.parsePattern,
	}[l.format]
	return d
}

// Decode adds a record's row, apart from Origin, Line and an EventTime that is not in the data.
func (d *Decoder) Decode(record []byte) error {
	for i := range d.cells {
		d.cells[i].Kind, d.cells[i].Word = tuple.Null, 0
	}
	if err := d.parse(record); err != nil {
		return err
	}
	var moment int64
	if d.timeSlot >= 0 {
		var err error
		var ok bool
		// cell.Int() would copy the whole cell, and so wait until the stores of its parts had landed.
		cell := &d.cells[d.timeSlot]
		if moment, ok = d.times.ofUnix(int64(cell.Word)); cell.Kind != tuple.Int || !ok {
			if moment, err = d.times.Read(d.withClock(d.timeCell())); err != nil {
				return fmt.Errorf("%s: %w", d.input.Time.Field, err)
			}
		}
	}
	for _, i := range d.typed {
		if err := d.convert(i, &d.cells[i]); err != nil {
			return fmt.Errorf("%s: %w", d.slots[i].name, err)
		}
	}
	columns := d.Batch.Columns
	for i := range d.cells[:d.columns] {
		addCell(&columns[i], &d.cells[i])
	}
	if d.timeSlot >= 0 {
		columns[d.eventTime].AppendWord(tuple.Time, uint64(moment))
	}
	if d.record >= 0 {
		columns[d.record].AppendBytes(tuple.JSON, d.whole)
	}
	d.Batch.Len++
	return nil
}

// addCell is Column.Append without the copy of a Value.
func addCell(c *tuple.Column, cell *tuple.Value) {
	word := cell.Word
	if cell.Kind.HasBytes() {
		word, c.Data = tuple.Span(len(c.Data), len(cell.Bytes)), append(c.Data, cell.Bytes...)
	}
	c.AppendWord(cell.Kind, word)
}

func (d *Decoder) isUTF8(record []byte) bool { return d.checked || utf8.Valid(record) }

func (d *Decoder) timeCell() tuple.Value {
	cell := d.cells[d.timeSlot]
	if cell.Kind != tuple.Null || d.parentSlot < 0 || d.cells[d.parentSlot].Kind != tuple.JSON {
		return cell
	}
	raw := d.cells[d.parentSlot].Bytes
	for _, name := range d.timePath {
		raw = Member(raw, name)
	}
	return ValueOf(raw, &d.spare)
}

func (d *Decoder) withClock(date tuple.Value) tuple.Value {
	if d.clockSlot < 0 || date.Kind == tuple.Null {
		return date
	}
	clock := d.cells[d.clockSlot]
	if clock.Kind == tuple.Null {
		return clock
	}
	d.joined = append(bytes.TrimSpace(tuple.AppendText(d.joined[:0], date)), ' ')
	d.joined = tuple.AppendText(d.joined, clock)
	return tuple.OfText(d.joined)
}

func (d *Decoder) parseLine(record []byte) error {
	if len(d.cells) > 0 {
		d.cells[0] = tuple.OfText(record)
	}
	return nil
}

// room is where a slot's value, or one with no slot, may keep its bytes until the next record.
func (d *Decoder) room(slot int) *[]byte {
	if slot < 0 {
		return &d.spare
	}
	return &d.scratch[slot]
}

// Formats other than JSON make the Record column with begin, then put for each field, then finish.
func (d *Decoder) begin() { d.built = append(d.built[:0], '{') }

func (d *Decoder) put(name []byte, slot int, v tuple.Value) {
	if slot >= 0 {
		d.cells[slot] = v
	}
	if d.record >= 0 {
		if d.isMissing(v) {
			v = tuple.Value{}
		}
		d.built = appendMember(d.built, name, v)
	}
}

// putText is put for text that is not missing. It spares each cell the copies of a Value.
func (d *Decoder) putText(name []byte, slot int, text []byte) {
	d.setBytes(slot, tuple.String, text)
	if d.record >= 0 {
		d.built = append(appendQuoted(append(appendQuoted(d.built, name), ':'), text), ',')
	}
}

func (d *Decoder) setBytes(slot int, kind tuple.Kind, content []byte) {
	if slot >= 0 {
		d.cells[slot].Kind, d.cells[slot].Bytes = kind, content
	}
}

func (d *Decoder) finish() {
	d.built = closeWith(d.built, '}')
	d.whole = d.built
}

func (d *Decoder) isMissing(v tuple.Value) bool {
	if len(d.input.Missing) == 0 || v.Kind == tuple.Null {
		return false
	}
	if !v.Kind.HasBytes() {
		var text [40]byte
		return indexOf(d.input.Missing, tuple.AppendText(text[:0], v)) >= 0
	}
	return indexOf(d.input.Missing, v.Bytes) >= 0 || indexOf(d.input.Missing, bytes.TrimSpace(v.Bytes)) >= 0
}

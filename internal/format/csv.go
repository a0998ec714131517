package format

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// table is what the header of one CSV input says. The cells are split here because encoding/csv allocates for
// each row, and turns a quoted CRLF into LF.
type table struct {
	delimiter byte
	header    []byte
	names     [][]byte
	slots     []int
	// padded tables have spaces around their cells, as their header shows.
	padded bool
	// commas is set if numbers have a decimal comma.
	commas bool
	cells  []csvCell
}

type csvCell struct {
	// text still has its quotes doubled.
	text   []byte
	quoted bool
}

// split reads the row that data starts with into t.cells, and returns where its last cell ends.
// It returns len(data) and false if a quote is still open there, and less and false if text follows a closing quote
// or there are more than MaxFields cells.
func (t *table) split(data []byte, quoting bool) (end int, ok bool) {
	t.cells = t.cells[:0]
	for i := 0; ; i++ {
		start := i
		if i = t.skipPadding(data, i); at(data, i) != '"' || !quoting {
			i = cellEnd(data, i, t.delimiter)
			t.cells = append(t.cells, csvCell{text: data[start:i]})
		} else {
			start = i + 1
			for at(data, i) == '"' {
				next := bytes.IndexByte(data[i+1:], '"')
				if next < 0 {
					return len(data), false
				}
				i += next + 2
			}
			t.cells = append(t.cells, csvCell{text: data[start : i-1], quoted: true})
			if i = t.skipPadding(data, i); at(data, i) == '\r' {
				i++
			}
		}
		if len(t.cells) > MaxFields {
			return 0, false
		}
		if i == len(data) || data[i] != t.delimiter {
			return i, i == len(data) || data[i] == '\n'
		}
	}
}

// cellEnd is the position of the next delimiter or line feed, or the end. It looks at eight bytes at once,
// since a loop over each would be mispredicted for every cell.
func cellEnd(data []byte, i int, delimiter byte) int {
	for ; i+8 <= len(data); i += 8 {
		if stops := cellStops(wordAt(data, i), delimiter); stops != 0 {
			return i + bits.TrailingZeros64(stops)>>3
		}
	}
	return min(len(data), i+bits.TrailingZeros64(cellStops(lastBytes(data, i), delimiter))>>3)
}

func cellStops(word uint64, delimiter byte) uint64 {
	a, b := word^lowBits*uint64(delimiter), word^lowBits*'\n'
	return ((a-lowBits)&^a | (b-lowBits)&^b) & highBits
}

func (t *table) skipPadding(data []byte, i int) int {
	for at(data, i) == ' ' && t.delimiter != ' ' {
		i++
	}
	return i
}

// rowEnd is the position of the line feed that ends data's first row, or -1 if data does not hold it.
// A row whose quotes are broken ends with its first line, so that it takes no good rows with it.
func (t *table) rowEnd(data []byte, final bool) int {
	line := bytes.IndexByte(data, '\n')
	if line < 0 || bytes.IndexByte(data[:line], '"') < 0 {
		return line
	}
	switch end, ok := t.split(data, true); {
	case end == len(data) && (ok || !final):
		return -1
	case ok:
		return end
	}
	return line
}

// width counts the cells up to the last one that is not blank.
func (t *table) width() int {
	n := len(t.cells)
	for n > 0 && len(bytes.TrimSpace(t.cells[n-1].text)) == 0 {
		n--
	}
	return n
}

func (c csvCell) unquoted(room *[]byte) []byte {
	if !c.quoted || bytes.IndexByte(c.text, '"') < 0 {
		return c.text
	}
	out := (*room)[:0]
	for i := 0; i < len(c.text); i++ {
		if out = append(out, c.text[i]); c.text[i] == '"' {
			i++
		}
	}
	*room = out
	return out
}

func (d *Decoder) parseCSV(row []byte) error {
	t := &d.table
	_, ok := t.split(row, true)
	if !ok && d.format == "tsv" {
		_, ok = t.split(row, false)
	}
	switch width := t.width(); {
	case len(t.cells) > MaxFields:
		return errManyFields
	case len(t.names) > 1 && bytes.Equal(bytes.TrimPrefix(row, byteOrderMark), t.header):
		return errBlank
	case !ok:
		return errors.New(`a quoted cell is not closed, or text follows its closing quote; write a quote inside one as ""`)
	case width == 0 && !t.cells[0].quoted:
		return errBlank
	case width > len(t.names) || len(t.cells) < len(t.names):
		return fmt.Errorf("the row has %d cells and the header %d; if the header was misread, set header_line or delimiter",
			len(t.cells), len(t.names))
	case !d.isUTF8(row):
		return errNotUTF8
	case t.commas && d.input.Decimal == "":
		if err := d.checkPoints(); err != nil {
			return err
		}
	}
	d.begin()
	verbatim := !t.padded && !t.commas && d.input.Decimal == "" && len(d.input.Missing) == 0 && d.record < 0
	for i, slot := range t.slots {
		if cell := &t.cells[i]; verbatim && !cell.quoted && len(cell.text) > 0 {
			d.setBytes(slot, tuple.String, cell.text)
		} else if slot >= 0 || d.record >= 0 {
			d.putCell(t.names[i], slot, *cell)
		}
	}
	d.finish()
	return nil
}

// checkPoints refuses a number such as 1.234 between semicolons, where the point is as likely to group digits.
func (d *Decoder) checkPoints() error {
	for i, slot := range d.table.slots {
		if slot < 0 || !isNumeric(d.slots[slot].kind) {
			continue
		}
		text := bytes.TrimSpace(d.table.cells[i].text)
		if bytes.IndexByte(text, '.') >= 0 && mayBeGrouped(bytes.TrimLeft(text, "+-")) {
			return fmt.Errorf("%s: %q %w", d.slots[slot].name, text, errTwoReadings)
		}
	}
	return nil
}

// putCell makes an empty cell null, except that a row that is passed on whole keeps a quoted one as text.
func (d *Decoder) putCell(name []byte, slot int, cell csvCell) {
	text := cell.unquoted(d.room(slot))
	if d.table.padded && !cell.quoted {
		text = bytes.TrimSpace(text)
	}
	switch {
	case slot >= 0 && d.slots[slot].kind == tuple.String:
	case d.table.commas:
		text = withDecimalPoint(text, ',', d.input.Decimal == ",", d.room(slot))
	case d.input.Decimal == "." && bytes.IndexByte(text, ',') >= 0:
		text = withDecimalPoint(text, '.', true, d.room(slot))
	}
	switch {
	case len(text) > 0 && len(d.input.Missing) == 0:
		d.putText(name, slot, text)
	case len(text) > 0:
		d.put(name, slot, tuple.OfText(text))
	case cell.quoted:
		if d.put(name, -1, tuple.OfText(text)); slot >= 0 {
			d.cells[slot] = tuple.Blank()
		}
	default:
		d.put(name, slot, tuple.Blank())
	}
}

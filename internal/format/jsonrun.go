package format

import (
	"bytes"
	"math/bits"
	"unicode/utf8"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

const (
	// runRows is the most lines in a run, and the most that pass before one is tried again.
	runRows = 128
	// lookahead is how many bytes must follow the start of a lead or a value, so that whole words can be read.
	lookahead = 24
	// unread stands in place of the kind of a cell that is still JSON text.
	unread = tuple.JSON
)

// jsonRun reads a stretch of lines whose members come in orders that parseJSON has met. It makes one pass over the
// reader's buffer, with no search for line ends and no separate check of UTF-8, and then fills each column in turn.
// It never refuses a line: it ends before any that it cannot vouch for, and leaves that one to Decode.
type jsonRun struct {
	*Decoder
	// found has the cells of each slot, with spans of the text that is being read.
	found []runCells
	// Each line's object ends at objectEnds, and the next line starts at starts[row+1].
	objectEnds [runRows]int
	starts     [runRows + 1]int
	moments    [runRows]uint64
	// lineEnd is that of the last line whose end was looked for.
	lineEnd int
	// Input that forms only short runs gets short tries, and if it forms none, rare ones: rest counts down from pause.
	length, rest, pause int
}

type runCells struct {
	kinds [runRows]tuple.Kind
	words [runRows]uint64
}

// newRun returns nil for a layout that needs more of a record than its text and its members' values.
func (d *Decoder) newRun() *jsonRun {
	if d.format != "json" || d.parentSlot >= 0 || d.clockSlot >= 0 || d.record >= 0 && len(d.input.Missing) > 0 {
		return nil
	}
	return &jsonRun{Decoder: d, found: make([]runCells, len(d.slots))}
}

// decode does as Decode would for up to limit lines that start before stop, the first of them at s[0].
func (r *jsonRun) decode(s []byte, stop, limit int) (length, lines int) {
	if r.rest > 0 {
		r.rest--
		return 0, 0
	}
	limit = min(limit, 2*r.length+1, runRows)
	for i := range r.found {
		clear(r.found[i].kinds[:limit])
		clear(r.found[i].words[:limit])
	}
	for r.lineEnd = 0; lines < limit && r.starts[lines] < stop; lines++ {
		end := r.scanObject(s, r.starts[lines], lines)
		if r.objectEnds[lines] = end; at(s, end) == '\r' {
			end++
		}
		if at(s, end) != '\n' {
			break
		}
		r.starts[lines+1] = end + 1
	}
	lines = r.fill(s, r.readTimes(s, lines))
	if r.length, r.pause = lines, min(2*r.pause+1, runRows); lines > 0 {
		r.pause = 0
	}
	r.rest = r.pause / 2
	return r.starts[lines], lines
}

// scanObject finds a row's cells in the object at s[i], and returns its end, or -1 to leave it to Decode.
func (r *jsonRun) scanObject(s []byte, i, row int) int {
	s, row = s[:len(s):len(s)], row&(runRows-1)
	for m := &r.members.start; ; {
		if i < 0 || i > len(s)-lookahead {
			return -1
		}
		ahead := (*[lookahead]byte)(s[i : i+lookahead])
		if ahead[0] == '}' && m != &r.members.start {
			return i + 1
		}
		if next := m.next[0]; len(next.lead) <= 16 && next.hasEnds(wordAt(ahead[:], 0), wordAt(ahead[:], next.tailAt&15)) {
			m = next
		} else if m = m.follower(s, i); m == nil {
			return -1
		}
		start := i + len(m.lead)
		if start < 0 || start > len(s)-lookahead {
			return -1
		}
		var kind tuple.Kind
		var word uint64
		if ahead = (*[lookahead]byte)(s[start : start+lookahead]); ahead[0] == '"' {
			stops := asciiStops(wordAt(ahead[:], 1))
			if i = start + 1; stops == 0 {
				i, stops = asciiEnd(s, i+8)
			}
			if i += bits.TrailingZeros64(stops)>>3 + 1; at(s, i-1) == '"' {
				kind, word = tuple.String, tuple.Span(start+1, i-start-2)
			}
		} else {
			high := wordAt(ahead[:], 0) ^ lowBits*'0'
			n := countDigits(high)
			if m.slot >= 0 {
				word = valueOfDigits(high, n)
			}
			if n == 8 {
				low := wordAt(ahead[:], 8) ^ lowBits*'0'
				if more := countDigits(low); more > 0 {
					word, n = word*powersOfTen[more]+valueOfDigits(low, more), n+more
				}
			}
			if i = start + n; (ahead[n] == ',' || ahead[n] == '}') && (ahead[0]-'1' < 9 || n == 1) {
				kind = tuple.Int
			}
		}
		if kind == tuple.Null {
			i, kind, word = r.scanValue(s, start)
		}
		if uint(m.slot) < uint(len(r.found)) {
			cells := &r.found[m.slot]
			cells.kinds[row], cells.words[row] = kind, word
		}
	}
}

// asciiStops is stringStops that also stops at what is not ASCII.
func asciiStops(w uint64) uint64 {
	return ((w ^ lowBits*0x02 - lowBits*0x21) | (w ^ lowBits*'\\' - lowBits)) & highBits
}

// asciiEnd finds the first word from s[i] on that has stops. It gives up near the end of s, with a negative position.
func asciiEnd(s []byte, i int) (int, uint64) {
	for ; i >= 0 && i <= len(s)-16; i += 16 {
		pair := (*[16]byte)(s[i : i+16])
		if stops := asciiStops(wordAt(pair[:], 0)); stops != 0 {
			return i, stops
		} else if stops := asciiStops(wordAt(pair[:], 8)); stops != 0 {
			return i + 8, stops
		}
	}
	return -16, 0
}

// scanValue takes any value that is neither ASCII text nor a plain whole number. Its end is negative for a fault.
func (r *jsonRun) scanValue(s []byte, start int) (end int, kind tuple.Kind, span uint64) {
	if start > r.lineEnd {
		length := bytes.IndexByte(s[start:], '\n')
		if length < 0 {
			return -1, tuple.Null, 0
		}
		r.lineEnd = start + length
	}
	s = s[:r.lineEnd]
	start = skipSpace(s, start)
	if end = skipValue(s, start, 1); end < 0 || !utf8.Valid(s[start:end]) {
		return -1, tuple.Null, 0
	}
	return end, unread, tuple.Span(start, end-start)
}

// cell puts a row's value in a slot's place among the decoder's cells.
func (r *jsonRun) cell(s []byte, slot, row int) *tuple.Value {
	cell, kind, word := &r.cells[slot], r.found[slot].kinds[row], r.found[slot].words[row]
	switch kind {
	case unread:
		*cell = ValueOf(s[word>>32:][:uint32(word)], &r.scratch[slot])
	case tuple.String:
		cell.Kind, cell.Word, cell.Bytes = kind, 0, s[word>>32:][:uint32(word)]
	default:
		cell.Kind, cell.Word, cell.Bytes = kind, word, nil
	}
	return cell
}

// readTimes returns how many of the rows come before the first whose time is unreadable.
func (r *jsonRun) readTimes(s []byte, rows int) int {
	if r.timeSlot < 0 {
		return rows
	}
	found := &r.found[r.timeSlot]
	for row, kind := range found.kinds[:rows] {
		moment, ok := r.times.ofUnix(int64(found.words[row]))
		if kind != tuple.Int || !ok {
			var err error
			if moment, err = r.times.Read(*r.cell(s, r.timeSlot, row)); err != nil {
				return row
			}
		}
		r.moments[row] = uint64(moment)
	}
	return rows
}

// fill adds the rows to the batch, up to the first with a cell that does not fit its type, and returns how many.
func (r *jsonRun) fill(s []byte, rows int) int {
	b := &r.Batch
	for slot := range r.slots {
		if slot < r.columns {
			rows = r.fillColumn(&b.Columns[slot], s, slot, rows)
			continue
		}
		for row := 0; row < rows && r.slots[slot].typed; row++ {
			if r.convert(slot, r.cell(s, slot, row)) != nil {
				rows = row
			}
		}
	}
	b.Len += rows
	for slot := range r.columns {
		b.Columns[slot].Truncate(b.Len)
	}
	if r.timeSlot >= 0 {
		b.Columns[r.eventTime].AppendWords(tuple.Time, r.moments[:rows])
	}
	for row := 0; row < rows && r.record >= 0; row++ {
		b.Columns[r.record].AppendBytes(tuple.JSON, s[r.starts[row]:r.objectEnds[row]])
	}
	return rows
}

func (r *jsonRun) fillColumn(c *tuple.Column, s []byte, slot, rows int) int {
	found, typed := &r.found[slot], r.slots[slot].typed
	if !typed && !tuple.HasKind(found.kinds[:rows], unread) {
		c.AppendSpans(found.kinds[:rows], found.words[:rows], s)
		return rows
	}
	for row := range rows {
		cell := r.cell(s, slot, row)
		if typed && r.convert(slot, cell) != nil {
			return row
		}
		addCell(c, cell)
	}
	return rows
}

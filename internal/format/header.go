package format

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// The header is looked for among this many rows that are not blank.
const sampleRows = 30

// sampleRow is a candidate for the header.
type sampleRow struct {
	delimiter byte
	text      []byte
	names     []string
	padded    bool
	// bareReturn is set if a cell has a carriage return outside quotes, and crowded if there are too many cells.
	bareReturn, crowded bool
	// end is where the next row starts.
	end int
}

// readHeader finds the header among the rows that data starts with, and returns where the row after it starts.
// It returns -1 if it cannot tell without more data.
func (d *Decoder) readHeader(data []byte, final bool) (int, error) {
	delimiters := ",;\t"
	if d.format == "tsv" {
		delimiters = "\t"
	}
	start := 0
	if line, _, _ := bytes.Cut(data, []byte("\n")); len(bytes.TrimSuffix(line, []byte("\r"))) == 5 &&
		bytes.HasPrefix(line, []byte("sep=")) {
		delimiters, start = string(line[4]), min(len(line)+1, len(data))
	}
	if d.input.Delimiter != "" {
		delimiters = d.input.Delimiter
	}
	if d.input.HeaderLine > 0 {
		start = 0
		for range d.input.HeaderLine - 1 {
			length := bytes.IndexByte(data[start:], '\n')
			if length < 0 && final {
				return 0, fmt.Errorf("header_line is %d, but the input has fewer lines", d.input.HeaderLine)
			} else if length < 0 {
				return -1, nil
			}
			start += length + 1
		}
	}
	var best *sampleRow
	for _, delimiter := range []byte(delimiters) {
		if row := d.likelyHeader(sample(data, start, delimiter, final)); row != nil && d.better(row, best) {
			best = row
		}
	}
	switch {
	case best == nil && final:
		return len(data), nil
	case best == nil:
		return -1, nil
	case bytes.ContainsRune(best.text, 0):
		return 0, errors.New("the header holds NUL bytes; if the text is UTF-16, set encoding: utf-16le; " +
			"if it is a workbook, save it as CSV")
	case best.bareReturn:
		return 0, errBareReturn
	case best.crowded:
		return 0, errManyFields
	case !utf8.Valid(best.text) && d.lacking(best.names) != "":
		return 0, errNotUTF8
	case d.lacking(best.names) != "" && !final && len(best.names) == 1 && bytes.Count(data, []byte("\n")) < sampleRows:
		return -1, nil // It may be a title, with the header still to come.
	}
	return best.end, d.adoptHeader(best)
}

func sample(data []byte, start int, delimiter byte, final bool) (rows []sampleRow) {
	t := table{delimiter: delimiter}
	for start < len(data) && len(rows) < sampleRows {
		length := t.rowEnd(data[start:], final)
		if length < 0 && !final {
			break
		} else if length < 0 {
			length = len(data) - start
		}
		row := sampleRow{delimiter: delimiter, text: bytes.TrimSuffix(data[start:start+length], []byte("\r"))}
		start = min(start+length+1, len(data))
		if _, ok := t.split(row.text, true); !ok {
			t.split(row.text, false)
		}
		for _, cell := range t.cells[:t.width()] {
			name := string(cell.unquoted(new([]byte)))
			row.names = append(row.names, strings.TrimSpace(name))
			row.padded = row.padded || !cell.quoted && name != strings.TrimSpace(name)
			row.bareReturn = row.bareReturn || !cell.quoted && strings.Contains(strings.TrimSpace(name), "\r")
		}
		if row.end, row.crowded = start, len(t.cells) > MaxFields; len(row.names) > 0 {
			rows = append(rows, row)
		}
	}
	return rows
}

// likelyHeader is the first row that names all the fields in use or else, since a title is narrow,
// the first that is more than half as wide as most rows are.
func (d *Decoder) likelyHeader(rows []sampleRow) *sampleRow {
	if len(rows) == 0 {
		return nil
	}
	if d.input.HeaderLine > 0 {
		return &rows[0]
	}
	counts, usual := map[int]int{}, 0
	for _, row := range rows {
		if counts[len(row.names)]++; counts[len(row.names)] > counts[usual] {
			usual = len(row.names)
		}
	}
	wide := slices.IndexFunc(rows, func(row sampleRow) bool { return 2*len(row.names) > usual })
	if len(d.required()) == 0 || d.lacking(rows[wide].names) == "" {
		return &rows[wide]
	}
	if i := slices.IndexFunc(rows, func(row sampleRow) bool { return d.lacking(row.names) == "" }); i >= 0 {
		return &rows[i]
	}
	return &rows[wide]
}

// better compares the headers that two delimiters give.
func (d *Decoder) better(a, b *sampleRow) bool {
	switch {
	case b == nil:
		return true
	case (d.lacking(a.names) == "") != (d.lacking(b.names) == ""):
		return d.lacking(a.names) == ""
	case a.end != b.end && len(a.names) > 1 && len(b.names) > 1:
		return a.end < b.end
	}
	return len(a.names) > len(b.names)
}

// required names the columns that the job reads or declares.
func (d *Decoder) required() []string {
	names := slices.Clone(d.Out.Fields)
	for _, slot := range d.slots {
		if !slot.optional {
			names = append(names, slot.name)
		}
	}
	return names
}

// lacking is a required column that is not among names, or empty.
func (d *Decoder) lacking(names []string) string {
	for _, name := range d.required() {
		if len(columnsNamed(names, name)) == 0 {
			return name
		}
	}
	return ""
}

func (d *Decoder) adoptHeader(row *sampleRow) error {
	if name := d.lacking(row.names); name != "" {
		distance := func(other string) int {
			return levenshtein.ComputeDistance(folded(name), folded(other[:min(len(other), 256)]))
		}
		nearest := slices.MinFunc(row.names, func(a, b string) int { return distance(a) - distance(b) })
		return fmt.Errorf("the header has no column %q; the nearest is %.80q, or plainly %.80s (if the header was "+
			"misread, set header_line or delimiter)", name, nearest, plain(nearest))
	}
	t := table{delimiter: row.delimiter, header: bytes.Clone(row.text), padded: row.padded}
	t.commas = d.input.Decimal == "," || d.input.Decimal == "" && row.delimiter == ';'
	t.slots = slices.Repeat([]int{-1}, len(row.names))
	names := slices.Clone(row.names)
	for i, slot := range d.slots {
		columns := columnsNamed(row.names, slot.name)
		// An operator's own field, such as _deleted, is not a user's column with a similar name.
		if slot.optional && (len(columns) == 0 || slot.name[0] == '_' && row.names[columns[0]] != slot.name) {
			continue
		}
		if len(columns) > 1 {
			return fmt.Errorf("columns %d and %d are both named %q; rename one", columns[0]+1, columns[1]+1, slot.name)
		}
		if t.slots[columns[0]] >= 0 {
			return twoSpellings(names[columns[0]], slot.name)
		}
		t.slots[columns[0]], names[columns[0]] = i, slot.name
	}
	// A type that is declared under one spelling would not reach the column under another.
	for _, declared := range d.input.Fields {
		if column := columnsNamed(row.names, declared.Key)[0]; t.slots[column] >= 0 && names[column] != declared.Key {
			return twoSpellings(declared.Key, names[column])
		}
	}
	seen := map[string]bool{}
	for i, name := range names {
		if name == "" {
			name = fmt.Sprintf("column_%d", i+1)
		}
		for seen[name] {
			name = fmt.Sprintf("%s_%d", name, i+1)
		}
		seen[name], t.names = true, append(t.names, []byte(name))
	}
	d.table = t
	return nil
}

func twoSpellings(a, b string) error {
	return fmt.Errorf("the job spells one column both %q and %q; use one spelling, also under fields and time", a, b)
}

package format

import (
	"bytes"
	"fmt"
	"math"
	"strconv"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// convert gives a cell its declared type.
func (d *Decoder) convert(slot int, cell *tuple.Value) (err error) {
	kind, room := d.slots[slot].kind, &d.scratch[slot]
	switch {
	case len(d.input.Missing) == 0 && (cell.Kind == kind || d.convertPlain(cell, kind)):
	case d.isMissing(*cell):
		*cell = tuple.Blank()
	case kind == tuple.Null || cell.Kind == tuple.Null || cell.Kind == kind:
	case kind == tuple.String:
		*room = tuple.AppendText((*room)[:0], *cell)
		*cell = tuple.OfText(*room)
	case cell.Kind == tuple.String && len(bytes.TrimSpace(cell.Bytes)) == 0:
		*cell = tuple.Blank()
	case kind == tuple.Bool:
		*cell, err = d.toBool(*cell)
	case kind == tuple.Time:
		*cell, err = d.toTime(slot, *cell)
	default:
		*cell, err = d.toNumber(slot, *cell)
	}
	return err
}

// convertPlain is toNumber for bare digits, which for a float may have a point. It reports whether the cell was such.
func (d *Decoder) convertPlain(cell *tuple.Value, kind tuple.Kind) bool {
	if cell.Kind != tuple.String && cell.Kind != tuple.Decimal || kind != tuple.Int && kind != tuple.Float {
		return false
	}
	text := cell.Bytes
	end, units := readDigits(text, 0)
	switch {
	case end == 0 || len(text) > safeDigits:
		return false
	case end == len(text) && kind == tuple.Int:
		cell.Word = units
	case end == len(text):
		cell.Word = math.Float64bits(float64(units))
	case kind == tuple.Float && d.input.Decimal != "," && text[end] == '.' && skipDigits(text, end+1) == len(text):
		// So few digits are always in range.
		f, _ := strconv.ParseFloat(string(text), 64)
		cell.Word = math.Float64bits(f)
	default:
		return false
	}
	cell.Kind = kind
	return true
}

// shown quotes a value for a message.
func shown(v tuple.Value) string { return fmt.Sprintf("%.60q", tuple.AppendText(nil, v)) }

// Each false is followed by its true.
var boolSpellings = [...]string{"false", "true", "0", "1", "no", "yes", "f", "t", "n", "y"}

func (d *Decoder) toBool(v tuple.Value) (tuple.Value, error) {
	var buffer [32]byte
	text := bytes.TrimSpace(tuple.AppendText(buffer[:0], v))
	for i, spelling := range boolSpellings {
		if bytes.EqualFold(text, []byte(spelling)) {
			return tuple.OfBool(i%2 == 1), nil
		}
	}
	return v, fmt.Errorf("%s is not true or false; if it means no value, list it under missing", shown(v))
}

// toTime lets time.format apply to any declared time, and ISO 8601 to those that are not the event time.
func (d *Decoder) toTime(slot int, v tuple.Value) (tuple.Value, error) {
	if v.Kind == tuple.String && (d.input.Time == nil || d.input.Time.Field != d.slots[slot].name) {
		if moment, ok := parseISO(bytes.TrimSpace(v.Bytes), d.Timing.zone); ok {
			return tuple.OfTime(moment), nil
		}
	}
	moment, err := d.times.Read(v)
	return tuple.OfTime(moment), err
}

func isNumeric(kind tuple.Kind) bool {
	return kind == tuple.Int || kind == tuple.Float || kind == tuple.Decimal
}

// lostDigits reports whether a float is too coarse for the whole number that it stands for, as is a spreadsheet's
// 1.23457E+11 for an id.
func lostDigits(written, number tuple.Value) bool {
	return number.Kind == tuple.Float && (math.Abs(number.Float()) >= 1<<53 ||
		bytes.Contains(written.Bytes, []byte("E+")) && bytes.ContainsAny(written.Bytes, ".,"))
}

func (d *Decoder) toNumber(slot int, v tuple.Value) (tuple.Value, error) {
	kind, room := d.slots[slot].kind, &d.scratch[slot]
	number, ok := v, isNumeric(v.Kind)
	if v.Kind == tuple.String {
		text := v.Bytes
		// A table's cells have been respelled already if the mark is a comma.
		if mark := d.input.Decimal; mark == "." || mark == "," && !d.tabular() {
			text = withDecimalPoint(text, mark[0], true, &d.spare)
		}
		if number, ok = tuple.ParseNumber(text); !ok {
			var err error
			if number, err = d.parseAmount(slot, string(v.Bytes)); err != nil {
				return v, fmt.Errorf("%s %w", shown(v), err)
			}
		}
	} else if !ok {
		return v, fmt.Errorf("%s %w", shown(v), errNoNumber)
	}
	switch {
	case kind == tuple.Int && lostDigits(v, number):
		return v, fmt.Errorf("%s has lost digits; export the column as text or as whole numbers, or declare it as float", shown(v))
	case kind == tuple.Int:
		if number = tuple.Canonical(number); number.Kind != tuple.Int {
			return v, fmt.Errorf("%s is not a whole number of 64 bits; declare it as decimal under fields", shown(v))
		}
		return number, nil
	case kind == tuple.Decimal && number.Kind != tuple.Float:
		*room = tuple.AppendText((*room)[:0], number)
		return tuple.Value{Kind: tuple.Decimal, Bytes: *room}, nil
	}
	f, ok := tuple.AsFloat(number)
	if !ok || math.IsInf(f, 0) || math.IsNaN(f) {
		return v, fmt.Errorf("%s is out of range", shown(v))
	}
	if kind == tuple.Float {
		return tuple.OfFloat(f), nil
	}
	*room = strconv.AppendFloat((*room)[:0], f, 'f', -1, 64)
	return tuple.Value{Kind: tuple.Decimal, Bytes: *room}, nil
}

// withDecimalPoint respells a number that has the given decimal mark, and maybe the other mark or spaces between
// groups of three digits. Any other text is returned as it is; so is a whole number, unless the mark is certain.
func withDecimalPoint(text []byte, mark byte, certain bool, room *[]byte) []byte {
	whole, fraction, marked := bytes.Cut(bytes.TrimSpace(text), []byte{mark})
	if marked && skipDigits(fraction, 0) != len(fraction) || !marked && !certain {
		return text
	}
	start := 0
	if at(whole, 0) == '-' || at(whole, 0) == '+' {
		start = 1
	}
	end := skipDigits(whole, start)
	if end < 0 || end < len(whole) && (end-start > 3 || whole[start] == '0') {
		return text
	}
	for i := end; i < len(whole); i += 4 {
		if c := whole[i]; c != '.' && c != ',' && c != ' ' || c != whole[end] || skipDigits(whole, i+1) != i+4 {
			return text
		}
	}
	out := append((*room)[:0], whole[:end]...)
	for i := end; i < len(whole); i += 4 {
		out = append(out, whole[i+1:i+4]...)
	}
	if marked {
		out = append(append(out, '.'), fraction...)
	}
	*room = out
	return out
}

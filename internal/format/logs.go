package format

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

func (d *Decoder) parsePattern(text []byte) error {
	match := d.pattern.FindSubmatchIndex(text)
	if match == nil {
		return errors.New("the text does not match the pattern")
	}
	for group, name := range d.pattern.SubexpNames() {
		if slot, used := d.slotOf[name]; used && match[2*group] >= 0 {
			d.cells[slot] = tuple.OfText(text[match[2*group]:match[2*group+1]])
		}
	}
	return nil
}

// closingQuote is the position of the quote that closes the one that text starts with, or -1.
func closingQuote(text []byte) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '"':
			return i
		case '\\':
			i++
		}
	}
	return -1
}

func (d *Decoder) parseLogfmt(text []byte) error {
	pairs := 0
	d.begin()
	for i := skipSpace(text, 0); i < len(text); i = skipSpace(text, i) {
		start := i
		for at(text, i) > ' ' && text[i] != '=' && text[i] != '"' {
			i++
		}
		name := text[start:i]
		if len(name) == 0 {
			return fmt.Errorf("the text is not logfmt: a name is expected at byte %d", i+1)
		}
		slot, v := d.slot(name), tuple.OfText(bareName)
		if at(text, i) == '=' {
			pairs, i = pairs+1, i+1
			if start = i; at(text, i) == '"' {
				if i, _ = skipString(text, i+1); i < 0 {
					return fmt.Errorf("the quoted value of %s is not closed, or has a broken escape", name)
				}
				v = ValueOf(text[start:i], d.room(slot))
			} else {
				for at(text, i) > ' ' {
					i++
				}
				if v = tuple.OfText(text[start:i]); i == start {
					v = tuple.Value{}
				}
			}
		}
		d.put(name, slot, v)
	}
	if pairs == 0 {
		return errors.New("the text is not logfmt: it has no name=value")
	}
	d.finish()
	return nil
}

// bareName is the value of a logfmt name that stands alone.
var bareName = []byte("true")

var (
	combinedFields = []string{
		"client", "ident", "user", "time", "request", "method", "path", "protocol", "status", "bytes", "referer", "agent",
	}
	combinedKinds = map[string]tuple.Kind{"time": tuple.Time, "status": tuple.Int, "bytes": tuple.Int}
	// combinedParts gives each part of a line its name, and the byte that opens it if one does.
	combinedParts = [...]struct {
		name   string
		opener byte
	}{
		{"client", 0}, {"ident", 0}, {"user", 0}, {"time", '['}, {"request", '"'},
		{"status", 0}, {"bytes", 0}, {"referer", '"'}, {"agent", '"'},
	}
)

// parseCombined reads the access log of Apache and nginx. Whatever follows the agent is ignored.
func (d *Decoder) parseCombined(rest []byte) error {
	var parts [len(combinedParts)][]byte
	for i, part := range combinedParts {
		end := -1
		switch {
		case part.opener == 0:
			end = bytes.IndexByte(rest, ' ')
		case at(rest, 0) != part.opener:
		case part.opener == '[':
			end = bytes.IndexByte(rest, ']')
		default:
			end = closingQuote(rest)
		}
		if end <= 0 {
			return fmt.Errorf("the text is not a combined log line: its %s is missing or cut short", part.name)
		}
		if parts[i] = rest[:end]; part.opener != 0 {
			parts[i] = rest[1:end]
		}
		rest = bytes.TrimPrefix(rest[end+1:], []byte(" "))
	}
	var values [12]tuple.Value
	method, target, _ := bytes.Cut(parts[4], []byte(" "))
	var protocol []byte
	if i := bytes.LastIndex(target, []byte(" HTTP/")); i >= 0 {
		target, protocol = target[:i], target[i+1:]
	}
	texts := [...][]byte{
		parts[0], parts[1], parts[2], parts[3], parts[4], method, target, protocol, parts[5], parts[6], parts[7], parts[8],
	}
	for i, text := range texts {
		if len(text) > 0 && string(text) != "-" {
			values[i] = tuple.OfText(text)
		}
	}
	moment, err := d.times.readSpelled(parts[3])
	if err != nil {
		return fmt.Errorf("the text is not a combined log line: its time is %s", shown(values[3]))
	}
	values[3] = tuple.OfTime(moment)
	for i := 8; i <= 9; i++ {
		if number, _ := tuple.ParseNumber(texts[i]); number.Kind == tuple.Int {
			values[i] = number
		} else if values[i].Kind != tuple.Null {
			return fmt.Errorf("the text is not a combined log line: its %s is %s", combinedFields[i], shown(values[i]))
		}
	}
	for i, name := range combinedFields {
		if slot, used := d.slotOf[name]; used {
			d.cells[slot] = values[i]
		}
	}
	return nil
}

package format

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// closingQuote is the position of the quote that closes the one that text starts with, or -1.
func closingQuote(text []byte) int {
	for i := 1; ; i++ {
		next := bytes.IndexByte(text[i:], '"')
		if next < 0 {
			return -1
		}
		i += next
		backslashes := 0
		for text[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i
		}
	}
}

func (d *Decoder) parseLogfmt(text []byte) error {
	pairs, fields := 0, 0
	d.begin()
	for i := skipSpace(text, 0); i < len(text); i = skipSpace(text, i) {
		if fields++; fields > MaxFields {
			return errManyFields
		}
		start := i
		for at(text, i) > ' ' && text[i] != '=' && text[i] != '"' {
			i++
		}
		name := text[start:i]
		if len(name) == 0 {
			return fmt.Errorf("the text is not logfmt: a name is expected at byte %d", i+1)
		}
		slot, value := d.slotOfNth(fields-1, name), bareName
		if at(text, i) == '=' {
			pairs, i = pairs+1, i+1
			if start = i; at(text, i) == '"' {
				if i, _ = skipString(text, i+1); i < 0 {
					return fmt.Errorf("the quoted value of %s is not closed, or has a broken escape", name)
				}
				value = ValueOf(text[start:i], d.room(slot)).Bytes
			} else {
				for at(text, i) > ' ' {
					i++
				}
				if value = text[start:i]; i == start {
					d.put(name, slot, tuple.Blank())
					continue
				}
			}
		}
		if len(d.input.Missing) == 0 {
			d.putText(name, slot, value)
		} else {
			d.put(name, slot, tuple.OfText(value))
		}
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
	for i := range combinedParts {
		part, end := &combinedParts[i], -1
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
		if rest = rest[end+1:]; at(rest, 0) == ' ' {
			rest = rest[1:]
		}
	}
	method, target, _ := bytes.Cut(parts[4], []byte(" "))
	var protocol []byte
	for i := bytes.LastIndexByte(target, ' '); i >= 0; i = bytes.LastIndexByte(target[:i], ' ') {
		if bytes.HasPrefix(target[i+1:], []byte("HTTP/")) {
			target, protocol = target[:i], target[i+1:]
			break
		}
	}
	texts := [...][]byte{
		parts[0], parts[1], parts[2], parts[3], parts[4], method, target, protocol, parts[5], parts[6], parts[7], parts[8],
	}
	for i, slot := range d.slotAt {
		if text := texts[i]; slot >= 0 && !isDash(text) {
			d.cells[slot] = tuple.OfText(text)
		}
	}
	const timeField, statusField, bytesField = 3, 8, 9
	moment, err := d.times.readSpelled(texts[timeField])
	if err != nil {
		return notCombined(timeField, texts[timeField])
	}
	if slot := d.slotAt[timeField]; slot >= 0 {
		d.cells[slot] = tuple.OfTime(moment)
	}
	for i := statusField; i <= bytesField; i++ {
		number, _ := tuple.ParseNumber(texts[i])
		if number.Kind != tuple.Int && !isDash(texts[i]) {
			return notCombined(i, texts[i])
		}
		if slot := d.slotAt[i]; slot >= 0 {
			d.cells[slot] = number
		}
	}
	return nil
}

// isDash reports whether a part of a combined log line stands for no value.
func isDash(text []byte) bool { return len(text) == 0 || string(text) == "-" }

func notCombined(field int, text []byte) error {
	return fmt.Errorf("the text is not a combined log line: its %s is %s", combinedFields[field], shown(tuple.OfText(text)))
}

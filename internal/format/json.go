package format

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

func (d *Decoder) parseJSON(s []byte) error {
	first := skipSpace(s, 0)
	if first == len(s) {
		return errBlank
	}
	if s[first] != '{' {
		// Files that were joined end to end each bring their byte order mark.
		if bytes.HasPrefix(s, byteOrderMark) && at(s, len(byteOrderMark)) == '{' {
			return d.parseJSON(s[len(byteOrderMark):])
		}
		return errors.New("the line is not a JSON object; the json format is one whole object a line, " +
			"which `jq -c '.[]'` makes of an array")
	}
	i, m := first, &d.members.start
	for n := 0; ; n++ {
		// A known order is never as long as MaxFields.
		if next := m.next[0]; next.leads(s, i) && (len(next.lead) <= 16 || bytes.HasPrefix(s[i:], next.lead)) {
			i, m = i+len(next.lead), next
		} else if end := skipSpace(s, i+1-min(n, 1)); at(s, end) == '}' {
			i = end + 1
			break
		} else if n >= MaxFields {
			return errManyFields
		} else if i, m = d.findMember(s, i, m); i < 0 {
			return brokenJSON(s, ^i)
		}
		// Plain text and plain numbers are read here, in one pass.
		start, slot := i, m.slot
		if c := at(s, i); c == '"' {
			if i = plainEnd(s, i+1); at(s, i) == '"' {
				d.setBytes(slot, tuple.String, s[start+1:i])
				i++
				continue
			}
		} else if c-'1' < 9 {
			var whole uint64
			if i, whole = readDigits(s, i); at(s, i) == '.' {
				if i = skipDigits(s, i+1); i >= 0 && at(s, i)|0x20 != 'e' {
					d.setBytes(slot, tuple.Decimal, s[start:i])
					continue
				}
			} else if at(s, i)|0x20 != 'e' && i-start <= safeDigits {
				if slot >= 0 {
					d.cells[slot].Kind, d.cells[slot].Word = tuple.Int, whole
				}
				continue
			}
		}
		start = skipSpace(s, start)
		if i = skipValue(s, start, 1); i < 0 {
			return brokenJSON(s, ^i)
		}
		if slot >= 0 {
			d.cells[slot] = ValueOf(s[start:i], &d.scratch[slot])
		}
	}
	if end := skipSpace(s, i); end < len(s) {
		return brokenJSON(s, end)
	}
	if !d.isUTF8(s) {
		return errNotUTF8
	}
	if d.record >= 0 {
		d.keepJSON(s[first:i])
	}
	return nil
}

// keepJSON makes the Record column, which is on one line.
func (d *Decoder) keepJSON(object []byte) {
	if bytes.IndexByte(object, '\n') >= 0 {
		object = bytes.ReplaceAll(object, []byte("\n"), []byte(" "))
	}
	if d.whole = object; len(d.input.Missing) == 0 {
		return
	}
	d.begin()
	m := MembersOf(object)
	for m.Next() {
		if d.isMissing(ValueOf(m.Raw, &d.spare)) {
			d.built = appendMember(d.built, m.Name, tuple.Value{})
		} else {
			d.built = append(append(d.built, m.Text...), ',')
		}
	}
	d.finish()
}

func brokenJSON(s []byte, i int) error {
	if i >= len(s) {
		return errors.New("the JSON is cut short; the json format is one whole object a line")
	}
	if count := func(b byte) int { return bytes.Count(s[:i], []byte{b}) }; (s[i] == '[' || s[i] == '{') &&
		count('[')+count('{')-count(']')-count('}') >= maxDepth {
		return errDeep
	}
	return fmt.Errorf("the JSON is broken at byte %d, near %q", i+1, s[max(0, i-12):min(len(s), i+12)])
}

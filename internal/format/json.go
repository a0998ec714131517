package format

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// knownMember is what led up to one of the previous record's values, such as `,"name":`. Records nearly always
// repeat their names in order, so one comparison replaces scanning a name and looking it up.
type knownMember struct {
	lead []byte
	slot int
}

const maxKnownMembers = 256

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
	i := first
	for n := 0; ; n++ {
		var slot int
		if n < len(d.members) && bytes.HasPrefix(s[i:], d.members[n].lead) {
			i, slot = skipSpace(s, i+len(d.members[n].lead)), d.members[n].slot
		} else if next := skipSpace(s, i+1-min(n, 1)); at(s, next) == '}' {
			i = next + 1
			break
		} else if n >= MaxFields {
			return errManyFields
		} else if i, slot = d.learnMember(s, i, n); i < 0 {
			return brokenJSON(s, ^i)
		}
		start := i
		switch c := at(s, i); {
		case c == '"':
			var escaped bool
			if i, escaped = skipString(s, i+1); slot >= 0 && i >= 0 && !escaped {
				d.cells[slot].Kind, d.cells[slot].Bytes = tuple.String, s[start+1:i-1]
				continue
			}
		case c-'1' < 9:
			var whole uint64
			for ; uint(i) < uint(len(s)) && s[i]-'0' <= 9; i++ {
				whole = whole*10 + uint64(s[i]-'0')
			}
			if next := at(s, i); next == '.' || next|0x20 == 'e' || i-start > 18 {
				i = skipNumber(s, start)
			} else if slot >= 0 {
				d.cells[slot].Kind, d.cells[slot].Word = tuple.Int, whole
				continue
			}
		default:
			i = skipValue(s, i, 1)
		}
		if i < 0 {
			return brokenJSON(s, ^i)
		}
		if slot >= 0 {
			d.cells[slot] = ValueOf(s[start:i], &d.scratch[slot])
		}
	}
	if end := skipSpace(s, i); end < len(s) {
		return brokenJSON(s, end)
	}
	if !utf8.Valid(s) {
		return errNotUTF8
	}
	if d.record >= 0 {
		d.keepJSON(s[first:i])
	}
	return nil
}

// learnMember reads up to the value of a record's nth member.
func (d *Decoder) learnMember(s []byte, from, n int) (value, slot int) {
	i := skipSpace(s, from)
	if n > 0 && at(s, i) != ',' {
		return ^i, -1
	}
	name, escaped, value := skipName(s, skipSpace(s, i+1))
	if value < 0 {
		return value, -1
	}
	if escaped {
		d.spare = appendUnescaped(d.spare[:0], name)
		name = d.spare
	}
	slot = d.slot(name)
	if n < maxKnownMembers {
		if n == len(d.members) {
			d.members = append(d.members, knownMember{})
		}
		d.members[n] = knownMember{append(d.members[n].lead[:0], s[from:value]...), slot}
	}
	return value, slot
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

package format

import "github.com/thalweg-io/thalweg/internal/tuple"

// Elements calls visit with each element of a JSON array, and reports false if v is not an array.
// An element's bytes last until the next call; scratch is memory to reuse.
func Elements(v tuple.Value, scratch *[]byte, visit func(tuple.Value)) bool {
	s := v.Bytes
	if v.Kind != tuple.JSON || at(s, 0) != '[' {
		return false
	}
	for i := 0; at(s, i) == '[' || at(s, i) == ','; {
		start := skipSpace(s, i+1)
		if i = skipValue(s, start, 0); i < 0 {
			break
		}
		visit(ValueOf(s[start:i], scratch))
		i = skipSpace(s, i)
	}
	return true
}

// Members walks a JSON object: `m := MembersOf(record)`, and then `for m.Next() { ... }`.
// Declared in the loop's head, it would be copied for each member.
type Members struct {
	// Name is unescaped, Raw is the value as JSON (see ValueOf), and Text is the whole of `"name":value`.
	Name, Raw, Text []byte

	rest []byte
}

// MembersOf starts a walk. Whatever is not an object has no members.
func MembersOf(object []byte) Members {
	if at(object, 0) != '{' {
		return Members{}
	}
	return Members{rest: object}
}

// Next moves to the next member, if there is one.
func (m *Members) Next() bool {
	s := m.rest
	if at(s, 0) != '{' && at(s, 0) != ',' {
		return false
	}
	start := skipSpace(s, 1)
	name, escaped, value := skipName(s, start)
	if value < 0 {
		return false
	}
	end := skipValue(s, value, 0)
	if end < 0 {
		return false
	}
	if escaped {
		name = appendUnescaped(nil, name)
	}
	m.Name, m.Raw, m.Text, m.rest = name, s[value:end], s[start:end], s[skipSpace(s, end):]
	return true
}

// Member is the JSON text of an object's member, or nil. Of two with one name, the last counts.
func Member(object []byte, name string) (raw []byte) {
	m := MembersOf(object)
	for m.Next() {
		if string(m.Name) == name {
			raw = m.Raw
		}
	}
	return raw
}

// AppendDropped adds a record without the named members.
func AppendDropped(dst, record []byte, names []string) []byte {
	dst = append(dst, '{')
	m := MembersOf(record)
	for m.Next() {
		if indexOf(names, m.Name) < 0 {
			dst = append(append(dst, m.Text...), ',')
		}
	}
	return closeWith(dst, '}')
}

// Merger merges records, in time that grows only with their length.
type Merger struct {
	names Names
	texts [][]byte
}

// Append adds the record base, with the members of over replacing or following its own.
func (r *Merger) Append(dst, base, over []byte) []byte {
	r.names.Reset()
	r.texts = r.texts[:0]
	for _, record := range [...][]byte{base, over} {
		m := MembersOf(record)
		for m.Next() {
			if i := r.names.Index(m.Name); i >= 0 {
				r.texts[i] = m.Text
			} else {
				r.names.Add(m.Name)
				r.texts = append(r.texts, m.Text)
			}
		}
	}
	dst = append(dst, '{')
	for _, text := range r.texts {
		dst = append(append(dst, text...), ',')
	}
	return closeWith(dst, '}')
}

func indexOf(names []string, name []byte) int {
	for i := range names {
		if names[i] == string(name) {
			return i
		}
	}
	return -1
}

// closeWith ends an object or an array whose items were each followed by a comma.
func closeWith(dst []byte, closer byte) []byte {
	if dst[len(dst)-1] == ',' {
		dst = dst[:len(dst)-1]
	}
	return append(dst, closer)
}

package pairing

import (
	"slices"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Merge says how to make one record of a pair, for inputs whose fields are known only once they are read.
type Merge struct {
	// Shared names the key's fields that have one name on both sides, and so appear once.
	Shared []string
	// Prefix goes before the name of a right field that the left has too.
	Prefix string
}

type merger struct {
	*Merge
	writers [2]*format.RowWriter
	out     tuple.Column

	left, right, name []byte
	// names holds those of the record so far.
	names format.Names
}

func newMerger(d *Definition) *merger {
	m := &merger{Merge: d.Merge}
	for i, side := range d.Sides {
		m.writers[i] = format.NewRowWriter(side.Schema[:side.Carried])
	}
	return m
}

func (m *merger) records(halves [2]*tuple.Batch) *tuple.Column {
	m.out.Reset()
	for row := range halves[Left].Len {
		m.left = m.writers[Left].Append(m.left[:0], halves[Left], row)
		m.right = m.writers[Right].Append(m.right[:0], halves[Right], row)
		start := len(m.out.Data)
		m.out.Data = m.appendMerged(m.out.Data)
		m.out.AppendWord(tuple.JSON, tuple.Span(start, len(m.out.Data)-start))
	}
	return &m.out
}

func (m *merger) appendMerged(dst []byte) []byte {
	m.names.Reset()
	dst = append(dst, '{')
	member := format.MembersOf(m.left)
	for member.Next() {
		m.names.Add(member.Name)
		dst = append(append(dst, member.Text...), ',')
	}
	member = format.MembersOf(m.right)
	for member.Next() {
		if slices.ContainsFunc(m.Shared, func(shared string) bool { return shared == string(member.Name) }) {
			continue
		}
		for m.name = append(m.name[:0], member.Name...); m.names.Index(m.name) >= 0; {
			m.name = append(m.name, m.Prefix...)
			copy(m.name[len(m.Prefix):], m.name)
			copy(m.name, m.Prefix)
		}
		m.names.Add(m.name)
		dst = append(append(append(format.AppendJSON(dst, tuple.OfText(m.name)), ':'), member.Raw...), ',')
	}
	if m.names.Len() > 0 {
		dst = dst[:len(dst)-1]
	}
	return append(dst, '}')
}

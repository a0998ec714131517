package format

import (
	"bytes"
	"slices"
	"unicode/utf8"
)

// knownMember is what has led up to a value in earlier JSON records, such as `,"name":`. Records nearly always
// repeat their names in order, so one comparison replaces scanning a name and looking it up.
type knownMember struct {
	// head and tail are the first and the last word of lead. They are one, under mask, if it is shorter than a word.
	head, tail, mask uint64
	tailAt           int
	slot             int
	// next holds the members that have followed this one, the latest first, for inputs with several kinds of record.
	next [4]*knownMember
	lead []byte
}

// knownMembers is a tree of the orders in which members have come. Once it is full it starts afresh in the same memory.
type knownMembers struct {
	start knownMember
	all   []*knownMember
	used  int
}

const (
	maxKnownMembers = 1024
	maxKnownLead    = 256
)

// noMember leads nowhere, as nothing under its mask is its head.
var noMember = &knownMember{head: 1}

var noMembers = [4]*knownMember{noMember, noMember, noMember, noMember}

func (k *knownMembers) forget() { k.start.next, k.used = noMembers, 0 }

// leads compares the ends of the lead, which is all of it up to 16 bytes, with what s has at i.
func (m *knownMember) leads(s []byte, i int) bool {
	end := i + m.tailAt + 8
	return end <= len(s) && m.hasEnds(wordAt(s, i), wordAt(s, end-8))
}

func (m *knownMember) hasEnds(head, tail uint64) bool {
	return head&m.mask == m.head && tail&m.mask == m.tail
}

// follower is the known member that s has at i after this one, or nil.
func (m *knownMember) follower(s []byte, i int) *knownMember {
	for _, next := range &m.next {
		if next != noMember && bytes.HasPrefix(s[i:], next.lead) {
			return next
		}
	}
	return nil
}

// findMember reads up to the value of the member that follows another.
func (d *Decoder) findMember(s []byte, from int, before *knownMember) (value int, m *knownMember) {
	if m = before.follower(s, from); m != nil {
		before.promote(m, slices.Index(before.next[:], m))
		return from + len(m.lead), m
	}
	i := skipSpace(s, from)
	if before != &d.members.start && at(s, i) != ',' {
		return ^i, nil
	}
	name, escaped, value := skipName(s, skipSpace(s, i+1))
	if value < 0 {
		return value, nil
	}
	if escaped {
		d.spare = appendUnescaped(d.spare[:0], name)
		name = d.spare
	}
	return value, d.members.add(before, s[from:value], d.slot(name))
}

func (m *knownMember) promote(next *knownMember, from int) {
	for ; from > 0; from-- {
		m.next[from] = m.next[from-1]
	}
	m.next[0] = next
}

func (k *knownMembers) add(before *knownMember, lead []byte, slot int) *knownMember {
	full := k.used == maxKnownMembers
	if full {
		k.forget()
	}
	if k.used == len(k.all) {
		k.all = append(k.all, new(knownMember))
	}
	m := k.all[k.used]
	k.used++
	// A run takes a known lead to be UTF-8.
	if m.slot, m.next = slot, noMembers; full || len(lead) > maxKnownLead || !utf8.Valid(lead) {
		return m
	}
	m.lead, m.tailAt, m.mask = append(m.lead[:0], lead...), max(0, len(lead)-8), 1<<(8*len(lead))-1
	if len(lead) < 8 {
		m.head = lastBytes(lead, 0)
		m.tail = m.head
	} else {
		m.head, m.tail = wordAt(lead, 0), wordAt(lead, m.tailAt)
	}
	before.promote(m, len(before.next)-1)
	return m
}

// knownName is a name of the previous record of logfmt or MessagePack.
type knownName struct {
	name []byte
	slot int
}

// slotOfNth looks up a record's nth name only if it differs from that of the record before.
func (d *Decoder) slotOfNth(n int, name []byte) int {
	if n >= maxKnownMembers || len(name) > maxKnownLead {
		return d.slot(name)
	}
	for n >= len(d.names) {
		d.names = append(d.names, knownName{})
	}
	known := &d.names[n]
	if !bytes.Equal(known.name, name) {
		known.name, known.slot = append(known.name[:0], name...), d.slot(name)
	}
	return known.slot
}

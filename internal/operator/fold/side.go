package fold

import (
	"encoding/binary"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// side reaches the entries that one cell keeps in the side table.
// Their keys are the cell's offset, the group's key, a tag and a name.
type side struct {
	at  int
	key []byte
}

const (
	tagOverflow byte = iota
	tagMember
	tagPosition
	tagPage
)

func (s *side) name(g *Group, tag byte, name []byte) (hash uint64, key []byte) {
	key = binary.AppendUvarint(binary.AppendUvarint(s.key[:0], uint64(s.at)), uint64(len(g.Key)))
	s.key = append(append(append(key, g.Key...), tag), name...)
	return tuple.Hash(s.key), s.key
}

func (s *side) get(g *Group, tag byte, name []byte) []byte {
	return g.Shard.Table(SideOf(g.Table)).Get(s.name(g, tag, name))
}

func (s *side) put(g *Group, tag byte, name, value []byte) {
	hash, key := s.name(g, tag, name)
	g.Shard.Table(SideOf(g.Table)).Put(hash, key, value)
}

func (s *side) update(g *Group, tag byte, name []byte, size int) (value []byte, created bool) {
	hash, key := s.name(g, tag, name)
	return g.Shard.Table(SideOf(g.Table)).Update(hash, key, size)
}

func (s *side) remove(g *Group, tag byte, name []byte) {
	g.Shard.Table(SideOf(g.Table)).Delete(s.name(g, tag, name))
}

// list is a set whose members are also stored by position, so that one group's can be read without a scan.
// Its cell is their number.
type list struct {
	side
	member []byte
}

func (l *list) len(g *Group) uint64 { return le.Uint64(g.Cells[l.at:]) }

func (l *list) members(g *Group) int { return int(l.len(g)) }

// enlist gives a position to a member that was just stored.
func (l *list) enlist(g *Group, member []byte) {
	var position [binary.MaxVarintLen64]byte
	l.put(g, tagPosition, binary.AppendUvarint(position[:0], l.len(g)), member)
	le.PutUint64(g.Cells[l.at:], l.len(g)+1)
}

func (l *list) nth(g *Group, n uint64) []byte {
	var position [binary.MaxVarintLen64]byte
	return l.get(g, tagPosition, binary.AppendUvarint(position[:0], n))
}

func (l *list) erase(g *Group) {
	var position [binary.MaxVarintLen64]byte
	for n := range l.len(g) {
		l.remove(g, tagMember, l.nth(g, n))
		l.remove(g, tagPosition, binary.AppendUvarint(position[:0], n))
	}
}

package state

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// Chunk takes one shard from Parent to Point. If Parent is zero it is a base, and holds the whole shard.
// Its Data must not be changed, since a shard that cut or applied it may share that memory.
type Chunk struct {
	Shard         cluster.ShardID
	Point, Parent cluster.Point
	Data          []byte
}

// IsBase reports whether the chunk needs no earlier one.
func (c Chunk) IsBase() bool { return c.Parent == cluster.Point{} }

// A chunk's data is this version, the watermark, and then for each table that changed its id and a length:
// that many bytes of entries follow, or none, which drops the table.
const deltaVersion = 1

// headRoom is enough for the head of a chunk's data, or for that of a table in it.
const headRoom = 3 * binary.MaxVarintLen64

// Errors of Apply. After ErrBadDelta, as after ErrNoParent, the shard is as it was.
var (
	ErrNoParent = errors.New("the shard is not at the delta's parent")
	ErrBadDelta = errors.New("a delta is damaged")
)

// Cut ends an epoch, and returns what changed in it. An epoch starts only once the one before has committed,
// so this also commits the previous cut.
func (s *Shard) Cut(id cluster.ShardID, point cluster.Point) Chunk {
	s.Commit(s.cut.point)
	size := headRoom * (1 + len(s.dropped))
	for _, t := range s.tables {
		if changed := len(t.log) - t.cut; changed > 0 {
			size += headRoom + changed
		}
	}
	data := appendHead(make([]byte, 0, size), s.Watermark)
	for _, t := range s.dropped {
		data = appendTable(data, t.ID, nil)
	}
	for _, t := range s.tables {
		if len(t.log) > t.cut {
			data = appendTable(data, t.ID, t.log[t.cut:])
			if t.cut == 0 && t.garbage == 0 && isBlob(t.Len(), len(t.log)) {
				t.log = slices.Clip(data[len(data)-len(t.log):])
			}
		}
	}
	chunk := Chunk{Shard: id, Point: point, Parent: s.cut.point, Data: data}
	s.markCut(point)
	return chunk
}

func (s *Shard) markCut(point cluster.Point) {
	for _, t := range s.tables {
		t.cut = len(t.log)
	}
	s.cut = mark{point, s.Watermark}
	s.droppedBeforeCut, s.dropped = s.dropped, nil
}

// Apply takes the shard to a chunk's point, first undoing whatever came after the chunk's parent.
func (s *Shard) Apply(c Chunk) error { return s.apply(c, true) }

func (s *Shard) apply(c Chunk, share bool) error {
	watermark, changes, err := parseDelta(c.Data)
	if err != nil {
		return err
	}
	if c.IsBase() {
		spare := s.spare
		*s = *NewShard()
		s.spare = spare
	} else if !s.Rewind(c.Parent) {
		return ErrNoParent
	}
	s.Commit(c.Parent)
	s.change(watermark, changes, share)
	s.markCut(c.Point)
	return nil
}

// Import returns a shard that holds a base as if it had just been written, so that its first cut is a base too.
func Import(base []byte) (*Shard, error) {
	watermark, changes, err := parseDelta(base)
	if err != nil {
		return nil, err
	}
	s := NewShard()
	s.change(watermark, changes, false)
	return s, nil
}

type tableChange struct {
	id      TableID
	entries []byte
	count   int
}

// change may share the entries' memory only if the shard is cut before it is next written.
func (s *Shard) change(watermark int64, changes []tableChange, share bool) {
	s.Watermark = watermark
	for _, c := range changes {
		if len(c.entries) == 0 {
			s.Drop(c.id)
			continue
		}
		t := s.Table(c.id)
		if t.Len() == 0 && !t.index.fits(c.count) {
			t.index.resize(c.count)
		}
		if share && len(t.log) == 0 && isBlob(c.count, len(c.entries)) {
			t.log = slices.Clip(c.entries)
			t.linkFrom(0)
		} else {
			t.replay(c.entries)
		}
	}
}

func appendHead(data []byte, watermark int64) []byte {
	return binary.AppendVarint(append(data, deltaVersion), watermark)
}

func appendTable(data []byte, id TableID, entries []byte) []byte {
	data = binary.AppendVarint(binary.AppendUvarint(data, uint64(id.Part)), id.Time)
	return AppendLarge(binary.AppendUvarint(data, uint64(len(entries))), entries)
}

func parseDelta(data []byte) (watermark int64, changes []tableChange, err error) {
	if len(data) == 0 || data[0] == 0 {
		return 0, nil, ErrBadDelta
	}
	if data[0] > deltaVersion {
		return 0, nil, fmt.Errorf("state has format %d, and this release reads format %d; run a newer release",
			data[0], deltaVersion)
	}
	r := deltaReader{rest: data[1:]}
	watermark = r.signed()
	for len(r.rest) > 0 {
		c := tableChange{id: TableID{Part: uint16(r.unsigned()), Time: r.signed()}}
		c.entries = r.take(r.unsigned())
		entries := deltaReader{rest: c.entries}
		for ; len(entries.rest) > 0; c.count++ {
			keyLen, stored := entries.unsigned(), entries.unsigned()
			entries.take(keyLen)
			entries.take(max(stored, 1) - 1)
		}
		r.damaged = r.damaged || entries.damaged
		changes = append(changes, c)
	}
	if r.damaged {
		return 0, nil, ErrBadDelta
	}
	return watermark, changes, nil
}

// deltaReader reads until its input ends or turns out damaged, and yields zeros from then on.
type deltaReader struct {
	rest    []byte
	damaged bool
}

func (r *deltaReader) take(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.rest, r.damaged = nil, true
		return nil
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *deltaReader) unsigned() uint64 {
	value, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.rest, r.damaged = nil, true
		return 0
	}
	r.rest = r.rest[n:]
	return value
}

func (r *deltaReader) signed() int64 {
	zigzag := r.unsigned()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

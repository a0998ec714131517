package state

import (
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Shard is a slice of one vertex's state. The same type serves an owner, which writes and cuts it, and a standby,
// which applies the owner's deltas. Either can go back to its last cut or to its last commit.
// A shard has no lock: one goroutine at a time holds it.
type Shard struct {
	// Watermark is how far event time has come for this shard. It is cut and undone with the tables.
	Watermark int64

	tables []*Table
	recent *Table
	// spare is an empty table whose memory goes to the next that is made.
	spare *Table
	// Tables dropped since the last cut, and before it since the last commit, are kept to be brought back.
	dropped, droppedBeforeCut []*Table
	committed, cut            mark
}

type mark struct {
	point     cluster.Point
	watermark int64
}

// NewShard returns an empty shard.
func NewShard() *Shard {
	start := mark{watermark: tuple.StartOfTime}
	return &Shard{Watermark: tuple.StartOfTime, committed: start, cut: start}
}

// search is written out because rows out of time order each come here, and a comparison by callback doubles the cost.
func (s *Shard) search(id TableID) (int, bool) {
	low, high := 0, len(s.tables)
	for low < high {
		middle := (low + high) >> 1
		if other := s.tables[middle].ID; other.Part < id.Part || other.Part == id.Part && other.Time < id.Time {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, low < len(s.tables) && s.tables[low].ID == id
}

// Table returns a table, and makes it if need be. The pointer is good until the table is dropped or the task ends.
func (s *Shard) Table(id TableID) *Table {
	if s.recent == nil || s.recent.ID != id {
		s.open(id)
	}
	return s.recent
}

func (s *Shard) open(id TableID) {
	i, found := s.search(id)
	if !found {
		t := &Table{ID: id}
		if s.spare != nil && s.spare.ID.Part == id.Part {
			t.log, t.index, s.spare = s.spare.log, s.spare.index, nil
		}
		if i > 0 && s.tables[i-1].ID.Part == id.Part {
			t.likelyBytes, t.index.likely = s.tables[i-1].Bytes(), s.tables[i-1].Len()
		}
		s.tables = slices.Insert(s.tables, i, t)
	}
	s.recent = s.tables[i]
}

// Lookup returns a table, or nil if there is none.
func (s *Shard) Lookup(id TableID) *Table {
	if i, found := s.search(id); found {
		return s.tables[i]
	}
	return nil
}

// Tables returns one part's tables in the order of their Time. The slice is good until a table is made or dropped.
func (s *Shard) Tables(part uint16) []*Table {
	from, _ := s.search(TableID{part, tuple.StartOfTime})
	to, _ := s.search(TableID{part + 1, tuple.StartOfTime})
	return s.tables[from:to]
}

// Drop removes a whole table, at a cost that does not depend on its size.
func (s *Shard) Drop(id TableID) {
	i, found := s.search(id)
	if !found {
		return
	}
	if t := s.tables[i]; t.cut > 0 {
		s.dropped = append(s.dropped, t)
	}
	s.recent = nil
	if i > len(s.tables)/2 {
		s.tables = slices.Delete(s.tables, i, i+1)
		return
	}
	// Windows close oldest first, so close the gap from the front.
	copy(s.tables[1:], s.tables[:i])
	s.tables[0], s.tables = nil, s.tables[1:]
}

// Recycle drops a table of a shard that is never cut, and keeps its memory for the part's next table.
// Nothing that was read from it may be used afterwards.
func (s *Shard) Recycle(t *Table) {
	s.Drop(t.ID)
	t.Reset()
	s.spare = t
}

// Note returns a value that SetNote stored in part 0, or nil. Notes suit offsets and other small things.
func (s *Shard) Note(name string) []byte {
	if t := s.Lookup(TableID{}); t != nil {
		return t.Get(tuple.Hash([]byte(name)), []byte(name))
	}
	return nil
}

// SetNote stores a value under a name. Storing the same value again adds nothing to the delta.
func (s *Shard) SetNote(name string, value []byte) {
	if old := s.Note(name); old == nil || string(old) != string(value) {
		s.Table(TableID{}).Put(tuple.Hash([]byte(name)), []byte(name), value)
	}
}

// Point is the shard's last cut.
func (s *Shard) Point() cluster.Point { return s.cut.point }

// Points lists the points that the shard can be rewound to.
func (s *Shard) Points() []cluster.Point { return []cluster.Point{s.cut.point, s.committed.point} }

// Commit notes that a point is committed. It does nothing unless that is the shard's last cut.
func (s *Shard) Commit(point cluster.Point) {
	if point != s.cut.point || point == s.committed.point {
		return
	}
	s.committed, s.droppedBeforeCut = s.cut, nil
	for _, t := range s.tables {
		t.commit()
	}
	for _, t := range s.dropped {
		t.commit()
	}
}

// Tidy frees the memory of replaced entries and makes room for new ones, and reports whether either was due.
func (s *Shard) Tidy() (worked bool) {
	for _, t := range s.tables {
		worked = t.tidy() || worked
	}
	return worked
}

// Rewind undoes everything after a point, and reports false if that is neither the last cut nor the last commit.
func (s *Shard) Rewind(point cluster.Point) bool {
	toCommit := point != s.cut.point
	if toCommit && point != s.committed.point {
		return false
	}
	s.restore(s.dropped)
	if toCommit {
		s.restore(s.droppedBeforeCut)
		s.cut, s.droppedBeforeCut = s.committed, nil
	}
	s.tables = slices.DeleteFunc(s.tables, func(t *Table) bool {
		if toCommit {
			t.rewind(t.committed)
		} else {
			t.rewind(t.cut)
		}
		return len(t.log) == 0
	})
	s.Watermark, s.dropped, s.recent = s.cut.watermark, nil, nil
	return true
}

// restore brings dropped tables back, in place of any that were made under their ids since.
func (s *Shard) restore(dropped []*Table) {
	for _, t := range dropped {
		if i, found := s.search(t.ID); found {
			s.tables[i] = t
		} else {
			s.tables = slices.Insert(s.tables, i, t)
		}
	}
}

// Size is how much a shard holds, in bytes.
type Size struct {
	Memory int
	// Uncommitted is what a commit would let go of or make safe.
	Uncommitted int
}

// Size measures the shard, in time that follows its number of tables.
func (s *Shard) Size() (size Size) {
	for _, t := range s.tables {
		size.Memory += t.memory()
		size.Uncommitted += len(t.log) - t.committed
	}
	for _, dropped := range [][]*Table{s.dropped, s.droppedBeforeCut} {
		for _, t := range dropped {
			size.Memory += t.memory()
			size.Uncommitted += len(t.log)
		}
	}
	return size
}

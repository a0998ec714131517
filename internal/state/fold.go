package state

import "github.com/thalweg-io/thalweg/internal/cluster"

// Fold returns the shard at its last cut as one base, without its replaced entries.
// It gives up whatever was written since, and the means to undo the cut.
func (s *Shard) Fold(id cluster.ShardID) Chunk { return s.foldInto(nil, id) }

func (s *Shard) foldInto(spare []byte, id cluster.ShardID) Chunk {
	s.Rewind(s.cut.point)
	s.Commit(s.cut.point)
	size := headRoom
	for _, t := range s.tables {
		if t.garbage > 0 {
			t.compact()
		}
		size += headRoom + len(t.log)
	}
	data := appendHead(Reuse(spare, size), s.Watermark)
	for _, t := range s.tables {
		if len(t.log) > 0 {
			data = appendTable(data, t.ID, t.log)
		}
	}
	return Chunk{Shard: id, Point: s.cut.point, Data: data}
}

// Folder folds one shard's chain after another in the same memory. With fresh memory for each, folding a job's
// copies would leave the collector several times their size.
type Folder struct {
	shard Shard
	base  []byte
}

// Add takes the next chunk of a chain, which a base begins. It does not keep the chunk's data.
func (f *Folder) Add(c Chunk) error {
	if c.IsBase() {
		f.shard.recycleAll()
	}
	if err := f.shard.apply(c, false); err != nil {
		return err
	}
	// Tidying on the way keeps memory near the shard's size, however long the chain.
	f.shard.Commit(c.Point)
	f.shard.Tidy()
	return nil
}

// Base returns the chain as one chunk, whose data is good until the next call.
func (f *Folder) Base(id cluster.ShardID) Chunk {
	base := f.shard.foldInto(f.base, id)
	f.base = base.Data
	return base
}

// recycleAll keeps the memory of the largest table, for a shard that is about to be emptied.
func (s *Shard) recycleAll() {
	for _, t := range s.tables {
		if s.spare == nil || cap(t.log) > cap(s.spare.log) {
			s.spare = t
		}
	}
	if s.spare != nil {
		s.spare.Reset()
	}
}

package store

import (
	"fmt"
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/state"
)

// maxIdleBuffer bounds the memory that is kept from one write to the next.
const maxIdleBuffer = 4 << 20

// batch gathers the chunks of every caller that arrives while the write before is under way.
type batch struct {
	chunks []state.Chunk
	done   bool
	err    error
}

// tail is the segment being appended to. It is made by the first write, so that a store opens on a full disk.
type tail struct {
	segment *segment
	backlog backlog
	// torn is set while the file may hold more than was synced.
	torn bool
}

// Append writes and syncs chunks, which may come in any order, twice, or before their parents.
// If it fails it adds none of them, and may be called again. It does not keep their data.
func (s *Store) Append(chunks ...state.Chunk) error {
	for _, c := range chunks {
		if !c.IsBase() && newestFirst(c.Point, c.Parent) >= 0 {
			return fmt.Errorf("store state: %v cannot follow %v", c.Point, c.Parent)
		}
	}
	s.mu.Lock()
	if s.waiting == nil {
		s.waiting = new(batch)
	}
	b := s.waiting
	for _, c := range chunks {
		if c.Point != (cluster.Point{}) {
			b.chunks = append(b.chunks, c)
		}
	}
	s.mu.Unlock()

	s.writing.Lock()
	defer s.writing.Unlock()
	if !b.done {
		s.mu.Lock()
		s.waiting = nil
		s.mu.Unlock()
		b.done, b.err = true, s.write(b.chunks)
	}
	if b.err != nil {
		return fmt.Errorf("store state: %w", b.err)
	}
	return nil
}

func (s *Store) write(chunks []state.Chunk) error {
	if s.closed.Load() {
		return ErrClosed
	}
	if len(chunks) == 0 {
		return nil
	}
	if err := s.prepareTail(); err != nil {
		return err
	}
	records, size, err := s.tail.write(chunks)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tail.segment.size += size
	s.schedule.wrote(size, len(records))
	for _, r := range records {
		// A copy that has just been fetched is as small as a fold would make it.
		if r.isBase() && r.point.Epoch > 1 && !s.shards[r.shard].holdsAny() {
			s.schedule.assumeFolded(r.size)
		}
		s.add(r)
	}
	return nil
}

func (s *Store) prepareTail() error {
	if s.tail.segment != nil {
		return s.tail.mend()
	}
	seg, err := createSegment(s.disk, s.next, "")
	if err != nil {
		return err
	}
	s.next++
	if err := s.disk.Sync(); err != nil {
		seg.unpin()
		_ = s.disk.Remove(seg.name()) // An empty file that stays does no harm.
		return err
	}
	s.tail.segment = seg
	s.mu.Lock()
	defer s.mu.Unlock()
	s.segments = append(s.segments, seg)
	return nil
}

func (t *tail) write(chunks []state.Chunk) (records []*record, size int64, err error) {
	room := 0
	for _, c := range chunks {
		if room += maxHead; len(c.Data) < largeChunk {
			room += len(c.Data)
		}
	}
	t.backlog.gathered = slices.Grow(t.backlog.gathered, room)
	records = make([]*record, len(chunks))
	for i, c := range chunks {
		records[i] = t.segment.encode(&t.backlog, c)
	}
	for _, part := range t.backlog.take() {
		if err == nil && len(part) > 0 {
			_, err = t.segment.file.WriteAt(part, t.segment.size+size)
			size += int64(len(part))
		}
	}
	if err == nil {
		err = t.segment.file.Sync()
	}
	if err != nil {
		t.torn = true
		_ = t.mend() // Tried again before anything else is written.
		return nil, 0, err
	}
	return records, size, nil
}

// mend cuts off a failed write. After a failed sync the kernel may still show the bytes though it will never
// write them, and the next Open would believe them.
func (t *tail) mend() error {
	if !t.torn {
		return nil
	}
	if err := t.segment.file.Truncate(t.segment.size); err != nil {
		return err
	}
	err := t.segment.file.Sync()
	t.torn = err != nil
	return err
}

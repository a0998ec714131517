package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/state"
)

// A fold rests after each large shard, to leave the cores to live traffic, but not so long that it falls behind.
const longestRest = 100 * time.Millisecond

// foldPiece is how much a fold writes between syncs, so that an Append never queues behind much of it.
const foldPiece = 4 << 20

// Fold is to be called after each commit, and returns at once unless folding is due and not yet under way.
// It replaces each shard's chain up to committed by one base, keeps every chunk of a later epoch, and drops the rest.
// A shard that does not reach committed keeps what it has. Appends and reads go on meanwhile.
func (s *Store) Fold(ctx context.Context, committed cluster.Point) error {
	if !s.folding.TryLock() {
		return nil
	}
	defer s.folding.Unlock()
	s.mu.Lock()
	due := s.schedule.commit()
	s.mu.Unlock()
	if !due {
		return nil
	}
	err := s.fold(ctx, committed)
	if err == nil {
		return nil
	}
	if ctx.Err() == nil {
		s.mu.Lock()
		s.schedule.failed()
		s.mu.Unlock()
	}
	return fmt.Errorf("fold stored state: %w", err)
}

// folding copies what is still needed from the sealed segments to a new one. That has a partial name until it is
// whole, and the sealed ones go only after that; any mix of them and the new one is a sound store.
type folding struct {
	store     *Store
	committed cluster.Point
	sealed    []*segment
	shards    map[cluster.ShardID]*history
	debt      int64

	loader  loader
	number  uint64
	out     *segment
	backlog backlog
	written map[cluster.ShardID][]*record
}

func (s *Store) fold(ctx context.Context, committed cluster.Point) error {
	f, err := s.seal(committed)
	if err != nil {
		return err
	}
	if f.out, err = createSegment(s.disk, f.number, partialSuffix); err != nil {
		return err
	}
	if err := f.write(ctx); err != nil {
		f.out.unpin()
		// The file has one name or the other. If it stays, it is harmless and Open deals with it.
		_ = s.disk.Remove(f.out.name() + partialSuffix)
		_ = s.disk.Remove(f.out.name())
		return err
	}
	f.install()
	return f.deleteSealed()
}

// seal sends later appends to a segment that sorts after the fold's.
func (s *Store) seal(committed cluster.Point) (*folding, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.closed.Load() {
		return nil, ErrClosed
	}
	if err := s.tail.mend(); err != nil {
		return nil, err
	}
	s.tail.segment = nil
	s.next++
	s.mu.Lock()
	defer s.mu.Unlock()
	return &folding{
		store: s, committed: committed, sealed: slices.Clone(s.segments), shards: maps.Clone(s.shards),
		debt: s.schedule.debt, number: s.next - 1, written: map[cluster.ShardID][]*record{},
	}, nil
}

func (f *folding) isSealed(r *record) bool { return r.segment.number < f.number }

func (f *folding) write(ctx context.Context) error {
	for id, h := range f.shards {
		if err := ctx.Err(); err != nil {
			return err
		}
		if f.store.closed.Load() {
			return ErrClosed
		}
		began := time.Now()
		if err := f.writeShard(id, h); err != nil {
			return err
		}
		if took := time.Since(began); took > longestRest/20 {
			time.Sleep(min(2*took, longestRest))
		}
	}
	if err := f.flush(); err != nil {
		return err
	}
	if err := f.store.disk.Rename(f.out.name()+partialSuffix, f.out.name()); err != nil {
		return err
	}
	return f.store.disk.Sync()
}

func (f *folding) writeShard(id cluster.ShardID, h *history) error {
	f.store.mu.Lock()
	records := h.all()
	f.store.mu.Unlock()
	folded := false
	if f.committed != (cluster.Point{}) && !nearlyFolded(records) {
		// Whatever keeps the shard from loading, copying all its sound chunks loses nothing.
		if base, err := f.loader.load(f.store, id, f.committed); err == nil {
			if err := f.addBorrowed(base); err != nil {
				return err
			}
			folded = true
		}
	}
	for _, r := range records {
		if !f.isSealed(r) || folded && r.point.Epoch <= f.committed.Epoch {
			continue
		}
		if c, err := f.store.read(r, nil); err == nil {
			if err := f.add(c); err != nil {
				return err
			}
		}
	}
	return nil
}

// nearlyFolded reports whether a shard is one large base and little else, so that loading it would gain nothing.
func nearlyFolded(records []*record) bool {
	var base, all int64
	for _, r := range records {
		if all += r.size + chunkDebt; r.isBase() {
			base = max(base, r.size)
		}
	}
	return base >= foldPiece && all-base < base/8
}

func (f *folding) add(c state.Chunk) error {
	f.written[c.Shard] = append(f.written[c.Shard], f.out.encode(&f.backlog, c))
	if f.backlog.size < foldPiece {
		return nil
	}
	return f.flush()
}

// addBorrowed leaves no reference to the chunk's data in the backlog.
func (f *folding) addBorrowed(c state.Chunk) error {
	if len(c.Data) >= largeChunk && f.backlog.size+int64(len(c.Data)) < foldPiece {
		c.Data = slices.Clone(c.Data)
	}
	return f.add(c)
}

func (f *folding) flush() error {
	synced, end := f.out.size, f.out.size+f.backlog.size
	for _, part := range f.backlog.take() {
		for piece := range slices.Chunk(part, 2*foldPiece) {
			if _, err := f.out.file.WriteAt(piece, f.out.size); err != nil {
				return err
			}
			if f.out.size += int64(len(piece)); f.out.size == end || f.out.size-synced >= 2*foldPiece {
				if err := f.out.file.Sync(); err != nil {
					return err
				}
				synced = f.out.size
			}
		}
	}
	return nil
}

// install points the index at the new segment, a shard at a time. A shard forgotten meanwhile stays forgotten,
// since its history is no longer the store's.
func (f *folding) install() {
	s, chunks := f.store, 0
	for id, h := range f.shards {
		s.mu.Lock()
		h.drop(f.isSealed)
		for _, r := range f.written[id] {
			h.add(r)
		}
		s.mu.Unlock()
		chunks += len(f.written[id])
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.segments = append(s.segments, f.out)
	s.schedule.succeeded(f.debt, f.out.size, chunks)
}

// deleteSealed leaves a segment that it cannot delete to the next fold.
func (f *folding) deleteSealed() error {
	s := f.store
	var errs []error
	for _, seg := range f.sealed {
		if err := s.disk.Remove(seg.name()); err != nil && !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
			continue
		}
		s.mu.Lock()
		s.segments = slices.DeleteFunc(s.segments, func(other *segment) bool { return other == seg })
		s.mu.Unlock()
		seg.unpin()
	}
	return errors.Join(append(errs, s.disk.Sync())...)
}

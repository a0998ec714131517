package store

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"syscall"
	"testing"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/state"
)

func TestFoldKeepsOnlyWhatMayBeNeeded(t *testing.T) {
	d, o, behind, gone := newFakeDisk(), newOwner(first), newOwner(second), newOwner(cluster.ShardID{State: 2})
	s := opened(t, d)
	must(t, errors.Join(s.Append(o.cuts(1, 3)...), s.Append(behind.cuts(1, 2)...), s.Append(gone.cuts(1, 2)...)))
	o.Rewind(at(2))
	retried := func(epoch uint64) cluster.Point { return cluster.Point{Attempt: 2, Epoch: epoch} }
	must(t, s.Append(o.cut(retried(3)), o.cut(retried(4))))
	late := o.cut(retried(5))
	must(t, s.Append(o.cut(retried(6))))
	s.Keep(func(id cluster.ShardID) bool { return id != gone.id })

	must(t, s.fold(t.Context(), retried(3)))
	for _, s := range []*Store{opened(t, d.crash(nil)), s} {
		if s.Holds(first, at(2)) || s.Holds(first, at(3)) || s.Holds(gone.id, at(2)) {
			t.Error("the old chain, a dead branch or a forgotten shard is still held")
		}
		o.check(t, s, retried(3))
		behind.check(t, s, at(1))
		behind.check(t, s, at(2))
		must(t, s.Append(late))
		o.check(t, s, retried(6))
	}
}

func TestLargeChunksAmongSmallOnes(t *testing.T) {
	d, large, small := newFakeDisk(), newOwner(first), newOwner(second)
	s := opened(t, d)
	var chunks []state.Chunk
	for epoch := uint64(1); epoch <= 4; epoch++ {
		put(large.Shard, 2, "piece", bytes.Repeat([]byte{byte(epoch)}, 3*largeChunk))
		chunks = append(chunks, small.cut(at(epoch)), large.cut(at(epoch)))
	}
	must(t, errors.Join(s.Append(chunks[:5]...), s.Append(chunks[5:]...)))
	for from := uint64(1); from <= 2; from++ {
		for _, s := range []*Store{opened(t, d.crash(nil)), s} {
			must(t, s.Damage())
			for epoch := from; epoch <= 4; epoch++ {
				large.check(t, s, at(epoch))
				small.check(t, s, at(epoch))
			}
		}
		must(t, s.fold(t.Context(), at(2)))
	}
}

func TestALateEpochAndAFoldDoNotDisturbARestore(t *testing.T) {
	o, s := newOwner(first), opened(t, folder(t.TempDir()))
	must(t, s.Append(o.cuts(1, 4)...))
	restored := state.NewShard()
	must(t, s.Read(first, at(4), nil, func(c state.Chunk) error {
		if c.IsBase() {
			must(t, s.Append(o.cut(at(5))))
			must(t, s.fold(t.Context(), at(4)))
		}
		return restored.Apply(c)
	}))
	if restored.Point() != at(4) {
		t.Errorf("restored %v", restored.Point())
	}
	o.check(t, s, at(4))
}

func TestAppendAndKeepGoOnDuringAFold(t *testing.T) {
	d, o := newFakeDisk(), newOwner(first)
	s := opened(t, d)
	must(t, errors.Join(s.Append(o.cuts(1, 2)...), s.Append(newOwner(second).cuts(1, 2)...)))
	d.before = func(step string) error {
		if step != "rename" {
			return nil
		}
		s.Keep(func(id cluster.ShardID) bool { return id == first })
		return s.Append(o.cut(at(3)))
	}
	must(t, s.fold(t.Context(), at(2)))
	if s.Holds(second, at(2)) {
		t.Error("the fold brought back a forgotten shard")
	}
	o.check(t, s, at(3))
	o.check(t, opened(t, d.crash(nil)), at(3))
}

func TestFoldsRaceWithAppendsAndLoads(t *testing.T) {
	o, s := newOwner(first), opened(t, folder(t.TempDir()))
	ctx, stop := context.WithCancel(t.Context())
	var background sync.WaitGroup
	for _, work := range []func(cluster.Point) error{
		func(p cluster.Point) error { return s.fold(ctx, p) },
		func(p cluster.Point) error { _, err := s.Load(first, p); return err },
	} {
		background.Go(func() {
			for ctx.Err() == nil {
				if points := s.Points(first); len(points) > 0 {
					if err := work(points[0]); err != nil && !errors.Is(err, ErrNotHeld) && !errors.Is(err, ctx.Err()) {
						t.Error(err)
					}
				}
			}
		})
	}
	defer background.Wait()
	defer stop()
	for epoch := uint64(1); epoch <= 60; epoch++ {
		must(t, s.Append(o.cut(at(epoch))))
		o.check(t, s, at(epoch))
	}
	must(t, s.Damage())
}

func TestUnpublishedOutputStaysUntilItIsDropped(t *testing.T) {
	d, o := newFakeDisk(), newOwner(first)
	s, epoch := opened(t, d), uint64(0)
	commit := func(epochs int) {
		for range epochs {
			epoch++
			must(t, s.Append(o.Cut(first, at(epoch))))
			must(t, s.Fold(t.Context(), at(epoch)))
		}
	}
	put(o.Shard, 2, "pending", make([]byte, 100<<10))
	pending := contents(o.Shard)
	commit(600)
	if s.Holds(first, at(1)) {
		t.Fatal("a quiet job never folded")
	}
	o.was[at(epoch)] = pending
	o.check(t, opened(t, d.crash(nil)), at(epoch))

	o.Drop(state.TableID{Part: 2})
	commit(600)
	if s.Size() > 20<<10 {
		t.Errorf("%d bytes stay on disk for an empty shard", s.Size())
	}
}

func TestAFailedFoldLeavesNothingAndIsTriedAgainLater(t *testing.T) {
	d, o := newFakeDisk(), newOwner(first)
	s := opened(t, d)
	must(t, s.Append(o.cuts(1, 2)...))
	d.failFrom(1, 1, syscall.ENOSPC)
	var err error
	for range 1000 {
		if err = s.Fold(t.Context(), at(2)); err != nil {
			break
		}
	}
	if !errors.Is(err, syscall.ENOSPC) || len(d.names) != 1 {
		t.Fatalf("Fold gave %v, and left %d files", err, len(d.names))
	}
	for call := range 100 {
		must(t, s.Fold(t.Context(), at(2)))
		if call == 0 && !s.Holds(first, at(1)) {
			t.Fatal("tried again at once")
		}
	}
	if s.Holds(first, at(1)) {
		t.Error("never tried again")
	}
}

func TestFoldingIsAmortised(t *testing.T) {
	const shards, epochs = 100, 100_000
	for name, c := range map[string]struct{ state, delta, minGap, maxGap int64 }{
		"large and slow":  {200 << 20, 200 << 10, 500, 1000},
		"small and fast":  {1 << 20, 1 << 20, 10, 20},
		"large and quiet": {200 << 20, 2 << 10, 1000, 2000},
		"empty":           {2 << 10, 2 << 10, 100, 200},
	} {
		s, folds := schedule{folded: c.state}, int64(0)
		for range epochs {
			if s.wrote(c.delta, shards); s.commit() {
				s.succeeded(s.debt, c.state, shards)
				folds++
			}
		}
		if gap := epochs / max(folds, 1); gap < c.minGap || gap > c.maxGap {
			t.Errorf("%s: a fold every %d epochs", name, gap)
		}
	}
}

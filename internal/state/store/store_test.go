package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

var first, second = cluster.ShardID{State: 1}, cluster.ShardID{State: 1, Index: 1}

func at(epoch uint64) cluster.Point { return cluster.Point{Attempt: 1, Epoch: epoch} }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func opened(t testing.TB, d disk) *Store {
	t.Helper()
	s, err := open(d)
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

// owner writes one shard, and remembers what it held at each point.
type owner struct {
	*state.Shard
	id  cluster.ShardID
	was map[cluster.Point]map[string]string
}

func newOwner(id cluster.ShardID) *owner {
	return &owner{state.NewShard(), id, map[cluster.Point]map[string]string{}}
}

func put(s *state.Shard, part uint16, key string, value []byte) {
	s.Table(state.TableID{Part: part}).Put(tuple.Hash([]byte(key)), []byte(key), value)
}

func (o *owner) cut(p cluster.Point) state.Chunk {
	put(o.Shard, 1, fmt.Sprint(p.Epoch%5), []byte(p.String()))
	o.was[p] = contents(o.Shard)
	return o.Cut(o.id, p)
}

func (o *owner) cuts(from, to uint64) (chunks []state.Chunk) {
	for epoch := from; epoch <= to; epoch++ {
		chunks = append(chunks, o.cut(at(epoch)))
	}
	return chunks
}

func (o *owner) check(t *testing.T, s *Store, p cluster.Point) {
	t.Helper()
	shard, err := s.Load(o.id, p)
	must(t, err)
	if got := contents(shard); !maps.Equal(got, o.was[p]) || shard.Point() != p || shard.Size().Uncommitted > 0 {
		t.Fatalf("at %v: loaded %v at %v, want %v", p, got, shard.Point(), o.was[p])
	}
}

func contents(s *state.Shard) map[string]string {
	all := map[string]string{}
	for _, part := range []uint16{1, 2} {
		for _, table := range s.Tables(part) {
			for key, value := range table.All {
				all[string(key)] = string(value)
			}
		}
	}
	return all
}

func TestChunksComeInAnyOrder(t *testing.T) {
	for seed := range uint64(50) {
		o, rng, d := newOwner(first), rand.New(rand.NewPCG(seed, 0)), newFakeDisk()
		chunks := o.cuts(1, 12)
		s, seen := opened(t, d), map[uint64]bool{}
		for _, i := range rng.Perm(24) {
			must(t, s.Append(chunks[i/2]))
			seen[chunks[i/2].Point.Epoch] = true
			for epoch, whole := uint64(1), true; epoch <= 12; epoch++ {
				if whole = whole && seen[epoch]; s.Holds(first, at(epoch)) != whole {
					t.Fatalf("seed %d: with %v, Holds(%d) is %v", seed, seen, epoch, !whole)
				}
			}
		}
		o.check(t, s, at(12))
		o.check(t, opened(t, d.crash(nil)), at(12))
	}
}

func TestChainsBranchAtFailedAttempts(t *testing.T) {
	o, s := newOwner(first), opened(t, newFakeDisk())
	must(t, s.Append(o.cuts(1, 3)...))
	for attempt := uint32(2); attempt <= 20; attempt++ {
		o.Rewind(at(2))
		must(t, s.Append(o.cut(cluster.Point{Attempt: attempt, Epoch: 3})))
	}
	for p := range o.was {
		o.check(t, s, p)
	}
	if points := s.Points(first); points[0] != o.Point() || !slices.Contains(points, at(2)) ||
		!slices.IsSortedFunc(points, newestFirst) || len(points) > recentPoints+1 {
		t.Errorf("Points = %v", points)
	}
	if err := s.Append(state.Chunk{Point: at(2), Parent: at(2)}); err == nil {
		t.Error("a chunk was accepted as its own parent")
	}
}

func TestReadStartsAfterWhatTheReaderHas(t *testing.T) {
	s := opened(t, newFakeDisk())
	must(t, s.Append(newOwner(first).cuts(1, 4)...))
	for want, have := range map[string][]cluster.Point{
		"1234": {{Attempt: 2, Epoch: 3}, {}},
		"34":   {at(1), at(2), at(9)},
		"":     {at(4)},
	} {
		got := ""
		must(t, s.Read(first, at(4), have, func(c state.Chunk) error {
			got += fmt.Sprint(c.Point.Epoch)
			return nil
		}))
		if got != want {
			t.Errorf("having %v, read %q, want %q", have, got, want)
		}
	}
	if _, err := s.Load(second, at(4)); !errors.Is(err, ErrNotHeld) {
		t.Errorf("an unknown shard gave %v", err)
	}
}

func TestCallersShareASyncAndHoldNothingBeforeIt(t *testing.T) {
	d := newFakeDisk()
	s := opened(t, d)
	chunks := newOwner(first).cuts(1, 9)
	synctest.Test(t, func(t *testing.T) {
		syncs, release := 0, make(chan struct{})
		d.before = func(step string) error {
			if step == "sync" {
				syncs++
				<-release
			}
			return nil
		}
		var callers sync.WaitGroup
		for i, c := range chunks {
			callers.Go(func() {
				if err := s.Append(c); err != nil || i == 0 && !s.Holds(first, at(1)) {
					t.Errorf("Append: %v", err)
				}
			})
			if i == 0 {
				synctest.Wait()
			}
		}
		for queued := 0; queued < 8; runtime.Gosched() {
			s.mu.Lock()
			if s.waiting != nil {
				queued = len(s.waiting.chunks)
			}
			s.mu.Unlock()
		}
		if s.Holds(first, at(1)) {
			t.Error("held before the sync")
		}
		close(release)
		callers.Wait()
		if syncs != 2 || !s.Holds(first, at(9)) {
			t.Errorf("%d syncs, and the newest points are %v", syncs, s.Points(first))
		}
	})
}

// threeBases returns a disk with one file of three shards, and where each one's record ends.
func threeBases(t *testing.T) (d *fakeDisk, ends []int) {
	d = newFakeDisk()
	s := opened(t, d)
	for i := range uint16(3) {
		must(t, s.Append(newOwner(cluster.ShardID{Index: i}).cut(at(1))))
		ends = append(ends, int(s.Size()))
	}
	return d, ends
}

func onlyFile(d *fakeDisk) *fakeFile { return slices.Collect(maps.Values(d.names))[0] }

func TestAFlippedByteCostsOneChunk(t *testing.T) {
	sound, ends := threeBases(t)
	for i := range ends[2] {
		for _, flip := range []byte{0x01, 0x80, 0xff} {
			d := sound.crash(nil)
			onlyFile(d).data[i] ^= flip
			s := opened(t, d)
			hit, _ := slices.BinarySearch(ends, i+1)
			for shard := range 3 {
				if held := s.Holds(cluster.ShardID{Index: uint16(shard)}, at(1)); held == (shard == hit) {
					t.Fatalf("byte %d: shard %d held: %v", i, shard, held)
				}
			}
			if !errors.Is(s.Damage(), ErrDamaged) {
				t.Fatalf("byte %d: Damage = %v", i, s.Damage())
			}
		}
	}
}

func TestAFileCutShortCostsItsEnd(t *testing.T) {
	sound, ends := threeBases(t)
	for size := 1; size <= ends[2]; size++ {
		d := sound.crash(nil)
		onlyFile(d).data = onlyFile(d).data[:size]
		s := opened(t, d)
		for shard, end := range ends {
			if held := s.Holds(cluster.ShardID{Index: uint16(shard)}, at(1)); held != (end <= size) {
				t.Fatalf("size %d: shard %d held: %v", size, shard, held)
			}
		}
		if (s.Damage() == nil) != slices.Contains(ends, size) {
			t.Fatalf("size %d: Damage = %v", size, s.Damage())
		}
	}
}

func TestDataThatLooksLikeARecordIsNotOne(t *testing.T) {
	inner, _ := threeBases(t)
	d := newFakeDisk()
	must(t, opened(t, d).Append(state.Chunk{Shard: first, Point: at(1), Data: onlyFile(inner).data}))
	onlyFile(d).data[1] ^= 1
	if s := opened(t, d); len(s.shards) > 0 {
		t.Errorf("found %d shards inside a damaged chunk", len(s.shards))
	}
}

func TestDamageFoundByAReadIsMendedFromAnotherCopy(t *testing.T) {
	o, d := newOwner(first), newFakeDisk()
	s, other := opened(t, d), opened(t, newFakeDisk())
	chunks := o.cuts(1, 4)
	must(t, errors.Join(s.Append(chunks...), other.Append(chunks...)))
	onlyFile(d).data[bytes.Index(onlyFile(d).data, chunks[2].Data)] ^= 1

	if _, err := s.Load(first, at(4)); !errors.Is(err, ErrDamaged) || s.Damage() == nil {
		t.Fatalf("Load gave %v, and Damage %v", err, s.Damage())
	}
	if points := s.Points(first); s.Holds(first, at(4)) || !slices.Equal(points, []cluster.Point{at(2), at(1)}) {
		t.Fatalf("still holds %v", points)
	}
	must(t, other.Read(first, at(4), s.Points(first), func(c state.Chunk) error { return s.Append(c) }))
	o.check(t, s, at(4))
	o.check(t, opened(t, d.crash(nil)), at(4))
}

func TestAChunkThatIsNoDeltaIsForgotten(t *testing.T) {
	s := opened(t, newFakeDisk())
	must(t, s.Append(state.Chunk{Shard: first, Point: at(1)}))
	if _, err := s.Load(first, at(1)); !errors.Is(err, ErrDamaged) || s.Holds(first, at(1)) {
		t.Errorf("Load gave %v", err)
	}
}

func TestRealFolder(t *testing.T) {
	dir, o := filepath.Join(t.TempDir(), "jobs", "one"), newOwner(first)
	for epoch := uint64(1); epoch < 9; epoch += 3 {
		s, err := Open(dir)
		must(t, err)
		must(t, s.Append(o.cuts(epoch, epoch+2)...))
		must(t, s.fold(t.Context(), at(epoch+1)))
		o.check(t, s, at(epoch+2))
		must(t, errors.Join(s.Damage(), s.Close()))
		if err := s.Append(newOwner(second).cut(at(1))); !errors.Is(err, ErrClosed) {
			t.Fatal("appended after Close")
		}
	}

	for _, name := range []string{"90-ab.v1.partial", "91-ab.v2"} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("x"), 0o600))
	}
	if _, err := Open(dir); !errors.Is(err, ErrNewerFormat) {
		t.Errorf("a newer format gave %v", err)
	}
	if names, _ := folder(dir).List(); len(names) != 3 {
		t.Errorf("left %v", names)
	}
	must(t, Remove(dir))
	if _, err := os.Stat(dir); err == nil {
		t.Error("the folder is still there")
	}
}

func epochOf(epoch uint64, shards int, data []byte) []state.Chunk {
	chunks := make([]state.Chunk, shards)
	for i := range chunks {
		chunks[i] = state.Chunk{Shard: cluster.ShardID{Index: uint16(i)}, Point: at(epoch), Data: data}
		if epoch > 1 {
			chunks[i].Parent = at(epoch - 1)
		}
	}
	return chunks
}

func BenchmarkAppend(b *testing.B) {
	for _, size := range []int{8, 2_000, 10_000} {
		b.Run(fmt.Sprintf("100x%dB", size), func(b *testing.B) {
			s, data, epoch := opened(b, folder(b.TempDir())), make([]byte, size), uint64(0)
			for b.Loop() {
				epoch++
				must(b, s.Append(epochOf(epoch, 100, data)...))
			}
			b.ReportMetric(float64(s.Size())/float64(epoch), "disk-B/op")
		})
	}
}

func BenchmarkOpen300MB(b *testing.B) {
	dir := folder(b.TempDir())
	s := opened(b, dir)
	for epoch := range uint64(300) {
		must(b, s.Append(epochOf(epoch+1, 100, make([]byte, 10_000))...))
	}
	for b.Loop() {
		must(b, opened(b, dir).Close())
	}
}

// Load returns a shard at p, by the way that a fold takes.
func (s *Store) Load(id cluster.ShardID, p cluster.Point) (*state.Shard, error) {
	shard := state.NewShard()
	if p == (cluster.Point{}) {
		return shard, nil
	}
	base, err := new(loader).load(s, id, p)
	if err == nil {
		err = shard.Apply(base)
		shard.Commit(p)
	}
	return shard, err
}

// Size is how many bytes the store has on disk, apart from those of a fold under way.
func (s *Store) Size() (size int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, seg := range s.segments {
		size += seg.size
	}
	return size
}

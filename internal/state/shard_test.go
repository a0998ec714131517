package state

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

type modelKey struct {
	table TableID
	key   string
}

// shardModel is what a shard should hold.
type shardModel struct {
	entries   map[modelKey]string
	watermark int64
	point     cluster.Point
}

func (m shardModel) clone() shardModel {
	m.entries = maps.Clone(m.entries)
	return m
}

// shardTrial drives an owner and its standby at random, beside a model of each point that they can go back to.
type shardTrial struct {
	*testing.T
	random              *rand.Rand
	owner, standby      *Shard
	now, cut, committed shardModel
	epochs              uint64
	keys                int
}

func (s *shardTrial) check(name string, shard *Shard, want shardModel) {
	s.Helper()
	got := map[modelKey]string{}
	for _, table := range shard.tables {
		seen := 0
		for key, value := range table.All {
			got[modelKey{table.ID, string(key)}] = string(value)
			if seen++; !bytes.Equal(table.Get(tuple.Hash(key), key), value) {
				s.Fatalf("%s: Get and All differ on %q", name, key)
			}
		}
		if seen != table.Len() {
			s.Fatalf("%s: All yields %d keys of %d", name, seen, table.Len())
		}
		live := 0
		for _, slot := range table.index.slots {
			if slot != 0 {
				_, _, end := table.entry(slot.at())
				live += end - int(slot.at())
			}
		}
		if live+table.garbage != len(table.log) {
			s.Fatalf("%s: %d live bytes and %d of garbage in a log of %d", name, live, table.garbage, len(table.log))
		}
	}
	if !maps.Equal(got, want.entries) || shard.Watermark != want.watermark {
		s.Fatalf("%s has %d entries at watermark %d, want %d at %d, or their values differ",
			name, len(got), shard.Watermark, len(want.entries), want.watermark)
	}
}

func (s *shardTrial) anyTable() TableID { return TableID{Part: 1, Time: s.random.Int64N(3)} }

func (s *shardTrial) write() {
	id, n := s.anyTable(), s.random.IntN(s.keys)
	key := append(bytes.Repeat([]byte("k"), []int{0, 0, 6, 7, 150}[n%5]), fmt.Sprint(n)...)
	hash, table, name := tuple.Hash(key), s.owner.Table(id), modelKey{id, string(key)}
	size := []int{0, 8, 8, 8, 126, 127, 700}[s.random.IntN(7)]
	old, existed := s.now.entries[name]
	var value []byte
	switch s.random.IntN(4) {
	case 0:
		value = bytes.Repeat([]byte{byte(s.random.Uint32())}, size)
		table.Put(hash, key, value)
		s.now.entries[name] = string(value)
		return
	case 1:
		table.Delete(hash, key)
		delete(s.now.entries, name)
		return
	case 2:
		var created bool
		if value, created = table.Update(hash, key, size); created == existed {
			s.Fatalf("Update of %q says created=%t", key, created)
		}
	default:
		value = table.At(table.Confirm(table.Guess(hash), hash, key, size))[:max(size, len(old))]
	}
	if want := old + string(make([]byte, max(0, size-len(old)))); string(value) != want {
		s.Fatalf("%q holds %x, want %x", key, value, want)
	}
	if len(value) > 0 {
		value[s.random.IntN(len(value))]++
	}
	s.now.entries[name] = string(value)
}

func (s *shardTrial) empty(id TableID, drop bool) {
	for name := range s.now.entries {
		if name.table == id {
			if delete(s.now.entries, name); !drop {
				s.owner.Table(id).Delete(tuple.Hash([]byte(name.key)), []byte(name.key))
			}
		}
	}
	if drop {
		s.owner.Drop(id)
	}
}

func (s *shardTrial) cutEpoch() {
	s.epochs++
	s.now.point = cluster.Point{Attempt: 1, Epoch: s.epochs}
	s.committed, s.cut = s.cut, s.now.clone()
	if err := s.standby.Apply(s.owner.Cut(cluster.ShardID{}, s.now.point)); err != nil {
		s.Fatal(err)
	}
	s.check("standby", s.standby, s.cut)
	for _, table := range s.standby.tables {
		if s.owner.Lookup(table.ID) == nil && len(table.log) > 0 {
			s.Fatalf("the drop of table %v did not reach the standby", table.ID)
		}
	}
}

func (s *shardTrial) rewind(to shardModel) {
	if !s.owner.Rewind(to.point) {
		s.Fatalf("cannot rewind to %v", to.point)
	}
	s.now, s.cut = to.clone(), to
}

func (s *shardTrial) fold() {
	base := s.owner.Fold(cluster.ShardID{})
	s.now, s.committed = s.cut.clone(), s.cut
	imported, err := Import(base.Data)
	if err != nil {
		s.Fatal(err)
	}
	s.check("import", imported, s.cut)
	if s.random.IntN(2) == 0 {
		if err := s.standby.Apply(base); err != nil {
			s.Fatal(err)
		}
	}
}

func (s *shardTrial) step() {
	switch n := s.random.IntN(20); {
	case n < 5:
		for range s.random.IntN(30) {
			s.write()
		}
	case n < 8:
		s.empty(s.anyTable(), n == 5)
	case n < 12:
		s.cutEpoch()
	case n < 15:
		s.owner.Commit(s.cut.point)
		s.committed = s.cut
		s.owner.Tidy()
	case n == 15:
		s.standby.Commit(s.committed.point)
		s.standby.Tidy()
		s.owner.Tidy()
	case n == 16:
		s.rewind([]shardModel{s.cut, s.committed}[s.random.IntN(2)])
	case n == 17:
		s.fold()
	case n == 18:
		s.now.watermark = s.random.Int64()
		s.owner.Watermark = s.now.watermark
	case s.random.IntN(3) == 0:
		// The owner is lost, and comes back as the standby.
		s.owner, s.standby = s.standby, s.owner
		s.rewind(s.committed)
	}
	s.check("owner", s.owner, s.now)
}

func TestShardAgreesWithAMap(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			start := shardModel{entries: map[modelKey]string{}, watermark: tuple.StartOfTime}
			trial := shardTrial{
				T: t, random: rand.New(rand.NewPCG(seed, 0)), owner: NewShard(), standby: NewShard(),
				now: start.clone(), cut: start, committed: start, keys: []int{3, 10, 60}[seed%3],
			}
			for range 200 {
				trial.step()
			}
		})
	}
}

func TestWritingABlobLeavesTheChunkThatItShares(t *testing.T) {
	id, hash := TableID{Part: 1}, tuple.Hash(nil)
	blob := bytes.Repeat([]byte{1}, copyStep)
	owner, standby := NewShard(), NewShard()
	owner.Table(id).Put(hash, nil, blob)
	owner.Table(TableID{Part: 2}).Put(hash, nil, []byte("after"))
	chunk := owner.Cut(cluster.ShardID{}, cluster.Point{Attempt: 1, Epoch: 1})
	sent := bytes.Clone(chunk.Data)
	imported, err := Import(chunk.Data)
	if err != nil || standby.Apply(chunk) != nil {
		t.Fatal("the chunk was refused")
	}
	for _, shard := range []*Shard{owner, standby, imported} {
		shard.Table(id).Put(tuple.Hash([]byte("k")), []byte("k"), nil)
		value, _ := shard.Table(id).Update(hash, nil, 0)
		value[0]++
		if !bytes.Equal(chunk.Data, sent) {
			t.Fatal("a write changed the chunk")
		}
		if shard != imported && (!shard.Rewind(chunk.Point) || !bytes.Equal(shard.Table(id).Get(hash, nil), blob)) {
			t.Fatal("undoing the write did not bring the blob back")
		}
	}
}

func TestDamagedDeltaLeavesTheShardAlone(t *testing.T) {
	owner, standby := NewShard(), NewShard()
	owner.SetNote("offset", []byte("1"))
	if err := standby.Apply(owner.Cut(cluster.ShardID{}, cluster.Point{Attempt: 1, Epoch: 1})); err != nil {
		t.Fatal(err)
	}
	owner.SetNote("offset", []byte("2"))
	chunk := owner.Cut(cluster.ShardID{}, cluster.Point{Attempt: 1, Epoch: 2})
	chunk.Data = chunk.Data[:len(chunk.Data)-1]
	if err := standby.Apply(chunk); err == nil || string(standby.Note("offset")) != "1" {
		t.Fatalf("got error %v and offset %q", err, standby.Note("offset"))
	}
}

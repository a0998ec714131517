package state

import (
	"bytes"
	"testing"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// A delta is refused and changes nothing, or gives a shard whose base reads back as itself.
func FuzzDeltas(f *testing.F) {
	first, second := cluster.Point{Attempt: 1, Epoch: 1}, cluster.Point{Attempt: 1, Epoch: 2}
	owner, key := NewShard(), []byte("key")
	owner.Table(TableID{Part: 1}).Put(tuple.Hash(key), key, []byte("value"))
	owner.Table(TableID{Part: 2, Time: -5}).Put(tuple.Hash(key), key, nil)
	base := owner.Cut(cluster.ShardID{}, first)
	owner.Table(TableID{Part: 1}).Delete(tuple.Hash(key), key)
	owner.Drop(TableID{Part: 2, Time: -5})
	owner.SetNote("note", key)
	f.Add(base.Data)
	f.Add(owner.Cut(cluster.ShardID{}, second).Data)
	f.Fuzz(func(t *testing.T, delta []byte) {
		s := NewShard()
		if err := s.Apply(base); err != nil {
			t.Fatal(err)
		}
		refused := s.Apply(Chunk{Point: second, Parent: first, Data: delta}) != nil
		folded := s.Fold(cluster.ShardID{})
		if refused && !bytes.Equal(folded.Data, base.Data) {
			t.Fatal("a delta that was refused changed the shard")
		}
		again := NewShard()
		if err := again.Apply(folded); err != nil || !bytes.Equal(again.Fold(cluster.ShardID{}).Data, folded.Data) {
			t.Fatalf("the base %q does not read back: %v", folded.Data, err)
		}
	})
}

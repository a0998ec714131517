package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// rewriter fills one table with values of 100 bytes, an epoch at a time.
type rewriter struct {
	shard *Shard
	epoch uint64
}

var rewritten = TableID{Part: 1}

func (w *rewriter) put(n int) {
	key := binary.BigEndian.AppendUint32(nil, uint32(n))
	w.shard.Table(rewritten).Put(tuple.Hash(key), key, bytes.Repeat([]byte{byte(n), byte(w.epoch)}, 50))
}

func (w *rewriter) commit() Chunk {
	w.epoch++
	chunk := w.shard.Cut(cluster.ShardID{}, cluster.Point{Attempt: 1, Epoch: w.epoch})
	w.shard.Commit(chunk.Point)
	w.shard.Tidy()
	return chunk
}

func TestATableOfSteadySizeKeepsItsMemory(t *testing.T) {
	const keys, perEpoch, settled = 5000, 250, 40
	w := rewriter{shard: NewShard()}
	for n := range keys {
		w.put(n)
	}
	table := w.shard.Table(rewritten)
	live := table.Bytes()
	var memory *byte
	for epoch := range 3 * settled {
		w.commit()
		for n := range perEpoch {
			w.put((epoch*perEpoch + n) % keys)
		}
		if epoch == settled {
			memory = &table.log[0]
		}
	}
	if &table.log[0] != memory || cap(table.log) > 3*live {
		t.Errorf("the log has moved, or its %d bytes are too many for %d of entries", cap(table.log), live)
	}
}

func TestAFolderCarriesNothingFromOneChainToTheNext(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var folder Folder
	for _, keys := range []int{4000, 10, 5000, 1, 3000} {
		w := rewriter{shard: NewShard()}
		w.shard.SetNote("keys", []byte{byte(keys)})
		for range 8 {
			for range keys {
				w.put(random.IntN(keys))
			}
			chunk := w.commit()
			if err := folder.Add(chunk); err != nil {
				t.Fatal(err)
			}
			clear(chunk.Data)
		}
		if !bytes.Equal(folder.Base(cluster.ShardID{}).Data, w.shard.Fold(cluster.ShardID{}).Data) {
			t.Fatalf("the chain of %d keys does not fold to its owner's state", keys)
		}
	}
}

func lowerTableLimit(t *testing.T, limit int) {
	old := tableLimit
	tableLimit = limit
	t.Cleanup(func() { tableLimit = old })
}

func TestAWritePastTheTableLimitIsRefused(t *testing.T) {
	lowerTableLimit(t, 1<<20)
	w := rewriter{shard: NewShard()}
	defer func() {
		err, _ := recover().(error)
		if size := w.shard.Table(rewritten).Bytes(); !errors.Is(err, ErrTableFull) || size > tableLimit || size < tableLimit-200 {
			t.Errorf("got %v at %d bytes", err, size)
		}
	}()
	for n := range tableLimit / 100 {
		if w.put(n); n%100 == 0 {
			w.commit()
		}
	}
}

// A standby's panic would end its agent, where an owner's only pauses the job.
func TestAStandbyHasRoomForWhateverItsOwnerHad(t *testing.T) {
	lowerTableLimit(t, 1<<20)
	w, standby := rewriter{shard: NewShard()}, NewShard()
	for n := range 30_000 {
		if w.put(n % 6000); n%500 == 499 {
			if err := standby.Apply(w.commit()); err != nil {
				t.Fatal(err)
			}
		}
	}
	if !bytes.Equal(standby.Fold(cluster.ShardID{}).Data, w.shard.Fold(cluster.ShardID{}).Data) {
		t.Error("the standby differs from its owner")
	}
}

func TestADeltaOfANewerFormatIsRefused(t *testing.T) {
	w, standby := rewriter{shard: NewShard()}, NewShard()
	w.put(1)
	chunk := w.commit()
	chunk.Data[0]++
	// A store forgets what is damaged, and must not take this for that.
	if err := standby.Apply(chunk); err == nil || errors.Is(err, ErrBadDelta) || standby.Lookup(rewritten) != nil {
		t.Errorf("got %v", err)
	}
}

// Package keyed holds what the tasks of all keyed operators have in common: their shards and where their rows go.
package keyed

import (
	"encoding/binary"

	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Env is the part of a task's environment that a keyed operator uses.
type Env struct {
	// Shards has a place for each shard of the vertex; those that other tasks own are nil.
	Shards []*state.Shard
	Emit   func(*tuple.Batch)
	Reject func(tuple.Reject)
}

// Owned yields the task's own shards.
func (e *Env) Owned(yield func(*state.Shard) bool) {
	for _, shard := range e.Shards {
		if shard != nil && !yield(shard) {
			return
		}
	}
}

// Index is the place in Shards for a key's hash.
func (e *Env) Index(hash uint64) int { return tuple.ShardOf(hash, len(e.Shards)) }

// Shard is the shard for a key's hash.
func (e *Env) Shard(hash uint64) *state.Shard { return e.Shards[e.Index(hash)] }

// Oldest is the least Time of a part's tables in any of the shards, or EndOfTime. Shards may be nil.
func Oldest(part uint16, shards ...*state.Shard) int64 {
	least := tuple.EndOfTime
	for _, shard := range shards {
		if shard == nil {
			continue
		}
		if tables := shard.Tables(part); len(tables) > 0 {
			least = min(least, tables[0].ID.Time)
		}
	}
	return least
}

// DropBefore forgets those of a part's tables whose Time is earlier.
func DropBefore(shard *state.Shard, part uint16, time int64) {
	for oldest := Oldest(part, shard); oldest < time; oldest = Oldest(part, shard) {
		shard.Drop(state.TableID{Part: part, Time: oldest})
	}
}

// AppendChunk adds bytes to a stored value, after their length.
func AppendChunk(dst, chunk []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(chunk))), chunk...)
}

// ReadChunk reads what AppendChunk wrote, and returns the bytes after it.
func ReadChunk(src []byte) (chunk, rest []byte) {
	length, n := binary.Uvarint(src)
	return src[n : n+int(length)], src[n+int(length):]
}

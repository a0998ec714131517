package connector

import (
	"encoding/binary"
	"time"

	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// SourceShards is the number of shards that every source has.
const SourceShards = 16

// Poll is how often a source that has nothing to read looks at its input and its clock.
const Poll = 20 * time.Millisecond

// Splitless is the task of a source that has none of its splits. It neither holds time back nor advances it.
type Splitless struct{ Finite bool }

// Read implements Source.
func (s Splitless) Read(int) (Progress, error) {
	if s.Finite {
		return Progress{Watermark: tuple.EndOfTime}, nil
	}
	return Progress{Watermark: tuple.StartOfTime, Idle: true, Next: time.Now().Add(time.Hour)}, nil
}

// Save implements Source.
func (Splitless) Save() {}

// Close implements Source.
func (Splitless) Close() error { return nil }

// SaveNumber stores a number as a note of a shard.
func SaveNumber(shard *state.Shard, name string, n int64) {
	shard.SetNote(name, binary.AppendVarint(nil, n))
}

// SavedNumber is what SaveNumber stored, or absent.
func SavedNumber(shard *state.Shard, name string, absent int64) int64 {
	if n, size := binary.Varint(shard.Note(name)); size > 0 {
		return n
	}
	return absent
}

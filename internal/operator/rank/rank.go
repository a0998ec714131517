// Package rank runs the top operator. The same rows give the same ranking, in whatever order different keys arrive.
package rank

import (
	"fmt"

	"github.com/thalweg-io/thalweg/internal/expr"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

const (
	partRows uint16 = 1

	formatNote    = "format"
	formatVersion = "1"
)

// Mode says when rankings are emitted.
type Mode int

// The modes: as each window closes, once at the end of the input, or whenever a ranking changes.
const (
	Windowed Mode = iota
	Final
	Running
)

// Definition is a top whose names are resolved to columns of In.
// The output is the Carried columns, the rank and, if Running, whether the row is deleted.
type Definition struct {
	In   tuple.Schema
	Mode Mode
	N    int
	By   *expr.Bound
	// If Windowed, Per starts with the window's end.
	Key, Per, Carried []int
	// Deleted is the column that withdraws a row's key, or -1.
	Deleted int
	// Departures asks for a deleted row whenever a key leaves a ranking, even if another takes its rank.
	Departures bool
}

// Env is the part of a task's environment that a top uses.
type Env struct {
	Shards []*state.Shard
	Emit   func(*tuple.Batch)
	Reject func(tuple.Reject)
}

// Task is a running top, or its combiner.
type Task interface {
	Process(*tuple.Batch)
	Advance(watermark int64)
	Flush()
}

// Open starts a task over some shards.
func (d *Definition) Open(env Env) (Task, error) {
	shards := env.owned()
	for _, shard := range shards {
		if version := shard.Note(formatNote); version != nil && string(version) != formatVersion {
			return nil, fmt.Errorf("the top's state has format %s, and this release reads format %s", version, formatVersion)
		}
	}
	for _, shard := range shards {
		shard.SetNote(formatNote, []byte(formatVersion))
	}
	if d.Mode == Windowed {
		return newWindowed(d, env), nil
	}
	return newLatest(d, env), nil
}

func (e Env) owned() (shards []*state.Shard) {
	for _, shard := range e.Shards {
		if shard != nil {
			shards = append(shards, shard)
		}
	}
	return shards
}

func (e Env) shardOf(hash uint64) *state.Shard { return e.Shards[tuple.ShardOf(hash, len(e.Shards))] }

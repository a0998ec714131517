// Package rank runs the top operator. The same rows give the same ranking, in whatever order different keys arrive.
package rank

import (
	"fmt"
	"time"

	"github.com/thalweg-io/thalweg/internal/expr"
	"github.com/thalweg-io/thalweg/internal/operator/keyed"
	"github.com/thalweg-io/thalweg/internal/operator/window"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

const (
	partRows uint16 = 1
	partTies uint16 = 2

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
// The output is the Carried columns and then Added more. The first is the rank. If Running, the second says whether
// the row is deleted; if the top makes windows, there follow their start, their end and the row's event time.
type Definition struct {
	In   tuple.Schema
	Mode Mode
	N    int
	// Ties keeps every row that has the score of the last of the N.
	Ties              bool
	By                *expr.Bound
	Key, Per, Carried []int
	Added             int
	// A Windowed top that has a Grid makes windows, and Time is the event time. Otherwise Time is the end of a row's
	// window, and Per holds both of its bounds; or Time is -1, and the whole input is one window.
	Grid window.Grid
	Zone *time.Location
	Time int
	// Deleted is the column that withdraws a row's key, or -1.
	Deleted int
	// Departures asks for a deleted row whenever a key leaves a ranking, even if another takes its rank.
	Departures bool
}

// MakesWindows reports whether the top divides its input into windows itself.
func (d *Definition) MakesWindows() bool { return d.Grid.Size > 0 }

// Task is a running top, or its combiner.
type Task interface {
	Process(*tuple.Batch)
	Advance(watermark int64)
	Flush()
}

// Open starts a task over some shards.
func (d *Definition) Open(env keyed.Env) (Task, error) {
	for shard := range env.Owned {
		if version := shard.Note(formatNote); version != nil && string(version) != formatVersion {
			return nil, fmt.Errorf("the top's state has format %s, and this release reads format %s", version, formatVersion)
		}
	}
	for shard := range env.Owned {
		shard.SetNote(formatNote, []byte(formatVersion))
	}
	if d.Mode == Windowed {
		return newWindowed(d, env), nil
	}
	return newLatest(d, env), nil
}

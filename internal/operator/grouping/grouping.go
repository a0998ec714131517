// Package grouping runs the aggregate operator: it finds each row's group, by key and window, has package fold add
// the row, and emits groups when they are due. All that it keeps outside the shards can be derived from them.
package grouping

import (
	"time"

	"github.com/thalweg-io/thalweg/internal/expr"
	"github.com/thalweg-io/thalweg/internal/operator/fold"
	"github.com/thalweg-io/thalweg/internal/operator/keyed"
	"github.com/thalweg-io/thalweg/internal/operator/window"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// The parts of a shard. Groups and stragglers are each followed by their side tables.
const (
	partGroups     uint16 = 1
	partStragglers uint16 = 3
	partTimers     uint16 = 5
)

// Emit says when a group without a window is emitted.
type Emit string

// The ways to emit.
const (
	Changes Emit = "changes"
	Every   Emit = "every"
	Final   Emit = "final"
)

// Value is one output field that is computed.
type Value struct {
	fold.Spec
	Name string
	// Argument is nil for the count of rows.
	Argument *expr.Bound
}

// Definition is an aggregate whose names are resolved. Its spans are in microseconds.
// The output is the key, window_start and window_end if there is a window, the values, and the event time if Stamped.
type Definition struct {
	In      tuple.Stream
	Key     []int
	Values  []Value
	Stamped bool

	// Grid is set for tumbling and sliding windows, Gap for sessions, and Emit for none.
	Grid window.Grid
	Zone *time.Location
	Gap  int64
	Emit Emit
	TTL  int64
}

// Task is a running aggregate.
type Task interface {
	Process(*tuple.Batch)
	Advance(watermark int64)
}

func (d *Definition) windowed() bool { return d.Emit == "" }

// specs lists the values, followed by the event times that each group must remember; the latest is the last.
func (d *Definition) specs() []fold.Spec {
	var specs []fold.Spec
	for _, v := range d.Values {
		specs = append(specs, v.Spec)
	}
	switch {
	case d.Gap > 0:
		specs = append(specs, fold.Spec{ID: "start", Function: fold.Earliest}, fold.Spec{ID: "end", Function: fold.Latest})
	case d.TTL > 0:
		specs = append(specs, fold.Spec{ID: "ttl", Function: fold.Latest})
	case d.Stamped && (d.Emit == Changes || d.Emit == Final):
		specs = append(specs, fold.Spec{ID: "time", Function: fold.Latest})
	}
	return specs
}

// Open starts a task over some shards.
func (d *Definition) Open(env keyed.Env) (Task, error) {
	layout, err := fold.Arrange(env.Shards, d.specs())
	if err != nil {
		return nil, err
	}
	folder := fold.New(d.specs(), layout, d.Emit == Changes || d.Emit == Every)
	in, out := newIntake(d, env, folder), newOutput(d, env, folder)
	switch {
	case d.Gap > 0:
		return newSessions(in, out), nil
	case d.windowed():
		return newWindows(in, out, layout), nil
	}
	return newTotals(in, out), nil
}

func groupsAt(pane int64) state.TableID { return state.TableID{Part: partGroups, Time: pane} }

func dropGroups(shard *state.Shard, id state.TableID) {
	shard.Drop(id)
	shard.Drop(fold.SideOf(id))
}

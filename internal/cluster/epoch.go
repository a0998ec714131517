package cluster

import (
	"fmt"
	"maps"
	"slices"
)

// Point names the state of a job at a barrier. The zero Point is the empty state.
// A recovery reuses the numbers of epochs that never committed, so the attempt is part of the name.
type Point struct {
	Attempt uint32
	Epoch   uint64
}

func (p Point) String() string { return fmt.Sprintf("epoch %d of attempt %d", p.Epoch, p.Attempt) }

// After reports whether p was cut later than other.
func (p Point) After(other Point) bool {
	return p.Attempt > other.Attempt || p.Attempt == other.Attempt && p.Epoch > other.Epoch
}

// BarrierKind says what follows a barrier.
type BarrierKind uint8

const (
	// Plain barriers only end an epoch.
	Plain BarrierKind = iota
	// Halt is the last before a pause: sources read nothing after it.
	Halt
	// Switch is the last of a run: each task ends with it, and leaves its shards to the next run.
	Switch
	// Replay ends an epoch in which the kept rejects are fed to their vertices again.
	Replay
	// Purge ends an epoch in which the kept rejects are deleted.
	Purge
)

// Flow counts a vertex's tuples. Misses are those of a join's first input that had no partner.
type Flow struct {
	In, Out, Misses int64
	// Found says, of each field that only the data can vouch for, whether any tuple has had it. It is read-only.
	Found map[string]bool `msgpack:",omitempty"`
}

// Plus is the flow of two tasks, or of two spans of time.
func (f Flow) Plus(other Flow) Flow {
	sum := Flow{f.In + other.In, f.Out + other.Out, f.Misses + other.Misses, f.Found}
	if len(other.Found) > 0 {
		sum.Found = maps.Clone(other.Found)
		for field, found := range f.Found {
			sum.Found[field] = sum.Found[field] || found
		}
	}
	return sum
}

// Lacking names the fields that the vertex reads, and that none of its tuples has had.
func (f Flow) Lacking() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.Found)), func(field string) bool { return f.Found[field] })
}

// SumFlows adds counts up, vertex by vertex.
func SumFlows(parts ...map[string]Flow) map[string]Flow {
	sum := map[string]Flow{}
	for _, part := range parts {
		for vertex, flow := range part {
			sum[vertex] = sum[vertex].Plus(flow)
		}
	}
	return sum
}

// Loads counts the tuples sent to each shard of each vertex.
type Loads map[StateID][]int64

// Add adds more to l.
func (l Loads) Add(more Loads) {
	for state, counts := range more {
		if l[state] == nil {
			l[state] = make([]int64, len(counts))
		}
		for shard, count := range counts {
			l[state][shard] += count
		}
	}
}

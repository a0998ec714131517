package cluster

import (
	"fmt"
	"slices"
)

// Point names the state of a job at a barrier. The zero Point is the empty state.
// A recovery reuses the numbers of epochs that never committed, so the attempt is part of the name.
type Point struct {
	Attempt uint32
	Epoch   uint64
}

func (p Point) String() string { return fmt.Sprintf("epoch %d of attempt %d", p.Epoch, p.Attempt) }

// StateID names a vertex's state. It outlives a rename, and is never reused within a job.
type StateID uint32

// ShardID names one shard of a job.
type ShardID struct {
	State StateID
	Index uint16
}

// Demand is what a vertex asks of whoever places it.
type Demand struct {
	Name string
	// Was is an earlier name, whose state the vertex takes over in an update.
	Was string
	// Inputs are positions of earlier vertices. Follows is set if the only input arrives unshuffled.
	Inputs  []int
	Follows bool
	// Shards is 0 for a vertex without state. Signature and Values say what its state means:
	// an update keeps the state if the signature is the same and no value is gone.
	Shards    int
	Signature string
	Values    []string
	// Min and Max bound the number of tasks as the job file asks; Limit is the most that could ever work.
	Min, Max, Limit int
	Node, Domain    string
}

// Layout is where one vertex runs.
type Layout struct {
	State StateID
	// Tasks holds each task's node, and Owners each shard's task.
	Tasks  []string
	Owners []uint16
	// Manual is set by a move or a rescale that the user asked for.
	Manual bool
}

// OwnerNode is the node that writes a shard.
func (l Layout) OwnerNode(shard int) string { return l.Tasks[l.Owners[shard]] }

// Placement holds a Layout for each vertex, in the order of the job's graph.
type Placement []Layout

// Nodes lists the nodes that run a task, sorted.
func (p Placement) Nodes() []string {
	var nodes []string
	for _, layout := range p {
		nodes = append(nodes, layout.Tasks...)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// Shards yields each shard with the node that writes it.
func (p Placement) Shards(yield func(ShardID, string) bool) {
	for _, layout := range p {
		for shard := range layout.Owners {
			if !yield(ShardID{layout.State, uint16(shard)}, layout.OwnerNode(shard)) {
				return
			}
		}
	}
}

// Clone returns a copy that shares nothing with p.
func (p Placement) Clone() Placement {
	clone := slices.Clone(p)
	for i := range clone {
		clone[i].Tasks, clone[i].Owners = slices.Clone(p[i].Tasks), slices.Clone(p[i].Owners)
	}
	return clone
}

// Copies names, for each shard of each vertex, a sorted set of nodes.
type Copies map[StateID][][]string

// Of returns one shard's nodes.
func (c Copies) Of(id ShardID) []string {
	if shards := c[id.State]; int(id.Index) < len(shards) {
		return shards[id.Index]
	}
	return nil
}

// Set replaces one shard's nodes.
func (c Copies) Set(id ShardID, nodes []string) {
	for len(c[id.State]) <= int(id.Index) {
		c[id.State] = append(c[id.State], nil)
	}
	c[id.State][id.Index] = slices.Compact(slices.Sorted(slices.Values(nodes)))
}

// Has reports whether node is among a shard's nodes.
func (c Copies) Has(id ShardID, node string) bool { return slices.Contains(c.Of(id), node) }

// All yields each shard with its nodes, in the order of the shards' ids.
func (c Copies) All(yield func(ShardID, []string) bool) {
	states := make([]StateID, 0, len(c))
	for state := range c {
		states = append(states, state)
	}
	slices.Sort(states)
	for _, state := range states {
		for shard, nodes := range c[state] {
			if !yield(ShardID{state, uint16(shard)}, nodes) {
				return
			}
		}
	}
}

// Equal reports whether both name the same nodes for every shard.
func (c Copies) Equal(other Copies) bool { return c.within(other) && other.within(c) }

func (c Copies) within(other Copies) bool {
	for id, nodes := range c.All {
		if !slices.Equal(nodes, other.Of(id)) {
			return false
		}
	}
	return true
}

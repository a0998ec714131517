package cluster

import (
	"maps"
	"slices"
)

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
	for _, state := range slices.Sorted(maps.Keys(c)) {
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

// ShardSet is a set of shards, as a bitmap for each vertex.
type ShardSet map[StateID][]uint64

// Add puts a shard in the set.
func (s ShardSet) Add(id ShardID) {
	for len(s[id.State]) <= int(id.Index/64) {
		s[id.State] = append(s[id.State], 0)
	}
	s[id.State][id.Index/64] |= 1 << (id.Index % 64)
}

// Has reports whether a shard is in the set.
func (s ShardSet) Has(id ShardID) bool {
	words := s[id.State]
	return int(id.Index/64) < len(words) && words[id.Index/64]&(1<<(id.Index%64)) != 0
}

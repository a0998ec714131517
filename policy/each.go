package policy

import (
	"fmt"
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// OnEach lays out a vertex that runs on each node with some labels. A node gets a task and, the first time, a shard
// for good. One that is down, drained or otherwise avoided has no task, and the first task keeps its shard.
// With no node to read on, that task runs wherever it can, so that the job goes on.
func (s Snapshot) OnEach(d cluster.Demand, old cluster.Layout) cluster.Layout {
	nodes, err := s.eligible(d)
	if err != nil {
		return old
	}
	layout := cluster.Layout{State: old.State, Owners: make([]uint16, len(old.Owners)), Homes: slices.Clone(old.Homes)}
	for _, node := range nodes {
		if !node.Labelled(d.Each) {
			continue
		}
		// Finite input may have ended downstream by the time that a later node would add to it.
		if !slices.Contains(layout.Homes, node.Name) && (!d.Finite || len(old.Homes) == 0) {
			if free := slices.Index(layout.Homes, ""); free >= 0 {
				layout.Homes[free] = node.Name
			} else if len(layout.Homes) < len(layout.Owners) {
				layout.Homes = append(layout.Homes, node.Name)
			}
		}
		if shard := slices.Index(layout.Homes, node.Name); shard >= 0 {
			layout.Owners[shard] = uint16(len(layout.Tasks))
			layout.Tasks = append(layout.Tasks, node.Name)
		}
	}
	if len(layout.Tasks) == 0 {
		stays := slices.IndexFunc(nodes, func(n cluster.Node) bool { return slices.Contains(old.Tasks, n.Name) })
		layout.Tasks = []string{nodes[max(stays, 0)].Name}
	}
	return layout
}

// placeEach settles the vertices that run on each labelled node, so that the policies place the rest around them.
func (p *planner) placeEach() {
	for v, d := range p.Demands {
		if d.Each != nil {
			p.Placement[v] = p.OnEach(d, p.Placement[v])
		}
	}
}

// refuseEach refuses to move or rescale such a vertex.
func refuseEach(d cluster.Demand) error {
	if d.Each == nil {
		return nil
	}
	return fmt.Errorf("%s reads the files of each node with its labels, so it has one task on each, and they stay there", d.Name)
}

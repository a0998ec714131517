package policy

import (
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// Place is round-robin written plainly, without the cost model, for the policy to be checked against.
func Place(s Snapshot, demands []cluster.Demand, old cluster.Placement, holders cluster.Copies) (cluster.Placement, error) {
	s.Holders = holders
	placement := old.Clone()
	dealer := newDealer(s, placement)
	for i, demand := range demands {
		nodes, err := s.eligible(demand)
		if err != nil {
			return nil, err
		}
		layout := &placement[i]
		var leads, led []string
		if demand.Follows {
			leads, led = placement[demand.Inputs[0]].Tasks, old[demand.Inputs[0]].Tasks
		}
		if len(layout.Owners) == 0 {
			layout.Owners = make([]uint16, demand.Shards)
		}
		rebounded := !layout.Manual && (layout.Min != demand.Min || layout.Max != demand.Max)
		if len(layout.Tasks) == 0 || len(layout.Tasks) > limit(demand, *layout) || rebounded {
			resize(layout, taskCount(demand, *layout, nodes, len(leads)), nil)
			layout.Min, layout.Max = demand.Min, demand.Max
		}
		fit := names(nodes)
		for task, node := range layout.Tasks {
			if slices.Contains(fit, node) {
				continue
			}
			layout.Manual = layout.Manual && node == ""
			chained := len(leads) == len(layout.Tasks) && (node == "" || task < len(led) && led[task] == node)
			if best := s.bestHolders(*layout, task, fit); chained && slices.Contains(best, leads[task]) {
				layout.Tasks[task] = leads[task]
			} else {
				layout.Tasks[task] = dealer.deal(*layout, best)
			}
		}
	}
	return placement, nil
}

func taskCount(d cluster.Demand, layout cluster.Layout, nodes []cluster.Node, upstream int) int {
	count := upstream
	if count == 0 {
		for _, n := range nodes {
			count += max(n.Cores, 1)
		}
		count = min(count, max(mostTasks, len(nodes)))
	}
	if d.Max > 0 {
		count = min(count, d.Max)
	}
	return min(max(count, d.Min), limit(d, layout))
}

// bestHolders narrows nodes to those that already have the most of a task's shards.
func (s Snapshot) bestHolders(layout cluster.Layout, task int, nodes []string) []string {
	counts, most := map[string]int{}, 0
	for shard, owner := range layout.Owners {
		if int(owner) != task {
			continue
		}
		for _, node := range s.Holders.Of(cluster.ShardID{State: layout.State, Index: uint16(shard)}) {
			if slices.Contains(nodes, node) {
				counts[node]++
				most = max(most, counts[node])
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return counts[node] < most })
}

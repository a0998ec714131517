package policy

import (
	"fmt"
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// Unless the job says otherwise, a vertex gets a task for each core, up to this many.
const mostTasks = 16

// Place completes a placement, round-robin. Tasks stay where they are if their node is still fit for them; the
// others go where their shards' copies are. A vertex that reads another unshuffled goes with it, task by task,
// so that the two run as one loop. A vertex that is new gets its shards here.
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

// Placed returns the vertices that have been given tasks.
func Placed(p cluster.Placement) cluster.Placement {
	return slices.DeleteFunc(slices.Clone(p), func(l cluster.Layout) bool { return len(l.Tasks) == 0 })
}

// eligible lists the nodes that a vertex may run on.
func (s Snapshot) eligible(d cluster.Demand) ([]cluster.Node, error) {
	nodes := slices.DeleteFunc(slices.Clone(s.Nodes), func(n cluster.Node) bool { return !allows(d, n) })
	switch {
	case len(nodes) > 0:
		return s.preferred(nodes), nil
	case d.Node != "" && d.Domain != "":
		return nil, fmt.Errorf("%s needs node %s to be alive and in domain %s", d.Name, d.Node, d.Domain)
	case d.Node != "":
		return nil, fmt.Errorf("%s needs node %s, which is not alive", d.Name, d.Node)
	case d.Domain != "":
		return nil, fmt.Errorf("%s needs a live node in domain %s", d.Name, d.Domain)
	}
	return nil, fmt.Errorf("%s needs a live node", d.Name)
}

func allows(d cluster.Demand, n cluster.Node) bool {
	return (d.Node == "" || d.Node == n.Name) && (d.Domain == "" || d.Domain == n.Domain)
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

func limit(d cluster.Demand, layout cluster.Layout) int {
	if len(layout.Owners) > 0 {
		return min(d.Limit, len(layout.Owners))
	}
	return d.Limit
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

// dealer hands tasks to the nodes in turn.
type dealer struct {
	order []string
	dealt map[string]int
}

func newDealer(s Snapshot, placement cluster.Placement) *dealer {
	d := &dealer{order: names(s.Nodes), dealt: map[string]int{}}
	if len(d.order) > 0 {
		first := int(s.Turn % uint64(len(d.order)))
		d.order = slices.Concat(d.order[first:], d.order[:first])
	}
	for _, layout := range placement {
		for _, node := range layout.Tasks {
			d.dealt[node]++
		}
	}
	return d
}

// deal picks the candidate with the fewest tasks of this vertex, then of the job, then the first in turn.
func (d *dealer) deal(layout cluster.Layout, candidates []string) string {
	siblings := map[string]int{}
	for _, node := range layout.Tasks {
		siblings[node]++
	}
	best := ""
	for _, node := range d.order {
		fewer := siblings[node] < siblings[best] || siblings[node] == siblings[best] && d.dealt[node] < d.dealt[best]
		if slices.Contains(candidates, node) && (best == "" || fewer) {
			best = node
		}
	}
	d.dealt[best]++
	return best
}

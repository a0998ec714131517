package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// Unless the job says otherwise, a vertex gets a task for each core, up to this many.
const mostTasks = 16

// Sharded returns a placement in which each vertex that is new has its shards.
func Sharded(demands []cluster.Demand, old cluster.Placement) cluster.Placement {
	placement := slices.Clone(old)
	for i, demand := range demands {
		if len(placement[i].Owners) == 0 {
			placement[i].Owners = make([]uint16, demand.Shards)
		}
	}
	return placement
}

// Placed returns the vertices that have been given tasks.
func Placed(p cluster.Placement) cluster.Placement {
	return slices.DeleteFunc(slices.Clone(p), func(l cluster.Layout) bool { return len(l.Tasks) == 0 })
}

// eligible lists the nodes that a vertex may run on.
func (s Snapshot) eligible(d cluster.Demand) ([]cluster.Node, error) {
	nodes := slices.DeleteFunc(slices.Clone(s.Nodes), func(n cluster.Node) bool { return !allows(d, n) })
	pinned := slices.DeleteFunc(slices.Clone(s.Nodes), func(n cluster.Node) bool { return !withinPins(d, n) })
	switch {
	case len(nodes) > 0:
		return s.preferred(nodes), nil
	case len(pinned) > 0:
		return nil, Unable(d, pinned)
	case d.Node != "" && d.Domain != "":
		return nil, fmt.Errorf("%s needs node %s to be alive and in domain %s", d.Name, d.Node, d.Domain)
	case d.Node != "":
		return nil, fmt.Errorf("%s needs node %s, which is not alive", d.Name, d.Node)
	case d.Domain != "":
		return nil, fmt.Errorf("%s needs a live node in domain %s", d.Name, d.Domain)
	}
	return nil, fmt.Errorf("%s needs a live node", d.Name)
}

func allows(d cluster.Demand, n cluster.Node) bool { return withinPins(d, n) && lacks(d, n) == "" }

// lacks is the first ability that a vertex requires and a node does not have, if there is one.
func lacks(d cluster.Demand, n cluster.Node) string {
	for _, ability := range d.Requires {
		if !slices.Contains(n.Abilities, ability) {
			return ability
		}
	}
	return ""
}

// Unable says which abilities keep a vertex off each of some nodes. It is nil if one of them has all that it requires.
func Unable(d cluster.Demand, nodes []cluster.Node) error {
	without := map[string][]string{}
	for _, n := range nodes {
		ability := lacks(d, n)
		if ability == "" {
			return nil
		}
		without[ability] = append(without[ability], n.Name)
	}
	var needs []string
	for _, ability := range d.Requires {
		if without[ability] != nil {
			needs = append(needs, fmt.Sprintf("%s, which is missing on %s", ability, strings.Join(without[ability], ", ")))
		}
	}
	if needs == nil {
		return nil
	}
	return fmt.Errorf("%s needs %s", d.Name, strings.Join(needs, "; and "))
}

func withinPins(d cluster.Demand, n cluster.Node) bool {
	return (d.Node == "" || d.Node == n.Name) && (d.Domain == "" || d.Domain == n.Domain)
}

func limit(d cluster.Demand, layout cluster.Layout) int {
	if len(layout.Owners) > 0 {
		return min(d.Limit, len(layout.Owners))
	}
	return d.Limit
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

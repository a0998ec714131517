package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// AllTasks stands for every task of a vertex.
const AllTasks = -1

// Migrate puts one task of a vertex, or all, on a node.
func Migrate(s Snapshot, d cluster.Demand, layout *cluster.Layout, task int, to string) error {
	if err := refuseEach(d); err != nil {
		return err
	}
	node, alive := s.node(to)
	switch {
	case !alive:
		return fmt.Errorf("%s is not a live node; these are: %s", to, strings.Join(names(s.Nodes), ", "))
	case node.Status == cluster.Draining:
		return fmt.Errorf("%s is drained; undrain it first", to)
	case lacks(d, node) != "":
		return Unable(d, []cluster.Node{node})
	case !withinPins(d, node):
		return fmt.Errorf("%s is pinned to %s; change its `node` or `domain` and submit the job again",
			d.Name, strings.TrimSpace(d.Node+" "+d.Domain))
	case task < AllTasks || task >= len(layout.Tasks):
		return fmt.Errorf("%s has no task %d; its tasks are 0 to %d", d.Name, task, len(layout.Tasks)-1)
	}
	for i := range layout.Tasks {
		if task == AllTasks || task == i {
			layout.Tasks[i] = to
		}
	}
	layout.Manual = true
	return nil
}

// Scale gives a vertex of a placement a number of tasks.
func Scale(s Snapshot, d cluster.Demand, placement cluster.Placement, vertex, count int) error {
	if err := refuseEach(d); err != nil {
		return err
	}
	layout := &placement[vertex]
	if most := limit(d, *layout); count < 1 || count > most {
		return fmt.Errorf("%s can have from 1 to %d tasks, not %d", d.Name, most, count)
	}
	nodes, err := s.eligible(d)
	if err != nil {
		return err
	}
	if count != len(layout.Tasks) {
		resize(layout, count, s.Loads[layout.State])
	}
	dealer := newDealer(s, placement)
	for task := slices.Index(layout.Tasks, ""); task >= 0 && task < count; task++ {
		layout.Tasks[task] = dealer.deal(*layout, names(s.near(*layout, nodes)))
	}
	layout.Manual = true
	return nil
}

// near narrows nodes to those in a vertex's domains that have a core without one of its tasks, unless none has.
// One task in another domain would lengthen the whole job's path.
func (s Snapshot) near(layout cluster.Layout, nodes []cluster.Node) []cluster.Node {
	domains, tasks := map[string]bool{}, map[string]int{}
	for _, name := range layout.Tasks {
		if node, alive := s.node(name); alive {
			domains[node.Domain] = true
			tasks[name]++
		}
	}
	near := slices.DeleteFunc(slices.Clone(nodes), func(n cluster.Node) bool { return !domains[n.Domain] || tasks[n.Name] >= max(n.Cores, 1) })
	if len(near) == 0 {
		return nodes
	}
	return near
}

// Rebalance moves hot shards between a vertex's tasks, and counts them.
func Rebalance(s Snapshot, d cluster.Demand, layout *cluster.Layout) (int, error) {
	if len(layout.Owners) < 2 || len(d.Inputs) == 0 {
		return 0, fmt.Errorf("%s has no keyed state to rebalance", d.Name)
	}
	return cool(layout, s.Loads[layout.State]), nil
}

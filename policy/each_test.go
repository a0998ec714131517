package policy

import (
	"slices"
	"testing"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

func TestEveryPolicyKeepsEachLabelledNodesShardOnIt(t *testing.T) {
	web := map[string]string{"role": "web"}
	demands := []cluster.Demand{
		{Name: "logs", Each: web, Immovable: true, Shards: 3, Limit: 3},
		{Name: "out", Inputs: []int{0}, Follows: true, Limit: 8, IsSink: true},
	}
	for _, policy := range Policies {
		var placement cluster.Placement
		for _, step := range []struct {
			alive, tasks []string
			owners       []uint16
		}{
			{[]string{"b", "c"}, []string{"b", "c"}, []uint16{0, 1, 0}},
			{[]string{"a", "c"}, []string{"a", "c"}, []uint16{0, 1, 0}},
			{nil, []string{"plain"}, []uint16{0, 0, 0}},
			// There is no shard left for d.
			{[]string{"a", "b", "c", "d"}, []string{"a", "b", "c"}, []uint16{1, 2, 0}},
		} {
			request := Request{Demands: demands, Goals: cluster.Goals{Policy: policy}, Placement: placement}
			for _, name := range step.alive {
				request.Nodes = append(request.Nodes, cluster.Node{Name: name, Cores: 2, Labels: web})
			}
			request.Nodes = append(request.Nodes, cluster.Node{Name: "plain", Cores: 8})
			plan, err := Schedule(request)
			if err != nil {
				t.Fatal(err)
			}
			if placement = plan.Placement; !slices.Equal(placement[0].Tasks, step.tasks) || !slices.Equal(placement[0].Owners, step.owners) {
				t.Fatalf("%s, with %v alive: %+v", policy, step.alive, placement[0])
			}
		}
	}
}

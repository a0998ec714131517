package policy_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/policy"
)

// nodesIn returns nodes a, b and so on, of two cores each, one for each letter of domains.
func nodesIn(domains string) policy.Snapshot {
	s := policy.Snapshot{Avoid: map[string]bool{}, Full: map[string]bool{}}
	for i, domain := range domains {
		s.Nodes = append(s.Nodes, cluster.Node{Name: string(rune('a' + i)), Domain: string(domain), Cores: 2})
	}
	return s
}

// pipeline is a source, a filter chained to it, a keyed count and a sink.
func pipeline() []cluster.Demand {
	return []cluster.Demand{
		{Name: "in", Shards: 4, Limit: 4},
		{Name: "filter", Inputs: []int{0}, Follows: true, Limit: 64},
		{Name: "count", Inputs: []int{1}, Shards: 24, Limit: 24},
		{Name: "out", Inputs: []int{2}, Shards: 1, Limit: 1},
	}
}

func unplaced() cluster.Placement {
	return cluster.Placement{{State: 1}, {State: 2}, {State: 3}, {State: 4}}
}

func roundRobin(s policy.Snapshot, demands []cluster.Demand, old cluster.Placement) (cluster.Placement, error) {
	plan, err := policy.Schedule(policy.Request{
		Snapshot: s, Demands: demands, Placement: policy.Sharded(demands, old), Goals: cluster.Goals{Policy: policy.RoundRobin},
	})
	return plan.Placement, err
}

func place(t *testing.T, s policy.Snapshot, demands []cluster.Demand, old cluster.Placement) cluster.Placement {
	t.Helper()
	placement, err := roundRobin(s, demands, old)
	if err != nil {
		t.Fatal(err)
	}
	if again, _ := roundRobin(s, demands, placement); !again.Equal(placement) {
		t.Fatalf("asking again turned %v into %v", placement, again)
	}
	return placement
}

func TestPinsHold(t *testing.T) {
	s, demands := nodesIn("xxy"), pipeline()
	demands[0].Node, demands[2].Domain, s.Avoid["c"] = "c", "x", true
	p := place(t, s, demands, unplaced())
	if !slices.Equal(p[:1].Nodes(), []string{"c"}) || !slices.Equal(p[2:3].Nodes(), []string{"a", "b"}) {
		t.Errorf("placed as %v", p)
	}
	if err := policy.Migrate(s, demands[2], &p[2], 0, "c"); err == nil || !strings.Contains(err.Error(), "pinned to x") {
		t.Errorf("a move against a pin gave %v", err)
	}
	if _, err := roundRobin(nodesIn("xx"), demands, p); err == nil || !strings.Contains(err.Error(), "needs node c") {
		t.Errorf("a pin to a dead node gave %v", err)
	}
}

func TestAFailedNodesTasksGoToTheirCopiesAndChainsStayTogether(t *testing.T) {
	s := nodesIn("xxxx")
	old := place(t, s, pipeline(), unplaced())
	s.Holders = policy.Copies(s, []cluster.Placement{old}, nil, nil)
	s.Nodes = s.Nodes[1:]
	p := place(t, s, pipeline(), old)
	if !slices.Equal(old[0].Tasks, old[1].Tasks) || !slices.Equal(p[0].Tasks, p[1].Tasks) {
		t.Errorf("the chain is apart in %v or %v", old, p)
	}
	for id, owner := range p.Shards {
		before := old[id.State-1].OwnerNode(int(id.Index))
		if owner == "a" || before != "a" && owner != before || !s.Holders.Has(id, owner) {
			t.Errorf("%v went from %s to %s, with copies on %v", id, before, owner, s.Holders.Of(id))
		}
	}
}

func TestTasksKeepOffFullDisks(t *testing.T) {
	s := nodesIn("xxx")
	s.Avoid["a"], s.Full["b"] = true, true
	if nodes := place(t, s, pipeline(), unplaced()).Nodes(); !slices.Equal(nodes, []string{"c"}) {
		t.Errorf("placed on %v", nodes)
	}
}

func TestALoweredLimitOverridesAManualScale(t *testing.T) {
	s, demands := nodesIn("xx"), pipeline()
	p := place(t, s, demands, unplaced())
	p[1].Manual, demands[1].Limit = true, 1
	if tasks := place(t, s, demands, p)[1].Tasks; len(tasks) != 1 {
		t.Errorf("the tasks are on %v", tasks)
	}
}

func TestScalingMovesTheFewestShardsThatEvenThemOut(t *testing.T) {
	s, demands := nodesIn("xxx"), pipeline()
	for from := 1; from <= 24; from++ {
		for to := 1; to <= 24; to++ {
			demands[2].Min, demands[2].Max = from, from
			old := place(t, s, demands, unplaced())
			p := old.Clone()
			if err := policy.Scale(s, demands[2], p, 2, to); err != nil || slices.Contains(p[2].Tasks, "") {
				t.Fatal(p, err)
			}
			had, has, stayed := make([]int, 24), make([]int, to), 0
			for shard, task := range p[2].Owners {
				had[old[2].Owners[shard]]++
				if has[task]++; task == old[2].Owners[shard] {
					stayed++
				}
			}
			most, larger := 0, 0
			for _, count := range had[:to] {
				if most += min(count, 24/to); count > 24/to {
					larger++
				}
			}
			if most += min(larger, 24%to); stayed != most || slices.Max(has)-slices.Min(has) > 1 {
				t.Fatalf("from %d to %d tasks: %d shards stayed of a possible %d, shared as %v", from, to, stayed, most, has)
			}
		}
	}
}

func TestRebalancingPartsHotShardsAndThenRests(t *testing.T) {
	s, layout := nodesIn("xx"), cluster.Layout{State: 3, Tasks: []string{"a", "b"}, Owners: []uint16{0, 0, 1, 1}}
	s.Loads = cluster.Loads{3: {1000, 1000, 1, 1}}
	for _, want := range []int{1, 0} {
		moved, err := policy.Rebalance(s, pipeline()[2], &layout)
		if err != nil || moved != want || layout.Owners[0] == layout.Owners[1] {
			t.Fatalf("moved %d shards to give %v: %v", moved, layout.Owners, err)
		}
	}
	layout.Owners, s.Loads[3] = []uint16{0, 1, 1, 1}, []int64{9000, 300, 300, 300}
	if moved, _ := policy.Rebalance(s, pipeline()[2], &layout); moved != 0 {
		t.Errorf("moved %d shards, though one hot shard is hot anywhere", moved)
	}
}

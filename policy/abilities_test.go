package policy

import (
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

func TestAVertexRunsOnlyOnNodesWithItsAbilities(t *testing.T) {
	r := onCluster("aab", sourceAt(1000), follower("script", time.Millisecond, 0), follower("out", 0, 1))
	r.Demands[1].Requires = []string{"exec"}
	const want = "script needs exec, which is missing on n0, n1, n2"
	if _, err := Schedule(r); err == nil || err.Error() != want {
		t.Errorf("the refusal is %v", err)
	}
	r.Nodes[2].Abilities = []string{"exec"}
	for _, policy := range Policies {
		placement := planned(t, r, policy).Placement
		if nodes := placement[1:2].Nodes(); len(nodes) != 1 || nodes[0] != "n2" {
			t.Errorf("%s puts it on %v", policy, nodes)
		}
		if Migrate(r.Snapshot, r.Demands[1], &placement[1], AllTasks, "n0") == nil {
			t.Error("it was moved to a node that cannot run it")
		}
	}
}

func TestAnImmovableVertexIsNeitherMovedNorScaled(t *testing.T) {
	s := elastic(t, Auto)
	for v := range s.Demands {
		s.Demands[v].Immovable = true
	}
	s.Samples.Nodes[s.Placement[0].Tasks[0]] = cluster.NodeSample{Flapping: true}
	s.expect(30, 25_000)
}

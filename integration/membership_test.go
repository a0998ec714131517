package integration

import (
	"os"
	"testing"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

func TestLateJoinersWorkAndVote(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(3))
	r.awaitVoters(3)
	j := r.begin("growing", workload{})
	late := r.join(lab.NodeConfig{})
	j.move("migrate", "totals", "--to", late.Name)
	r.awaitVoters(3)
	r.join(lab.NodeConfig{})
	r.awaitVoters(5)
	j.endUndisturbed()

	r.kill(r.Nodes[:2]...) // two of the founders, which three voters would not survive
	r.do("delete", j.name)
}

func (r *rig) forget(node *lab.Node) {
	r.t.Helper()
	r.awaitNodes(node.Name+" to have failed", func(nodes map[string]client.Node) bool {
		return nodes[node.Name].Status == "failed"
	})
	r.do("forget", node.Name)
	r.awaitNodes(node.Name+" to be gone", func(nodes map[string]client.Node) bool { return nodes[node.Name].Name == "" })
}

func TestForgetRemovesOnlyADeadNode(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(4))
	j := r.begin("shrinking", workload{})
	victim := r.Nodes[0]
	requireExit(t, r.try("forget", victim.Name), 1, victim.Name)
	r.kill(victim)
	r.forget(victim)
	r.awaitVoters(3)
	j.end(atLeastOnce)
}

func TestRecoverRevivesALostQuorum(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(3))
	survivor := r.leader()
	lost := r.awake(survivor)
	r.do("drain", lost[0].Name) // which leaves a copy of every shard on the survivor
	j := r.begin("revived", workload{})
	r.kill(r.Nodes...)
	for _, node := range lost {
		must(t, os.RemoveAll(node.DataDir))
	}
	_, err := survivor.Run(patient(t), "recover", "--data-dir", survivor.DataDir)
	must(t, err)
	r.start(survivor)
	j.awaitCommit()
	r.join(lab.NodeConfig{})
	j.end(atLeastOnce)
}

func TestWithoutQuorumTuplesFlowUpToTheLimit(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(3), "--uncommitted-limit", "1MiB")
	j := r.begin("minority", workload{pin: "node: n1", rate: 10000})
	r.kill(r.Nodes[1:]...)
	lostAt := j.due()

	heldAt := awaitStandstill(t, "the tcp sink", j.live.lines.Load)
	// A MiB is some 23,000 rows, of which an epoch's may date from before.
	if passed := heldAt - lostAt; passed < 5000 || passed > 60000 {
		t.Fatalf("the quorum was lost at seq %d, and the tcp sink stopped at %d", lostAt, heldAt)
	}
	if at := published(j.totals); at > lostAt {
		t.Fatalf("the quorum was lost at seq %d, yet the file has got to %d", lostAt, at)
	}
	r.start(r.Nodes[1])
	j.end(atLeastOnce)
}

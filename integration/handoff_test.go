package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

func TestHandoff(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(4))
	r.run("MigrateEveryKindOfVertex", testMigrate)
	r.run("ScaleAndRelease", testScale)
	r.run("Rebalance", testRebalance)
	r.run("DrainAndUndrain", testDrain)
}

func (j *trial) requireLogged(event client.Event, words ...string) {
	j.t.Helper()
	requireMention(j.t, event.Text, words...)
	logged := slices.ContainsFunc(j.events(j.name, "moved"), func(e client.Event) bool { return e.Index == event.Index })
	if !logged || event.DurationMS <= 0 {
		j.t.Fatalf("%+v is not in the log as a move", event)
	}
}

func testMigrate(t *testing.T, r *rig) {
	j := r.begin("migrated", workload{})
	var bytes int64
	for _, vertex := range slices.Concat(vertices, vertices) {
		target := r.awake(j.host(vertex))[0].Name
		event := j.move("migrate", vertex, "--to", target)
		j.requireLogged(event, vertex, target)
		if now := slices.Compact(hosts(j.now(), vertex)); !slices.Equal(now, []string{target}) {
			t.Fatalf("%s is on %v, not %s", vertex, now, target)
		}
		bytes += event.Bytes
	}
	if bytes == 0 {
		t.Error("no move's event counts any bytes")
	}
	want := hosts(j.now(), "totals")
	want[1] = r.awake(r.Node(want[1]))[0].Name
	if j.move("migrate", "totals/1", "--to", want[1]); !slices.Equal(hosts(j.now(), "totals"), want) {
		t.Fatalf("totals is on %v, not %v", hosts(j.now(), "totals"), want)
	}
	requireExit(t, r.try("migrate", j.name, "totals", "--to", "nowhere"), 1, "nowhere")
	j.endUndisturbed()
}

func testScale(t *testing.T, r *rig) {
	j := r.begin("scaled", workload{})
	for _, step := range []struct {
		vertex string
		tasks  int
	}{{"totals", 1}, {"totals", 5}, {"windows", 1}, {"windows", 4}, {"totals", 2}, {"live", 3}, {"live", 1}, {"windows", 2}} {
		j.requireLogged(j.move("scale", step.vertex, fmt.Sprint(step.tasks)), step.vertex)
		if now := hosts(j.now(), step.vertex); len(now) != step.tasks {
			t.Fatalf("%s is on %v, not %d nodes", step.vertex, now, step.tasks)
		}
	}
	held := func() bool {
		return slices.ContainsFunc(j.now().Vertices, func(v client.Vertex) bool { return v.Name == "totals" && v.Manual })
	}
	if !held() {
		t.Fatal("scale put no hold on totals")
	}
	if r.do("release", j.name, "totals"); held() {
		t.Fatal("release left the hold")
	}
	j.endUndisturbed()
}

// Of a few keys on many tasks, some share a task while others have none.
func testRebalance(t *testing.T, r *rig) {
	j := r.prepare("skewed", workload{})
	j.text = strings.NewReplacer("\nsinks:\n", `
  few: {type: map, inputs: [keyed], set: {hot: seq % 8}}
  skewed: {type: aggregate, inputs: [few], key: [hot], values: {n: count()}, emit: every, parallelism: 8}
sinks:
  nowhere: {type: discard, inputs: [skewed]}
`).Replace(j.text)
	j.submit().awaitCommit()
	j.awaitCommit()
	j.requireLogged(j.move("rebalance", "skewed"), "skewed")
	j.move("rebalance", "totals")
	j.endUndisturbed()
}

func testDrain(t *testing.T, r *rig) {
	j := r.begin("drained", workload{})
	node := j.host("totals-file").Name
	r.do("drain", node)
	s := j.awaitWhole()
	hasTask := slices.ContainsFunc(s.Tasks, func(task client.Task) bool { return task.Node == node })
	if hasTask || slices.Contains(s.Copies.Nodes, node) {
		t.Fatalf("%s still has work: %+v", node, s)
	}
	r.awaitNodes(node+" to be draining", func(nodes map[string]client.Node) bool { return nodes[node].Status == "draining" })
	requireExit(t, r.try("migrate", j.name, "totals", "--to", node), 1, "undrain")
	r.do("undrain", node)
	j.requireLogged(j.move("migrate", "totals", "--to", node), node)
	j.endUndisturbed()
}

func TestRollingRestartReplaysNothing(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(5))
	r.awaitVoters(5)
	j := r.begin("rolled", workload{})
	for _, node := range r.Nodes {
		must(t, node.Terminate(patient(t)))
		r.launch(node)
		r.awaitNodes(node.Name+" to be back", func(nodes map[string]client.Node) bool { return nodes[node.Name].Status == "alive" })
	}
	j.endUndisturbed()
}

func TestLeaderDiesInEachPhaseOfAMove(t *testing.T) {
	t.Parallel()
	interruptEachPhase(t, func(leader, _, _ *lab.Node) *lab.Node { return leader })
}

// interruptEachPhase kills a node in a move that round trips have made slow enough to watch.
func interruptEachPhase(t *testing.T, choose func(leader, owner, target *lab.Node) *lab.Node) {
	for _, phase := range []string{"copying", "catching-up", "switching"} {
		t.Run(phase, func(t *testing.T) {
			t.Parallel()
			r := startRig(t, inDomains("a", "b", "c"), "--rtt", "100ms")
			j := r.begin("interrupted", workload{})
			target := r.join(edgeNode) // It has no copies yet, so there is something to copy.
			leader := r.leader()
			owners := hosts(j.awaitWhole(), "totals")
			task := slices.IndexFunc(owners, func(name string) bool { return name != leader.Name })
			victim := choose(leader, r.Node(owners[task]), target)

			// Only the leader's own answers are fresh enough.
			r.shunned = r.awake(leader)
			ticket, err := r.api(leader).Migrate(patient(t), j.name, "totals", client.Migration{To: target.Name, Task: &task})
			must(t, err)
			s := j.awaitStatus(j.name, "to be "+phase, func(s client.Status) bool { return s.Move == nil || s.Move.Phase == phase })
			if s.Move == nil {
				t.Fatalf("the move ended before it was seen %s", phase)
			}
			time.Sleep(75 * time.Millisecond) // so that the phase's first messages have crossed
			r.kill(victim)
			r.shunned = nil

			j.awaitStatus(j.name, "to finish or undo the move", func(s client.Status) bool { return s.Move == nil })
			j.awaitCommit()
			outcomes := j.events(j.name, "moved", "move-undone")
			if len(outcomes) != 1 || outcomes[0].Subject != ticket.ID {
				t.Fatalf("move %d ended with %+v", ticket.ID, outcomes)
			}
			t.Log(outcomes[0].Text)
			if !target.Running() {
				r.start(target)
			}
			j.move("migrate", "totals", "--to", target.Name)
			j.end(atLeastOnce)
		})
	}
}

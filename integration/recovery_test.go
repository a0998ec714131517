package integration

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

// forEachRole does something to a worker, the leader, the source's host and the sink's host in turn.
func (j *trial) forEachRole(harm func(victim *lab.Node)) {
	for _, vertex := range []string{"totals", "", "numbers", "totals-file"} {
		victim := j.leader()
		if vertex != "" {
			// A host that also led would make this a second trial of the leader.
			if j.host(vertex) == victim {
				j.move("migrate", vertex, "--to", j.awake(victim)[0].Name)
			}
			victim = j.host(vertex)
		}
		before := j.awaitWhole()
		j.t.Logf("the victim is %s, for %q", victim.Name, vertex)
		harm(victim)
		if after := j.now(); vertex != "" && after.Attempt == before.Attempt {
			j.t.Fatalf("%s lost its host without a new attempt", vertex)
		}
	}
}

func TestKillEachRole(t *testing.T) {
	t.Parallel()
	j := startRig(t, plain(3)).begin("killed", workload{})
	j.forEachRole(func(victim *lab.Node) {
		j.kill(victim)
		j.awaitCommit()
		j.start(victim)
	})
	j.end(atLeastOnce)
}

// The thawed agent still has the old attempt's tasks, with output pending, and may think that it leads.
func TestFreezeEachRole(t *testing.T) {
	t.Parallel()
	j := startRig(t, plain(3)).begin("frozen", workload{})
	j.forEachRole(func(victim *lab.Node) {
		thaw := j.freeze(victim)
		j.awaitCommit()
		thaw()
		j.awaitAlive()
		j.move("migrate", "windows", "--to", victim.Name)
	})
	j.end(atLeastOnce)
}

func TestTwoAtOnce(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(5))
	r.awaitVoters(5)
	j := r.begin("doubled", workload{})
	// The two may hold both copies of a shard, and then the job has to wait for one of them.
	awaitVerdict := func() {
		mark := j.due()
		j.awaitStatus(j.name, "to commit or wait", func(s client.Status) bool {
			return s.State == client.Waiting || published(j.totals) > mark
		})
	}
	leaderAnd := func(vertex string) []*lab.Node {
		leader := r.leader()
		if j.host(vertex) == leader {
			j.move("migrate", vertex, "--to", r.awake(leader)[0].Name)
		}
		j.awaitWhole()
		return []*lab.Node{leader, j.host(vertex)}
	}

	victims := leaderAnd("totals-file")
	r.kill(victims...)
	awaitVerdict()
	r.start(victims...)
	j.awaitCommit()

	thaw := r.freeze(leaderAnd("numbers")...)
	awaitVerdict()
	thaw()
	j.end(atLeastOnce)
}

func TestAllAtOnce(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(3))
	j := r.begin("outage", workload{count: 20 * windowSize})
	r.kill(r.Nodes...)
	r.start(r.Nodes...)
	j.awaitCommit()

	thaw := r.freeze(r.Nodes...)
	awaitStandstill(t, "the tcp sink", j.live.lines.Load)
	thaw()
	j.end(atLeastOnce)
}

// The round trips stretch a recovery, so that the second fault lands between the new attempt and its first commit.
func TestFaultDuringRecovery(t *testing.T) {
	t.Parallel()
	r := startRig(t, inDomains("a", "b", "c", "d", "e"), "--rtt", "60ms")
	r.awaitVoters(5)
	j := r.begin("unlucky", workload{})
	for _, second := range []func(client.Status) *lab.Node{
		func(s client.Status) *lab.Node { return r.Node(hosts(s, "totals-file")[0]) },
		func(client.Status) *lab.Node { return r.leader() },
	} {
		if leader := r.leader(); j.host("totals-file") == leader {
			j.move("migrate", "totals-file", "--to", r.awake(leader)[0].Name)
		}
		before, first := j.awaitWhole(), j.host("totals-file")
		r.kill(first)
		victim := second(j.awaitStatus(j.name, "to recover", func(s client.Status) bool { return s.Attempt > before.Attempt }))
		r.kill(victim)
		r.start(first, victim)
		j.awaitCommit()
	}
	j.end(atLeastOnce)
}

func TestNoCopyInReachWaitsAndNamesTheNodes(t *testing.T) {
	t.Parallel()
	r := startRig(t, append(plain(3), edgeNode, edgeNode))
	j := r.begin("stranded", workload{header: "survive: node", pin: "domain: edge"})
	r.kill(r.Nodes[3:]...)
	r.awaitState(j.name, client.Waiting, "n4", "n5")

	// This node could run the job, but only from empty state.
	r.join(edgeNode)
	awaitStandstill(t, "the tcp sink", j.live.lines.Load)
	r.awaitState(j.name, client.Waiting, "n4", "n5")
	r.start(r.Node("n5"))
	j.end(atLeastOnce)
}

func TestSurviveDomain(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(3))
	j := r.prepare("spanning", workload{header: "survive: domain"}).submit()
	r.awaitState(j.name, client.Waiting, "second domain")

	edge := []*lab.Node{r.join(edgeNode), r.join(edgeNode)}
	j.awaitCommit()
	for i, vertex := range vertices {
		j.move("migrate", vertex, "--to", edge[i%2].Name)
	}
	j.awaitCommit()
	r.kill(edge...)
	r.awaitState(j.name, client.Waiting, "second domain")
	r.join(edgeNode) // It is empty, so the state must come from the first domain.
	j.end(atLeastOnce)
}

func TestPauseAndResume(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(3))
	j := r.begin("paused", workload{})
	r.do("pause", j.name)
	j.check(exactlyOnce)
	pausedAt := published(j.totals)

	r.kill(r.Nodes...)
	r.start(r.Nodes...)
	if s := j.now(); s.State != client.Paused || published(j.totals) != pausedAt {
		t.Fatalf("it was paused at %d, and is now at %d: %+v", pausedAt, published(j.totals), s)
	}
	r.do("resume", j.name)
	j.end(exactlyOnce)
	r.do("resume", j.name)
	j.end(exactlyOnce)
}

func TestRejectsAreDurableAndExactlyOnce(t *testing.T) {
	t.Parallel()
	const count, step = 4000, 50
	r := startRig(t, plain(3))
	r.do("submit", writeJob(t, fmt.Sprintf(`name: picky
sources:
  numbers: {type: generate, count: %d, rate: %d}
operators:
  divide: {type: map, inputs: [numbers], set: {share: 1 / (seq %% %d)}}
sinks:
  out: {type: file, inputs: [divide], path: %q, shared: true}
`, count, rate, step, filepath.Join(r.Dir, "picky.json"))))
	s := r.awaitStatus("picky", "to commit some rejects", func(s client.Status) bool { return s.Rejected > 5 })
	victim := r.Node(hosts(s, "divide")[0])
	r.kill(victim)
	r.start(victim)
	requireExit(t, r.try("wait", "picky"), 3, "thalweg rejects")

	var before, after []client.Reject
	r.decode(&before, "rejects", "picky")
	var raw []byte
	for _, reject := range before {
		requireMention(t, reject.Vertex+" "+reject.Cause, "divide", "zero")
		raw = append(raw, reject.Raw+"\n"...)
	}
	multiples(step).read(raw).require(t, "the rejects", exactlyOnce, 0, count/step)

	r.kill(r.Nodes...)
	r.start(r.Nodes...)
	if r.decode(&after, "rejects", "picky"); !slices.Equal(before, after) {
		t.Fatalf("a restart turned %d rejects into %d others", len(before), len(after))
	}
}

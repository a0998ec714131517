package integration

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/policy"
)

// awaitEstimates waits until every agent's own failure rate for a node is within bounds.
func (r *rig) awaitEstimates(of *lab.Node, least, most float64) {
	r.t.Helper()
	for _, agent := range r.awake() {
		await(r.t, fmt.Sprintf("%s to give %s from %v to %v failures a day", agent.Name, of.Name, least, most), func() error {
			nodes, err := look(r, agent, (*client.Client).Nodes, "nodes")
			return unless(slices.ContainsFunc(nodes, func(n client.Node) bool {
				return n.Name == of.Name && n.FailuresPerDay >= least && n.FailuresPerDay <= most
			}), "it lists %+v (%v)", nodes, err)
		})
	}
}

func TestANodeThatKeepsDyingIsKnownEverywhereAndAvoided(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(3))
	r.awaitVoters(3)
	followers := r.awake(r.leader())
	flaky, restarted := followers[0], followers[1]
	for range 3 {
		r.kill(flaky)
		r.start(flaky)
		must(t, lab.Await(patient(t), "its API", func(ctx context.Context) error { _, err := r.api(flaky).Nodes(ctx); return err }))
	}
	// The prior weighs as much as a week, so each failure adds a seventh.
	const three, none = 3.0 / 7, 0.02
	r.awaitEstimates(flaky, three, three+none)

	must(t, restarted.Terminate(patient(t)))
	r.start(restarted)
	r.awaitEstimates(flaky, three, three+none)
	r.awaitEstimates(restarted, 0.001, none)

	// A source that reads flat out is given every core that is fit for it.
	job := writeJob(t, `{name: fresh, sources: {in: {type: generate, count: 1000}},
  operators: {counts: {type: aggregate, inputs: [in], key: [seq], values: {n: count()}, emit: every}},
  sinks: {out: {type: discard, inputs: [counts]}}}`)
	var plans []policy.Report
	r.decode(&plans, "plan", job, "--policy", "all")
	for _, plan := range plans {
		uses := slices.ContainsFunc(plan.Tasks, func(task policy.Task) bool { return task.Node == flaky.Name })
		if plan.Policy == policy.Auto && uses || plan.Policy == policy.RoundRobin && !uses {
			t.Errorf("with %s flapping, %s plans %v", flaky.Name, plan.Policy, plan.Tasks)
		}
	}
	r.do("submit", job)
	s := r.awaitState("fresh", client.Finished)
	if slices.ContainsFunc(s.Tasks, func(task client.Task) bool { return task.Node == flaky.Name }) ||
		slices.Contains(s.Copies.Nodes, flaky.Name) {
		t.Errorf("%s was given work: %v, with copies on %v", flaky.Name, s.Tasks, s.Copies.Nodes)
	}
}

func TestStatusShowsWhatIsMeasuredAndANewLeaderKeepsIt(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(3))
	r.awaitVoters(3)
	leader := r.leader()
	workers := r.awake(leader)
	r.do("submit", writeJob(t, fmt.Sprintf(`{name: timed, sources: {in: {type: generate, rate: 200, node: %s}},
  sinks: {out: {type: discard, inputs: [in], node: %s}}}`, workers[0].Name, workers[1].Name)))
	before := r.awaitStatus("timed", "to be measured", func(s client.Status) bool {
		return s.Latency.Samples >= 200 && len(s.Edges) == 1 && s.Edges[0].Tuples > 150 && s.Edges[0].Tuples < 250 &&
			!slices.ContainsFunc(s.Tasks, func(task client.Task) bool { return task.Load == nil || task.Load.Idle == 0 })
	})
	if before.Latency.P50 <= 0 || before.Latency.P99 < before.Latency.P50 || before.Edges[0].HopMS <= 0 ||
		strings.Join(before.CriticalPath, " ") != "in out" || before.Reliability < 0.9999 {
		t.Errorf("the status is %+v", before)
	}
	r.awaitNodes("round trips", func(nodes map[string]client.Node) bool {
		links := nodes[leader.Name].Links
		return len(links) == 2 && links[0].RoundTripMS > 0 && nodes[leader.Name].DiskFree > 0
	})

	r.kill(leader)
	r.leader()
	// Each task's figures come with its node's whole history, so the first that has them has all the samples.
	after := r.awaitStatus("timed", "to be measured again", func(s client.Status) bool {
		return !slices.ContainsFunc(s.Tasks, func(task client.Task) bool { return task.Load == nil })
	})
	if after.Attempt == before.Attempt && after.Latency.Samples < before.Latency.Samples {
		t.Errorf("the new leader has %d samples, and the old had %d", after.Latency.Samples, before.Latency.Samples)
	}
}

package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

// The slow vertex waits rather than computes, so more tasks help however busy the machine is.
func TestTheLeaderScalesOutByItselfLosesNothingAndExplains(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(3))
	j := r.prepare("surged", workload{header: "deadline: 2s"})
	j.text = strings.NewReplacer(
		"policy: round-robin", "policy: auto",
		"\noperators:\n", `
  surge: {type: generate, phases: [{count: 20, rate: 20}, {rate: 300}]}
operators:
  slow: {type: work, inputs: [surge], wait: 10ms}
`, "\nsinks:\n", `
sinks:
  nowhere: {type: discard, inputs: [slow]}
`).Replace(j.text)
	j.submit()
	await(t, "a verdict on scaling out", func() error {
		verdicts := j.events(j.name, "judged")
		return unless(slices.ContainsFunc(verdicts, func(e client.Event) bool {
			return strings.Contains(e.Text, "slow from ") && strings.Contains(e.Text, "; predicted: ") && strings.Contains(e.Text, "; measured: ")
		}), "there are %+v", verdicts)
	})
	await(t, "an explanation", func() error {
		var explanation client.Explanation
		r.decode(&explanation, "explain", j.name)
		text := strings.Join(explanation.Sentences, "\n")
		t.Log(text)
		return unless(strings.Contains(text, "On the slowest path") && strings.Contains(text, "slow from "), "it is:\n%s", text)
	})
	requireExit(t, r.try("explain", "absent"), 1, "absent")
	j.endUndisturbed()
}

// A job that reads flat out gets a task for each core. These tasks wait, so a second helps however busy the machine is.
func TestAJobSpreadsToANodeThatJoins(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(1), "--cores", "1")
	r.do("submit", writeJob(t, `
name: spread
deadline: 1m
sources:
  in: {type: generate}
operators:
  slow: {type: work, inputs: [in], wait: 1ms}
sinks:
  nowhere: {type: discard, inputs: [slow]}
`))
	r.awaitState("spread", "running")
	joined := r.join(lab.NodeConfig{})
	r.awaitStatus("spread", "to use "+joined.Name, func(s client.Status) bool { return slices.Contains(hosts(s, "slow"), joined.Name) })
}

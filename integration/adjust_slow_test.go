//go:build e2e

package integration

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

// slowBolt waits 20 ms for each tuple, and hands its first value on.
const slowBolt = `
import json, os, sys, time
send = lambda **message: print(json.dumps(message), "end", sep="\n", flush=True)
messages = (json.loads(line) for line in sys.stdin if line != "end\n")
next(messages)
send(pid=os.getpid())
for m in messages:
    if m["stream"] == "__heartbeat":
        send(command="sync")
    elif m["stream"] != "__tick":
        time.sleep(0.02)
        send(command="emit", tuple=m["tuple"][:1], anchors=[m["id"]], need_task_ids=False)
        send(command="ack", id=m["id"])
`

// Of eight keys on eight tasks, some share one, which cannot keep up on any machine.
func TestTheLeaderMovesHotShardsByItself(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(1), "--allow-exec")
	out := filepath.Join(r.Dir, "out.json")
	r.do("submit", writeJob(t, fmt.Sprintf(`
name: skewed
deadline: 1m
sources:
  in: {type: generate, rate: 200}
operators:
  few: {type: map, inputs: [in], set: {hot: seq %% 8}}
  slow: {type: exec, inputs: [few], key: [hot], parallelism: 8, state: false, fields: [seq, hot], outputs: [seq],
    command: [python3, -c, %q]}
sinks:
  out: {type: file, inputs: [slow], path: %q, shared: true}
`, slowBolt, out)))
	r.awaitMove("skewed", "shards of slow: its busiest task gets")
	rows := func() []string { return strings.Fields(string(readFile(t, out))) }
	before := len(rows())
	await(t, "output after the move", func() error { return unless(len(rows()) > before+50, "there are %d rows", len(rows())) })
	r.do("stop", "skewed")
	got := rows()
	slices.Sort(got)
	for seq := range got {
		if _, found := slices.BinarySearch(got, fmt.Sprintf(`{"seq":%d}`, seq)); !found {
			t.Fatalf("%d is not among the %d rows", seq, len(got))
		}
	}
}

func TestTheLeaderTakesTasksOffANodeThatKeepsFailing(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(2))
	flaky := r.join(lab.NodeConfig{Flags: []string{"--no-vote"}})
	for range 3 {
		must(t, lab.Await(patient(t), "its API", func(ctx context.Context) error { _, err := r.api(flaky).Nodes(ctx); return err }))
		r.kill(flaky)
		r.start(flaky)
	}
	// The prior weighs as much as a week, so each failure adds a seventh.
	r.awaitNodes("three failures", func(nodes map[string]client.Node) bool { return nodes[flaky.Name].FailuresPerDay >= 3.0/7 })
	j := r.prepare("wary", workload{rate: 400})
	j.text = j.edited("policy: round-robin", "policy: auto")
	j.submit().awaitWindow()

	// No plan would choose the node, and a recovery would leave it anyway.
	j.move("migrate", "totals", "--to", flaky.Name)
	r.do("release", j.name, "totals")
	r.awaitMove(j.name, "leave "+flaky.Name+": it keeps failing")
	if tasks := j.now().Tasks; slices.ContainsFunc(tasks, func(task client.Task) bool { return task.Node == flaky.Name }) {
		t.Fatalf("the tasks are %+v", tasks)
	}
	j.endUndisturbed()
}

// awaitMove waits for a move whose reason has some words.
func (r *rig) awaitMove(job, words string) {
	r.t.Helper()
	call := func(c *client.Client, ctx context.Context) ([]client.Event, error) { return c.Events(ctx, job, 0) }
	await(r.t, fmt.Sprintf("a move with %q", words), func() error {
		events, err := look(r, r.contact(), call, "events", job)
		moved := func(e client.Event) bool { return e.Kind == "moved" && strings.Contains(e.Text, words) }
		return unless(slices.ContainsFunc(events, moved), "the events are %+v (%v)", events, err)
	})
}

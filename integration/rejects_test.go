package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/client"
)

func TestTapsAndRejects(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(3), "--epoch-interval", "100ms")
	r.run("tap", testTap)
	r.run("a field that was not kept", testUnreplayable)
	r.run("finished", testPurgeAFinishedJob)
	r.run("kill during a replay", testReplayThroughAKill)
}

type sweepResult struct {
	Rejects, Kept int64
	Queued        bool
}

func (r *rig) sweep(job, flag string, want sweepResult) {
	r.t.Helper()
	var got sweepResult
	if r.decode(&got, "rejects", job, flag); got != want {
		r.t.Fatalf("%s gave %+v, not %+v", flag, got, want)
	}
}

func (r *rig) awaitRejected(job string, n int64) {
	r.t.Helper()
	r.awaitStatus(job, fmt.Sprint("to keep ", n, " rejects"), func(s client.Status) bool { return s.Rejected == n })
}

func (r *rig) writeInput(name, text string) string {
	path := filepath.Join(r.Dir, name)
	must(r.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Of each five rows one is good, and one each is refused by the source, the map, the aggregate, and the source for good.
func testReplayThroughAKill(t *testing.T, r *rig) {
	const each, shops = 100, 7
	input := "A title above the header\n\nid;shop;price;divisor;weight\n"
	for id := range 5 * each {
		input += fmt.Sprintf("%d;s%d;%s\n", id, id%shops, []string{"1;1;1", "1,5;1;1", "1;0;1", "1;1;heavy", "free;1;1"}[id%5])
	}
	path, live := r.writeInput("sales.csv", input), newReceiver(t, listenOnLoopback)
	rows, totals := filepath.Join(r.Dir, "rows.json"), filepath.Join(r.Dir, "totals.json")
	text := fmt.Sprintf(`name: sales
policy: round-robin
sources:
  sales: {type: file, path: %q, follow: true, shared: true, fields: {id: int, price: int, divisor: int}}
operators:
  shares: {type: map, inputs: [sales], set: {share: "12 %% divisor"}}
  slow: {type: work, inputs: [shares], wait: 0s}
  totals: {type: aggregate, inputs: [slow], key: [shop], parallelism: 3, emit: every, values: {n: count(), w: sum(weight)}}
sinks:
  live: {type: tcp, inputs: [shares], address: %q}
  rows: {type: file, inputs: [shares], path: %q, shared: true}
  out: {type: file, inputs: [totals], path: %q, shared: true}
`, path, live.address, rows, totals)
	r.do("submit", writeJob(t, text))
	r.awaitRejected("sales", 4*each)
	r.sweep("sales", "--replay", sweepResult{Rejects: 4 * each, Kept: 4 * each})

	fixed := strings.NewReplacer("price: int", "price: decimal", "12 % divisor", "12 % (divisor + 1)", "wait: 0s", "wait: 3ms",
		"n: count(), w: sum(weight)", "replayed: count()", "totals: {", "sums: {was: totals, ", "[totals]", "[sums]").Replace(text)
	r.do("submit", writeJob(t, fixed), "--drop-state", "totals")
	await(t, "the first rows to arrive", func() error { return unless(live.lines.Load() >= 2*each, "%d did", live.lines.Load()) })
	attempt, victim := r.status("sales").Attempt, r.leader()
	for _, task := range r.status("sales").Tasks {
		if task.Vertex == "slow" {
			victim = r.Node(task.Node)
		}
	}
	survivor, replayed, before := r.awake(victim)[0], make(chan error, 1), live.lines.Load()
	go func() {
		_, err := survivor.Run(t.Context(), "rejects", "sales", "--replay")
		replayed <- err
	}()
	await(t, "the replay to begin", func() error { return unless(live.lines.Load() > before, "it has not") })
	r.kill(victim)
	must(t, <-replayed)
	r.awaitStatus("sales", "to recover", func(s client.Status) bool { return s.Attempt > attempt })
	t.Logf("%d rows were sent again by a second try at the replay", live.lines.Load()-4*each)

	var kept []client.Reject
	if r.decode(&kept, "rejects", "sales"); len(kept) != each || kept[0].Raw != "4;s4;free;1;1" || kept[0].Origin != path+":8" {
		t.Fatalf("%d rejects are kept, such as %+v", len(kept), some(kept))
	}
	r.sweep("sales", "--purge", sweepResult{Rejects: each})
	r.do("stop", "sales")

	wantRows, wantSums := map[string]int{}, map[string]int{}
	for id := range 5 * each {
		if id%5 < 4 {
			wantRows[fmt.Sprint(id)]++
		}
		if id%5 > 0 && id%5 < 4 {
			wantSums[fmt.Sprint("s", id%shops)]++
		}
	}
	gotRows, gotSums := map[string]int{}, map[string]int{}
	for line := range bytes.Lines(append(readFile(t, rows), readFile(t, totals)...)) {
		var row struct {
			ID       json.Number
			Shop     string
			Replayed int
		}
		if must(t, json.Unmarshal(line, &row)); row.ID != "" {
			gotRows[row.ID.String()]++
		} else if row.Replayed > 0 && row.Replayed != gotSums[row.Shop]+1 {
			t.Fatalf("%s follows a count of %d", line, gotSums[row.Shop])
		} else if row.Replayed > 0 {
			gotSums[row.Shop]++
		}
	}
	if !maps.Equal(gotRows, wantRows) || !maps.Equal(gotSums, wantSums) {
		t.Fatalf("the rows are %v\nand the counts %v, not %v", gotRows, gotSums, wantSums)
	}
}

func testUnreplayable(t *testing.T, r *rig) {
	live := newReceiver(t, listenOnLoopback)
	text := fmt.Sprintf(`name: narrow
sources:
  in: {type: file, path: %q, follow: true, shared: true}
operators:
  ratio: {type: map, inputs: [in], set: {ratio: "6 %% a"}, keep: [ratio]}
sinks:
  out: {type: tcp, inputs: [ratio], address: %q}
`, r.writeInput("narrow.json", `{"a":0,"b":4}`+"\n"), live.address)
	r.do("submit", writeJob(t, text))
	r.awaitRejected("narrow", 1)
	r.do("submit", writeJob(t, strings.Replace(text, "6 % a", "6 % (a + b)", 1)))
	requireExit(t, r.try("rejects", "narrow", "--replay"), 1, "1 reject of ratio cannot be replayed", "the field b")
	r.awaitRejected("narrow", 1)

	// A replay that is asked of a job at rest waits for it to run.
	r.do("pause", "narrow")
	sweep, err := r.api(r.contact()).ReplayRejects(patient(t), "narrow")
	must(t, err)
	r.do("submit", writeJob(t, strings.Replace(text, "6 % a", "6 % (a + 5)", 1)))
	status, _, err := r.api(r.contact()).AwaitSweep(patient(t), "narrow", sweep.Ticket, false, func(string) {})
	must(t, err)
	await(t, "the replayed row", func() error {
		return unless(status.Rejected == 0 && bytes.HasPrefix(live.output(), []byte(`{"ratio":1}`)), "the output is %q", live.output())
	})
	r.do("delete", "narrow")
}

func testPurgeAFinishedJob(t *testing.T, r *rig) {
	r.do("submit", writeJob(t, fmt.Sprintf(`name: finite
sources:
  in: {type: file, path: %q, shared: true}
sinks:
  out: {type: discard, inputs: [in]}
`, r.writeInput("finite.json", "{}\nbroken\n{\n"))))
	requireExit(t, r.try("wait", "finite"), 3)
	requireExit(t, r.try("rejects", "finite", "--replay"), 1, "has finished")
	r.sweep("finite", "--purge", sweepResult{Rejects: 2})
	r.sweep("finite", "--purge", sweepResult{})
	r.do("wait", "finite")
	r.do("status", "finite")
	r.do("savepoint", "finite", filepath.Join(r.Dir, "purged"))
}

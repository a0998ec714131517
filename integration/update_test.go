package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/job"
)

func TestUpdate(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(3))
	r.run("KeepsState", testUpdateKeepsState)
	r.run("RefusedOrFailedLeavesTheOldJob", testFailedUpdate)
	r.run("DropsStateOnlyWhenAsked", testDropState)
	r.run("RepeatedRequestChangesNothing", testRepeatedSubmission)
}

// edited returns the job's text with each of the old strings replaced by the new one that follows it.
func (j *trial) edited(oldAndNew ...string) string {
	j.t.Helper()
	for pair := range slices.Chunk(oldAndNew, 2) {
		requireMention(j.t, j.text, pair[0])
	}
	return strings.NewReplacer(oldAndNew...).Replace(j.text)
}

func (j *trial) update(text string, flags ...string) (receipt client.Receipt) {
	j.t.Helper()
	j.decode(&receipt, append([]string{"submit", writeJob(j.t, text)}, flags...)...)
	return receipt
}

func requireFate(t *testing.T, receipt client.Receipt, vertex, action string) {
	t.Helper()
	if !slices.ContainsFunc(receipt.Fates, func(f client.Fate) bool { return f.Vertex == vertex && f.Action == action }) {
		t.Fatalf("want %s for %s, got %+v", action, vertex, receipt)
	}
}

func lastRow(t *testing.T, path string) (fields map[string]int64) {
	t.Helper()
	lines := slices.Collect(bytes.Lines(readFile(t, path)))
	must(t, json.Unmarshal(lines[len(lines)-1], &fields))
	return fields
}

func testUpdateKeepsState(t *testing.T, r *rig) {
	j := r.begin("updated", workload{})
	if receipt := j.update(j.text); !receipt.Unchanged {
		t.Fatalf("the same job again: %+v", receipt)
	}

	renamed := j.edited(" totals: {", " sums: {was: totals, ", "[totals]", "[sums]")
	requireFate(t, j.update(renamed, "--dry-run"), "sums", "keep")
	if hosts(j.now(), "sums") != nil {
		t.Fatal("--dry-run changed the job")
	}
	requireFate(t, j.update(renamed), "sums", "keep")
	if j.text = renamed; hosts(j.now(), "sums") == nil {
		t.Fatal("the update changed nothing")
	}

	j.text = j.edited("n: count(), total", "n: count(), since: count(), total")
	requireFate(t, j.update(j.text), "sums", "keep")

	moved := filepath.Join(r.Dir, "moved.json")
	j.text = j.edited(j.totals, moved)
	j.update(j.text)
	j.earlier, j.totals = []string{j.totals}, moved
	j.endUndisturbed()
	if last := lastRow(t, moved); last["since"] < 1 || last["since"] >= last["n"] {
		t.Fatalf("the added value did not start empty: %v", last)
	}
}

func testFailedUpdate(t *testing.T, r *rig) {
	j := r.begin("unchanged", workload{})
	submit := func(oldAndNew ...string) error { return r.try("submit", writeJob(t, j.edited(oldAndNew...))) }
	requireExit(t, submit("key: [key]", "key: [lane]"), 1, "--drop-state totals")
	requireExit(t, submit(" totals: {", " sums: {", "[totals]", "[sums]"), 1, "--drop-state totals", "was")
	requireExit(t, submit("type: map", "type: mpa"), 2, "mpa")
	requireExit(t, submit("type: map", "type: map, node: nowhere"), 1, "nowhere")

	// This one fails late, as only the sink's host can tell.
	taken := filepath.Join(r.Dir, "taken.json")
	must(t, os.WriteFile(taken, []byte("mine\n"), 0o600))
	requireExit(t, submit(j.totals, taken), 1, "exists")
	if text := readFile(t, taken); string(text) != "mine\n" {
		t.Fatalf("the file now holds %.100q", text)
	}
	j.end(atLeastOnce)
}

func testDropState(t *testing.T, r *rig) {
	j := r.begin("dropped", workload{})
	changed := j.edited("n: count(), total: sum(seq)", "n: count(), total: sum(key)")
	requireExit(t, r.try("submit", writeJob(t, changed)), 1, "--drop-state totals")
	receipt := j.update(changed, "--drop-state", "totals")
	requireFate(t, receipt, "totals", "drop")
	requireFate(t, receipt, "windows", "keep")
	mark := j.due()
	r.awaitStatus(j.name, "to go on", func(client.Status) bool { return j.live.lines.Load() > mark+keys })
	r.do("stop", j.name)

	last := lastRow(t, j.totals)
	if last["n"] >= runningTotals.row(last["seq"]).N || last["total"] != last["n"]*last["key"] {
		t.Fatalf("totals did not start afresh: %v", last)
	}
	windows := windowTotals.read(readFile(t, j.windows))
	windows.require(t, fmt.Sprint("the windows up to seq ", last["seq"]), exactlyOnce, 0, max(windows.end, mark/windowSize*lanes))
}

// A client repeats a request whose answer was lost.
func testRepeatedSubmission(t *testing.T, r *rig) {
	const text = `{name: repeated, sources: {in: {type: generate, rate: 10}}, sinks: {out: {type: discard, inputs: [in]}}}`
	file, err := job.Parse([]byte(text), os.LookupEnv)
	must(t, err)
	api := r.api(r.contact())
	for _, s := range []client.Submission{{Key: "mine"}, {Key: "mine", DropState: []string{"in"}}} {
		s.Job = file.Job.Encode()
		first, err := api.Submit(patient(t), s)
		if must(t, err); s.DropState != nil && first.Move.ID == 0 {
			t.Fatalf("another request with the same key was taken for a repeat: %+v", first)
		}
		r.awaitStatus("repeated", "to run", func(s client.Status) bool { return s.State == client.Running && s.Move == nil })
		again, err := api.Submit(patient(t), s)
		if must(t, err); !reflect.DeepEqual(first, again) {
			t.Fatalf("the receipt was %+v, and then %+v", first, again)
		}
		if again.Move.ID != 0 {
			_, err = api.AwaitMove(patient(t), "repeated", again.Move, func(string) {})
			must(t, err)
		}
	}
}

package integration

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

var storeAs = flag.String("store", "", "add a data folder and a savepoint of this name to testdata/stored")

// storedJob has a vertex of each stateful type. It is stored while `early` is 1, and finished with 0, so the results
// show that the stored state was used. The first 500 tuples come at once and the rest over two seconds.
const storedJob = `
name: stored
sources:
  ticks: {type: generate, phases: [{count: 500}, {count: 500, rate: 250}]}
  names: {type: generate, count: 2}
operators:
  rows: {type: map, inputs: [ticks], set: {key: seq % 2, early: "seq < 500 ? EARLY : 0"}}
  labels: {type: map, inputs: [names], set: {key: seq, label: seq + 10}, keep: [key, label]}
  once: {type: dedupe, inputs: [rows], key: [key], within: 1000000h}
  turns: {type: changed, inputs: [rows], key: [key], field: key}
  both: {type: aggregate, inputs: [once, turns], values: {firsts: count(), early: sum(early)}, emit: final}
  named: {type: join, inputs: [rows, labels], key: [key], latest: true}
  totals:
    type: aggregate
    inputs: [named]
    key: [label]
    values: {n: count(), early: sum(early), total: sum(seq), least: min(seq), keys: count_distinct(key)}
    emit: final
  best: {type: top, inputs: [rows], n: 3, by: seq, key: [key]}
sinks:
  out: {inputs: [totals, both], SINK}
  ranks: {type: discard, inputs: [best]}
`

func tar(t *testing.T, args ...string) {
	t.Helper()
	out, err := exec.Command("tar", args...).CombinedOutput()
	must(t, unless(err == nil, "tar: %v: %s", err, out))
}

func store(t *testing.T, archive string) {
	r := startRig(t, plain(1))
	r.do("submit", writeJob(t, strings.NewReplacer("EARLY", "1", "SINK", "type: discard").Replace(storedJob)))
	r.awaitStatus("stored", "to read its first phase", func(s client.Status) bool {
		return s.Epoch > 0 && s.Vertices[0].Out >= 500
	})
	r.do("pause", "stored")
	// Before the savepoint, whose path would stay in the event log.
	dir := t.TempDir()
	must(t, r.Nodes[0].Terminate(patient(t)))
	must(t, os.CopyFS(filepath.Join(dir, "data"), os.DirFS(r.Nodes[0].DataDir)))
	r.start(r.Nodes...)
	r.do("savepoint", "stored", filepath.Join(r.Dir, "savepoint"))
	tar(t, "--owner=0", "--group=0", "--numeric-owner", "-czf", archive, "-C", dir, "data", "-C", r.Dir, "savepoint")
}

func TestStoredJobsResume(t *testing.T) {
	t.Parallel()
	if *storeAs != "" {
		store(t, filepath.Join("testdata", "stored", *storeAs+".tar.gz"))
	}
	archives, err := filepath.Glob("testdata/stored/*.tar.gz")
	must(t, unless(len(archives) > 0, "there is no stored job (%v)", err))
	for _, archive := range archives {
		for _, part := range []string{"data", "savepoint"} {
			t.Run(filepath.Base(archive)+"/"+part, func(t *testing.T) { resumeStored(t, archive, part) })
		}
	}
}

func resumeStored(t *testing.T, archive, part string) {
	r := newRig(t, lab.Config{Nodes: plain(1)})
	tar(t, "-xzf", archive, "-C", r.Dir, part)
	output := filepath.Join(r.Dir, "out.jsonl")
	file := writeJob(t, strings.NewReplacer("EARLY", "0", "SINK", "type: file, shared: true, path: "+output).Replace(storedJob))
	if part == "data" {
		r.Nodes[0].DataDir = filepath.Join(r.Dir, part)
		r.start(r.Nodes...)
		r.do("submit", file)
	} else {
		r.start(r.Nodes...)
		r.do("submit", file, "--from", filepath.Join(r.Dir, part))
	}
	r.do("wait", "stored")
	requireMention(t, string(readFile(t, output)),
		`"label":10,"n":500,"early":250,"total":249500,"least":0,"keys":1`,
		`"label":11,"n":500,"early":250,"total":250000,"least":1,"keys":1`,
		`"early":4,`, `"firsts":4}`)
}

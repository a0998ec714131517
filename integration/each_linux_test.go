package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

// Each web host runs in a folder of its own, so that one path is another file on each.
// Nothing goes idle by waiting: idle is an hour.
const eachJob = `name: hosts
sources:
  logs: {type: file, each: {role: web}, path: /proc/self/cwd/app.jsonl, follow: true,
    time: {field: t, format: unix, max_delay: 0s, idle: 1h}}
operators:
  counts: {type: aggregate, inputs: [logs], key: [_node], window: {size: 10s}, values: {last: max(t), n: count()}}
  brief: {type: map, inputs: [counts], keep: [_node, last, n]}
  late: {type: map, inputs: [counts.rejects], keep: [origin]}
sinks:
  out: {type: file, inputs: [logs, brief, late], path: "%s", node: n1}
`

func TestEachReadsEveryLabelledNodeThroughItsLossAndReturn(t *testing.T) {
	t.Parallel()
	r := newRig(t, lab.Config{Nodes: plain(1)})
	r.start(r.Nodes...)
	out, want := filepath.Join(r.Dir, "out.json"), []string{}
	log := func(host string, seconds ...int) {
		must(t, os.MkdirAll(filepath.Join(r.Dir, "hosts", host), 0o700))
		f, err := os.OpenFile(filepath.Join(r.Dir, "hosts", host, "app.jsonl"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		must(t, err)
		defer f.Close()
		for _, second := range seconds {
			_, err := fmt.Fprintf(f, "{\"t\":%d}\n", second)
			must(t, err)
		}
	}
	read := func(host string, seconds ...int) {
		for _, second := range seconds {
			want = append(want, fmt.Sprintf(`{"t":%d,"_node":%q,"_domain":"edge","_path":"/proc/self/cwd/app.jsonl"}`, second, host))
		}
	}
	closed := func(host string, last, n int) {
		want = append(want, fmt.Sprintf(`{"last":%d,"n":%d,"_node":%q}`, last, n, host))
	}
	// A union gives each row the other inputs' fields, as nulls.
	nulls := strings.NewReplacer(`,"_domain":null`, "", `,"_path":null`, "", `,"last":null`, "", `,"n":null`, "",
		`,"origin":null`, "", `,"_node":null`, "", `"last":null`, "")
	awaitOutput := func(what string) {
		t.Helper()
		slices.Sort(want)
		await(t, what, func() error {
			got := strings.Fields(strings.ReplaceAll(nulls.Replace(string(readFile(t, out))), "{,", "{"))
			slices.Sort(got)
			return unless(slices.Equal(got, want), "got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		})
	}
	web := func(host string) *lab.Node {
		return r.join(lab.NodeConfig{
			Name: host, Prefix: []string{"env", "-C", filepath.Join(r.Dir, "hosts", host)},
			Flags: slices.Concat(edgeNode.Flags, []string{"--label", "role=web"}),
		})
	}

	log("web1", 1, 2, 11)
	log("web2", 3, 12)
	web("web1")
	web2 := web("web2")
	r.do("submit", writeJob(t, fmt.Sprintf(eachJob, out)))
	read("web1", 1, 2, 11)
	read("web2", 3, 12)
	closed("web1", 2, 2)
	closed("web2", 3, 1)
	awaitOutput("the first window of both hosts")
	requireExit(t, r.try("migrate", "hosts", "logs", "--to", "n1"), 1, "they stay there")

	r.kill(web2)
	log("web2", 13, 35)
	log("web1", 31)
	read("web1", 31)
	closed("web1", 11, 1)
	closed("web2", 12, 1)
	awaitOutput("a window to close without the lost host")

	log("web3", 36)
	r.start(web2)
	web("web3")
	read("web2", 13, 35)
	read("web3", 36)
	want = append(want, `{"origin":"web2:/proc/self/cwd/app.jsonl:3"}`)
	r.awaitStatus("hosts", "to read on three hosts", func(s client.Status) bool {
		return len(slices.DeleteFunc(s.Tasks, func(task client.Task) bool { return task.Vertex != "logs" })) == 3
	})
	for host, last := range map[string]int{"web1": 31, "web2": 35, "web3": 36} {
		log(host, 45)
		read(host, 45)
		closed(host, last, 1)
	}
	awaitOutput("the lost host to resume, and the new one to join in")

	// A savepoint knows whose offsets each shard holds, so web2 does not get web1's and nothing is read twice.
	saved := "file://" + filepath.Join(r.Dir, "saved")
	r.do("savepoint", "hosts", saved)
	r.do("delete", "hosts")
	r.do("drain", "web1")
	log("web2", 46)
	out, want = filepath.Join(r.Dir, "restored.json"), nil
	r.do("submit", writeJob(t, fmt.Sprintf(eachJob, out)), "--from", saved)
	read("web2", 46)
	awaitOutput("the restored job to go on")
}

// The job cannot end before its second source does, which is never.
func TestEachWithoutFollowKeepsToItsFirstNodesAndSaysSo(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(1))
	web := lab.NodeConfig{Flags: []string{"--no-vote", "--label", "role=web"}}
	first := r.join(web)
	in := filepath.Join(r.Dir, "app.log")
	must(t, os.WriteFile(in, []byte("one\n"), 0o600))
	job := writeJob(t, fmt.Sprintf(`name: once
sources:
  logs: {type: file, each: {role: web}, path: %q}
  ticks: {type: generate, rate: 1}
sinks:
  out: {type: discard, inputs: [logs]}
  nowhere: {type: discard, inputs: [ticks]}
`, in))
	r.do("drain", first.Name)
	requireExit(t, r.try("submit", job), 1, "without the files on "+first.Name)
	r.do("undrain", first.Name)
	r.do("submit", job)
	r.awaitState("once", client.Running)
	late := r.join(web)
	r.awaitState("once", client.Running, "logs does not read on "+late.Name)
	r.do("pause", "once")
	r.do("resume", "once")
	if s := r.awaitState("once", client.Running, "logs does not read on "+late.Name); len(hosts(s, "logs")) != 1 {
		t.Errorf("logs is on %v", hosts(s, "logs"))
	}
}

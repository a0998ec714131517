package engine_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFewLargeTuplesGetCredit(t *testing.T) {
	const lines = 12
	path := filepath.Join(t.TempDir(), "text")
	if err := os.WriteFile(path, []byte(strings.Repeat(strings.Repeat("x", 3<<20)+"\n", lines)), 0o600); err != nil {
		t.Fatal(err)
	}
	graph := compileJob(t, fmt.Sprintf(`{name: large, sources: {in: {type: file, path: %q}},
  operators: {kept: {type: filter, inputs: [in], where: 'line != ""'}}, sinks: {out: {type: discard, inputs: [kept]}}}`, path))
	c := newTestCluster(t, graph)
	c.config.BatchRows = 1
	c.restart(alternating(graph))
	defer stop(c.runs)
	eventually(t, "every line", func() bool { return c.read("kept") == lines })
}

// The bolt takes its first tuples without making its task wait, and then 50 ms for each.
func TestASlowSubprocessGetsLittleCredit(t *testing.T) {
	const bolt = `send() { printf '%s\nend\n' "$1"; }
read -r m; read -r end; send "{\"pid\":$$}"
while read -r m && read -r end; do
	case $m in
	*__heartbeat*) send '{"command":"sync"}' ;;
	*) sleep 0.05; id=$(echo "$m" | cut -d, -f1)
		send '{"command":"emit","tuple":[0],"need_task_ids":false}'; send "$id,\"command\":\"ack\"}"
	esac
done`
	graph := compileJob(t, fmt.Sprintf(`{name: slow, sources: {in: {type: generate, rate: 200}},
  operators: {slow: {type: exec, inputs: [in], outputs: [n], state: false, command: [sh, -c, %q]}},
  sinks: {out: {type: discard, inputs: [slow]}}}`, bolt))
	c := newTestCluster(t, graph)
	c.config.Host.AllowExec = true
	c.restart(alternating(graph))
	defer stop(c.runs)
	eventually(t, "some work", func() bool { return c.read("slow") >= 30 })
	if queued := c.read("in") - c.read("slow"); queued > 200 {
		t.Errorf("%d tuples, each 50 ms of work, are queued", queued)
	}
}

package engine_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAParserThatGetsNoTupleStopsHoldingTimeBack(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "busy.log"), []byte("t=1\nt=2\nt=20\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	graph := compileJob(t, fmt.Sprintf(`name: silence
sources:
  busy: {type: file, path: "%[1]s/busy.log", follow: true}
  silent: {type: file, path: "%[1]s/silent.log", follow: true}
operators:
  a: {type: parse, inputs: [busy], format: logfmt, time: &time {field: t, format: unix, idle: 50ms}}
  b: {type: parse, inputs: [silent], format: logfmt, time: *time}
  counts: {type: aggregate, inputs: [a, b], window: {size: 10s}, values: {n: count()}}
sinks:
  out: {type: stdout, inputs: [counts]}
`, dir))
	c, out := newTestCluster(t, graph), &collector{}
	c.config.Host.Stdout = out
	c.restart(place(graph, []string{"a"}, single))
	defer func() { stop(c.runs) }()
	eventually(t, "the first window", func() bool { return strings.Contains(out.String(), `"n":2`) })
}

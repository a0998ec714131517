package engine_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/engine"
)

// alternating gives each vertex one task, on the other node than the vertex before.
func alternating(graph *engine.Graph) cluster.Placement {
	placement := place(graph, []string{"a"}, single)
	for i := range placement {
		placement[i].Tasks[0] = []string{"a", "b"}[i%2]
	}
	return placement
}

func (c *testCluster) read(vertex string) (count int64) {
	for _, run := range c.runs {
		count += run.Status().Flows[vertex].Out
	}
	return count
}

// awaitStandstill returns a vertex's count once it has stayed the same for many looks in a row.
func (c *testCluster) awaitStandstill(t *testing.T, vertex string) (count int64) {
	t.Helper()
	same := 0
	eventually(t, vertex+" to stand still", func() bool {
		if now := c.read(vertex); now != count || now == 0 {
			count, same = now, 0
		}
		same++
		return same > 100
	})
	return count
}

func TestAStalledSinkHoldsItsSourceBack(t *testing.T) {
	graph := compileJob(t, `{name: stall, sources: {in: {type: generate}}, sinks: {out: {type: stdout, inputs: [in]}}}`)
	c, stdout := newTestCluster(t, graph), &collector{gate: make(chan struct{})}
	c.config.Host.Stdout = stdout
	c.restart(alternating(graph))
	defer stop(c.runs)
	stalled := c.awaitStandstill(t, "in")
	if stalled > 100_000 {
		t.Errorf("the source read %d tuples that its sink could not take", stalled)
	}
	close(stdout.gate)
	eventually(t, "the flow to resume", func() bool { return c.read("in") > 2*stalled })
}

func TestUncommittedOutputHoldsTheSourcesUntilACommit(t *testing.T) {
	graph := compileJob(t, fmt.Sprintf(`{name: bound, sources: {in: {type: generate}},
  sinks: {out: {type: file, inputs: [in], path: "%s/out"}}}`, t.TempDir()))
	c := newTestCluster(t, graph)
	c.config.UncommittedLimit = 1 << 20
	c.restart(alternating(graph))
	defer stop(c.runs)
	eventually(t, "the sink's node to ask for a barrier", func() bool { return c.runs["b"].Status().Hurry })
	held := c.awaitStandstill(t, "in")
	// The first commit publishes the output, and the second lets go of it.
	for range 2 {
		c.cut(cluster.Plain)
		c.commit()
	}
	eventually(t, "the source to go on", func() bool { return c.read("in") > held })
}

func TestABarrierWaitsBehindFewTuplesOfASlowVertex(t *testing.T) {
	graph := compileJob(t, `{name: slow, sources: {in: {type: generate}},
  operators: {slow: {type: work, inputs: [in], wait: 1ms}}, sinks: {out: {type: discard, inputs: [slow]}}}`)
	c := newTestCluster(t, graph)
	c.restart(alternating(graph))
	defer stop(c.runs)
	eventually(t, "some work", func() bool { return c.read("slow") > 300 })
	if queued := c.read("in") - c.read("slow"); queued > 1000 {
		t.Errorf("%d tuples, each a millisecond of work, are queued", queued)
	}
	c.cut(cluster.Plain)
}

func TestAShuffleAcrossNodesAllocatesNothingPerTuple(t *testing.T) {
	const lines = 400_000
	path := filepath.Join(t.TempDir(), "text")
	if err := os.WriteFile(path, []byte(strings.Repeat("the river runs to the sea and back\n", lines)), 0o600); err != nil {
		t.Fatal(err)
	}
	graph := compileJob(t, fmt.Sprintf(`{name: words, sources: {in: {type: file, path: %q}}, operators: {
  words: {type: split, inputs: [in], field: line, as: word},
  counts: {type: aggregate, inputs: [words], key: [word], values: {n: count()}, emit: every}},
  sinks: {out: {type: discard, inputs: [counts]}}}`, path))
	c := newTestCluster(t, graph)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	c.restart(alternating(graph))
	defer stop(c.runs)
	for deadline := time.Now().Add(time.Minute); c.read("counts") < 8*lines; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("only %d words were counted", c.read("counts"))
		}
	}
	runtime.ReadMemStats(&after)
	if perTuple := float64(after.Mallocs-before.Mallocs) / (8 * lines); perTuple > 0.05 {
		t.Errorf("%.3f allocations for each tuple", perTuple)
	}
}

package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// tallyOf samples a node, and returns its tally with that of one vertex's task.
func (c *testCluster) tallyOf(node string, vertex int) (cluster.RunTally, cluster.TaskTally) {
	run, _ := c.runs[node].Sample()
	for _, task := range run.Tasks {
		if task.Vertex == vertex {
			return run, task
		}
	}
	c.t.Fatalf("%s has no task of vertex %d", node, vertex)
	return run, cluster.TaskTally{}
}

func TestATaskThatIsBlockedAcrossSamplesReadsAsBlocked(t *testing.T) {
	graph := compileJob(t, `{name: stall, sources: {in: {type: generate}}, sinks: {out: {type: stdout, inputs: [in]}}}`)
	c, stdout := newTestCluster(t, graph), &collector{gate: make(chan struct{})}
	c.config.Host.Stdout = stdout
	c.restart(alternating(graph))
	defer stop(c.runs)
	defer close(stdout.gate)
	c.awaitStandstill(t, "in")
	c.tallyOf("a", 0)
	for sample := range 3 {
		c.awaitStandstill(t, "in")
		if run, source := c.tallyOf("a", 0); source.Blocked < run.Period/2 || source.Idle != 0 || source.Busy != 0 {
			t.Errorf("sample %d, of %s, has the source as %+v", sample, run.Period, source)
		}
	}
}

func TestMarkersTimeEachHopAcrossNodes(t *testing.T) {
	const wait = 5 * time.Millisecond
	graph := compileJob(t, `{name: slow, sources: {in: {type: generate, rate: 50}},
  operators: {slow: {type: work, inputs: [in], wait: 5ms}}, sinks: {out: {type: discard, inputs: [slow]}}}`)
	c := newTestCluster(t, graph)
	c.restart(alternating(graph))
	defer stop(c.runs)
	latency, hop := cluster.Histogram{}, cluster.Mean{}
	eventually(t, "markers", func() bool {
		run, sink := c.tallyOf("a", 2)
		latency.Add(run.Latency)
		hop.Add(sink.Inputs[0].Hop)
		return latency.Count() >= 5
	})
	if median := latency.Quantile(0.5); median < wait/4 || hop.Value() < wait/2 || latency.Quantile(1) > time.Minute {
		t.Errorf("past a wait of %s, the latency is %s and the hop takes %s", wait, median, hop.Value())
	}
	_, slow := c.tallyOf("b", 1)
	if edge := slow.Inputs[0]; slow.Busy < 3*wait || edge.Tuples < 5 || edge.Bytes == 0 || slow.QueueWait.Count < 5 {
		t.Errorf("the slow task reads as %+v", slow)
	}
}

func TestAnExactlyOnceSinksLatencyEndsWithTheCommit(t *testing.T) {
	graph := compileJob(t, fmt.Sprintf(`{name: once, sources: {in: {type: generate, rate: 1000}},
  sinks: {out: {type: file, inputs: [in], path: "%s/out"}}}`, t.TempDir()))
	c := newTestCluster(t, graph)
	c.restart(place(graph, []string{"a"}, single))
	defer stop(c.runs)
	eventually(t, "the first tuple", func() bool { return c.runs["a"].Status().Flows["out"].In > 0 })
	arrived := time.Now()
	eventually(t, "more tuples", func() bool { return c.read("in") > 100 })
	c.cut(cluster.Plain)
	if run, _ := c.tallyOf("a", 1); run.Latency.Count() > 0 {
		t.Fatalf("latencies before the commit: %v", run.Latency)
	}
	held := time.Since(arrived)
	c.commit()
	eventually(t, "a latency that includes the commit", func() bool {
		run, _ := c.tallyOf("a", 1)
		return run.Latency.Quantile(1) > held*9/10
	})
}

func TestASourceThatFallsBehindCountsItsBacklogAndAWaitIsNotComputing(t *testing.T) {
	graph := compileJob(t, `{name: behind, sources: {in: {type: generate, rate: 2000}},
  operators: {slow: {type: work, inputs: [in], wait: 5ms}}, sinks: {out: {type: discard, inputs: [slow]}}}`)
	c := newTestCluster(t, graph)
	c.restart(place(graph, []string{"a"}, single))
	defer stop(c.runs)
	var source, slow cluster.TaskTally
	eventually(t, "a backlog", func() bool {
		run, in := c.tallyOf("a", 0)
		source.Arrived, source.Out = source.Arrived+in.Arrived, source.Out+in.Out
		slow.Busy, slow.Computing = slow.Busy+run.Tasks[1].Busy, slow.Computing+run.Tasks[1].Computing
		return in.Counted && in.Backlog > 100 && source.Out > 20 && source.Arrived > 2*source.Out
	})
	if waited := slow.Busy - slow.Computing; waited < 50*time.Millisecond {
		t.Errorf("of %v at work, %v were spent waiting", slow.Busy, waited)
	}
}

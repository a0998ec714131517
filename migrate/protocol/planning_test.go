package protocol_test

import (
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// begun returns a leader's view of a keyed job on five nodes, just after its first start.
func begun(t testing.TB, goals cluster.Goals, m protocol.Measurements) (*protocol.Leader, protocol.View) {
	demands := []cluster.Demand{
		{Name: "in", Shards: 16, Limit: 16, Hints: cluster.Hints{Rate: 1000}},
		{Name: "count", Inputs: []int{0}, Shards: 256, Min: 8, Max: 8, Limit: 256},
		{Name: "out", Inputs: []int{1}, Shards: 1, Limit: 1},
	}
	record := &protocol.Job{Name: "j", Run: protocol.Run{
		Program: protocol.Program{Demands: demands, Goals: goals}, Placement: cluster.Placement{{State: 1}, {State: 2}, {State: 3}},
	}}
	state, _ := protocol.State{}.Apply(1, protocol.Command{Job: "j", Submit: record})
	v := protocol.View{Job: state.Jobs["j"], Peers: map[string]protocol.Peer{}, Measure: func() protocol.Measurements { return m }}
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		v.Peers[name] = protocol.Peer{Name: name, Cores: 2, Boot: 1, Health: protocol.Up}
	}
	l := protocol.NewLeader(time.Second)
	start, _ := l.Decide(v)
	state, err := state.Apply(2, *start)
	if err != nil || start.Start == nil {
		t.Fatalf("%+v, %v", start, err)
	}
	v.Job = state.Jobs["j"]
	v.Job.Held, v.Job.Committed = v.Job.Want, cluster.Point{Attempt: 1, Epoch: 1}
	return l, v
}

func TestAStrictReliabilityGetsMoreCopiesAndKeepsThem(t *testing.T) {
	for reliability, want := range map[float64]int{0: 2, 1 - 1e-12: 3} {
		l, v := begun(t, cluster.Goals{Reliability: reliability}, protocol.Measurements{})
		for id, nodes := range v.Job.Want.All {
			if len(nodes) != want {
				t.Fatalf("for a reliability of %v, %v is wanted on %v", reliability, id, nodes)
			}
		}
		if c, _ := l.Decide(v); c != nil {
			t.Errorf("for a reliability of %v, the start was followed by %+v", reliability, c)
		}
	}
}

func TestANewJobGoesWhereOthersLeaveRoom(t *testing.T) {
	full := cluster.Usage{Cores: 2}
	_, v := begun(t, cluster.Goals{}, protocol.Measurements{Others: map[string]cluster.Usage{"a": full, "b": full, "c": full, "e": full}})
	if nodes := v.Job.Run.Placement.Nodes(); len(nodes) != 1 || nodes[0] != "d" {
		t.Errorf("it runs on %v", nodes)
	}
}

func TestAnIdleDecisionMeasuresNothing(t *testing.T) {
	l, v := begun(t, cluster.Goals{}, protocol.Measurements{})
	l.Decide(v)
	v.Measure = func() protocol.Measurements {
		t.Error("the cluster was measured again")
		return protocol.Measurements{}
	}
	l.Decide(v)
}

func BenchmarkRecoveryDecision(b *testing.B) {
	l, v := begun(b, cluster.Goals{}, protocol.Measurements{})
	delete(v.Peers, v.Job.Run.Placement[1].Tasks[0])
	for b.Loop() {
		if c, _ := l.Decide(v); c == nil || c.Start == nil {
			b.Fatalf("it decided %+v", c)
		}
	}
}

func TestCountsOutlastANodeThatLeavesTheJobAndComesBack(t *testing.T) {
	l, v := begun(t, cluster.Goals{}, protocol.Measurements{})
	l.Decide(v)
	for _, out := range []int64{100, 500, 0, 20} {
		l.Hear("a", protocol.Report{Boot: 1, Attempt: 1, Flows: map[string]cluster.Flow{"in": {Out: out}}})
	}
	if out := l.Progress(v).Flows["in"].Out; out != 520 {
		t.Errorf("the source has put out %d", out)
	}
}

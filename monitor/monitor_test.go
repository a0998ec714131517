package monitor

import (
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/transport"
)

func failuresOf(rates Rates, node string) int { return int(math.Round(rates.Of(node).Failures)) }

func TestALedgerCountsEachUnplannedEndOnceAndOutlastsARestart(t *testing.T) {
	dir := t.TempDir()
	boot := func(id uint64) *ledger {
		l := must(openLedger(dir, slog.New(slog.DiscardHandler)))
		l.begin(cluster.Node{Name: "a", Boot: id})
		return l
	}
	boot(1)
	l := boot(2)
	l.add(failure{Node: "a", ID: 1, At: time.Now()}) // a peer saw it too
	l.add(failure{Node: "a", ID: 2, At: time.Now()}) // a peer missed the farewell
	l.add(failure{Node: "a", ID: 2, At: time.Now(), Planned: true})
	l.add(failure{Node: "b", ID: 1, At: time.Now().Add(1000 * time.Hour)})
	l.save()
	l = boot(3)
	if rates := l.rates(time.Now()); failuresOf(rates, "a") != 1 || failuresOf(rates, "b") != 1 {
		t.Errorf("the rates are %+v", rates)
	}
	if later := l.rates(time.Now().Add(500 * time.Hour)); later.Of("b").Failures > 0.7 {
		t.Errorf("a failure dated by a fast clock has not aged: %+v", later)
	}
	for id := range uint64(2 * keptFailures) {
		l.add(failure{Node: "c", ID: id, At: time.Now()})
	}
	if len(l.all()) != keptFailures {
		t.Errorf("the ledger holds %d failures", len(l.all()))
	}
}

func TestANewerLedgerIsRefused(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "failures.json"), []byte(`{"version": 2}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := openLedger(dir, slog.New(slog.DiscardHandler)); err == nil {
		t.Error("it was opened")
	}
}

func TestFailuresReachPeersAndLateJoiners(t *testing.T) {
	a := start(t, "a", "")
	b := start(t, "b", "", a.Self().Addr)
	a.witness(failure{Node: "x", ID: 7})
	c := start(t, "c", "", a.Self().Addr)
	eventually(t, "the gossip", func() bool { return failuresOf(b.Rates(), "x") == 1 && failuresOf(c.Rates(), "x") == 1 })
}

func TestALinkFailsOncePerOutage(t *testing.T) {
	for _, c := range []struct{ lost, want int }{{brokenPings - 1, 0}, {brokenPings, 1}, {cutPings, 1}, {3 * cutPings, 1}} {
		k, failures := &link{}, 0
		for ping := range c.lost + 3 {
			if k.note(time.Millisecond, ping == 0 || ping > c.lost) {
				failures++
			}
		}
		if failures != c.want {
			t.Errorf("%d lost pings made %d failures", c.lost, failures)
		}
	}
}

func TestTheViewIsBoundedAndTurnsTalliesIntoRates(t *testing.T) {
	demands := []cluster.Demand{{Name: "in"}, {Name: "out", Inputs: []int{0}}}
	placement := cluster.Placement{{Tasks: []string{"b"}}, {Tasks: []string{"a"}}}
	var view View
	const keptMoments = int(keptTime / tick)
	for i := range int64(3 * keptMoments) {
		run := cluster.RunTally{
			Incarnation: 1, Generation: 2, Period: 2 * time.Second, Latency: cluster.Histogram{},
			Tasks: []cluster.TaskTally{{
				Vertex: 1, In: 100, Busy: time.Second / 2, Blocked: time.Second, Inputs: []cluster.EdgeTally{{Tuples: 100, Bytes: 800}},
			}},
			Links: map[string]cluster.LinkTally{"b": {Bytes: 2000, Saturated: true}, "c": {Bytes: 2000}},
		}
		run.Latency.Record(time.Duration(i+1) * time.Millisecond)
		view.Hear("a", []cluster.Moment{{
			Sequence: uint64(i + 1), Period: tick, Runs: []cluster.RunTally{run}, RoundTrips: map[string]time.Duration{"b": 1, "c": 1},
			Node: cluster.NodeSample{MemoryUsed: 10 * i, DiskFree: 1000 - 100*(i/80)},
		}})
	}
	r := view.Read(Subject{1, 2, demands, placement})
	out := r.Vertices["out"]
	if task := out.Tasks[0]; task.Node != "a" || task.In != 50 || task.Busy != 0.25 || task.Blocked != 0.5 || out.Inputs[0].Bytes != 400 {
		t.Errorf("out reads as %+v", out)
	}
	if median := r.Latency.Quantile(0.5).Seconds(); r.Latency.Count() != keptMoments || math.Abs(median/0.075-1) > 0.03 {
		t.Errorf("%d latencies have a median of %v s", r.Latency.Count(), median)
	}
	if other := view.Read(Subject{1, 3, demands, placement}); len(other.Vertices) > 0 {
		t.Errorf("another run reads as %+v", other)
	}
	s := view.Samples(nil)
	full, roomy := s.NodeLinks[cluster.Link{From: "a", To: "b"}], s.NodeLinks[cluster.Link{From: "a", To: "c"}]
	if a := s.Nodes["a"]; a.MemoryGrowth != 10 || a.DiskGrowth != 0 || math.Round(full.Bandwidth) != 1000 || roomy.Bandwidth != 0 {
		t.Errorf("the samples are %+v", s)
	}
}

// BenchmarkTick is what an idle agent's monitor does in a second, when no ping is due.
func BenchmarkTick(b *testing.B) {
	var members []*Membership
	var join []string
	for _, name := range []string{"a", "b"} {
		mesh := must(transport.Listen(transport.Config{Name: name, Bind: "127.0.0.1:0", Key: testKey}))
		defer mesh.Close()
		m := must(Start(Config{Mesh: mesh, Join: join, Logger: slog.New(slog.DiscardHandler)}))
		defer m.Close()
		members, join = append(members, m), []string{mesh.Addr()}
	}
	m := must(New(members[1], b.TempDir()))
	for b.Loop() {
		m.pingPeers(b.Context())
		m.accuse()
		m.record(nil)
	}
}

func TestARunThatBeginsLateInAMomentDoesNotMakeItsNodeSeemSlow(t *testing.T) {
	for process, want := range map[float64]float64{0.2: 1, 0.05: 0.25} {
		run := cluster.RunTally{Period: 250 * time.Millisecond, Tasks: []cluster.TaskTally{{Computing: 200 * time.Millisecond}}}
		h := history{moments: []cluster.Moment{{Period: time.Second, Process: process, Runs: []cluster.RunTally{run}}}}
		if speed := h.speed(); math.Abs(speed-want) > 1e-9 {
			t.Errorf("with %v cores for 0.2 of computing, the speed is %v", process, speed)
		}
	}
}

func TestARunThatBeginsLateInAMomentBearsOnlyItsPartOfTheUpkeep(t *testing.T) {
	run := cluster.RunTally{Period: 100 * time.Millisecond, Tasks: []cluster.TaskTally{{Computing: 10 * time.Millisecond}}}
	subject := Subject{Demands: make([]cluster.Demand, 1), Placement: cluster.Placement{{Tasks: []string{"a"}}}}
	tally := subject.tallies([]cluster.Moment{{Period: time.Second, Process: 0.5, Runs: []cluster.RunTally{run}}})[0]
	if cores := 0.1 * tally.upkeep; math.Abs(cores-0.49) > 1e-9 {
		t.Errorf("its upkeep is %v cores, of an agent that took 0.5", cores)
	}
}

func TestEachFreezeOfOneBootCountsAndAPlannedEndErasesNone(t *testing.T) {
	l, node := must(openLedger("", slog.New(slog.DiscardHandler))), cluster.Node{Name: "a", Boot: 7}
	for range 3 {
		for range 2 { // witnesses
			l.add(failure{Node: "a", ID: l.outage("a", node.Boot), At: time.Now()})
			l.outlive(node, time.Now())
		}
		l.outlive(node, time.Now().Add(2*hearsay))
	}
	l.add(failure{Node: "a", ID: l.outage("a", node.Boot), At: time.Now(), Planned: true})
	if got := failuresOf(l.rates(time.Now()), "a"); got != 3 {
		t.Errorf("%d failures, want 3", got)
	}
}

package policy

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func modelOf(t testing.TB, r Request) *model {
	t.Helper()
	p, err := newPlanner(r)
	if err != nil {
		t.Fatal(err)
	}
	return p.model(p.byLoad(Fill, false), false)
}

func TestInstancesAndTries(t *testing.T) {
	three := []float64{0.8, 0.8, 0.8}
	near(t, "three instances", VertexReliability(three, 1), 0.992, 1e-12)
	near(t, "three tries", VertexReliability(three[:1], 3), 0.992, 1e-12)
	near(t, "both", VertexReliability(three, 3), 0.999999488, 1e-12)
	near(t, "R(sys)", SystemReliability(0.9, 0.5), 0.45, 1e-12)
	near(t, "a second at λ = 0.1", 1-risk(0.1, 1), 0.904837418, 1e-9)
	near(t, "the failure-aware time", failureAware(0.25, 0.1, 0.75), 0.25+0.095162582, 1e-9)
}

// figure4 is FTDG's graph with the paths 10-21-x-12 and 10-35-5-12, in milliseconds, with no queues or links.
func figure4(x time.Duration) Request {
	vertex := func(name string, ms time.Duration, inputs ...int) cluster.Demand {
		return fixedAt(1, keyed(name, ms*time.Millisecond, inputs...))
	}
	r := onCluster("aa", vertex("10", 10), vertex("21", 21, 0), vertex("x", x, 1), vertex("35", 35, 0), vertex("5", 5, 3), vertex("12", 12, 2, 4))
	r.Demands[0].Hints.Rate = 1e-6
	r.Samples.DomainLinks[cluster.Link{From: "a", To: "a"}] = cluster.LinkSample{RTT: 1, Bandwidth: 1e15}
	return r
}

func TestTheCriticalPathOfFigure4(t *testing.T) {
	for x, want := range map[time.Duration]struct {
		length float64
		path   string
	}{25: {68, "10 21 x 12"}, 20: {68 - 5, "10 21 x 12"}, 15: {68 - 6, "10 35 5 12"}} {
		plan := planned(t, figure4(x), FTDG)
		near(t, "the length", plan.PathLatency.Seconds()*1000, want.length, 0.01)
		if path := strings.Join(plan.CriticalPath, " "); path != want.path {
			t.Errorf("with x at %d the critical path is %s, want %s", x, path, want.path)
		}
	}
	earliest, latest := modelOf(t, figure4(25)).newLister().startTimes()
	for v, want := range [][2]float64{{0, 0}, {10, 10}, {31, 31}, {10, 16}, {45, 51}, {56, 56}} {
		near(t, "EST", earliest[v]*1000, want[0], 0.02)
		near(t, "LST", latest[v]*1000, want[1], 0.02)
	}
}

func TestTheCriticalVertexIsNotTheHeaviest(t *testing.T) {
	r := figure4(25)
	r.Samples.Nodes["n1"] = cluster.NodeSample{Speed: 25.0 / 20}
	m := modelOf(t, placedOn(r, on("n1"), on("n0"), on("n0"), on("n0"), on("n0"), on("n1"))).release()
	at := slices.Clone(m.kept)
	if !m.criticalVertex(at, planEffort, false) || !slices.Equal(at, assignment{1, 0, 1, 0, 0, 1}) {
		t.Fatalf("the tasks are on %v, and only 25 should have moved", at)
	}
	near(t, "the gain", (m.evaluate(m.kept).latency-m.evaluate(at).latency)*1000, 5, 0.01)
	if best := (assignment{1, 1, 1, 0, 0, 1}); m.criticalVertex(assignment{1, 1, 1, 1, 1, 1}, planEffort, false) || !m.criticalVertex(best, planEffort, false) {
		t.Error("a move must be made if, and only if, it shortens the path")
	}
}

func TestConsolidationEmptiesANodeWhollyOrNotAtAll(t *testing.T) {
	r := placedOn(figure4(25), on("n0"), on("n0"), on("n0"), on("n1"), on("n1"), on("n0"))
	m := modelOf(t, r).release()
	if at := slices.Clone(m.kept); !m.consolidate(at, planEffort) || slices.Contains(at, 1) {
		t.Errorf("the tasks are on %v, want all on n0", at)
	}
	r.Demands[4].Node = "n1"
	m = modelOf(t, r).release()
	if at := slices.Clone(m.kept); m.consolidate(at, planEffort) || !slices.Equal(at, m.kept) {
		t.Errorf("with one task pinned, the tasks went to %v", at)
	}
}

func TestFTDGBreaksTiesByReliabilityAndDeratesCapacity(t *testing.T) {
	r := onCluster("aaa", sourceAt(100), keyed("count", 0, 0))
	r.Samples.Nodes["n1"] = cluster.NodeSample{FailuresPerDay: 0.001}
	if nodes := planned(t, r, FTDG).Placement.Nodes(); !slices.Equal(nodes, on("n1")) {
		t.Errorf("the job is on %v", nodes)
	}
	r.Samples.Nodes["n0"] = cluster.NodeSample{FailuresPerDay: 0.1 * secondsPerDay}
	near(t, "the capacity at λ = 0.1", modelOf(t, r).hosts[0].room, 2*0.904837418, 1e-6)
}

func TestFTDGIsMoreReliableThanRoundRobinAndMoreSoOnALargerGraph(t *testing.T) {
	var leads []float64
	for _, tasks := range [][4]int{{1, 1, 1, 1}, {4, 3, 3, 1}} {
		r := onCluster("aaaaaaaaaa", fixedAt(tasks[0], sourceAt(2000)), fixedAt(tasks[1], keyed("b", 0, 0)),
			fixedAt(tasks[2], keyed("c", 0, 1)), fixedAt(tasks[3], keyed("d", 0, 2)))
		r.Samples.DomainLinks[cluster.Link{From: "a", To: "a"}] = cluster.LinkSample{FailuresPerDay: 0.01 * secondsPerDay}
		leads = append(leads, planned(t, r, FTDG).GraphReliability-planned(t, r, RoundRobin).GraphReliability)
	}
	if leads[0] <= 0 || leads[1] <= leads[0] {
		t.Errorf("ftdg leads in r(G) by %v", leads)
	}
}

func TestTdStreamSharesANodeByTupleCount(t *testing.T) {
	r := placedOn(onCluster("a", sourceAt(0), keyed("count", 0, 0)), on("n0"), on("n0"))
	r.Samples.Nodes["n0"] = cluster.NodeSample{Memory: 1000 << 20}
	r.Measured.Vertices = map[string]cluster.VertexSample{
		"in":    {Tasks: []cluster.TaskSample{{Node: "n0", Out: 100, Busy: 0.7, Idle: 0.2}}},
		"count": {Tasks: []cluster.TaskSample{{Node: "n0", In: 100, Out: 200, Busy: 0.1}}},
	}
	m := modelOf(t, r)
	needs := m.tupleShares()
	near(t, "the source's share", needs[0].cpu, 0.8*0.25, 1e-9)
	near(t, "the count's share", needs[1].cpu, 0.8*0.75, 1e-9)
	near(t, "the source's true cost", m.tasks[0].cpu, 0.7, 1e-9)
	near(t, "the weighted use", m.hosts[0].utilisation(need{1, 100 << 20}), 0.7*0.5+0.3*0.1, 1e-9)
}

func TestTdStreamFillsHomeToMuAndThenTheNearestDomain(t *testing.T) {
	r := onCluster("abbc", fixedAt(6, sourceAt(6000)), fixedAt(6, follower("work", 600*time.Microsecond, 0)))
	r.Goals.Home = "b"
	r.Samples.DomainLinks[cluster.Link{From: "b", To: "c"}] = cluster.LinkSample{RTT: 10 * time.Millisecond}
	r.Demands[0].Shards = 6
	plan := planned(t, r, TdStream)
	if nodes := plan.Placement.Nodes(); !slices.Equal(nodes, on("n1", "n2", "n3")) || plan.NetworkBytes > 0 {
		t.Errorf("the job is on %v and sends %v bytes/s", nodes, plan.NetworkBytes)
	}
	for node, u := range plan.Usage {
		near(t, "the load of "+node, u.Cores, 1.2, 0.01)
	}
	r.Demands[0].Hints.Rate = 9000
	if short := planned(t, r, TdStream).Shortfalls; len(short) == 0 || short[len(short)-1].Rule != Misfit {
		t.Errorf("blocks that fit nowhere are not reported: %v", short)
	}
}

func TestRefiningSwapsTasksToShrinkTheCut(t *testing.T) {
	m := modelOf(t, onCluster("aa", fixedAt(2, sourceAt(1)), fixedAt(2, follower("next", 0, 0))))
	unit, two := need{1, 1}, need{2, 2}
	p := &partition{needs: []need{unit, unit, unit, unit}, block: []int{0, 0, 1, 1},
		ties:   [][]tie{{{2, 5}}, {{3, 5}}, {{0, 5}}, {{1, 5}}},
		blocks: []block{{[]int{0, 1}, two, two}, {[]int{2, 3}, two, two}}}
	if m.refine(p, 0); p.block[0] != p.block[2] || p.block[1] != p.block[3] || p.block[0] == p.block[1] {
		t.Errorf("the blocks are %v", p.block)
	}
}

func TestFailureRatesRiseFromThePriorAndDecay(t *testing.T) {
	var f FailureRate
	now := time.Unix(1e9, 0)
	near(t, "the prior", f.PerDay(), cluster.DefaultFailuresPerDay, 1e-12)
	for i := range 3 {
		if f.Flapping() {
			t.Errorf("flapping after %d failures", i)
		}
		f.Fail(now.Add(time.Duration(i) * time.Minute))
	}
	raised := f.PerDay()
	if !f.Flapping() || raised < 10*cluster.DefaultFailuresPerDay {
		t.Errorf("three failures left %+v", f)
	}
	if f.Watch(now.AddDate(0, 6, 0)); f.Flapping() || f.PerDay() > cluster.DefaultFailuresPerDay {
		t.Errorf("half a year of calm left %v a day", f.PerDay())
	}
	for day := range 600 {
		f.Fail(now.AddDate(1, 0, 0).Add(time.Duration(day) * 12 * time.Hour))
	}
	near(t, "the estimate of two a day", f.PerDay(), 2, 0.3)
}

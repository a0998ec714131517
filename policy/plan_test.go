package policy

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

func TestPlansRespectPinsAndCapacityAreDeterministicAndNoneBeatsAuto(t *testing.T) {
	for seed := range uint64(60) {
		r := randomCase(seed, 3+int(seed%7), 4+int(seed%11), 0.5)
		if seed%3 == 0 {
			r.Goals.Deadline = 20 * time.Millisecond
		}
		if seed%5 == 0 {
			r.Demands[0].Hints.Rate = 0
		}
		auto := planned(t, r, Auto)
		for _, policy := range Policies {
			plan := planned(t, r, policy)
			if !reflect.DeepEqual(plan, planned(t, r, policy)) {
				t.Fatalf("seed %d: %s planned differently the second time", seed, policy)
			}
			if Compare(plan.Prediction, auto.Prediction) < 0 {
				t.Errorf("seed %d: %s has %+v, and auto %+v", seed, policy, plan.Prediction, auto.Prediction)
			}
			for v, layout := range plan.Placement {
				for _, name := range layout.Tasks {
					if n, alive := r.node(name); !alive || !allows(r.Demands[v], n) || len(layout.Tasks) != r.Demands[v].Min {
						t.Fatalf("seed %d: %s put %+v on %v", seed, policy, r.Demands[v], layout.Tasks)
					}
				}
			}
			for name, u := range plan.Usage {
				pinned := slices.ContainsFunc(r.Demands, func(d cluster.Demand) bool { return d.Node+d.Domain != "" })
				said := slices.ContainsFunc(plan.Shortfalls, func(s Reason) bool { return s.Rule == CPU })
				if u.Cores > r.Samples.Nodes[name].Cores && !plan.FlatOut && (!said || !pinned && policy != RoundRobin) {
					t.Errorf("seed %d: %s asks %v cores of %s", seed, policy, u.Cores, name)
				}
			}
		}
	}
}

// leastLatency tries every assignment that keeps within capacity.
func leastLatency(m *model, at assignment, t int) float64 {
	least := math.Inf(1)
	if t == len(at) {
		if sc := m.evaluate(at); sc.overload == 0 {
			return sc.latency
		}
		return least
	}
	for _, at[t] = range m.choices(t) {
		least = min(least, leastLatency(m, at, t+1))
	}
	return least
}

func TestAutoIsNearTheOptimum(t *testing.T) {
	var cases, sum, worst float64
	for seed := uint64(0); cases < 200; seed++ {
		r := randomCase(seed, 4+int(seed%2), 7-int(seed%2), 1)
		m := modelOf(t, r)
		least := leastLatency(m, slices.Clone(m.kept), 0)
		if math.IsInf(least, 1) {
			continue
		}
		plan := planned(t, r, Auto)
		gap := plan.PathLatency.Seconds()/least - 1
		if cases, sum, worst = cases+1, sum+gap, max(worst, gap); gap > 0.10 || gap < -1e-3 || plan.Overload > leastOverload {
			t.Errorf("seed %d: auto is %.1f%% above the optimum, with an overload of %v", seed, gap*100, plan.Overload)
		}
	}
	if t.Logf("above the optimum by %.2f%% on average, and %.2f%% at worst", sum/cases*100, worst*100); sum/cases > 0.02 {
		t.Fail()
	}
}

// The model sums a shuffle up by site. This follows each pair of tasks instead.
func TestAShuffleCostsWhatItsChannelsWould(t *testing.T) {
	for seed := range uint64(100) {
		m := modelOf(t, randomCase(seed, 5, 14, 0.5))
		at := m.roundRobin(-1)
		bySite := m.evaluate(at)
		for v := range m.stages {
			s := &m.stages[v]
			for i, f := range s.feeds {
				up := &m.stages[f.from]
				for pair := 0; f.Shuffled && pair < (up.end-up.first)*(s.end-s.first); pair++ {
					from, to := up.first+pair/(s.end-s.first), s.first+pair%(s.end-s.first)
					s.channels[i] = append(s.channels[i], channel{from, to, up.out * m.tasks[from].share * m.tasks[to].share})
				}
				s.feeds[i].Shuffled = false
			}
		}
		byPair := m.evaluate(at)
		near(t, "the latency", bySite.latency, byPair.latency, 1e-12)
		near(t, "the exposure", bySite.exposure, byPair.exposure, 1e-12)
		near(t, "the bytes between domains", bySite.crossBytes, byPair.crossBytes, 1e-3)
		near(t, "the bytes between nodes", bySite.netBytes, byPair.netBytes, 1e-3)
	}
}

func wordCount(rate float64) []cluster.Demand {
	return []cluster.Demand{sourceAt(rate), follower("split", 0, 0), keyed("count", 0, 1), follower("out", 0, 2),
		{Name: "_rejects", Inputs: []int{0, 3}, Feeds: []cluster.Feed{{Rejects: true}, {Rejects: true}}, Shards: 1, Limit: 1}}
}

func TestWithNothingKnownAutoSpreadsAFlatOutJobAndGathersAPacedOne(t *testing.T) {
	flat := planned(t, onCluster("aab", wordCount(0)...), Auto).Placement
	for v, layout := range flat[:4] {
		if tasks := slices.Sorted(slices.Values(layout.Tasks)); !slices.Equal(tasks, on("n0", "n0", "n1", "n1", "n2", "n2")) {
			t.Errorf("flat out, vertex %d is on %v", v, tasks)
		}
	}
	if !slices.Equal(flat[0].Tasks, flat[1].Tasks) || !slices.Equal(flat[2].Tasks, flat[3].Tasks) {
		t.Errorf("the chains are broken: %v", flat)
	}
	if paced := planned(t, onCluster("aab", wordCount(10_000)...), Auto); paced.Nodes != 1 {
		t.Errorf("paced, the job is on %v", paced.Placement.Nodes())
	}
}

func TestFlatOutAutoDealsHeavyWorkAndDoesNotLeaveItToTheKeys(t *testing.T) {
	r := onCluster("aaaa", fixedAt(1, sourceAt(0)), keyed("count", 0, 0), follower("work", time.Millisecond, 1))
	if got := planned(t, r, Auto).Placement; len(got[1].Tasks) != 1 || len(got[2].Tasks) != 8 {
		t.Errorf("count is on %v, and work on %v", got[1].Tasks, got[2].Tasks)
	}
}

func TestJobsKeepOutOfEachOthersWay(t *testing.T) {
	for _, policy := range Policies[:4] {
		r := onCluster("aaa", sourceAt(1000), follower("work", 600*time.Microsecond, 0))
		r.Others = map[string]cluster.Usage{}
		for range 6 {
			AddUsage(r.Others, planned(t, r, policy))
		}
		for node, u := range r.Others {
			if u.Cores > 2 {
				t.Errorf("%s asks %v cores of %s", policy, u.Cores, node)
			}
		}
	}
}

func TestRecoveryMovesOnlyOrphansAndToTheirCopies(t *testing.T) {
	for _, policy := range Policies {
		for _, rate := range []float64{0, 8e6} {
			r := onCluster("aaabb", wordCount(rate)...)
			before := planned(t, r, policy)
			lost := before.Placement[2].Tasks[0]
			r.Placement, r.Holders = before.Placement, before.Copies
			r.Nodes = slices.DeleteFunc(r.Nodes, func(n cluster.Node) bool { return n.Name == lost })
			after := planned(t, r, policy)
			for id, owner := range after.Placement.Shards {
				if !before.Copies.Has(id, owner) || len(after.Copies.Of(id)) != 2 || after.Copies.Has(id, lost) {
					t.Fatalf("%s: shard %v went to %s, with copies on %v", policy, id, owner, after.Copies.Of(id))
				}
			}
			if len(after.Moves) == 0 || slices.ContainsFunc(after.Moves, func(m Move) bool { return m.From != lost }) {
				t.Errorf("%s: after losing %s the moves are %v", policy, lost, after.Moves)
			}
			r.Placement, r.Holders = after.Placement, after.Copies
			if again := planned(t, r, policy); !again.Placement.Equal(after.Placement) || !again.Copies.Equal(after.Copies) {
				t.Errorf("%s: asking again changed the plan", policy)
			}
		}
	}
}

func TestNewWorkKeepsOffDrainedAndFailingNodesUnlessPinned(t *testing.T) {
	for _, rate := range []float64{0, 1000} {
		r := onCluster("aaaaa", wordCount(rate)...)
		r.Avoid = map[string]bool{"n0": true}
		r.Samples.Nodes["n1"] = cluster.NodeSample{Flapping: true}
		r.Samples.Nodes["n2"] = cluster.NodeSample{Memory: 8 << 30, MemoryUsed: 6 << 30, MemoryGrowth: 50 << 20}
		r.Samples.Nodes["n3"] = cluster.NodeSample{Disk: 100 << 30, DiskFree: 50 << 20}
		for _, policy := range []string{Auto, FTDG} {
			plan := planned(t, r, policy)
			if nodes := plan.Placement.Nodes(); !slices.Equal(nodes, on("n4")) || !slices.Contains(plan.Refusals, Refusal{"count", Failing, 3}) {
				t.Errorf("%s uses %v, and refused %v", policy, nodes, plan.Refusals)
			}
		}
		r.Demands[3].Node = "n0"
		if tasks := planned(t, r, Auto).Placement[3].Tasks; tasks[0] != "n0" {
			t.Errorf("the pinned sink is on %v", tasks)
		}
	}
}

func TestFlappingNodesAreUsedBeforeTheOnlySoundOneIsOverloaded(t *testing.T) {
	r := capped(onCluster("aaaa", sourceAt(1000),
		fixedAt(1, follower("one", 250*time.Microsecond, 0)), fixedAt(1, follower("two", 250*time.Microsecond, 1))), 0.4)
	for _, node := range on("n1", "n2", "n3") {
		r.Samples.Nodes[node] = cluster.NodeSample{Cores: 0.4, Flapping: true}
	}
	for _, policy := range []string{Auto, FTDG} {
		if plan := planned(t, r, policy); plan.Overload > 0 {
			t.Errorf("%s overloads %v", policy, plan.Placement.Nodes())
		}
		r.Goals.Policy = policy
		(&story{Request: placedOn(r, on("n0"), on("n0"), on("n0")), t: t}).expect(30, 1000, Critical)
	}
}

func TestTasksThatHaveNotReportedDoNotChangeTheRateOfAnEdge(t *testing.T) {
	r := onCluster("aaa", sourceAt(1000), fixedAt(2, follower("one", time.Microsecond, 0)), follower("two", 100*time.Microsecond, 1))
	r = observed(placedOn(r, on("n0"), on("n0", "n1"), on("n2")), 1000)
	two := r.Measured.Vertices["two"]
	two.Inputs = []cluster.EdgeSample{{Tuples: 1000}}
	r.Measured.Vertices["two"], r.Measured.Vertices["one"].Tasks[1] = two, cluster.TaskSample{}
	near(t, "the load after the edge", planned(t, r, Auto).Usage["n2"].Cores, 0.1, 0.001)
}

func TestACombinersGainHoldsWhenATaskHasNotReported(t *testing.T) {
	r := onCluster("aaa", sourceAt(1000), fixedAt(2, follower("one", time.Microsecond, 0)), follower("two", 100*time.Microsecond, 1))
	r = observed(placedOn(r, on("n0"), on("n0", "n1"), on("n2")), 1000)
	two := r.Measured.Vertices["two"]
	two.Inputs = []cluster.EdgeSample{{Tuples: 100}}
	r.Measured.Vertices["two"], r.Measured.Vertices["one"].Tasks[1] = two, cluster.TaskSample{}
	near(t, "the load after the edge", planned(t, r, Auto).Usage["n2"].Cores, 0.01, 0.001)
}

func TestASourcesTaskThatHasNotReportedIsTakenToBeLikeTheOthers(t *testing.T) {
	for _, offered := range []float64{0, 500} {
		w := work{sample: cluster.VertexSample{Offered: offered, Tasks: []cluster.TaskSample{{}, {Node: "n1", Out: 500, Idle: 0.9}}}}
		if w.pace(); w.tuples != 1000 || w.flatOut {
			t.Errorf("with %v offered, the rate is %v, and flat out is %v", offered, w.tuples, w.flatOut)
		}
	}
}

func TestASoundNodeThatIsDrainingDoesNotKeepAJobOffFlappingOnes(t *testing.T) {
	r := capped(onCluster("aaaa", sourceAt(1000),
		fixedAt(1, follower("one", 250*time.Microsecond, 0)), fixedAt(1, follower("two", 250*time.Microsecond, 1))), 0.4)
	r.Avoid = map[string]bool{"n1": true}
	for _, node := range on("n2", "n3") {
		r.Samples.Nodes[node] = cluster.NodeSample{Cores: 0.4, Flapping: true}
	}
	if plan := planned(t, r, FTDG); plan.Overload > 0 {
		t.Errorf("it overloads %v", plan.Placement.Nodes())
	}
}

func TestAJobThatNeedsFlappingNodesRelievesItselfOnThemAndFleesNone(t *testing.T) {
	for _, nodes := range []int{4, 14} {
		r := capped(onCluster(strings.Repeat("a", nodes), sourceAt(1000),
			fixedAt(1, follower("one", 250*time.Microsecond, 0)), fixedAt(1, follower("two", 250*time.Microsecond, 1))), 0.4)
		for _, node := range r.Nodes[1:] {
			r.Samples.Nodes[node.Name] = cluster.NodeSample{Cores: 0.4, Flapping: true}
		}
		for _, node := range on("n0", "n1") {
			(&story{Request: placedOn(r, on(node), on(node), on(node)), t: t}).expect(30, 1000, Critical)
		}
	}
}

func TestCopiesFollowTheReliabilityTarget(t *testing.T) {
	r := onCluster("aabbc", wordCount(1000)...)
	r.SpanDomains = true
	for failures, copies := range map[float64]int{0.1: 2, 10: 3, 5000: 5} {
		for _, n := range r.Nodes {
			r.Samples.Nodes[n.Name] = cluster.NodeSample{FailuresPerDay: failures}
		}
		plan := planned(t, r, Auto)
		if plan.CopyCount != copies || plan.MeetsReliability != (copies < 5) || len(plan.Standbys) != 2 {
			t.Errorf("at %v failures a day: %+v, standbys %v", failures, plan.Prediction, plan.Standbys)
		}
		for id, nodes := range plan.Copies.All {
			if len(nodes) != copies || !r.spans(nodes) {
				t.Fatalf("shard %v is on %v", id, nodes)
			}
		}
		if λ := failures / secondsPerDay; copies == 2 {
			near(t, "the chance of a loss", 1-plan.Reliability, 3600*2*λ*λ*31, 1e-9)
		}
	}
}

func TestAMissedDeadlineNamesItsFloor(t *testing.T) {
	r := onCluster("ab", pinnedTo("", "a", sourceAt(100)), keyed("count", 0, 0), pinnedTo("n1", "", follower("out", 0, 1)))
	r.Goals.Deadline = 20 * time.Millisecond
	plan := planned(t, r, Auto)
	if plan.MeetsDeadline || !strings.Contains(plan.Shortfalls[0].Text, "in in a, out in b: 30ms one way") {
		t.Errorf("the shortfalls are %v", plan.Shortfalls)
	}
	r.Demands[2].Commits, r.Goals.Deadline = true, 40*time.Millisecond
	if plan = planned(t, r, Auto); plan.MeetsDeadline || !strings.Contains(plan.Shortfalls[0].Text, "for the commit") {
		t.Errorf("with a commit, the shortfalls are %v", plan.Shortfalls)
	}
	r.Goals.Deadline = 300 * time.Millisecond
	if plan = planned(t, r, Auto); !plan.MeetsDeadline || plan.Interval >= 200*time.Millisecond {
		t.Errorf("a shorter interval should meet the deadline: %+v", plan.Prediction)
	}
}

// largeCase is 10,000 tasks in 20 vertices, half of them shuffled, which ask for a third of 1,000 nodes in 10 domains.
func largeCase() Request {
	r := onCluster(strings.Repeat("abcdefghij", 100))
	for i := range r.Nodes {
		r.Nodes[i].Name, r.Nodes[i].Cores = fmt.Sprintf("n%03d", i), 4
		r.Samples.Nodes[r.Nodes[i].Name] = cluster.NodeSample{Speed: 1 + float64(i%7)/10, FailuresPerDay: 0.01 * float64(1+i%13)}
	}
	for v := range 20 {
		d := keyed(fmt.Sprint("v", v), time.Duration(20+5*v)*time.Microsecond, v-1)
		if d.Shards, d.Limit = 1000, 1000; v == 0 {
			d.Inputs, d.Hints.Rate = nil, 1e6
		} else if v%2 == 1 {
			d.Follows, d.Shards = true, 0
		}
		r.Demands = append(r.Demands, fixedAt(500, d))
	}
	return r
}

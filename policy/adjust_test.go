package policy

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// observed gives a pipeline the measurements that its hinted costs would lead to at an offered rate. If a task cannot
// keep up, it sets the pace and those before it are blocked. Shard loads come from r.Loads.
func observed(r Request, offered float64) Request {
	shares, rate, bottleneck := make([][]float64, len(r.Demands)), offered, -1
	for v, d := range r.Demands {
		layout := r.Placement[v]
		shares[v] = make([]float64, len(layout.Tasks))
		for shard, load := range r.Loads[layout.State] {
			shares[v][layout.Owners[shard]] += float64(load)
		}
		if most := 1 / (slices.Max(normalize(shares[v])) * d.Hints.Cost.Seconds()); most < rate {
			rate, bottleneck = most, v
		}
	}
	r.Measured.Vertices = map[string]cluster.VertexSample{}
	for v, d := range r.Demands {
		var sample cluster.VertexSample
		for i, node := range r.Placement[v].Tasks {
			tuples := rate * shares[v][i]
			task := cluster.TaskSample{Node: node, In: tuples, Out: tuples, Busy: tuples * d.Hints.Cost.Seconds()}
			if task.Idle = 1 - task.Busy; v < bottleneck {
				task.Blocked, task.Idle = task.Idle, 0
			}
			if v == 0 {
				task.In, sample.Offered = 0, offered
			}
			sample.Tasks = append(sample.Tasks, task)
		}
		r.Measured.Vertices[d.Name] = sample
	}
	return r
}

// story calls an adjuster once a second, carries its changes out, and has each judged.
type story struct {
	Request
	t        *testing.T
	adjuster Adjuster
	seconds  int64
	// last is the last change, trial is set until that is judged, and seen is what the adjuster was last shown.
	last  Change
	trial *Trial
	seen  Request
	// tamper edits the measurements before each call.
	tamper func(map[string]cluster.VertexSample)
}

func (s *story) look(now time.Time) (change *Change, err error) {
	if trial := s.trial; trial != nil {
		verdict, err := Judge(s.seen, *trial)
		s.t.Log(s.seconds, verdict.Text)
		s.adjuster.Heed(*trial, verdict, now)
		s.trial = nil
		return verdict.Undo, err
	}
	return s.adjuster.Adjust(s.seen, now)
}

func (s *story) expect(seconds int, offered float64, want ...Rule) {
	s.t.Helper()
	var got []Rule
	for range seconds {
		s.seen = observed(s.Request, offered)
		if s.seconds++; s.tamper != nil {
			s.tamper(s.seen.Measured.Vertices)
		}
		change, err := s.look(time.Unix(s.seconds, 0))
		if err != nil || change != nil && change.Placement.Equal(s.Placement) {
			s.t.Fatalf("the change is %+v (%v)", change, err)
		}
		if change != nil {
			s.last, s.trial, s.Placement, got = *change, &change.Trial, change.Placement, append(got, change.Trial.Rule)
		}
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("by second %d the changes were %v, want %v", s.seconds, got, want)
	}
}

func (s *story) explains(words ...string) {
	s.t.Helper()
	sentences, err := Explain(s.seen)
	text := strings.Join(sentences, "\n")
	for _, word := range words {
		if !strings.Contains(text, word) {
			s.t.Errorf("%q is not in this (%v):\n%s", word, err, text)
		}
	}
}

func (s *story) tasks(want ...int) {
	s.t.Helper()
	for v, count := range want {
		if got := len(s.Placement[v].Tasks); got != count {
			s.t.Fatalf("%s has %d tasks, want %d", s.Demands[v].Name, got, count)
		}
	}
}

func elastic(t *testing.T, policy string) *story {
	r := onCluster("aaaa", sourceAt(1000), keyed("light", time.Microsecond, 0), keyed("heavy", 100*time.Microsecond, 1),
		keyed("also", 50*time.Microsecond, 2))
	r.Goals.Policy = policy
	r.Placement = planned(t, r, policy).Placement
	return &story{Request: r, t: t}
}

func TestScalingTakesOneStepOutAndOneBackOnceTheBacklogIsGone(t *testing.T) {
	s := elastic(t, TdStream)
	s.expect(30, 1000)
	s.expect(2, 25_000) // a burst is no reason
	s.expect(5, 1000)
	s.expect(11, 25_000, ScaleOut)
	s.tasks(1, 1, 4, 2) // light only waited on heavy
	s.tamper = func(m map[string]cluster.VertexSample) {
		in := m["in"]
		in.Backlog, in.Tasks[0].Out = 1e6, 25_000
		m["in"] = in
	}
	s.Goals.Policy = Auto
	s.expect(30, 1000)
	s.tamper = nil
	s.expect(11, 1000, ScaleIn)
	s.tasks(1, 1, 1, 1)
}

func TestSteadyLoadCausesNoMoves(t *testing.T) {
	for seed := range uint64(15) {
		for _, policy := range Policies {
			r := randomCase(seed, 6, 10, 0.5)
			r.Goals.Policy, r.Placement = policy, planned(t, r, policy).Placement
			a, changes := Adjuster{}, 0
			r.Measured.Vertices = map[string]cluster.VertexSample{"v0": {}} // it does just as hinted
			for look := range int64(8) {
				if change, _ := a.Adjust(r, time.Unix(1+5*look, 0)); change != nil {
					t.Log(seed, policy, change.Trial.Action)
					r.Placement, changes = change.Placement, changes+1
				}
			}
			// FTDG runs its online steps once for the first rate that it sees.
			if changes > 1 || changes > 0 && policy != FTDG {
				t.Errorf("seed %d: %s made %d changes", seed, policy, changes)
			}
		}
	}
}

func skewed(t *testing.T, load func(shard int) int64) *story {
	r := placedOn(onCluster("aaaa", sourceAt(1), keyed("count", 100*time.Microsecond, 0)), on("n0"), on("n0", "n1"))
	r.Loads = cluster.Loads{2: make([]int64, 64)}
	for shard := range r.Loads[2] {
		r.Loads[2][shard] = load(shard)
	}
	return &story{Request: r, t: t}
}

func TestSkewMovesShardsRatherThanAddingTasks(t *testing.T) {
	s := skewed(t, func(shard int) int64 { return int64(1 + 20*(shard%2)) })
	s.expect(11, 12_000, Skew)
	s.tasks(1, 2)
}

func TestSkewIsSeenInTheWorkThatFollowsAKeyedVertex(t *testing.T) {
	r := onCluster("aaa", fixedAt(1, sourceAt(1)), fixedAt(2, keyed("count", time.Microsecond, 0)), fixedAt(2, follower("work", 100*time.Microsecond, 1)))
	s := &story{Request: placedOn(r, on("n0"), on("n1", "n2"), on("n1", "n2")), t: t}
	loads := make([]int64, 64)
	for shard := range loads {
		loads[shard] = int64(1 + 20*(shard%2))
	}
	s.Loads = cluster.Loads{s.Placement[1].State: loads}
	s.tamper = func(vertices map[string]cluster.VertexSample) {
		for i, task := range vertices["count"].Tasks {
			work := &vertices["work"].Tasks[i]
			work.In, work.Out, work.Busy = task.In, task.Out, task.In*100e-6
		}
	}
	s.expect(11, 10_000, Skew)
}

// Nine tuples in ten share one key.
func TestOneHotKeyIsNamedAndAddsNoTasks(t *testing.T) {
	s := skewed(t, func(shard int) int64 { return int64(1 + 566*(shard/63)) })
	s.Goals.Policy = TdStream
	s.expect(40, 30_000)
	s.explains("The bottleneck is count", "count/1 on n1", "Shard 63 of count gets 90%", "A finer `key`")
}

func TestAFewSlowTuplesWithAnEmptyQueueAddNoTasks(t *testing.T) {
	r := placedOn(onCluster("aaaa", sourceAt(1), keyed("slow", 950*time.Millisecond, 0)), on("n0"), on("n1"))
	(&story{Request: r, t: t}).expect(40, 1)
}

func TestAStepThatGainsNothingIsUndoneAndNotRepeatedUntilTheRateChanges(t *testing.T) {
	s := elastic(t, TdStream)
	s.expect(3, 25_000, ScaleOut)
	// The tasks turn out to share one slow resource.
	s.Demands[2].Hints.Cost *= 4
	s.expect(1, 25_000, Undone)
	s.tasks(1, 1, 1, 1)
	s.Demands[2].Hints.Cost /= 4
	s.expect(60, 25_000, TdStream)
	s.tasks(1, 1, 1, 1)
	s.expect(5, 35_000, ScaleOut)
}

func capped(r Request, cores float64) Request {
	for _, n := range r.Nodes {
		r.Samples.Nodes[n.Name] = cluster.NodeSample{Cores: cores}
	}
	return r
}

func TestUnderAQuotaATaskHasOnlyThatPartOfACore(t *testing.T) {
	r := capped(onCluster("aaaaaa", fixedAt(1, sourceAt(100)), follower("work", time.Millisecond, 0)), 0.2)
	r.Goals.Deadline = 100 * time.Millisecond
	s := &story{Request: placedOn(r, on("n0"), on("n0")), t: t}
	s.expect(20, 100)
	s.expect(2, 500, ScaleOut)
	s.tasks(1, 4)
	if nodes := s.Placement[1:].Nodes(); len(nodes) != 4 {
		t.Errorf("the tasks share %v", nodes)
	}
	s.expect(20, 500)
	s.expect(10, 100, ScaleIn)
	s.tasks(1, 1)
}

func TestRisingInputIsMetBeforeItIsTooMuch(t *testing.T) {
	r := onCluster("aaaa", fixedAt(1, sourceAt(100)), follower("work", time.Millisecond, 0))
	r.Goals.Deadline = 100 * time.Millisecond
	s := &story{Request: placedOn(r, on("n0"), on("n0")), t: t}
	for _, rate := range []float64{700, 640, 720, 800, 690, 300, 300, 420, 600} {
		s.expect(1, rate)
	}
	s.expect(1, 800, ScaleOut)
}

func TestTheCriticalVertexLeavesASlowedNodeOrTakesOneThatJoins(t *testing.T) {
	r := capped(onCluster("aaa", pinnedTo("n0", "", fixedAt(1, sourceAt(300))), fixedAt(1, follower("work", time.Millisecond, 0))), 0.5)
	r.Goals.Deadline = 100 * time.Millisecond
	s := &story{Request: placedOn(r, on("n0"), on("n0")), t: t}
	joining := s.Nodes
	s.Nodes = s.Nodes[:1]
	s.expect(20, 300)
	s.Samples.Nodes["n0"] = cluster.NodeSample{Cores: 0.1}
	s.expect(20, 300)
	s.explains("The bottleneck is work", "needs 300%", "It needs 0.33 of a core more in the cluster")
	s.Nodes = joining
	s.expect(2, 300, Critical)
	s.expect(60, 300)
	if node := s.Placement[1].Tasks[0]; node == "n0" {
		t.Errorf("it is still on %s", node)
	}
}

func TestFTDGLooksBeyondItsNeighboursOnlyWhenTheyHaveNoRoom(t *testing.T) {
	r := capped(onCluster("aaa", pinnedTo("n0", "", fixedAt(1, sourceAt(300))), fixedAt(1, follower("work", time.Millisecond, 0))), 0.5)
	r.Goals.Policy = FTDG
	s := &story{Request: placedOn(r, on("n0"), on("n0")), t: t}
	s.expect(20, 300)
	s.Samples.Nodes["n0"] = cluster.NodeSample{Cores: 0.1}
	s.tamper = func(m map[string]cluster.VertexSample) {
		in := m["in"]
		in.Backlog = 100
		m["in"] = in
	}
	s.expect(3, 300, Critical)
}

func TestFTDGRelievesAFullNodeBeforeTheJobFallsBehind(t *testing.T) {
	r := capped(onCluster("aaa", pinnedTo("n0", "", fixedAt(1, sourceAt(460))), fixedAt(2, follower("work", time.Millisecond, 0))), 0.5)
	r.Goals.Policy = FTDG
	s := &story{Request: placedOn(r, on("n0"), on("n0", "n0")), t: t}
	s.expect(8, 460, Critical)
	if nodes := s.Placement.Nodes(); len(nodes) < 2 {
		t.Errorf("it is still all on %v", nodes)
	}
}

func TestAJobThatKeepsRecoveringGetsRoomToReplay(t *testing.T) {
	for _, policy := range []string{Auto, FTDG} {
		r := capped(onCluster("aaa", fixedAt(1, sourceAt(300)), fixedAt(2, follower("work", time.Millisecond, 0))), 0.45)
		r.Goals = cluster.Goals{Policy: policy, Deadline: 100 * time.Millisecond}
		r.Demands[0].Hints.Even = true
		s := &story{Request: placedOn(r, on("n0"), on("n0", "n0")), t: t}
		s.expect(20, 300)
		s.Shaken = true
		s.expect(20, 300, Critical)
		if nodes := s.Placement[1:].Nodes(); len(nodes) != 2 {
			t.Errorf("%s keeps its tasks on %v", policy, nodes)
		}
	}
}

func TestAJobThatKeepsRecoveringGathersOnFewNodesAndStaysThere(t *testing.T) {
	r := capped(onCluster("aaaaaa", fixedAt(1, sourceAt(400)), fixedAt(6, follower("work", time.Millisecond, 0))), 0.5)
	r.Goals.Deadline = 100 * time.Millisecond
	r.Demands[0].Hints.Even = true
	s := &story{Request: placedOn(r, on("n0"), on("n0", "n1", "n2", "n3", "n4", "n5")), t: t}
	s.expect(20, 400)
	s.Shaken = true
	s.expect(60, 400, Consolidated)
	if nodes := s.Placement.Nodes(); len(nodes) < 2 || len(nodes) > 3 {
		t.Errorf("0.4 cores of work are on %v, where two or three nodes would be half free", nodes)
	}
	if s.last.CopyCount != 3 {
		t.Errorf("it keeps %d copies", s.last.CopyCount)
	}
}

func TestAFlappingNodeIsNotLeftAtTheCostOfTheDeadline(t *testing.T) {
	r := placedOn(onCluster("aab", pinnedTo("n0", "", sourceAt(900)), fixedAt(1, follower("work", 100*time.Microsecond, 0))), on("n0"), on("n1"))
	r.Samples.Nodes["n0"], r.Samples.Nodes["n1"] = cluster.NodeSample{Cores: 0.05}, cluster.NodeSample{Flapping: true}
	r.Goals.Deadline = 20 * time.Millisecond
	s := &story{Request: r, t: t}
	s.expect(20, 900)
	s.Goals.Deadline = time.Second
	s.expect(5, 900, Failing)
}

func TestALightJobStaysWhereItIsOnABusyHost(t *testing.T) {
	r := onCluster("aaa", sourceAt(1000), keyed("count", 20*time.Microsecond, 0), follower("out", 20*time.Microsecond, 1))
	r.Samples.Nodes["n1"] = cluster.NodeSample{CPU: 2}
	for _, r.Goals.Policy = range []string{Auto, FTDG} {
		(&story{Request: placedOn(r, on("n0"), on("n1"), on("n2")), t: t}).expect(60, 1000)
	}
}

func TestAMoveThatSlowsTheJobIsUndoneAndNotRepeated(t *testing.T) {
	r := onCluster("ab", pinnedTo("n0", "", sourceAt(50)), keyed("count", time.Microsecond, 0))
	r.Measured.P50, r.Measured.P99 = 30*time.Millisecond, 31*time.Millisecond
	s := &story{Request: placedOn(r, on("n0"), on("n1")), t: t}
	s.expect(11, 50, LocalSearch)
	s.Measured.P50, s.Measured.P99 = 60*time.Millisecond, 61*time.Millisecond
	s.expect(1, 50, Undone)
	s.Measured = r.Measured
	s.expect(60, 50)
}

func TestAnExplanationNamesTheLongestLegAndTheDomainThatLacksCores(t *testing.T) {
	r := onCluster("ab", pinnedTo("", "a", sourceAt(1)), pinnedTo("", "b", fixedAt(2, keyed("count", time.Millisecond, 0))))
	r.Goals.Deadline, r.Measured.P50, r.Measured.P99 = 20*time.Millisecond, 40*time.Millisecond, 50*time.Millisecond
	s := &story{Request: placedOn(r, on("n0"), on("n1", "n1")), t: t}
	s.tamper = func(m map[string]cluster.VertexSample) {
		count := m["count"]
		count.Inputs, count.Output = []cluster.EdgeSample{{Hop: 38 * time.Millisecond}}, 2*time.Millisecond
		m["count"] = count
	}
	s.expect(5, 2700)
	s.explains("misses its deadline of 20ms", "40ms on average: 38ms from in in a until count in b takes it up.",
		"It needs 2 more cores in b.", "count needs 4 tasks, and its `parallelism` allows 2", "30ms one way")
}

func TestWorkLeavesAFlappingNodeAtOnceExceptUnderABaselineOrByHand(t *testing.T) {
	for policy, want := range map[string][]Rule{Auto: {Failing}, FTDG: {Failing}, RStorm: nil, RoundRobin: nil} {
		s := elastic(t, policy)
		node := s.Placement[0].Tasks[0]
		s.Samples.Nodes[node] = cluster.NodeSample{Flapping: true}
		s.Placement[3].Manual = true
		byHand := s.Placement[3].Tasks
		s.expect(1, 1000, want...)
		if moved := s.Placement[0].Tasks[0] != node; moved != (want != nil) || moved != (len(s.last.Moves) > 0) || !slices.Equal(s.Placement[3].Tasks, byHand) {
			t.Errorf("%s leaves %v, by the moves %v", policy, s.Placement, s.last.Moves)
		}
	}
}

func TestAMoveMustBeWorthItsState(t *testing.T) {
	for state, want := range map[int64][]Rule{1 << 20: {LocalSearch}, 100 << 30: nil} {
		r := onCluster("ab", pinnedTo("n0", "", sourceAt(50)), keyed("count", time.Microsecond, 0))
		s := &story{Request: placedOn(r, on("n0"), on("n1")), t: t}
		s.tamper = func(m map[string]cluster.VertexSample) { m["count"].Tasks[0].StateBytes = state }
		s.expect(10, 50)
		s.expect(20, 50, want...)
	}
}

func TestFTDGActsOncePerChangeOfRate(t *testing.T) {
	r := onCluster("ab", pinnedTo("n0", "", fixedAt(1, sourceAt(100))), follower("work", time.Millisecond, 0))
	r.Goals.Policy = FTDG
	s := &story{Request: placedOn(r, on("n0"), on("n1")), t: t}
	s.expect(30, 20, Critical)
	s.expect(30, 22)
	s.expect(40, 800, Duplicated)
	s.tasks(1, 2)
}

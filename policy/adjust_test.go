package policy

import (
	"slices"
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

// story calls an adjuster once a second, and carries its changes out.
type story struct {
	Request
	t        *testing.T
	adjuster Adjuster
	seconds  int64
	last     Plan
	// tamper edits the measurements before each call.
	tamper func(map[string]cluster.VertexSample)
}

func (s *story) expect(seconds int, offered float64, want ...Rule) {
	s.t.Helper()
	var got []Rule
	for range seconds {
		r := observed(s.Request, offered)
		if s.seconds++; s.tamper != nil {
			s.tamper(r.Measured.Vertices)
		}
		plan, changed, err := s.adjuster.Adjust(r, time.Unix(s.seconds, 0))
		if s.last = plan; err != nil || changed == plan.Placement.Equal(s.Placement) {
			s.t.Fatalf("changed is %v for %v (%v)", changed, plan.Placement, err)
		}
		if changed {
			s.t.Log(s.seconds, plan.Reasons[0].Text)
			s.Placement, got = plan.Placement, append(got, plan.Reasons[0].Rule)
		}
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("by second %d the changes were %v, want %v", s.seconds, got, want)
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
	s.expect(5, 25_000) // a burst is no reason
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
			a, changes := Adjuster{Hold: time.Second}, 0
			for second := range int64(8) {
				if plan, changed, _ := a.Adjust(r, time.Unix(second+1, 0)); changed {
					t.Log(seed, policy, plan.Reasons[0].Text)
					r.Placement, changes = plan.Placement, changes+1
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

func TestOneHotKeyIsNamedAndAddsNoTasks(t *testing.T) {
	s := skewed(t, func(shard int) int64 { return int64(1 + 566*(shard/63)) })
	s.Goals.Policy = TdStream
	s.expect(40, 30_000)
	if !slices.ContainsFunc(s.last.Shortfalls, func(r Reason) bool { return r.Rule == HotKey && r.Vertex == "count" }) {
		t.Errorf("the shortfalls are %v", s.last.Shortfalls)
	}
}

func TestAFewSlowTuplesWithAnEmptyQueueAddNoTasks(t *testing.T) {
	r := placedOn(onCluster("aaaa", sourceAt(1), keyed("slow", 950*time.Millisecond, 0)), on("n0"), on("n1"))
	(&story{Request: r, t: t}).expect(40, 1)
}

func TestAStepThatGainsNothingIsUndoneAndNotRepeated(t *testing.T) {
	s := elastic(t, TdStream)
	s.expect(11, 25_000, ScaleOut)
	// The tasks turn out to share one slow resource.
	s.Demands[2].Hints.Cost *= 4
	s.expect(11, 25_000, Undone)
	s.tasks(1, 1, 1, 1)
	s.Demands[2].Hints.Cost /= 4
	s.Goals.Policy = Auto
	s.expect(5, 25_000)
	if c, _ := s.adjuster.elasticity(func() *candidate {
		m := modelOf(t, observed(s.Request, 25_000))
		return m.propose(Auto, m.kept)
	}()); c != nil {
		t.Errorf("it would try again: %s", c.Text)
	}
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

package policy

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// An agent's own work is put down to whichever tasks it runs, so the node that they have left looks the better one.
func TestAJobThatKeepsUpDoesNotGoStraightBack(t *testing.T) {
	r := capped(onCluster("aa", fixedAt(1, sourceAt(300)), fixedAt(1, follower("work", time.Millisecond, 0))), 0.5)
	r.Goals.Deadline = time.Second
	s := &story{Request: placedOn(r, on("n0"), on("n0")), t: t}
	cramp := func(cores float64) {
		capped(s.Request, 0.5).Samples.Nodes[s.Placement[1].Tasks[0]] = cluster.NodeSample{Cores: cores}
	}
	s.Placement[0].Manual = true
	cramp(0.33)
	s.expect(3, 300, Critical)
	cramp(0.33)
	s.expect(20, 300)
	s.Measured.P99 = 2 * time.Second
	s.expect(2, 300, Critical)
}

func TestAJobWithADeadlineIsPlacedWithRoomToReplayButNoMoreTasksOrDomains(t *testing.T) {
	for _, policy := range []string{Auto, FTDG} {
		for domains, nodes := range map[string]int{"aaa": 2, "abc": 1} {
			r := capped(onCluster(domains, fixedAt(1, sourceAt(150)), keyed("one", time.Millisecond, 0), keyed("two", time.Millisecond, 1)), 0.5)
			r.Samples.DomainLinks[cluster.Link{From: "a", To: "a"}] = cluster.LinkSample{RTT: 10 * time.Millisecond}
			r.Demands[0].Hints.Even, r.Goals = true, cluster.Goals{Policy: policy, Deadline: time.Second}
			plan := planned(t, r, policy)
			if plan.Nodes != nodes {
				t.Errorf("in %s, %s uses %v", domains, policy, plan.Placement.Nodes())
			}
			r.Placement = plan.Placement
			s := &story{Request: r, t: t}
			s.tasks(1, 1, 1)
			s.expect(30, 150)
		}
	}
}

func TestTheLastPieceOfASplitTupleWaitsForTheOthers(t *testing.T) {
	split := fixedAt(1, follower("split", time.Microsecond, 0))
	split.Hints.Selectivity = 100
	r := onCluster("aa", fixedAt(1, sourceAt(0.5)), split, fixedAt(2, keyed("work", time.Millisecond, 1)))
	r.Goals.Deadline = 20 * time.Millisecond
	if plan := planned(t, r, Auto); plan.Latency < 60*time.Millisecond || plan.Latency > 65*time.Millisecond || plan.MeetsDeadline {
		t.Errorf("fifty pieces of 1 ms each, or 62 by bad luck, are to take %v", plan.Latency)
	}
}

// erratic measures a job at random, with many figures zero, tiny or huge.
func erratic(random *rand.Rand, r Request) cluster.JobSample {
	figure := func() float64 { return []float64{0, 0, 1e-9, 0.3, 1, 2000, 1e12}[random.IntN(7)] }
	part := func() float64 { return min(figure(), 1) }
	sample := cluster.JobSample{Vertices: map[string]cluster.VertexSample{}, P50: duration(part()), P99: duration(figure())}
	for v, d := range r.Demands {
		var vertex cluster.VertexSample
		if len(d.Inputs) == 0 {
			vertex.Offered, vertex.Backlog = figure(), int64(figure())
		}
		for range d.Inputs {
			vertex.Inputs = append(vertex.Inputs, cluster.EdgeSample{Tuples: figure(), Bytes: figure()})
		}
		for _, node := range r.Placement[v].Tasks {
			vertex.Tasks = append(vertex.Tasks, cluster.TaskSample{
				Node: node, In: figure(), Out: figure(), Busy: part(), Blocked: part(), Idle: part(), CPU: part(),
				Waiting: part(), Upkeep: part(), QueueWait: duration(part()), StateBytes: int64(figure()),
			})
		}
		sample.Vertices[d.Name] = vertex
	}
	return sample
}

func TestNoMeasurementsMoveWhatIsHeldOrPinnedOrGiveAFigureThatIsNoNumber(t *testing.T) {
	changes := 0
	for seed := range uint64(90) {
		random, r := rand.New(rand.NewPCG(seed, 1)), randomCase(seed, 4, 7, 0.5)
		r.Goals = cluster.Goals{Policy: Policies[seed%3], Deadline: time.Duration(seed%2) * time.Second}
		for v := range r.Demands {
			d := &r.Demands[v]
			d.Min, d.Max, d.Limit, d.Immovable = 0, 0, 4, random.IntN(6) == 0
		}
		r.Demands[0].Hints.Rate *= float64(random.IntN(2))
		r.Placement = planned(t, r, r.Goals.Policy).Placement
		r.Placement[random.IntN(len(r.Placement))].Manual = true
		r.Samples.Nodes[r.Nodes[0].Name] = cluster.NodeSample{Flapping: seed%5 == 0}
		var a Adjuster
		for look := range int64(9) {
			if look%3 == 0 {
				r.Measured = erratic(random, r)
			}
			words, _ := Explain(r)
			change, err := a.Adjust(r, time.Unix(1+6*look, 0))
			if err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			if change != nil {
				for v, d := range r.Demands {
					was, is := r.Placement[v], change.Placement[v]
					kept := slices.Equal(was.Tasks, is.Tasks) && slices.Equal(was.Owners, is.Owners)
					strays := slices.ContainsFunc(r.Nodes, func(n cluster.Node) bool { return slices.Contains(is.Tasks, n.Name) && !allows(d, n) })
					if strays || was.Manual != is.Manual || !kept && (was.Manual || d.Immovable) || slices.Contains(is.Tasks, "") {
						t.Fatalf("seed %d: %q takes %s from %v to %v", seed, change.Trial.Action, d.Name, was.Tasks, is.Tasks)
					}
				}
				words, changes = append(words, change.Trial.Action, change.Trial.Predicted), changes+1
				r.Placement = change.Placement
				r.Measured = erratic(random, r)
			}
			if text := strings.Join(words, "\n"); strings.Contains(text, "NaN") || strings.Contains(text, "Inf") {
				t.Fatalf("seed %d:\n%s", seed, text)
			}
		}
	}
	if changes < 30 {
		t.Errorf("only %d changes were checked", changes)
	}
}

package protocol_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/migrate/protocol"
	"github.com/thalweg-io/thalweg/policy"
)

// A counter's task gets through taskRate tuples a second. The world's few tuples have nothing to do with that.
const taskRate = 1000.0

// load is what the leader is made to measure.
type load struct {
	// offered is tuples a second. While it is 0, nothing is measured.
	offered float64
	// shared is set if the counter's tasks all wait for one thing, so that more of them get no more done.
	shared bool
	// outage is what the nodes say that a connector waits for.
	outage string
}

// recent serves View.Recent.
func (w *world) recent(time.Time, time.Duration) (m protocol.Measurements) {
	if w.load.offered == 0 {
		return m
	}
	run := w.job().Run
	capacity := taskRate
	if !w.load.shared {
		capacity *= float64(len(run.Placement[counter].Tasks))
	}
	rate := min(w.load.offered, capacity)
	m.Job.Vertices = map[string]cluster.VertexSample{}
	for v, layout := range run.Placement {
		sample, tuples := cluster.VertexSample{}, rate/float64(len(layout.Tasks))
		for _, node := range layout.Tasks {
			task := cluster.TaskSample{Node: node, In: tuples, Out: tuples, Idle: 1}
			if v == counter {
				task.Busy, task.Idle = rate/capacity, 1-rate/capacity
			}
			sample.Tasks = append(sample.Tasks, task)
		}
		if v == source {
			sample.Offered, sample.Backlog = w.load.offered, int64(w.load.offered-rate)
		}
		m.Job.Vertices[run.Program.Demands[v].Name] = sample
	}
	return m
}

// surge sets a load, which may well be too much for the job.
func (w *world) surge() {
	w.load = load{offered: taskRate * (0.1 + 2*w.Float64()), shared: w.chance(0.5)}
}

func (w *world) counters() int { return len(w.job().Run.Placement[counter].Tasks) }

func (w *world) logged(kind protocol.EventKind) (texts []string) {
	for _, e := range w.state.Events {
		if e.Kind == kind {
			texts = append(texts, e.Text)
		}
	}
	return texts
}

// lightStory is a story of a job that has given back all but one of its counters.
func lightStory(t *testing.T, scenario func(*world)) {
	t.Helper()
	story(t, "x x x", func(w *world) {
		w.load.offered = taskRate / 10
		w.until("tasks are given back", func() bool { return w.counters() == 1 && w.job().Trial == nil })
		w.state.Events = nil
		scenario(w)
	})
}

func (w *world) requireStill() {
	generation := w.job().Generations
	w.await(3*policy.Hold, never)
	require(w.job().Generations == generation, "it moved: %q", w.logged(protocol.Moved))
}

func TestTheLeaderScalesOutAndLogsThePredictedAndTheMeasuredGain(t *testing.T) {
	lightStory(t, func(w *world) {
		w.load.offered = 1.3 * taskRate
		w.until("the move is judged", func() bool { return len(w.logged(protocol.Judged)) > 0 })
		verdict := w.logged(protocol.Judged)[0]
		action, measured, _ := strings.Cut(verdict, "; measured: ")
		require(action == w.logged(protocol.Moved)[0] && strings.HasPrefix(action, "scale count from 1 to 2") &&
			strings.Contains(action, "predicted: ") && strings.Contains(measured, "1000 to 1300 tuples/s"), "the verdict is %q", verdict)
		w.requireStill()
		explained := strings.Join(w.term.Explain(w.view(), w.state.Events), "\n")
		require(strings.Count(explained, action) == 1 && strings.Contains(explained, measured), "it explains:\n%s", explained)
	})
}

func TestANewLeaderUndoesAFutileStepOfTheOldOneAndDoesNotRepeatIt(t *testing.T) {
	lightStory(t, func(w *world) {
		before := w.job().Run.Placement
		w.load = load{offered: 1.3 * taskRate, shared: true}
		w.until("it scales out", func() bool { return w.counters() == 2 })
		w.elect()
		w.until("it is undone", func() bool { return w.counters() == 1 })
		require(w.job().Run.Placement.Equal(before) && w.job().Attempt == 1, "it is on %v, not %v", w.job().Run.Placement, before)
		w.requireStill()
	})
}

func TestChangesOfLeaderMoveNothing(t *testing.T) {
	lightStory(t, func(w *world) {
		for range 2 {
			w.elect()
			w.requireStill()
		}
	})
}

func TestAScaleToThePresentNumberHoldsItUntilItsRelease(t *testing.T) {
	lightStory(t, func(w *world) {
		w.request(w.term.Move(w.view(), func(s policy.Snapshot, run protocol.Run) (cluster.Placement, string, error) {
			placement := run.Placement.Clone()
			return placement, "scale", policy.Scale(s, run.Program.Demands[counter], placement, counter, 1)
		}))
		w.load.offered = 1.3 * taskRate
		w.await(3*policy.Hold, never)
		require(w.counters() == 1, "a vertex that was held has been scaled")
		w.moveEnds()
		w.request(w.job().Stamp(protocol.Command{Release: &protocol.Release{Vertex: counter}}, w.view().Now), nil)
		w.until("it scales out", func() bool { return w.counters() == 2 })
	})
}

func TestARecoveryEndsATrialUnjudged(t *testing.T) {
	lightStory(t, func(w *world) {
		w.load.offered = 1.3 * taskRate
		w.until("it scales out", func() bool { return w.counters() == 2 })
		n := w.node(w.job().Run.Placement[counter].Tasks[1])
		n.crash()
		w.until("it recovers", func() bool { return w.job().Attempt == 2 })
		n.start()
		unmeasured := func(text string) bool { return strings.Contains(text, "not measured, as the job recovered") }
		require(slices.ContainsFunc(w.logged(protocol.Judged), unmeasured), "the verdicts are %q", w.logged(protocol.Judged))
	})
}

func TestNothingMovesWhileAConnectorWaitsOutAnOutage(t *testing.T) {
	lightStory(t, func(w *world) {
		w.load = load{offered: 1.3 * taskRate, outage: "the server refuses connections"}
		w.requireStill()
		w.load.outage = ""
		w.until("it scales out", func() bool { return w.counters() == 2 })
	})
}

func TestAWaitStartsOverWhenAJobIsResumedWhereItWas(t *testing.T) {
	lightStory(t, func(w *world) {
		w.load.offered = 1.3 * taskRate
		w.await(1500*time.Millisecond, never)
		w.request(w.job().Stamp(protocol.Command{Goal: protocol.Paused}, w.view().Now), nil)
		w.reaches(protocol.Paused)
		w.await(policy.Hold, never)
		w.request(w.job().Stamp(protocol.Command{Goal: protocol.Running}, w.view().Now), nil)
		w.reaches(protocol.Running)
		moves := func() bool { return w.job().Move != nil || w.counters() > 1 }
		require(!w.await(2500*time.Millisecond, moves), "it moved for what it saw before the pause")
		w.until("it scales out", moves)
	})
}

func TestAnyLeaderKeepsRoomToReplayAfterTwoRecoveriesWithinAMinuteAndOnlyThen(t *testing.T) {
	lightStory(t, func(w *world) {
		w.job().Run.Program.Goals.Deadline = time.Minute
		w.load.offered = taskRate * 2 / 3
		failWithTheLeader := func() {
			n, attempt := w.node(w.job().Run.Placement[counter].Tasks[0]), w.job().Attempt
			n.crash()
			w.elect()
			w.until("it recovers", func() bool { return w.job().Attempt > attempt })
			n.start()
		}
		for range 2 {
			w.await(time.Minute, never)
			failWithTheLeader()
			require(!w.await(policy.Hold, func() bool { return w.counters() > 1 }), "it scaled out after one failure")
		}
		failWithTheLeader()
		w.elect()
		w.until("it scales out", func() bool { return w.counters() == 2 })
	})
}

func TestARecoveryThatFollowsAnotherIsPlannedOnTheLastFullSample(t *testing.T) {
	lightStory(t, func(w *world) {
		w.load.offered = taskRate * 0.3
		w.await(5*time.Second, never)
		for range 2 {
			n, attempt := w.node(w.job().Run.Placement[counter].Tasks[0]), w.job().Attempt
			n.crash()
			w.until("it recovers", func() bool { return w.job().Attempt > attempt })
			n.start()
			w.load.offered = taskRate * 0.6 // as in a replay
			w.await(2*time.Second, never)
		}
		var cores float64
		for _, usage := range w.job().Run.Budget.Usage {
			cores += usage.Cores
		}
		require(cores > 0.29 && cores < 0.31, "it was planned for %v cores, and was last seen to take 0.3", cores)
	})
}

// undoStory is a story in which the undoing of a futile step out has just begun.
func undoStory(t *testing.T, scenario func(w *world, before cluster.Placement)) {
	t.Helper()
	lightStory(t, func(w *world) {
		before := w.job().Run.Placement
		w.load = load{offered: 1.3 * taskRate, shared: true}
		w.until("an undo begins", w.undoing)
		scenario(w, before)
	})
}

func (w *world) undoing() bool { return w.job().Move != nil && w.job().Move.Undoes != nil }

func (w *world) callOff() {
	w.request(w.job().Stamp(protocol.Command{Undo: &protocol.Undo{Cause: "a link broke"}}, w.view().Now), nil)
}

func TestAnUndoThatIsCalledOffIsTriedAgain(t *testing.T) {
	for name, interrupt := range map[string]func(*world){
		"under a new leader": func(w *world) {
			w.callOff()
			w.elect()
		},
		"after a pause": func(w *world) {
			w.setGoal(protocol.Paused)
			w.reaches(protocol.Paused)
			w.resume()
		},
		"without a node that has failed": func(w *world) {
			w.node(w.job().Move.Run.Placement[counter].Tasks[0]).crash()
			w.moveEnds()
		},
	} {
		t.Run(name, func(t *testing.T) {
			undoStory(t, func(w *world, before cluster.Placement) {
				interrupt(w)
				require(len(w.logged(protocol.MoveUndone)) == 1 && w.counters() == 2, "it was not called off: %q", w.transcript)
				w.until("it is undone", func() bool { return w.counters() == 1 })
				lost := w.node(before[counter].Tasks[0]).dead
				require(lost || w.job().Run.Placement.Equal(before), "it is on %v, not %v", w.job().Run.Placement, before)
				w.requireStill()
			})
		})
	}
}

func TestAnUndoIsGivenUpAfterThreeTries(t *testing.T) {
	undoStory(t, func(w *world, _ cluster.Placement) {
		for range 2 {
			w.callOff()
			w.until("another try", w.undoing)
		}
		w.callOff()
		w.requireStill()
	})
}

func TestAnUndoIsNotTriedAgainOverAUsersMove(t *testing.T) {
	undoStory(t, func(w *world, _ cluster.Placement) {
		w.callOff()
		to := w.moveSink()
		w.await(3*policy.Hold, never)
		require(w.sinkNode() == to, "the sink has gone back")
	})
}

func TestAnUndoThatIsTriedAgainDoesNotGoBackToAPurgedStore(t *testing.T) {
	on := func(node string) cluster.Placement {
		return cluster.Placement{{State: 1, Tasks: []string{node}}, {State: 2, Tasks: []string{node}}}
	}
	s := protocol.State{Jobs: map[string]*protocol.Job{jobName: {
		Phase: protocol.Paused, States: 2, Sweep: &protocol.Sweep{Kind: cluster.Purge},
		Run:   protocol.Run{Program: protocol.Program{Demands: make([]cluster.Demand, 2)}, Placement: on("b")},
		Trial: &policy.Trial{Before: on("a")}, Retrials: 1,
	}}}
	s, err := s.Apply(1, protocol.Command{Job: jobName, Discard: true})
	if j := s.Jobs[jobName]; err != nil || j.Trial.Before[1].State != j.RejectsShard().State {
		t.Errorf("an undo would go from %+v to %+v; error %v", j.Run.Placement, j.Trial.Before, err)
	}
}

package protocol_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/migrate/protocol"
	"github.com/thalweg-io/thalweg/policy"
)

var (
	seedCount = flag.Uint64("seeds", 0, "how many seeds to simulate; 0 runs as many as fit in five seconds")
	oneSeed   = flag.Uint64("seed", 0, "the one seed to replay, with a log")
)

func TestSimulation(t *testing.T) {
	if *oneSeed != 0 {
		if broken := violated(func() { simulate(*oneSeed, 0, t.Logf) }); broken != "" {
			t.Fatal(broken)
		}
		return
	}
	seed, failures, commands := uint64(0), 0, map[string]int{}
	for began := time.Now(); seed < *seedCount || *seedCount == 0 && time.Since(began) < 5*time.Second; {
		seed++
		if broken := violated(func() {
			for _, line := range simulate(seed, 0, nil).transcript {
				kind, _, _ := strings.Cut(line, " ")
				commands[kind]++
			}
		}); broken != "" {
			t.Errorf("-seed %d: %s", seed, broken)
			if failures++; failures == 10 {
				break
			}
		}
	}
	t.Logf("%d seeds, with these commands: %v", seed, commands)
}

func TestTheChecksCatchPlantedFaults(t *testing.T) {
	for planted, want := range map[plant]string{
		loss: "lost a tuple", duplicate: "a duplicate", earlyAck: "not synced", keptTwice: "the store has a duplicate",
	} {
		var broken violation
		for seed := uint64(1); seed <= 100 && broken == ""; seed++ {
			broken = violated(func() { simulate(seed, planted, nil) })
		}
		if !strings.Contains(string(broken), want) {
			t.Errorf("want %q, got %q", want, broken)
		}
	}
}

// Faults and users act for this long.
const stormTime = 6 * time.Second

// simulate runs one seed. In one of four nothing fails and nobody pauses, so the attempt must never rise.
func simulate(seed uint64, planted plant, log func(string, ...any)) *world {
	layouts := []string{"x x", "x x x", "x x x x", "x x y", "x y z", "x x y y", "x x y y z"}
	w := newWorld(seed, strings.Fields(layouts[seed%uint64(len(layouts))])...)
	w.plant, w.log = planted, log
	if w.chance(0.25) {
		// Epochs then run back to back, as they do when each takes longer than the interval.
		w.interval = tick
		w.elect()
	}
	calm := w.IntN(4) == 0
	survive, pin := "", ""
	if w.nodes[len(w.nodes)-1].Domain != "x" && w.chance(0.5) {
		survive = "domain"
	}
	if w.chance(0.2) {
		pin = w.anyNode().Name
	}
	first := program("out", survive, pin)
	if w.chance(0.25) {
		first = onEach(first)
	}
	if w.chance(0.5) {
		first = withStore(first)
		for range 1 + w.IntN(8) {
			w.after(w.upTo(stormTime), w.sweep)
		}
	}
	// The stricter reliability asks for a third copy.
	first.Goals = cluster.Goals{Policy: policy.Policies[seed%5], Reliability: []float64{0, 0, 1 - 1e-12}[seed%3]}
	if w.chance(0.6) {
		// A deadline has the leader act soon enough for faults to meet its moves, their verdicts and their undoing.
		first.Goals.Deadline, first.Demands[source].Hints.Rate = time.Second, taskRate/10
		w.surge()
		w.after(w.upTo(stormTime), w.surge)
	}
	w.submit(first)
	for range 1 + w.IntN(12) {
		w.after(w.upTo(stormTime), func() { w.act(calm) })
	}
	if !calm {
		w.loss, w.ambush = w.Float64()*0.08, w.Float64()*0.3
		for range 1 + w.IntN(6) {
			w.after(w.upTo(stormTime), w.fail)
		}
	}
	w.await(stormTime, never)
	if w.job().Trial != nil {
		w.after(policy.Probation/2+w.upTo(policy.Probation), func() { w.act(calm) })
		if w.await(2*policy.Probation, w.undoing) && !calm {
			w.after(w.upTo(10*tick), w.fail)
			w.after(w.upTo(2*policy.Probation), w.fail)
		}
		w.await(policy.Probation, never)
	}
	w.loss, w.ambush = 0, 0
	w.settle(calm)
	return w
}

func never() bool { return false }

func (w *world) anyNode() *node { return w.nodes[w.IntN(len(w.nodes))] }

// fail injects a fault that ends by itself: most soon, and some only after the leader's longest timeouts.
func (w *world) fail() {
	n, d := w.anyNode(), w.upTo(3*time.Second)
	if w.chance(0.04) {
		d = w.upTo(40 * time.Second)
	}
	kinds := []string{"crash", "crash", "wipe", "freeze", "cut", "isolate", "elect", "elect", "fill", "stall", "block"}
	kind := kinds[w.IntN(len(kinds))]
	w.note("%s %s for %s", kind, n.Name, d)
	if kind != "elect" {
		w.healed = max(w.healed, w.now+d)
	}
	switch kind {
	case "crash", "wipe":
		if n.dead {
			return
		}
		if n.crash(); kind == "wipe" && n.wiped == nil {
			n.wipe()
		}
		w.after(d, n.start)
	case "freeze":
		n.frozen = w.now + d
	case "cut":
		if other := w.IntN(len(w.nodes) + 1); other != n.at {
			w.partition(n.at, other, d)
		}
	case "isolate":
		for other := range len(w.nodes) + 1 {
			if other != n.at {
				w.partition(n.at, other, d)
			}
		}
	case "elect":
		w.elect()
	case "fill":
		n.full = w.now + d
	case "stall":
		n.stalled = w.now + d
	case "block":
		w.sinkBlocked = w.now + d
	}
}

// act makes a user's request. It may well be refused.
func (w *world) act(calm bool) {
	v, n, vertex := w.view(), w.anyNode(), w.IntN(3)
	var c *protocol.Command
	switch kind := w.IntN(9); {
	case kind < 2:
		c, _ = w.term.Move(v, migration(vertex, w.IntN(2)-1, n.Name))
	case kind == 2:
		c, _ = w.term.Move(v, func(s policy.Snapshot, run protocol.Run) (cluster.Placement, string, error) {
			placement := run.Placement.Clone()
			return placement, "scale", policy.Scale(s, run.Program.Demands[vertex], placement, vertex, 1+w.IntN(keys))
		})
	case kind == 3:
		c = &protocol.Command{Drain: &protocol.Drain{Node: n.Name, Undo: w.chance(0.2)}}
		w.term.Draining(v, n.Name)
	case kind == 4:
		old := v.Job.Run.Program
		next := program(fmt.Sprint("out", w.index), old.Survive, old.Demands[source].Node)
		next.Demands[source].Each, next.Demands = old.Demands[source].Each, append(next.Demands, old.Demands[store:]...)
		c, _, _ = w.term.Update(v, next, nil)
	case kind == 5:
		c, _ = w.term.Export(v, "somewhere")
	case kind == 6:
		w.elect()
	case !calm:
		c = v.Job.Stamp(protocol.Command{Goal: []protocol.Phase{protocol.Paused, protocol.Stopped}[w.IntN(2)]}, v.Now)
		w.after(w.upTo(3*time.Second), w.resume)
	}
	if c != nil {
		_ = w.apply(*c)
	}
}

func migration(vertex, task int, to string) protocol.Replan {
	return func(s policy.Snapshot, run protocol.Run) (cluster.Placement, string, error) {
		placement := run.Placement.Clone()
		return placement, "to " + to, policy.Migrate(s, run.Program.Demands[vertex], &placement[vertex], task, to)
	}
}

func (w *world) submit(p protocol.Program) {
	heir, err := (&protocol.Job{}).Inherit(p.Demands, nil)
	require(err == nil, "%v", err)
	record := &protocol.Job{Name: jobName, Incarnation: w.Uint64(), Run: protocol.Run{Program: p, Placement: heir.Placement}}
	require(w.apply(protocol.Command{Job: jobName, Submit: record}) == nil, "the job was refused")
}

func (w *world) setGoal(goal protocol.Phase) {
	if j := w.job(); j.Goal != goal && j.Phase != protocol.Finished {
		_ = w.apply(*j.Stamp(protocol.Command{Goal: goal}, epoch0.Add(w.now)))
	}
}

func (w *world) resume() { w.setGoal(protocol.Running) }

// settle lets the faults end, and then requires progress.
func (w *world) settle(calm bool) {
	w.await(time.Hour, func() bool { return w.now > w.healed })
	for _, n := range w.nodes {
		// Two nodes must remain, in two domains, for the copies to have somewhere to go.
		if w.state.IsDrained(n.Name, 0) && (n.at == 0 || n.at == len(w.nodes)-1) {
			_ = w.apply(protocol.Command{Drain: &protocol.Drain{Node: n.Name, Undo: true}})
		}
	}
	// A report from before the faults ended may still pause the job, so the user resumes it for a while.
	committed, resumes := w.job().Committed, w.now+3*patience
	w.resume()
	require(w.await(100*time.Second, func() bool {
		j := w.job()
		if w.now < resumes && !w.lost() {
			w.resume()
		}
		if j.Phase == protocol.Running && j.Committed != committed && j.Move == nil && w.emptied() {
			w.inputEnds = 0
		}
		return j.Phase == protocol.Finished || j.Phase.AtRest() && j.Goal == j.Phase && w.lost()
	}), "no progress: the job is %s after %q", w.job().Phase, w.lastCommands())
	if w.job().Phase == protocol.Finished {
		compareOutput((1<<(splits*perSplit)-1)&^w.kept&^w.purged, w.published)
		require(w.await(10*time.Second, func() bool { return w.job().Sweep == nil }), "a sweep never ends")
		require(w.await(75*time.Second, w.rebuilt), "the copies are not rebuilt: %v", w.job().Held)
	}
	require(slices.ContainsFunc(make([]int, 5), func(int) bool {
		index := w.state.Index
		w.await(patience+heartbeat, never)
		return w.state.Index == index
	}), "the record keeps changing: %q", w.lastCommands())
	epochs := func(line string) bool { return line == "barrier" || line == "commit" }
	others := slices.DeleteFunc(slices.Clone(w.transcript), epochs)
	require(len(others) < 120, "a command loop: %q", others[len(others)/2:])
	if calm {
		require(w.job().Attempt == 1, "the attempt rose without a fault")
		require(!slices.Contains(w.transcript, "exported no copy can be read"), "a savepoint failed without a fault")
	}
}

func (w *world) lastCommands() []string { return w.transcript[max(0, len(w.transcript)-6):] }

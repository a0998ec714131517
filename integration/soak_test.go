//go:build e2e

package integration

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

var (
	soakFaults = flag.Int("faults", 30, "how many faults TestSoak causes")
	soakSeed   = flag.Uint64("seed", 1, "chooses TestSoak's faults; their timing against the job still varies")
)

type soak struct {
	*trial
	random *rand.Rand
}

// A fault's cause returns whether it happened, and leaves every agent started.
type fault struct {
	kind   string
	weight int
	cause  func(soak) bool
}

var faults = []fault{
	{"kill a worker", 5, func(s soak) bool { return s.outage(s.worker()) }},
	{"kill the leader", 2, func(s soak) bool { return s.outage(s.leader()) }},
	{"freeze a worker", 2, func(s soak) bool { return s.stall(s.worker()) }},
	{"freeze the leader", 1, func(s soak) bool { return s.stall(s.leader()) }},
	{"restart at once", 3, func(s soak) bool { return s.bounce(s.worker()) }},
	{"kill two", 2, soak.killTwo},
	{"kill during recovery", 2, soak.killDuringRecovery},
	{"kill during a move", 2, soak.killDuringMove},
	{"kill all", 1, func(s soak) bool { return s.bounce(s.Nodes...) }},
	{"migrate", 4, soak.migrate},
	{"scale", 3, soak.scale},
}

func TestSoak(t *testing.T) {
	r := startRig(t, plain(5))
	r.awaitVoters(5)
	j := r.begin("soak", workload{})
	var deck []fault
	for _, f := range faults {
		deck = append(deck, slices.Repeat([]fault{f}, f.weight)...)
	}
	counts, spent, commits, began := map[string]int{}, map[string]time.Duration{}, 0, time.Now()
	defer func() {
		fmt.Printf("seed %d, %s, %d rows; a commit was seen after %d faults\n",
			*soakSeed, time.Since(began).Round(time.Second), published(j.totals), commits)
		for _, kind := range slices.Sorted(maps.Keys(counts)) {
			fmt.Printf("%6d  %-22s %s each\n", counts[kind], kind, (spent[kind] / time.Duration(counts[kind])).Round(time.Millisecond))
		}
	}()
	for step, done := uint64(0), 0; done < *soakFaults; step++ {
		if int(step) > done+done/10+5 {
			t.Fatalf("only %d of %d faults could be caused", done, step)
		}
		// Each step has a stream of its own, so that what the cluster happens to do cannot shift the later choices.
		s := soak{j, rand.New(rand.NewPCG(*soakSeed, step))}
		f, from, at := pick(s, deck), published(j.totals), time.Now()
		t.Logf("%s fault %d: %s", at.Format("15:04:05.000"), done+1, f.kind)
		if !f.cause(s) {
			continue
		}
		if published(j.totals) > from {
			commits++
		}
		done, counts[f.kind], spent[f.kind] = done+1, counts[f.kind]+1, spent[f.kind]+time.Since(at)
	}
	r.awaitAlive()
	j.end(atLeastOnce)
}

func pick[T any](s soak, among []T) T { return among[s.random.IntN(len(among))] }

// dally varies where in the job's work the next step lands.
func (s soak) dally(most time.Duration) { time.Sleep(time.Duration(s.random.Int64N(int64(most)))) }

// worker is a node with a task, once the cluster can take the loss of any one node.
func (s soak) worker() *lab.Node {
	s.awaitAlive()
	return s.Node(pick(s, s.awaitWhole().Tasks).Node)
}

// revive starts agents, and waits until they have caught up enough to serve.
func (s soak) revive(nodes ...*lab.Node) {
	s.launch(nodes...)
	for _, node := range nodes {
		await(s.t, node.Name+" to serve", func() error {
			_, err := look(s.rig, node, (*client.Client).Nodes)
			return err
		})
	}
}

func (s soak) outage(node *lab.Node) bool {
	s.worker()
	s.dally(50 * time.Millisecond)
	s.kill(node)
	s.awaitCommit()
	s.revive(node)
	return true
}

func (s soak) stall(node *lab.Node) bool {
	s.worker()
	thaw := s.freeze(node)
	if s.random.IntN(2) == 0 {
		s.dally(time.Second) // about when it is given up for dead
	} else {
		s.awaitCommit()
	}
	thaw()
	return true
}

func (s soak) bounce(nodes ...*lab.Node) bool {
	s.kill(nodes...)
	s.revive(nodes...)
	s.awaitCommit()
	return true
}

func (s soak) killTwo() bool {
	first := s.worker()
	return s.bounce(first, pick(s, s.awake(first)))
}

func (s soak) killDuringRecovery() bool {
	first := s.worker()
	s.kill(first)
	s.dally(80 * time.Millisecond)
	s.launch(first)
	return s.bounce(pick(s, s.awake(first)))
}

// migration picks a task, and a node that it is not on.
func (s soak) migration() (client.Task, *lab.Node) {
	s.awaitAlive()
	task := pick(s, s.awaitWhole().Tasks)
	return task, pick(s, s.awake(s.Node(task.Node)))
}

// happened tolerates a move that is refused or undone, as the last fault may still be playing out.
func (s soak) happened(err error) bool {
	if err != nil {
		s.t.Log(err)
	}
	return err == nil
}

func (s soak) killDuringMove() bool {
	task, target := s.migration()
	leader := s.leader()
	_, err := s.api(leader).Migrate(patient(s.t), s.name, task.Vertex, client.Migration{To: target.Name, Task: &task.Index})
	s.dally(60 * time.Millisecond)
	return s.happened(err) && s.bounce(pick(s, []*lab.Node{leader, s.Node(task.Node), target}))
}

func (s soak) migrate() bool {
	task, target := s.migration()
	return s.happened(s.try("migrate", s.name, fmt.Sprint(task.Vertex, "/", task.Index), "--to", target.Name))
}

func (s soak) scale() bool {
	s.awaitAlive()
	vertex := pick(s, []string{"totals", "windows", "live"})
	now := len(hosts(s.awaitWhole(), vertex))
	tasks := pick(s, slices.DeleteFunc([]int{1, 2, 3, 4}, func(n int) bool { return n == now }))
	return s.happened(s.try("scale", s.name, vertex, fmt.Sprint(tasks)))
}

//go:build e2e && linux && amd64

package integration

import (
	"fmt"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

// A fault's cause returns whether it happened, and leaves every agent started and every job meant to run.
type fault struct {
	kind   string
	weight int
	cause  func(*soak) bool
}

var faults = []fault{
	{"kill an agent", 3, func(s *soak) bool { return s.outage(s.mortal()) }},
	{"depose the leader", 2, (*soak).depose},
	{"freeze an agent", 2, func(s *soak) bool { return s.stall(pick(s, s.Nodes)) }},
	{"freeze the leader", 1, func(s *soak) bool { return s.stall(s.leader()) }},
	{"restart at once", 2, func(s *soak) bool { return s.bounce(s.mortal()) }},
	{"kill two", 1, func(s *soak) bool { return s.bounce(without(s.mortals, s.mortal())...) }},
	{"kill a majority", 1, func(s *soak) bool { return s.bounce(s.mortals...) }},
	{"kill during recovery", 1, (*soak).killDuringRecovery},
	{"kill during a move", 2, (*soak).killDuringMove},
	{"migrate", 3, (*soak).migrate},
	{"scale", 3, (*soak).scale},
	{"drain", 4, (*soak).drain},
	{"pause and resume", 1, (*soak).pause},
	{"step a clock", 3, func(s *soak) bool { return s.stepClock(pick(s, s.Nodes)) }},
	{"step the leader's clock", 2, func(s *soak) bool { return s.stepClock(s.leader()) }},
	{"submit or delete a job", 3, (*soak).changeGuest},
}

func (s *soak) shuffledFaults() (deck []fault) {
	for _, f := range faults {
		deck = append(deck, slices.Repeat([]fault{f}, f.weight)...)
	}
	s.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}

func pick[T any](s *soak, among []T) T { return among[s.random.IntN(len(among))] }

func without[T comparable](all []T, one T) []T {
	return slices.DeleteFunc(slices.Clone(all), func(other T) bool { return other == one })
}

func (s *soak) mortal() *lab.Node { return pick(s, s.mortals) }

// dally varies where in the jobs' work the next step lands.
func (s *soak) dally(most time.Duration) { time.Sleep(time.Duration(s.random.Int64N(int64(most)))) }

// settle waits until the cluster can take the loss of any one node.
func (s *soak) settle() {
	s.awaitAlive()
	for _, j := range s.jobs {
		s.awaitCopies(j.name)
	}
}

// awaitCommits waits until each job has published a row that is not in its feed yet.
func (s *soak) awaitCommits() {
	var marks []int64
	for _, j := range s.jobs {
		marks = append(marks, j.results[0].rows(j.due())+1)
	}
	for i, j := range s.jobs {
		j.awaitRows(j.results[0].path, j.results[0].reached, marks[i])
	}
}

// revive starts agents, and waits until they have caught up enough to serve.
func (s *soak) revive(nodes ...*lab.Node) {
	s.launch(nodes...)
	for _, node := range nodes {
		await(s.t, node.Name+" to serve", func() error {
			_, err := look(s.rig, node, (*client.Client).Nodes)
			return err
		})
	}
}

func (s *soak) outage(node *lab.Node) bool {
	s.settle()
	s.dally(50 * time.Millisecond)
	s.kill(node)
	s.awaitCommits()
	s.revive(node)
	return true
}

func (s *soak) depose() bool {
	leader := s.leader()
	if slices.Contains(s.mortals, leader) {
		return s.outage(leader)
	}
	s.settle()
	defer s.freeze(leader)()
	s.awaitCommits()
	return true
}

func (s *soak) stall(node *lab.Node) bool {
	s.settle()
	defer s.freeze(node)()
	if s.random.IntN(2) == 0 {
		s.dally(time.Second) // about when it is given up for dead
	} else {
		s.awaitCommits()
	}
	return true
}

func (s *soak) bounce(nodes ...*lab.Node) bool {
	s.kill(nodes...)
	s.revive(nodes...)
	s.awaitCommits()
	return true
}

func (s *soak) killDuringRecovery() bool {
	first := s.mortal()
	s.kill(first)
	s.dally(80 * time.Millisecond)
	s.launch(first)
	return s.bounce(pick(s, without(s.mortals, first)))
}

// happened tolerates a command that is refused or undone, as the last fault may still be playing out.
func (s *soak) happened(err error) bool {
	if err != nil {
		s.t.Log(err)
	}
	return err == nil
}

// migration picks a task, and a node that it is not on.
func (s *soak) migration() (job string, task client.Task, target *lab.Node) {
	s.awaitAlive()
	job = pick(s, s.jobs).name
	task = pick(s, s.awaitCopies(job).Tasks)
	return job, task, pick(s, without(s.Nodes, s.Node(task.Node)))
}

func (s *soak) killDuringMove() bool {
	job, task, target := s.migration()
	leader := s.leader()
	_, err := s.api(leader).Migrate(patient(s.t), job, task.Vertex, client.Migration{To: target.Name, Task: &task.Index})
	s.dally(60 * time.Millisecond)
	victim := pick(s, []*lab.Node{leader, s.Node(task.Node), target})
	if slices.Contains(s.veterans, victim) {
		victim = s.mortal()
	}
	return s.happened(err) && s.bounce(victim)
}

func (s *soak) migrate() bool {
	job, task, target := s.migration()
	return s.happened(s.try("migrate", job, fmt.Sprint(task.Vertex, "/", task.Index), "--to", target.Name))
}

func (s *soak) scale() bool {
	s.awaitAlive()
	j := pick(s, s.jobs)
	vertex := pick(s, j.scalable)
	tasks := pick(s, without([]int{1, 2, 3, 4}, len(hosts(s.awaitCopies(j.name), vertex))))
	return s.happened(s.try("scale", j.name, vertex, fmt.Sprint(tasks)))
}

// drain is also when a veteran is read, since what it uses then does not depend on where the tasks are.
func (s *soak) drain() bool {
	s.settle()
	node := s.veterans[s.caused["drain"]%len(s.veterans)]
	defer s.do("undrain", node.Name)
	if !s.happened(s.try("drain", node.Name)) {
		return false
	}
	s.awaitCommits() // by when it has dropped its copies
	role := node.Name + " as a follower"
	if s.leader() == node {
		role = node.Name + " as the leader"
	}
	s.drained[role] = append(s.drained[role], s.read(node))
	return true
}

func (s *soak) pause() bool {
	s.settle()
	job := pick(s, s.jobs).name
	s.do("pause", job)
	s.dally(time.Second)
	s.do("resume", job)
	return true
}

func (s *soak) stepClock(node *lab.Node) bool {
	s.setClock(node, pick(s, without(skews, s.skews[node])))
	s.awaitCommits()
	return true
}

// changeGuest gives every other guest a name that was used before, so that anything left of a deleted job shows.
func (s *soak) changeGuest() bool {
	s.settle()
	if last := len(s.jobs) - 1; last >= len(jobShapes) {
		s.checked += s.jobs[last].finish()
		s.jobs = s.jobs[:last]
	} else {
		s.submit(pick(s, []string{"guest", fmt.Sprint("guest-", s.submitted)}), pick(s, jobShapes))
	}
	return true
}

//go:build e2e && linux && amd64

package integration

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/integration/lab"
)

var (
	soakLength = flag.Duration("length", 10*time.Second, "for how long TestSoak causes faults")
	soakSeed   = flag.Uint64("seed", 1, "chooses TestSoak's faults; their timing against the jobs still varies")
	soakLeak   = flag.Int("leak", 0, "has TestSoak's agents lose this many bytes, a goroutine and a descriptor at each reading")
)

// Raft's log and the copies' files take minutes to reach their bounds, so a shorter soak shows no trend.
const trendLength = 10 * time.Minute

var skews = []time.Duration{
	0, 2 * time.Second, -2 * time.Second, 90 * time.Second, -90 * time.Second, time.Hour, -time.Hour, 400 * 24 * time.Hour, -26 * time.Hour,
}

type soak struct {
	probedRig
	random *rand.Rand
	// A kill would wipe out what an agent has leaked, so veterans are only ever frozen.
	veterans, mortals []*lab.Node
	// jobs has one of each shape, which stay throughout, and at times a guest after them.
	jobs []*fedJob

	// running has the sums over all agents, and drained each veteran's own in each role.
	running series
	drained map[string]series

	caused map[string]int
	// veteranLed counts the faults under a veteran.
	veteranLed int
	submitted  int
	checked    int64
}

func TestSoak(t *testing.T) {
	s := &soak{
		probedRig: startProbedRig(t, time.Hour, -90*time.Second, 0, -time.Hour, 2*time.Second),
		drained:   map[string]series{}, caused: map[string]int{},
	}
	// Elections favour the first names, so this has both kinds lead.
	n := s.Nodes
	s.veterans, s.mortals = []*lab.Node{n[1], n[3]}, []*lab.Node{n[0], n[2], n[4]}
	s.awaitVoters(len(s.Nodes))
	fresh := s.readAll()
	for i, name := range []string{"counts", "pairs", "visits"} {
		s.submit(name, jobShapes[i])
	}
	s.awaitCommits()
	s.bounce(s.Nodes...) // the veterans' last death

	began := time.Now()
	defer s.report(began)
	s.causeFaults(began.Add(*soakLength))
	s.settle()
	for _, j := range s.jobs {
		s.checked += j.finish()
	}
	if *soakLength >= trendLength {
		s.requireFlat()
	}
	s.requireNothingLeft(fresh)
}

func (s *soak) submit(name string, shape func(*fedJob, string)) {
	s.jobs = append(s.jobs, s.submitFed(name, shape))
	s.submitted++
}

func (s *soak) causeFaults(until time.Time) {
	var deck []fault
	for step, missed := 0, 0; time.Now().Before(until); step++ {
		// Each step has a stream of its own, so that what the cluster happens to do cannot shift the later choices.
		s.random = rand.New(rand.NewPCG(*soakSeed, uint64(step)))
		if len(deck) == 0 {
			deck = s.shuffledFaults()
		}
		f, leader := deck[0], s.leader()
		deck = deck[1:]
		s.t.Logf("%s step %d, under %s: %s", time.Now().Format("15:04:05.000"), step, leader.Name, f.kind)
		if f.cause(s) {
			s.caused[f.kind]++
			if slices.Contains(s.veterans, leader) {
				s.veteranLed++
			}
		} else if missed++; missed > step/10+5 {
			s.t.Fatalf("%d of %d faults could not be caused", missed, step+1)
		}
		// Every other fault strikes a cluster that is still getting over the last.
		if step%2 == 1 {
			s.settle()
			s.readRunning()
			s.dally(min(*soakLength/100, 4*time.Second))
		}
	}
}

func (s *soak) readRunning() {
	var sum reading
	for _, node := range s.Nodes {
		if *soakLeak > 0 {
			s.plantLeak(node, *soakLeak)
		}
		for i, value := range s.read(node) {
			sum[i] += value
		}
	}
	s.running = append(s.running, sum)
}

func (s *soak) requireFlat() {
	if risen := s.running.growth(len(s.Nodes)); risen != nil {
		s.t.Errorf("over all agents: %q", risen)
	}
	for role, readings := range s.drained {
		if risen := readings.growth(1); risen != nil {
			s.t.Errorf("%s: %q", role, risen)
		}
	}
	if s.veteranLed == 0 {
		s.t.Error("no veteran ever led, so a leader's leaks would not show")
	}
}

func (s *soak) readAll() (all series) {
	for _, node := range s.Nodes {
		all = append(all, s.read(node))
	}
	return all
}

// requireNothingLeft is for a cluster without jobs, where even a rare leak stands out.
func (s *soak) requireNothingLeft(fresh series) {
	for _, node := range s.Nodes {
		await(s.t, node.Name+" to let go of the deleted jobs", func() error {
			time.Sleep(20 * poll)
			if copies := sizeOf(filepath.Join(node.DataDir, "jobs")); copies > 0 {
				return fmt.Errorf("it has %d bytes of copies", copies)
			}
			// Of the fresh agents, the median was a follower, and the leader used the most.
			like := fresh.quartile(median)
			if s.leader() == node {
				like = fresh.quartile(greatest)
			}
			now := s.read(node)
			s.t.Logf("%s is idle at %v, and a fresh agent was at %v", node.Name, now, like)
			if left := now.residue(like); left != nil {
				return fmt.Errorf("%q\n%s", left, s.stacks(node))
			}
			return nil
		})
	}
}

func (s *soak) report(began time.Time) {
	faults := 0
	for _, kind := range slices.Sorted(maps.Keys(s.caused)) {
		fmt.Printf("%6d  %s\n", s.caused[kind], kind)
		faults += s.caused[kind]
	}
	fmt.Printf("seed %d, %s: %d faults, %d of them under a leader that is never killed; %d jobs, %d rows checked\n",
		*soakSeed, time.Since(began).Round(time.Second), faults, s.veteranLed, s.submitted, s.checked)
	fmt.Printf("all agents together, with the median and range in each third:\n%s", s.running)
	for _, role := range slices.Sorted(maps.Keys(s.drained)) {
		fmt.Printf("%s, drained:\n%s", role, s.drained[role])
	}
}

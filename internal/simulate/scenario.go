// Package simulate runs the real planner over a discrete-event model of a cluster, and reads the files that describe
// one. The planner sees only what a monitor would have measured so far. A scenario gives the same result each time.
package simulate

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/compile"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/policy"
)

// Scenario is a cluster, the jobs that run on it, and what happens to them.
type Scenario struct {
	keys    scenarioKeys
	cluster *Cluster
	jobs    []*program
	faults  []fault
	rates   []ratePoint
}

type scenarioKeys struct {
	Name     string       `key:"name" required:"true"`
	Seed     int64        `key:"seed"`
	Runs     int          `key:"runs"`
	Cluster  string       `key:"cluster" required:"true" doc:"The path of a cluster file."`
	Duration job.Duration `key:"duration"`
	Policies []string     `key:"policies"`
	Jobs     []string     `key:"jobs"`
	Graphs   *graphKeys   `key:"graphs"`
	Alone    bool         `key:"alone"`
	Lifetime job.Duration `key:"lifetime"`
	Failures string       `key:"failures"`
	Knowing  []string     `key:"failure_rates"`
	Rates    string       `key:"rates"`
}

// What the planner is told of failure rates.
const (
	stated  = "stated"
	learned = "learned"
	ignored = "ignored"
)

// poisson is the value of `failures` that draws them at the cluster file's rates.
const poisson = "poisson"

const (
	maxRuns   = 100
	maxEvents = 1_000_000
)

// program is a job as the planner takes it. Its hints are the truth of the simulation.
type program struct {
	name, survive string
	demands       []cluster.Demand
	goals         cluster.Goals
}

// Load reads a scenario and the files that it names.
func Load(path string) (*Scenario, error) {
	s := &Scenario{keys: scenarioKeys{Seed: 1, Runs: 1, Duration: job.Duration(time.Hour), Policies: policy.Policies, Knowing: []string{stated}}}
	k := &s.keys
	err := readFile(path, func(text []byte) error { return job.ParseInto(text, os.LookupEnv, k, k.check) })
	if err != nil {
		return nil, err
	}
	if s.cluster, err = LoadCluster(beside(path, k.Cluster)); err != nil {
		return nil, err
	}
	for _, file := range k.Jobs {
		if err := readFile(beside(path, file), s.addJob); err != nil {
			return nil, err
		}
	}
	if k.Graphs != nil {
		drawn, err := k.Graphs.draw(beside(path, k.Graphs.Path), s.cluster, rand.New(rand.NewPCG(uint64(k.Seed), 0)))
		if err != nil {
			return nil, err
		}
		s.jobs = append(s.jobs, drawn...)
	}
	if k.Failures != "" && k.Failures != poisson {
		if s.faults, err = readFaults(beside(path, k.Failures), len(s.cluster.Nodes)); err != nil {
			return nil, err
		}
	}
	if k.Rates != "" {
		if s.rates, err = readRates(beside(path, k.Rates)); err != nil {
			return nil, err
		}
	}
	return s, s.checkSize()
}

func (k *scenarioKeys) check(problems *job.Problems) {
	problems.Add("name", job.CheckName(k.Name))
	oneOf := func(key string, values, choices []string) {
		for _, value := range values {
			if !slices.Contains(choices, value) {
				problems.Note(key, fmt.Sprintf("unknown value %q", value), job.Suggest(value, choices))
			}
		}
		if len(values) == 0 {
			problems.Note(key, "the list is empty", "leave it out for the default")
		}
	}
	oneOf("policies", k.Policies, policy.Policies)
	oneOf("failure_rates", k.Knowing, []string{stated, learned, ignored})
	if k.Runs < 1 || k.Runs > maxRuns {
		problems.Note("runs", fmt.Sprintf("must be from 1 to %d", maxRuns), "")
	}
	if k.Duration < job.Duration(time.Second) || k.Duration > job.Duration(3650*24*time.Hour) {
		problems.Note("duration", "must be from 1s to 3650d", "")
	}
	if len(k.Jobs) == 0 && k.Graphs == nil {
		problems.Note("", "the scenario has no jobs", "add jobs or graphs")
	} else if k.Graphs != nil {
		problems.Add("graphs", k.Graphs.check())
	}
}

func (s *Scenario) checkSize() error {
	var events float64
	if k := s.keys; k.Lifetime > 0 {
		events = float64(len(s.jobs)) * float64(k.Duration) / float64(k.Lifetime)
	}
	for _, n := range s.cluster.Samples.Nodes {
		if s.keys.Failures == poisson {
			events += cmp.Or(n.FailuresPerDay, cluster.DefaultFailuresPerDay) * time.Duration(s.keys.Duration).Hours() / 24
		}
	}
	if events > maxEvents {
		return fmt.Errorf("the scenario has about %.0f failures and submissions, and the limit is %d; shorten its duration", events, maxEvents)
	}
	return nil
}

func (s *Scenario) addJob(text []byte) error {
	file, err := job.Parse(text, os.LookupEnv)
	if err != nil {
		return err
	}
	graph, _, err := compile.Check(file, connector.Anywhere)
	if err != nil {
		return err
	}
	var problems job.Problems
	for _, d := range graph.Demands() {
		if len(d.Inputs) == 0 && d.Hints.Rate == 0 {
			problems.Note("sources."+d.Name, "a simulated source needs a rate", "add hints: {rate: 1000}")
		}
	}
	s.jobs = append(s.jobs, &program{file.Job.Name, file.Job.Survive, graph.Demands(), compile.Goals(file.Job)})
	return file.Locate(problems).Err()
}

// Package jobtest runs a job on the rows of a test file, and compares what reaches its sinks with what that expects.
// The operators and the engine are the real ones. Sources and sinks are replaced, so nothing outside is touched,
// and tuples go through one at a time, so a test gives the same result on every run.
package jobtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/compile"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/job"
)

// Suite is a test file.
type Suite struct {
	Variables job.Mapping[string] `key:"variables" doc:"Values for the job's variables, in place of the environment's."`
	Tests     []Test              `key:"tests" doc:"The tests, each with input and expect." required:"true"`
	// dir is where the files of the tests are looked for.
	dir string
}

// Test is one run of the job.
type Test struct {
	Name    string             `key:"name" doc:"What the test shows." required:"true"`
	Input   job.Mapping[any]   `key:"input" doc:"The rows of each source, or {file: PATH}." required:"true"`
	Expect  job.Mapping[[]any] `key:"expect" doc:"The rows that reach each sink that is checked."`
	Rejects []string           `key:"rejects" doc:"A part of the cause of each reject that no vertex consumes."`
	Ignore  []string           `key:"ignore" doc:"Fields that are not compared."`
	Ordered bool               `key:"ordered" doc:"Compares the order of the rows too."`
}

// Beside is the path of a job's test file: wordcount.test.yaml for wordcount.yaml.
func Beside(jobPath string) string {
	return strings.TrimSuffix(jobPath, filepath.Ext(jobPath)) + ".test.yaml"
}

// ParseSuite reads a test file that is in a folder. Given the job, it checks the names of vertices too.
// Its error is of type job.Problems.
func ParseSuite(text []byte, dir string, j *job.Job) (*Suite, error) {
	s := &Suite{dir: dir}
	return s, job.ParseInto(text, os.LookupEnv, s, func(problems *job.Problems) {
		if len(s.Tests) == 0 {
			problems.Note("tests", "there are none", "add one with name, input and expect")
		}
		for i := 0; j != nil && i < len(s.Tests); i++ {
			problems.Add(fmt.Sprint("tests.", i), s.Tests[i].check(j))
		}
	})
}

func (t *Test) check(j *job.Job) error {
	if len(t.Expect)+len(t.Rejects) == 0 {
		return &job.KeyError{Cause: "the test checks nothing", Fix: "add expect: {SINK: [ROW, ...]}"}
	}
	for _, in := range t.Input {
		if err := cmp.Or(checkVertex(j, job.Source, in.Key), checkInput(in.Value)); err != nil {
			return job.Blame("input."+in.Key, err)
		}
	}
	for _, expected := range t.Expect {
		if err := checkVertex(j, job.Sink, expected.Key); err != nil {
			return job.Blame("expect."+expected.Key, err)
		}
		if at := slices.IndexFunc(expected.Value, func(row any) bool { return !isMapping(row) }); at >= 0 {
			return &job.KeyError{Key: fmt.Sprintf("expect.%s.%d", expected.Key, at), Cause: "it is not a row", Fix: "write {FIELD: VALUE}"}
		}
	}
	return nil
}

func checkVertex(j *job.Job, role job.Role, name string) error {
	var names []string
	for _, v := range j.Vertices {
		if v.Role == role {
			names = append(names, v.Name)
		}
	}
	if slices.Contains(names, name) {
		return nil
	}
	return &job.KeyError{Cause: fmt.Sprintf("the job has no %s %q", role, name), Fix: job.Suggest(name, names)}
}

// ParseJob reads a job with the suite's variables. Those of sources and sinks, such as an address, need not be set.
// Its error is of type job.Problems.
func (s *Suite) ParseJob(text []byte) (*job.File, error) {
	lookup := func(name string) (string, bool) {
		if slices.ContainsFunc(s.Variables, func(e job.Entry[string]) bool { return e.Key == name }) {
			return s.Variables.Get(name), true
		}
		return os.LookupEnv(name)
	}
	_, err := job.Parse(text, lookup)
	problems, _ := errors.AsType[job.Problems](err)
	if problems = slices.DeleteFunc(problems, func(p job.Problem) bool {
		return strings.HasPrefix(p.Path, "sources.") || strings.HasPrefix(p.Path, "sinks.")
	}); len(problems) > 0 {
		return nil, problems
	}
	return job.Parse(text, func(name string) (string, bool) {
		value, _ := lookup(name)
		return value, true
	})
}

// Run runs one test. An error that is of type job.Problems is the job's.
func (s *Suite) Run(ctx context.Context, file *job.File, t *Test, secrets connector.Secrets) (Result, error) {
	sources, err := t.sources(file.Job, s.dir)
	if err != nil {
		return Result{}, err
	}
	sinks := map[string]*sink{}
	graph, err := compile.WithStandIns(file, func(v *job.Vertex) (any, error) {
		if v.Role == job.Source {
			return sources[v.Name], sources[v.Name].imitate(v)
		}
		sinks[v.Name] = &sink{}
		return sinks[v.Name], nil
	})
	if err != nil {
		return Result{}, err
	}
	rejects, err := run(ctx, file.Job.Name, graph, secrets)
	if err != nil {
		return Result{}, err
	}
	return t.compare(sinks, rejects)
}

// run gives each vertex one task, and returns the rejects that no vertex consumed.
func run(ctx context.Context, name string, graph *engine.Graph, secrets connector.Secrets) (rejects []engine.Reject, err error) {
	const node = "test"
	var placement cluster.Placement
	for i, v := range graph.Vertices {
		placement = append(placement, cluster.Layout{State: cluster.StateID(i + 1), Tasks: []string{node}, Owners: make([]uint16, v.Shards)})
		for e := range v.Edges {
			// Sources take turns, so one that waited for a later one would wait for ever.
			v.Edges[e].Yields = false
		}
	}
	running := engine.Start(engine.Config{
		Job: name, Graph: graph, Placement: placement, Node: node, Started: time.Now(), Cores: engine.NewCores(1), Stepwise: true,
		Host:     connector.Host{AllowExec: true, Files: connector.AllowAll(), Secrets: secrets},
		Rejected: func(r engine.Reject) { rejects = append(rejects, r) },
	})
	defer running.Stop()
	defer context.AfterFunc(ctx, running.Stop)()
	err = running.Wait()
	return rejects, cmp.Or(err, ctx.Err())
}

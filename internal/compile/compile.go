// Package compile turns a job into the graph that the engine runs.
// It does no I/O, and every node compiles the same job to the same graph.
package compile

import (
	"errors"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// vertex is a job's vertex on its way to becoming the engine's.
type vertex struct {
	*job.Vertex
	// config is a connector.SourceConfig, an operator.Config or a connector.SinkConfig.
	config any
	inputs []input
	// readers consume the vertex's output, and rejectReaders its rejects.
	readers, rejectReaders []*vertex
	position               int

	// later is what the readers need, and needs what the vertex does.
	later, needs tuple.Needs
	// aligned names the fields that a union needs as columns, from every input that has them.
	aligned []string
	in, out tuple.Stream
	// ordered is set if a later operator depends on the order of the vertex's output.
	ordered bool
	pair    pair
	built   engine.Vertex
}

type input struct {
	from    *vertex
	rejects bool
}

type compilation struct {
	setting connector.Setting
	// standIn, if set, makes the configs of sources and sinks.
	standIn Custom
	// vertices come after their inputs, once they are wired.
	vertices           []*vertex
	problems, warnings job.Problems
}

// Compile returns a job's graph. Its error is of type job.Problems.
func Compile(j *job.Job, setting connector.Setting) (*engine.Graph, error) {
	c := compilation{setting: setting}
	graph := c.run(j)
	return graph, c.problems.Err()
}

// Check is Compile for a file: it also returns warnings, and gives them and the problems their lines.
func Check(file *job.File, setting connector.Setting) (*engine.Graph, job.Problems, error) {
	c := compilation{setting: setting}
	graph := c.run(file.Job)
	return graph, file.Locate(c.warnings), file.Locate(c.problems).Err()
}

// Invalid reports whether err says that a job is wrong, as opposed to unlucky.
func Invalid(err error) bool { return errors.As(err, new(job.Problems)) }

func (c *compilation) run(j *job.Job) *engine.Graph {
	if c.problems = j.Validate(); len(c.problems) > 0 {
		return nil
	}
	for i := range j.Vertices {
		v := &vertex{Vertex: &j.Vertices[i]}
		c.problems.Add(v.Path(), c.configure(v))
		c.vertices = append(c.vertices, v)
	}
	// A misspelled key would be reported a second time, as what its absence causes.
	for _, phase := range []func(){c.wire, c.sort, c.checkEnds, c.bind, c.checkWindows, c.keepSecrets} {
		if len(c.problems) > 0 {
			return nil
		}
		phase()
	}
	if len(c.problems) > 0 {
		return nil
	}
	graph := c.graph()
	c.constrain(j, graph)
	return graph
}

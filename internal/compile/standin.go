package compile

import (
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/job"
)

// WithStandIns compiles a job for one process, with the configs that standIn makes in place of its sources and sinks.
// Its error is of type job.Problems.
func WithStandIns(file *job.File, standIn Custom) (*engine.Graph, error) {
	c := compilation{setting: connector.OneProcess, standIn: standIn}
	graph := c.run(file.Job)
	return graph, file.Locate(c.problems).Err()
}

func (c *compilation) configure(v *vertex) (err error) {
	if c.standIn == nil || v.Role == job.Operator {
		return v.configure()
	}
	v.config, err = c.standIn(v.Vertex)
	// What its type and keys would have it conflict with, it no longer touches.
	v.Vertex = &job.Vertex{Name: v.Name, Role: v.Role, Type: "stand-in", Inputs: v.Inputs}
	return err
}

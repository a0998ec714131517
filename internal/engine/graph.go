// Package engine runs one node's share of a job: tasks, routing, barriers, watermarks and flow control.
// One goroutine owns each chain of tasks and their shards, so nothing on a tuple's path takes a lock.
package engine

import (
	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/operator"
)

// RejectsVertex is the name of the vertex that keeps the rejects that no other consumes.
const RejectsVertex = "_rejects"

// Graph is a compiled job. Every node compiles the same job to the same graph.
type Graph struct {
	// Vertices come after their inputs. The last is RejectsVertex.
	Vertices []Vertex
}

// Vertex has one of Source, Operator and Sink; RejectsVertex has none.
type Vertex struct {
	cluster.Demand
	Edges    []Edge
	Source   *connector.SourcePlan
	Operator *operator.Plan
	Sink     *connector.SinkPlan
}

// Edge is one input of a vertex.
type Edge struct {
	From int
	// Rejects edges carry From's rejects, laid out as tuple.RejectSchema, in place of its output.
	Rejects bool
	// Columns gives, for each column of the input, its position upstream, or -1 for nulls.
	Columns []int
	Route   Route
	// Key holds the input columns that ByKey hashes.
	Key []int
}

// Route says which task of a vertex gets a tuple.
type Route int

const (
	// Spread stays with one task downstream, unless there are more of those than upstream:
	// then each upstream task deals its batches out among its share of them.
	Spread Route = iota
	// Forward always stays with one task downstream, and so keeps the order.
	Forward
	// ByKey goes to the owner of the key's shard or, for a vertex without shards, to a task chosen by the key.
	ByKey
)

// Demands lists what the vertices ask of the planner.
func (g *Graph) Demands() []cluster.Demand {
	demands := make([]cluster.Demand, len(g.Vertices))
	for i := range g.Vertices {
		demands[i] = g.Vertices[i].Demand
		demands[i].IsSink = g.Vertices[i].Sink != nil
	}
	return demands
}

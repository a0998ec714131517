// Package engine runs one node's share of a job: tasks, routing, barriers, watermarks and flow control.
// One goroutine owns each chain of tasks and their shards, so nothing on a tuple's path takes a lock.
package engine

import (
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/operator"
	"github.com/thalweg-io/thalweg/internal/tuple"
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
	Edges []Edge
	// In is the one stream that an operator or a sink sees. An operator.Pair sees each edge's own columns instead.
	In tuple.Stream
	// IdleAfter is set on an endless source whose tuples get their time only from a later operator.
	IdleAfter time.Duration
	// Paired is set if the vertex's tasks are of type operator.Pair.
	Paired   bool
	Source   *connector.SourcePlan
	Operator *operator.Plan
	Sink     *connector.SinkPlan
	// Conceal, if set, takes the vertex's credentials out of a message. Any goroutine may call it.
	Conceal func(string) string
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
	// Yields is set on the first input of an operator.Lookup if it may be slowed while the second loads.
	Yields bool
	// Sought lists the fields that the vertex names, and that only the data can vouch for.
	Sought []Sought
}

// Sought is a field and its position upstream.
type Sought struct {
	Field  string
	Column int
	// Present reports whether any row of the column has the field, which may be a member of it.
	Present func(*tuple.Column) bool
}

// RejectColumns is the Columns of an edge that carries rejects whole.
func RejectColumns() []int {
	columns := make([]int, len(tuple.RejectSchema))
	for i := range columns {
		columns[i] = i
	}
	return columns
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

func (g *Graph) conceal(text string) string {
	for i := range g.Vertices {
		if conceal := g.Vertices[i].Conceal; conceal != nil {
			text = conceal(text)
		}
	}
	return text
}

// concealError is the way out for every error of a task, since a library may quote whatever it was given.
func (g *Graph) concealError(err error) error {
	if err == nil {
		return nil
	}
	return concealed{g.conceal(err.Error()), err}
}

type concealed struct {
	message string
	cause   error
}

func (c concealed) Error() string { return c.message }
func (c concealed) Unwrap() error { return c.cause }

// Demands lists what the vertices ask of the planner.
func (g *Graph) Demands() []cluster.Demand {
	demands := make([]cluster.Demand, len(g.Vertices))
	for i := range g.Vertices {
		demands[i] = g.Vertices[i].Demand
		demands[i].IsSink = g.Vertices[i].Sink != nil
	}
	return demands
}

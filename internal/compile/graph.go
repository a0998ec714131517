package compile

import (
	"fmt"
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator"
)

const keyedShards = 64

func (c *compilation) graph() *engine.Graph {
	graph := &engine.Graph{}
	rejects := engine.Vertex{Name: engine.RejectsVertex, Shards: 1, Signature: "rejects", Limit: 1}
	keys := map[*vertex][]string{}
	for _, v := range slices.Backward(c.vertices) {
		keys[v] = v.orderKey(keys)
	}
	for _, v := range c.vertices {
		built := v.built
		built.Demand, built.In, built.IdleAfter = c.demand(v), v.in, c.idleAfter(v)
		for i, in := range v.inputs {
			edge := &built.Edges[i]
			edge.Route, edge.Key = v.route(in, keys[v])
			edge.Sought = v.sought(i)
			built.Inputs = append(built.Inputs, edge.From)
			built.Feeds = append(built.Feeds,
				cluster.Feed{Shuffled: edge.Route == engine.ByKey, Single: edge.Route == engine.Forward, Rejects: edge.Rejects})
		}
		if built.Paired = v.paired(); built.Paired {
			c.routePair(v, built.Edges)
		}
		built.Follows = len(built.Edges) == 1 && built.Edges[0].Route != engine.ByKey
		graph.Vertices = append(graph.Vertices, built)
		if len(v.rejectReaders) == 0 {
			rejects.Inputs = append(rejects.Inputs, v.position)
			rejects.Feeds = append(rejects.Feeds, cluster.Feed{Single: true, Rejects: true})
			rejects.Edges = append(rejects.Edges,
				engine.Edge{From: v.position, Rejects: true, Columns: engine.RejectColumns(), Route: engine.Forward})
		}
	}
	graph.Vertices = append(graph.Vertices, rejects)
	return graph
}

func (c *compilation) demand(v *vertex) cluster.Demand {
	d := cluster.Demand{Name: v.Name, Was: v.Was, Node: v.Node, Domain: v.Domain,
		Min: v.Parallelism.Min, Max: v.Parallelism.Max, Limit: job.MaxParallelism, Hints: v.hints(), Tries: v.Tries}
	var signature string
	switch source, op, sink := v.built.Source, v.built.Operator, v.built.Sink; {
	case source != nil:
		d.Shards, signature = source.Shards, source.Signature
		if source.Serial && v.Parallelism == (job.Parallelism{}) {
			d.Max = 1
		}
		d.Each, d.Immovable, d.Finite = source.Each, source.Each != nil, source.Out.Finite
		if source.Caveat != "" {
			c.warnings.Note(v.Path(), source.Caveat, "")
		}
	case op != nil:
		signature, d.Values = op.Signature, op.Values
		if op.Keyed && len(op.Key) > 0 {
			d.Shards = max(keyedShards, d.Min, d.Max)
		} else if op.Keyed {
			d.Shards = 1
		}
	default:
		signature, d.IsSink, d.Commits = sink.Signature, true, sink.ExactlyOnce
		if sink.Caveat != "" {
			c.warnings.Note(v.Path(), sink.Caveat, "")
		}
		if sink.Single {
			d.Shards = 1
		}
	}
	d.Signature = fmt.Sprintf("%s %s: %s", v.Type, v.Role, signature)
	if d.Shards > 0 {
		d.Limit = d.Shards
	}
	if d.Min > d.Limit {
		c.warnings.Note(v.Path()+".parallelism", fmt.Sprintf("the vertex has work for no more tasks than %d", d.Limit), "lower it")
	}
	d.Min, d.Max = min(d.Min, d.Limit), min(d.Max, d.Limit)
	return d
}

func (v *vertex) keyed() bool { return v.built.Operator != nil && v.built.Operator.Keyed }

// needsOrder reports whether the order of the vertex's input matters, to it or to what it hands tuples on to.
func (v *vertex) needsOrder() bool {
	if v.built.Sink != nil {
		return v.built.Sink.Ordered
	}
	return v.built.Operator != nil && (v.built.Operator.Ordered || v.ordered && !v.keyed())
}

// orderKey names the input fields within whose values the order must hold, given those of the later vertices.
// It is nil if there is no one such key, as when the key is computed later.
func (v *vertex) orderKey(later map[*vertex][]string) (key []string) {
	if v.paired() {
		return nil
	}
	if v.keyed() {
		for _, column := range v.built.Operator.Key {
			key = append(key, v.in.Schema[column].Name)
		}
		return key
	}
	preserver, ok := v.config.(operator.Preserver)
	if !ok {
		return nil
	}
	for _, reader := range v.readers {
		if !reader.needsOrderFrom(v) {
			continue
		}
		if later[reader] == nil || key != nil && !slices.Equal(key, later[reader]) {
			return nil
		}
		key = later[reader]
	}
	if slices.ContainsFunc(key, func(name string) bool { return !preserver.Preserves(name) || v.in.Schema.Index(name) < 0 }) {
		return nil
	}
	return key
}

func (v *vertex) route(in input, orderKey []string) (engine.Route, []int) {
	switch {
	case v.keyed():
		return engine.ByKey, v.built.Operator.Key
	case in.stream().Revised, v.needsOrder() && orderKey == nil:
		return engine.Forward, nil
	case v.needsOrder():
		var key []int
		for _, name := range orderKey {
			key = append(key, v.in.Schema.Index(name))
		}
		return engine.ByKey, key
	}
	return engine.Spread, nil
}

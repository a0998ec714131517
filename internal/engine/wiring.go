package engine

import (
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// receivers lists the tasks downstream that one of from tasks is joined to by an edge.
func receivers(route Route, task, from, to int) []int {
	var tasks []int
	for i := range to {
		if joined(route, task, i, from, to) {
			tasks = append(tasks, i)
		}
	}
	return tasks
}

func joined(route Route, sender, receiver, from, to int) bool {
	return route == ByKey || sender%to == receiver%from
}

// chained reports whether a task runs in its input's loop: it has one sender, here, which has no other receiver.
func (r *Run) chained(vertex, task int) bool {
	edges := r.Graph.Vertices[vertex].Edges
	if len(edges) != 1 {
		return false
	}
	from, to := r.Placement[edges[0].From].Tasks, r.Placement[vertex].Tasks
	return len(from) == len(to) && from[task] == to[task] && (edges[0].Route != ByKey || len(to) == 1)
}

// wire builds this node's loops, and the channels that start or end in them.
func (r *Run) wire() {
	tasks := make([][]*task, len(r.Graph.Vertices))
	for v := range r.Graph.Vertices {
		vertex, layout := &r.Graph.Vertices[v], r.Placement[v]
		tasks[v] = make([]*task, len(layout.Tasks))
		for i, node := range layout.Tasks {
			if node != r.Node {
				continue
			}
			t := &task{vertex: vertex, layout: layout, index: i, watermark: tuple.StartOfTime, passed: tuple.StartOfTime}
			tasks[v][i] = t
			t.meter.vertex, t.meter.edges = v, make([]edgeMeter, len(vertex.Edges))
			if r.chained(v, i) {
				upstream := tasks[vertex.Edges[0].From][i]
				t.loop = upstream.loop
				upstream.addOutput(&vertex.Edges[0], t)
			} else {
				t.loop = newLoop(r, vertex.Source != nil)
				r.loops = append(r.loops, t.loop)
			}
			t.loop.tasks = append(t.loop.tasks, t)
			t.predecessor = r.predecessor(t)
		}
		for e := range vertex.Edges {
			r.wireEdge(tasks, v, e)
		}
	}
}

func (r *Run) wireEdge(tasks [][]*task, v, e int) {
	vertex := &r.Graph.Vertices[v]
	edge := &vertex.Edges[e]
	from, to := r.Placement[edge.From].Tasks, r.Placement[v].Tasks
	for i, sender := range tasks[edge.From] {
		if sender != nil {
			sender.addSearch(vertex, edge)
		}
		if len(from) == len(to) && r.chained(v, i) {
			continue
		}
		var out *outlet
		if sender != nil {
			out = newOutlet(sender.loop, vertex, edge, r.Placement[v])
			sender.addOutput(edge, out)
		}
		for _, j := range receivers(edge.Route, i, len(from), len(to)) {
			receiver := tasks[v][j]
			if sender == nil && receiver == nil {
				continue
			}
			c := &channel{id: channelID(v, e, i, j)}
			if sender != nil {
				out.connect(c, r.links[to[j]])
			}
			if receiver != nil {
				receiver.loop.connect(c, e, r.links[from[i]])
			}
		}
	}
}

func channelID(vertex, edge, sender, receiver int) uint64 {
	return uint64(vertex)<<48 | uint64(edge)<<32 | uint64(sender)<<16 | uint64(receiver)
}

// predecessor finds the task of the previous run whose open source or sink a task can keep using.
func (r *Run) predecessor(t *task) *task {
	if r.Previous == nil || r.Previous.Graph != r.Graph || !t.vertex.hasEndpoint() {
		return nil
	}
	for _, l := range r.Previous.loops {
		for _, old := range l.tasks {
			if old.vertex == t.vertex && old.index == t.index && sameShards(old.layout, t.layout, t.index) {
				return old
			}
		}
	}
	return nil
}

func sameShards(a, b cluster.Layout, task int) bool {
	for shard := range a.Owners {
		if (int(a.Owners[shard]) == task) != (int(b.Owners[shard]) == task) {
			return false
		}
	}
	return a.State == b.State && slices.Equal(a.Homes, b.Homes)
}

package cluster

import "slices"

// StateID names a vertex's state. It outlives a rename, and is never reused within a job.
type StateID uint32

// ShardID names one shard of a job.
type ShardID struct {
	State StateID
	Index uint16
}

// Demand is what a vertex asks of whoever places it.
type Demand struct {
	Name string
	// Was is an earlier name, whose state the vertex takes over in an update.
	Was string
	// Inputs are positions of earlier vertices. Follows is set if the only input arrives unshuffled.
	Inputs  []int
	Follows bool
	// Shards is 0 for a vertex without state. Signature and Values say what its state means:
	// an update keeps the state if the signature is the same and no value is gone.
	Shards    int
	Signature string
	Values    []string
	// Min and Max bound the number of tasks as the job file asks; Limit is the most that could ever work.
	Min, Max, Limit int
	Node, Domain    string
	IsSink          bool
	// Feeds goes with Inputs. If it is missing, each input is shuffled unless Follows is set.
	Feeds []Feed
	Hints Hints
	// Tries is how often a tuple is attempted; 0 means DefaultTries.
	Tries int
	// Commits is set for a sink whose output shows only once its epoch has committed.
	Commits bool
	// Immovable is set if a move would lose something. Only a failure, a drain or the user then moves or rescales it.
	Immovable bool `msgpack:",omitempty"`
	// Each, if set, has the vertex run one task on every node with these labels.
	Each map[string]string `msgpack:",omitempty"`
	// Finite is set for a source whose input ends. With Each, it reads only the nodes that it first finds.
	Finite bool `msgpack:",omitempty"`
	// Requires lists what a node must have among its Abilities to run the vertex.
	Requires []string `msgpack:",omitempty"`
}

// Layout is where one vertex runs.
type Layout struct {
	State StateID
	// Tasks holds each task's node, and Owners each shard's task.
	Tasks  []string
	Owners []uint16
	// Homes names, for the first shards of a vertex with Each, the node whose input the shard is about. While that node
	// has no task, task 0 keeps the shard unread. The slice is replaced, never changed.
	Homes []string `msgpack:",omitempty"`
	// Manual is set by a move or a rescale that the user asked for.
	Manual bool
	// Min and Max are the bounds that the number of tasks was chosen under.
	Min, Max int
}

// OwnerNode is the node that writes a shard.
func (l Layout) OwnerNode(shard int) string { return l.Tasks[l.Owners[shard]] }

// Placement holds a Layout for each vertex, in the order of the job's graph.
type Placement []Layout

// Nodes lists the nodes that run a task, sorted.
func (p Placement) Nodes() []string {
	var nodes []string
	for _, layout := range p {
		nodes = append(nodes, layout.Tasks...)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// Shards yields each shard of a placed vertex with the node that writes it.
func (p Placement) Shards(yield func(ShardID, string) bool) {
	for _, layout := range p {
		for shard := range layout.Owners {
			if len(layout.Tasks) > 0 && !yield(ShardID{layout.State, uint16(shard)}, layout.OwnerNode(shard)) {
				return
			}
		}
	}
}

// Clone returns a copy that shares nothing with p.
func (p Placement) Clone() Placement {
	clone := slices.Clone(p)
	for i := range clone {
		clone[i].Tasks, clone[i].Owners = slices.Clone(p[i].Tasks), slices.Clone(p[i].Owners)
	}
	return clone
}

// Equal reports whether both put the same tasks and shards in the same places.
func (p Placement) Equal(other Placement) bool {
	return slices.EqualFunc(p, other, func(a, b Layout) bool {
		return a.State == b.State && slices.Equal(a.Tasks, b.Tasks) && slices.Equal(a.Owners, b.Owners) &&
			slices.Equal(a.Homes, b.Homes)
	})
}

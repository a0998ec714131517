// Package cluster holds the plain data that describes a cluster: its nodes, and where a job's tasks and shards are.
package cluster

// Status is what is known of a node's health.
type Status string

// The statuses of a node.
const (
	Alive    Status = "alive"
	Draining Status = "draining"
	Failed   Status = "failed"
	Left     Status = "left"
)

// Labelled reports whether a node has all of some labels.
func (n Node) Labelled(labels map[string]string) bool {
	for name, value := range labels {
		if own, has := n.Labels[name]; !has || own != value {
			return false
		}
	}
	return true
}

// Node is one agent.
type Node struct {
	Name string
	// Addr is the mesh port, and API the address of the HTTP API.
	Addr, API string
	Domain    string
	Labels    map[string]string
	// Abilities names what only some agents can run: subprocesses, and the types that they were built with.
	Abilities []string
	Cores     int
	// Boot is drawn anew each time the agent starts.
	Boot    uint64
	Version string
	NoVote  bool
	// Expect is how many agents must meet before a new cluster forms; 0 only joins one.
	Expect int
	Status Status
}

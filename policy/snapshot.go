// Package policy plans where tasks, shards, copies and voters go. It is pure: a snapshot goes in and a plan comes
// out, the same one each time. It moves nothing that may stay where it is.
package policy

import (
	"hash/fnv"
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// Snapshot is the cluster as it stands for one job.
type Snapshot struct {
	// Nodes are the live ones, sorted by name.
	Nodes []cluster.Node
	// Avoid holds nodes that are used only where no other will do, and Full those whose disks take no copies.
	Avoid, Full map[string]bool
	// Failing holds nodes that are predicted to fail, which get a new copy only if no other can.
	Failing map[string]bool
	// CopyTarget is how many copies a shard should have, if that is more than CopyCount.
	CopyTarget int
	// CopyLimit, if set, is the most copies that a plan may count on.
	CopyLimit int
	// Turn staggers the round robin, so that small jobs do not all start on one node.
	Turn uint64
	// SpanDomains asks for each shard to have a copy in a second domain.
	SpanDomains bool
	// Resting is set if the job has no tasks, so that an owner need not keep a copy.
	Resting bool
	// Holders and Loads, where known, say which nodes have each shard already and how many tuples it gets.
	Holders cluster.Copies
	Loads   cluster.Loads
}

// TurnOf staggers jobs by their names, so that a plan holds for the job that is then submitted.
func TurnOf(job string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(job))
	return hash.Sum64()
}

// MeasuredUsage is the load that a job was seen to put on each node.
func MeasuredUsage(demands []cluster.Demand, sample cluster.JobSample) map[string]cluster.Usage {
	return (&Request{Demands: demands, Measured: sample}).ownUsage()
}

func (s Snapshot) node(name string) (cluster.Node, bool) {
	at := slices.IndexFunc(s.Nodes, func(n cluster.Node) bool { return n.Name == name })
	if at < 0 {
		return cluster.Node{}, false
	}
	return s.Nodes[at], true
}

// preferred narrows nodes to those that are not avoided and then to those with room, unless that leaves none.
func (s Snapshot) preferred(nodes []cluster.Node) []cluster.Node {
	for _, unfit := range []map[string]bool{s.Avoid, s.Full} {
		if fit := slices.DeleteFunc(slices.Clone(nodes), func(n cluster.Node) bool { return unfit[n.Name] }); len(fit) > 0 {
			nodes = fit
		}
	}
	return nodes
}

// SameNodes reports whether two snapshots offer the same nodes on the same terms.
func (s Snapshot) SameNodes(other Snapshot) bool {
	return s.SpanDomains == other.SpanDomains && s.Resting == other.Resting &&
		slices.EqualFunc(s.Nodes, other.Nodes, func(a, b cluster.Node) bool {
			return a.Name == b.Name && a.Domain == b.Domain &&
				s.Avoid[a.Name] == other.Avoid[a.Name] && s.Full[a.Name] == other.Full[a.Name]
		})
}

// Domains counts the domains that have a live node.
func (s Snapshot) Domains() int { return countDomains(s.Nodes) }

func countDomains(nodes []cluster.Node) int {
	for _, n := range nodes {
		if n.Domain != nodes[0].Domain {
			domains := map[string]bool{}
			for _, n := range nodes {
				domains[n.Domain] = true
			}
			return len(domains)
		}
	}
	return min(len(nodes), 1)
}

func names(nodes []cluster.Node) []string {
	list := make([]string, len(nodes))
	for i, n := range nodes {
		list[i] = n.Name
	}
	return list
}

package policy

import (
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// CopyCount is the fewest nodes that hold each shard, its owner included.
const CopyCount = 2

// Enough reports whether a commit may rest on these copies of a shard: CopyCount of them, or one on every live
// node if there are fewer, and in two domains if the job asks for that and two are alive.
func (s Snapshot) Enough(holders []string) bool {
	if len(holders) == 0 || len(holders) < min(CopyCount, len(s.Nodes)) {
		return false
	}
	return !s.SpanDomains || s.spans(holders) || s.Domains() < 2
}

func (s Snapshot) spans(holders []string) bool {
	first, _ := s.node(holders[0])
	return slices.ContainsFunc(holders[1:], func(name string) bool {
		n, _ := s.node(name)
		return n.Domain != first.Domain
	})
}

// Copies chooses the nodes that should hold each shard of some placements: its owners in all of them, and then
// others, up to the target. Nodes that have the shard come first. A task's shards share their standby,
// so that one node can take the whole task over without fetching anything.
func Copies(s Snapshot, placements []cluster.Placement, held, wanted cluster.Copies) cluster.Copies {
	want := cluster.Copies{}
	for _, placement := range placements {
		for id, owner := range placement.Shards {
			if _, alive := s.node(owner); alive && (!s.Resting || !s.Avoid[owner] && !s.Full[owner]) {
				want.Set(id, append(want.Of(id), owner))
			}
		}
	}
	// The last placement is the one that stays, so its owners' standbys are chosen first.
	for _, placement := range slices.Backward(placements) {
		for _, layout := range Placed(placement) {
			for shard, task := range layout.Owners {
				id := cluster.ShardID{State: layout.State, Index: uint16(shard)}
				want.Set(id, s.complete(want.Of(id), layout, int(task), held.Of(id), wanted.Of(id)))
			}
		}
	}
	return want
}

// complete adds nodes to a shard's owners. It turns to avoided nodes only if the others are not Enough.
func (s Snapshot) complete(chosen []string, layout cluster.Layout, task int, held, wanted []string) []string {
	owner, _ := s.node(layout.Tasks[task])
	ring := s.after(layout.Tasks[task], layout, task)
	for _, choosy := range []bool{true, false} {
		unfit := func(name string) bool { return s.Full[name] || choosy && s.Avoid[name] }
		counted := slices.DeleteFunc(slices.Clone(chosen), unfit)
		target := CopyCount
		if choosy {
			target = max(target, s.CopyTarget)
		}
		for !s.Enough(counted) || len(counted) < target && choosy {
			best, bestRank := "", -1
			var first cluster.Node
			if len(counted) > 0 {
				first, _ = s.node(counted[0])
			}
			spanned := len(counted) > 0 && s.spans(counted)
			for _, n := range ring {
				spreads := s.SpanDomains && len(counted) > 0 && (spanned || n.Domain != first.Domain)
				if unfit(n.Name) || slices.Contains(chosen, n.Name) || len(counted) >= target && !spreads {
					continue
				}
				r := rank(spreads, slices.Contains(wanted, n.Name), slices.Contains(held, n.Name),
					!s.Failing[n.Name], n.Domain == owner.Domain)
				if r > bestRank {
					best, bestRank = n.Name, r
				}
			}
			if best == "" {
				break
			}
			chosen, counted = append(slices.Clip(chosen), best), append(counted, best)
		}
	}
	return chosen
}

// rank scores merits so that each outweighs all those after it.
func rank(merits ...bool) (score int) {
	for _, merit := range merits {
		if score *= 2; merit {
			score++
		}
	}
	return score
}

// after lists the nodes in a ring from the one after the owner, further round for each of its tasks,
// so that a failed node's work is shared out.
func (s Snapshot) after(owner string, layout cluster.Layout, task int) []cluster.Node {
	at, _ := slices.BinarySearchFunc(s.Nodes, owner, func(n cluster.Node, name string) int {
		if n.Name <= name {
			return -1
		}
		return 1
	})
	for _, node := range layout.Tasks[:task] {
		if node == owner {
			at++
		}
	}
	at %= max(len(s.Nodes), 1)
	return slices.Concat(s.Nodes[at:], s.Nodes[:at])
}

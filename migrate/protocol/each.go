package protocol

import (
	"fmt"
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// followLabels starts a move when a vertex that runs on each labelled node lacks a task on one, or should leave one.
// A node that fails needs no move: the recovery's plan leaves it out.
func (l *Leader) followLabels(v View) *Command {
	j := v.Job
	if j.Phase != Running || j.Goal != Running || j.Move != nil || j.Export != nil || j.Closing != "" {
		return nil
	}
	for i, d := range j.Run.Program.Demands {
		if d.Each == nil || v.unsure() || l.failure(v) != "" {
			continue
		}
		old := j.Run.Placement[i]
		layout := l.cluster.OnEach(d, v.withRoom(old))
		if slices.Equal(layout.Tasks, old.Tasks) && slices.Equal(layout.Owners, old.Owners) || !l.reached(v, l.drainAt) {
			continue
		}
		// Only the source changes. A plan made for it would be dear, and could not move the rest anyway.
		placement := j.Run.Placement.Clone()
		placement[i] = layout
		return v.move(j.Run.Program, placement, j.Run.Budget, fmt.Sprintf("%s follows its labels, to %d tasks", d.Name, len(layout.Tasks)))
	}
	return nil
}

// shunFailedJoiners keeps out, for a while, each node that could not open the task that its labels gave it. That shows
// only past the move's barrier, and the recovery would give it the task again, and so pause the job on every node.
func (l *Leader) shunFailedJoiners(v View) {
	j := v.Job
	if j.Move == nil || j.updating() {
		return
	}
	for node, r := range l.runReports(v, j.Move.Run) {
		for i, layout := range j.Move.Run.Placement {
			joins := slices.Contains(layout.Tasks, node) && !slices.Contains(j.Run.Placement[i].Tasks, node)
			if r.Problem != "" && joins && j.Run.Program.Demands[i].Each != nil {
				l.shunned[node] = v.Now.Add(shunTime)
			}
		}
	}
}

// withRoom frees the shards of nodes that are no longer in the cluster, once no other is left for a new one.
func (v View) withRoom(layout cluster.Layout) cluster.Layout {
	if len(layout.Homes) < len(layout.Owners) || slices.Contains(layout.Homes, "") {
		return layout
	}
	layout.Homes = slices.Clone(layout.Homes)
	for shard, home := range layout.Homes {
		if _, member := v.Peers[home]; !member {
			layout.Homes[shard] = ""
		}
	}
	return layout
}

// homeless says which labelled nodes are not read because their vertex has no shard left.
func (l *Leader) homeless(v View) (causes []string) {
	for i, layout := range v.Job.Run.Placement {
		d := v.Job.Run.Program.Demands[i]
		if d.Each == nil || len(layout.Homes) < len(layout.Owners) {
			continue
		}
		for _, node := range l.cluster.Nodes {
			if node.Labelled(d.Each) && !slices.Contains(layout.Homes, node.Name) {
				causes = append(causes, fmt.Sprintf("%s does not read on %s, as it has %d nodes already; forget one that is gone",
					d.Name, node.Name, len(layout.Homes)))
			}
		}
	}
	return causes
}

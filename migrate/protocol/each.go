package protocol

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// followLabels starts a move when a vertex that runs on each labelled node lacks a task on one, or should leave one.
// A node that fails needs no move: the recovery's plan leaves it out.
func (l *Leader) followLabels(v View) *Command {
	j := v.Job
	if !j.steady() {
		return nil
	}
	for i, d := range j.Run.Program.Demands {
		if d.Each == nil || v.unsure() || l.failure(v) != "" {
			continue
		}
		old := j.Run.Placement[i]
		layout := l.cluster.OnEach(d, v.withRoom(d, old))
		if slices.Equal(layout.Tasks, old.Tasks) && slices.Equal(layout.Owners, old.Owners) || !l.reached(v, l.retryAt) {
			continue
		}
		// Only the source changes. A plan made for it would be dear, and could not move the rest anyway.
		placement := j.Run.Placement.Clone()
		placement[i] = layout
		reason := fmt.Sprintf("%s follows its labels, to %d tasks", d.Name, len(layout.Tasks))
		return v.move(j.Run.Program, placement, j.Run.Budget, reason)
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
func (v View) withRoom(d cluster.Demand, layout cluster.Layout) cluster.Layout {
	if d.Finite || len(layout.Homes) < len(layout.Owners) || slices.Contains(layout.Homes, "") {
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

// labelled lists the nodes that a vertex with Each should read on, whether or not they are up.
func (v View) labelled(d cluster.Demand) (nodes []string) {
	for name, peer := range v.Peers {
		if d.Each != nil && peer.Labelled(d.Each) && (d.Domain == "" || peer.Domain == d.Domain) {
			nodes = append(nodes, name)
		}
	}
	slices.Sort(nodes)
	return nodes
}

// homeless says which labelled nodes are not read, because their vertex can give them no shard.
func (v View) homeless() (causes []string) {
	for i, layout := range v.Job.Run.Placement {
		d := v.Job.Run.Program.Demands[i]
		nodes := slices.DeleteFunc(v.labelled(d), func(node string) bool { return slices.Contains(layout.Homes, node) })
		if len(nodes) == 0 || len(layout.Homes) == 0 {
			continue
		}
		unread := fmt.Sprintf("%s does not read on %s", d.Name, strings.Join(nodes, ", "))
		if d.Finite {
			causes = append(causes, unread+", as without `follow` it keeps to the nodes that it began with")
		} else if len(layout.Homes) == len(layout.Owners) {
			causes = append(causes, fmt.Sprintf("%s, as it has %d nodes already; forget one that is gone", unread, len(layout.Homes)))
		}
	}
	return causes
}

// CheckInputs refuses a run that would finish without the files of a labelled node, which cannot be read at present.
// A finite source keeps to the nodes that it is first placed on. The error is ErrBusy while one has yet to be heard from.
func (v View) CheckInputs(program Program, placement cluster.Placement) (err error) {
	for i, d := range program.Demands {
		if !d.Finite || len(placement[i].Homes) > 0 {
			continue
		}
		for _, node := range v.labelled(d) {
			switch peer := v.Peers[node]; {
			case peer.Health == Down:
				return fmt.Errorf("%s would end without the files on %s, which is down; start it, or `thalweg forget` it", d.Name, node)
			case peer.Status == cluster.Draining:
				return fmt.Errorf("%s would end without the files on %s, which is drained; `thalweg undrain` it", d.Name, node)
			case peer.Health == Unknown:
				err = ErrBusy
			}
		}
	}
	return err
}

// missingInputs holds a job back that CheckInputs would now refuse.
func (v View) missingInputs() (c *Command, stuck bool) {
	err := v.CheckInputs(v.Job.Run.Program, v.Job.Run.Placement)
	if err == nil || errors.Is(err, ErrBusy) {
		return nil, err != nil
	}
	return v.Job.waitFor(err.Error()), true
}

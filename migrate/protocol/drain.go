package protocol

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// What is pinned to a draining node stays for good, and planning is too dear to repeat after every report.
const drainPause = 500 * time.Millisecond

// drain starts a move that takes the job's tasks off the draining nodes.
func (l *Leader) drain(v View) *Command {
	j := v.Job
	if !j.steady() || !l.reached(v, l.retryAt) || !l.reached(v, l.drainAt) {
		return nil
	}
	var draining []string
	for _, node := range j.Run.Placement.Nodes() {
		if v.Peers[node].Status == cluster.Draining {
			draining = append(draining, node)
		}
	}
	if len(draining) == 0 || v.unsure() {
		return nil
	}
	plan, err := l.plan(v, l.cluster, j.Run.Program, j.Run.Placement)
	if err != nil || plan.Placement.Equal(j.Run.Placement) {
		l.drainAt = v.Now.Add(drainPause)
		return nil
	}
	return v.move(j.Run.Program, plan.Placement, j.Run.Program.budget(plan), "drain "+strings.Join(draining, " and "))
}

// Draining says what of the job has yet to leave a draining node, and what cannot leave it.
func (l *Leader) Draining(v View, node string) (remaining, stuck []string) {
	j, snapshot := v.Job, l.snapshot(v)
	placement, blocked := j.Run.Placement, false
	if j.Phase == Running {
		next, err := l.plan(v, snapshot, j.Run.Program, placement)
		if blocked = err != nil; !blocked {
			placement = next.Placement
		}
		for i, layout := range j.Run.Placement {
			vertex := j.Name + "/" + j.Run.Program.Demands[i].Name
			if slices.Contains(placement[i].Tasks, node) {
				stuck = append(stuck, vertex+" can run on no other node")
			} else if slices.Contains(layout.Tasks, node) {
				remaining = append(remaining, vertex)
			}
		}
	}
	want := v.chooseCopies(snapshot, []cluster.Placement{placement}, nil)
	leaving, staying := 0, 0
	for id, holders := range j.Held.All {
		if slices.Contains(holders, node) && (blocked || want.Has(id, node)) {
			staying++
		} else if slices.Contains(holders, node) {
			leaving++
		}
	}
	if leaving > 0 {
		remaining = append(remaining, fmt.Sprintf("%d copies of %s", leaving, j.Name))
	}
	if err := l.stalled(v, toLeaveNow); err != nil && len(remaining) > 0 {
		remaining[len(remaining)-1] += ", as " + err.Error()
	}
	if staying > 0 {
		stuck = append(stuck, fmt.Sprintf("%d copies of %s have no other node to go to", staying, j.Name))
	}
	return remaining, stuck
}

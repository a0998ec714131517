package protocol

import (
	"errors"
	"fmt"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/policy"
)

// export ends a savepoint that has been written or cannot be, and begins a scheduled one.
func (l *Leader) export(v View) *Command {
	j := v.Job
	if export := j.Export; export != nil {
		if outcome := l.report(v, export.Node).Exported; outcome != nil && outcome.ID == export.ID {
			return &Command{Report: outcome}
		}
		if !v.unknown(export.Node) && (!v.up(export.Node) || v.Peers[export.Node].Boot != export.Boot) {
			return &Command{Report: &Outcome{ID: export.ID, Error: export.Node + " failed while writing it"}}
		}
		return nil
	}
	schedule := j.Run.Program.Savepoints
	if schedule == nil || j.Phase != Running {
		return nil
	}
	// The last may have been timed by a clock that was far ahead, which must not put the next one off.
	if every := time.Duration(schedule.Every); j.Exported.Sub(v.Now) < every && !l.reached(v, j.Exported.Add(every)) {
		return nil
	}
	c, err := l.Export(v, schedule.URL)
	if err != nil {
		return nil
	}
	c.Export.Scheduled = true
	return c
}

// Export returns the command that has the committed epoch written to a URL, by the node that holds most of it.
func (l *Leader) Export(v View, url string) (*Command, error) {
	j := v.Job
	placed := policy.Placed(j.Run.Placement)
	unplaced := len(j.Run.Placement) - len(placed)
	unborn := unplaced > 1 || unplaced == 1 && !j.lacksStore()
	for id := range placed.Shards {
		unborn = unborn || len(j.Held.Of(id)) == 0
	}
	switch {
	case j.Export != nil || j.Move != nil || unborn && !j.Phase.AtRest() && j.Phase != Waiting:
		return nil, ErrBusy
	case unborn || j.Committed == cluster.Point{}:
		return nil, fmt.Errorf("%s has not committed an epoch yet", j.Name)
	}
	counts, best := map[string]int{}, ""
	for _, nodes := range l.holders(v).All {
		if len(nodes) == 0 {
			return nil, errors.New("part of the state is only on nodes that are down")
		}
		for _, node := range nodes {
			if counts[node]++; counts[node] > counts[best] {
				best = node
			}
		}
	}
	export := &Export{ID: j.Version, URL: url, Node: best, Boot: v.Peers[best].Boot, Point: j.Committed, Began: v.Now}
	return j.Stamp(Command{Export: export}, v.Now), nil
}

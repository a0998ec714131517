package protocol

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// Fate is what an update does with one vertex's state.
type Fate struct {
	Vertex string
	// Action is "keep", "new" or "drop", and Why explains a drop.
	Action, Why string
}

// Receipt says what a submission did, or would do.
type Receipt struct {
	// Key stands for the client's key and all that it asked for, by which a repeat is known.
	Key                string
	Created, Unchanged bool
	Fates              []Fate
	// Move is the generation of the move that carries an update out, or 0. Its event has a higher index than After.
	Move, After uint64
}

// Inheritance is how a new program takes over the state of an old one.
type Inheritance struct {
	// Placement has the old layout of each vertex that keeps its state, and an unplaced one for each other.
	Placement cluster.Placement
	// From names, for each state that is kept, the old vertex.
	From  map[cluster.StateID]string
	Fates []Fate
	// DropsSink is set if a sink's state is left behind.
	DropsSink bool
}

// Inherit applies the rules of an update. It refuses to discard any state whose vertex, under its old or its
// new name, is not in drop. A sink's state is only output on its way, so it may go if that is published first.
func (j *Job) Inherit(demands []cluster.Demand, drop []string) (Inheritance, error) {
	result := Inheritance{From: map[cluster.StateID]string{}}
	old, states := j.Run, j.States
	precious := func(d cluster.Demand) bool {
		result.DropsSink = result.DropsSink || d.IsSink && d.Shards > 0
		if j.Phase != Running && j.Committed == (cluster.Point{}) && j.Restore == nil {
			return false
		}
		return d.Shards > 0 && (!d.IsSink || j.Phase != Running && !j.Settled)
	}
	olds := old.Program.Demands
	taken := make([]bool, len(olds))
	var refused []string
	discard := func(name, why string, names ...string) {
		result.Fates = append(result.Fates, Fate{name, "drop", why})
		if !slices.ContainsFunc(names, func(n string) bool { return slices.Contains(drop, n) }) {
			refused = append(refused, fmt.Sprintf("%s (%s; --drop-state %s allows it)", name, why, name))
		}
	}
	for _, demand := range demands {
		at := predecessor(olds, demands, demand)
		if at >= 0 && !taken[at] {
			taken[at] = true
			// If the new name was another vertex's, dropping that one's state must not cost this one its own.
			name := demand.Name
			if named(olds, name) >= 0 {
				name = olds[at].Name
			}
			why := mismatch(olds[at], demand)
			if why == "" && slices.Contains(drop, name) {
				why = "as asked"
			}
			if why == "" {
				result.Placement = append(result.Placement, old.Placement[at])
				result.From[old.Placement[at].State] = olds[at].Name
				if demand.Shards > 0 {
					result.Fates = append(result.Fates, Fate{Vertex: demand.Name, Action: "keep"})
				}
				continue
			}
			if precious(olds[at]) {
				discard(name, why, name, olds[at].Name)
			}
		}
		states++
		result.Placement = append(result.Placement, cluster.Layout{State: states})
		if demand.Shards > 0 {
			result.Fates = append(result.Fates, Fate{Vertex: demand.Name, Action: "new"})
		}
	}
	for at, gone := range olds {
		if !taken[at] && precious(gone) {
			discard(gone.Name, "it is gone; if it was renamed, say so with `was`", gone.Name)
		}
	}
	for _, name := range drop {
		if named(olds, name) < 0 && named(demands, name) < 0 {
			return result, fmt.Errorf("--drop-state %s: there is no such vertex", name)
		}
	}
	if len(refused) > 0 {
		return result, fmt.Errorf("this would discard the state of %s", strings.Join(refused, " and of "))
	}
	return result, nil
}

func named(demands []cluster.Demand, name string) int {
	return slices.IndexFunc(demands, func(d cluster.Demand) bool { return d.Name == name })
}

// predecessor finds the old vertex that a new one continues. A `was` that has been applied before is ignored.
func predecessor(olds, demands []cluster.Demand, d cluster.Demand) int {
	same := named(olds, d.Name)
	if earlier := named(olds, d.Was); earlier >= 0 && (same < 0 || olds[same].Was != d.Was) {
		return earlier
	}
	heir := slices.IndexFunc(demands, func(other cluster.Demand) bool { return other.Was == d.Name })
	if heir >= 0 && demands[heir].Name != d.Name {
		if at := named(olds, demands[heir].Name); at < 0 || olds[at].Was != d.Name {
			return -1
		}
	}
	return same
}

func mismatch(old, updated cluster.Demand) string {
	if old.Signature != updated.Signature || (old.Shards == 0) != (updated.Shards == 0) {
		return "its type, key, window or input has changed"
	}
	for _, value := range old.Values {
		if !slices.Contains(updated.Values, value) {
			return fmt.Sprintf("its value %s has changed or is gone", value)
		}
	}
	return ""
}

// updateReason is the Reason of each move that a submission asks for.
const updateReason = "update"

// Update returns the command that gives the job a new program, or nil if it already runs that one.
func (l *Leader) Update(v View, program Program, drop []string) (*Command, []Fate, error) {
	j := v.Job
	program.Goals.Home = j.Run.Program.Goals.Home
	heir, err := j.Inherit(program.Demands, drop)
	switch {
	case j.Phase == Finished:
		return nil, nil, fmt.Errorf("%s has finished; to run it again, delete it first", j.Name)
	case err != nil:
		return nil, heir.Fates, err
	case j.Export != nil:
		return nil, nil, ErrBusy
	case j.Phase != Running:
		return j.Stamp(Command{Revise: &Revise{program, heir.Placement}}, v.Now), heir.Fates, nil
	case bytes.Equal(program.Spec, j.Run.Program.Spec) && len(drop) == 0:
		return nil, heir.Fates, nil
	}
	if err := cmp.Or(l.stalled(v, toUpdateNow), v.movable(), v.CheckInputs(program, heir.Placement)); err != nil {
		return nil, nil, err
	}
	plan, err := l.plan(v, l.snapshot(v), program, heir.Placement)
	if err != nil {
		return nil, heir.Fates, err
	}
	c := v.move(program, plan.Placement, program.budget(plan), updateReason)
	c.Move.Flush = heir.DropsSink
	return j.Stamp(*c, v.Now), heir.Fates, nil
}

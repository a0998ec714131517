package compile

import (
	"fmt"
	"maps"
	"slices"

	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// pair is what is known of the inputs of a vertex that tells two apart.
type pair struct {
	needs  [2]tuple.Needs
	inputs [2]operator.Input
}

func (v *vertex) paired() bool {
	_, paired := v.config.(operator.PairConfig)
	return paired
}

func (v *vertex) checkPair() error {
	if !v.paired() || len(v.Inputs) == 2 {
		return nil
	}
	return &job.KeyError{
		Key: "inputs", Cause: fmt.Sprintf("a %s has two inputs, and this one has %d", v.Type, len(v.Inputs)),
		Fix: "write inputs: [FIRST, SECOND]; to make a union of several, put a filter or a map before it",
	}
}

// needsFrom is what the vertex reads of another's output.
func (v *vertex) needsFrom(from *vertex) tuple.Needs {
	if !v.paired() {
		return v.needs
	}
	needs := tuple.Needs{}
	for i, in := range v.inputs {
		if in == (input{from: from}) {
			maps.Copy(needs, v.pair.needs[i])
		}
	}
	return needs
}

// needsOrderFrom is needsOrder for one input. A join hands each key's tuples of its first input on in their order.
func (v *vertex) needsOrderFrom(from *vertex) bool {
	if !v.paired() {
		return v.needsOrder()
	}
	return v.inputs[0].from == from && v.ordered || v.inputs[1].from == from && v.pair.inputs[1].Ordered
}

func (v *vertex) planPair(config operator.PairConfig) (err error) {
	streams := [2]tuple.Stream{v.inputs[0].stream(), v.inputs[1].stream()}
	if v.built.Operator, v.pair.inputs, err = config.Bind(streams, v.later); err != nil {
		return err
	}
	v.out = v.built.Operator.Out
	for i, in := range v.pair.inputs {
		v.built.Edges[i].Columns = in.Columns
	}
	return nil
}

// yields reports whether a join's first input may be slowed while its second loads. It may if nothing that the second
// comes from could be slowed too, by this join or another: then the second's barriers and its end are sure to arrive.
func (c *compilation) yields(v *vertex) bool {
	if !v.pair.inputs[1].LoadsFirst {
		return false
	}
	loaded := v.inputs[1].from.lineage(map[*vertex]bool{})
	return !slices.ContainsFunc(c.vertices, func(other *vertex) bool {
		if other.pair.inputs[1].LoadsFirst {
			for slowed := range other.inputs[0].from.lineage(map[*vertex]bool{}) {
				if loaded[slowed] {
					return true
				}
			}
		}
		return false
	})
}

// lineage adds the vertex, and all that it gets tuples from, to a set.
func (v *vertex) lineage(set map[*vertex]bool) map[*vertex]bool {
	if !set[v] {
		set[v] = true
		for _, in := range v.inputs {
			in.from.lineage(set)
		}
	}
	return set
}

func (c *compilation) routePair(v *vertex, edges []engine.Edge) {
	for i := range edges {
		edges[i].Key = v.pair.inputs[i].Key
	}
	edges[0].Yields = c.yields(v)
}

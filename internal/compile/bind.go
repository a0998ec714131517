package compile

import (
	"cmp"
	"maps"
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// bind finds each vertex's columns, going backward, and its plan, going forward. Plans may ask for more of the
// vertices before them, in order or in a union's columns, so it repeats until they ask for nothing new.
func (c *compilation) bind() {
	for again := true; again; {
		for _, v := range slices.Backward(c.vertices) {
			c.problems.Add(v.Path(), v.findNeeds())
		}
		for _, v := range c.vertices {
			if len(c.problems) > 0 {
				return
			}
			v.mergeInputs()
			c.problems.Add(v.Path(), v.plan(c.setting))
		}
		again = false
		for _, v := range slices.Backward(c.vertices) {
			if len(c.problems) > 0 {
				return
			}
			if !v.ordered && slices.ContainsFunc(v.readers, func(r *vertex) bool { return r.needsOrderFrom(v) }) {
				v.ordered, again = true, again || v.Role == job.Source
			}
			again = v.align() || again
		}
	}
}

func (v *vertex) findNeeds() (err error) {
	v.later = tuple.Needs{}
	for _, reader := range v.readers {
		maps.Copy(v.later, reader.needsFrom(v))
		if len(reader.aligned) > 0 && v.out.Schema.Index(tuple.Record) >= 0 {
			v.later = v.later.With(reader.aligned...)
		}
	}
	switch config := v.config.(type) {
	case operator.Config:
		v.needs, err = config.Needs(v.later.With())
	case operator.PairConfig:
		v.pair.needs, err = config.Needs(v.later.With())
	case connector.SinkConfig:
		v.needs = config.Needs()
	}
	return err
}

func (v *vertex) plan(setting connector.Setting) (err error) {
	use := connector.Use{
		Setting: setting, Pinned: v.Node != "", Needs: v.later, Ordered: v.ordered, Tries: cmp.Or(v.Tries, cluster.DefaultTries),
	}
	switch config := v.config.(type) {
	case connector.SourceConfig:
		if v.built.Source, err = config.Bind(use); err == nil {
			v.in.Finite, v.out = v.built.Source.Out.Finite, v.built.Source.Out
		}
	case operator.Config:
		if v.built.Operator, err = config.Bind(v.in, v.later); err == nil {
			v.out = v.built.Operator.Out
		}
	case operator.PairConfig:
		err = v.planPair(config)
	case connector.SinkConfig:
		v.built.Sink, err = config.Bind(v.in, use)
	}
	return err
}

func (in input) stream() tuple.Stream {
	if !in.rejects {
		return in.from.out
	}
	rejects := tuple.Stream{Schema: tuple.RejectSchema, Finite: in.from.in.Finite}
	for _, field := range tuple.RejectSchema {
		if field.Written {
			rejects.Fields = append(rejects.Fields, field.Name)
		}
	}
	return rejects
}

// mergeInputs works out the one stream that the vertex sees, and the columns of each edge.
func (v *vertex) mergeInputs() {
	merged := tuple.Stream{Finite: true, Timed: true, Windowed: true}
	needs := v.needs.With(v.aligned...)
	for _, in := range v.inputs {
		s := in.stream()
		merged.Finite, merged.Timed, merged.Windowed = merged.Finite && s.Finite, merged.Timed && s.Timed, merged.Windowed && s.Windowed
		merged.Open, merged.Revised = merged.Open || s.Open, merged.Revised || s.Revised
		merged.Fields, merged.Running = union(merged.Fields, s.Fields), union(merged.Running, s.Running)
		for _, field := range s.Schema {
			if at := merged.Schema.Index(field.Name); at >= 0 {
				known := &merged.Schema[at]
				if known.Written = known.Written || field.Written; known.Kind != field.Kind {
					known.Kind = tuple.Null
				}
			} else if operator.Wanted(field, needs) {
				merged.Schema = append(merged.Schema, field)
			}
		}
	}
	v.in, v.built.Edges = merged, nil
	for _, in := range v.inputs {
		edge := engine.Edge{From: in.from.position, Rejects: in.rejects}
		upstream := in.stream().Schema
		for _, field := range merged.Schema {
			edge.Columns = append(edge.Columns, upstream.Index(field.Name))
		}
		v.built.Edges = append(v.built.Edges, edge)
	}
}

func union(names, more []string) []string {
	for _, name := range more {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// align reports whether a union needs more columns. A column that one input writes replaces the member of that name
// in the Record of every input, so those must fill the column too, or their member would be lost.
func (v *vertex) align() bool {
	before := len(v.aligned)
	if len(v.inputs) > 1 && !v.paired() && v.in.Schema.Index(tuple.Record) >= 0 {
		for _, field := range v.in.Schema {
			if field.Written {
				v.aligned = union(v.aligned, []string{field.Name})
			}
		}
	}
	return len(v.aligned) > before
}

package compile

import (
	"slices"

	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/operator"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// sought lists the fields of an input that the job names, and that only the data can vouch for.
func (v *vertex) sought(input int) (sought []engine.Sought) {
	in, named := v.inputs[input], v.named(input)
	stream := in.stream()
	for column, field := range stream.Schema {
		declared := field.Written && in.from.built.Source != nil
		read := !field.Written && named[field.Name] && !named.Optional(field.Name) && !tuple.IsHidden(field.Name)
		if stream.Open && (declared || read) && slices.Contains(v.built.Edges[input].Columns, column) {
			sought = append(sought, engine.Sought{Field: field.Name, Column: column})
		}
	}
	return sought
}

// named is what the vertex's own keys name of an input, as opposed to what it hands on.
func (v *vertex) named(input int) tuple.Needs {
	switch config := v.config.(type) {
	case operator.Config:
		needs, _ := config.Needs(tuple.Needs{tuple.Record: true}) // It has checked its keys already.
		return needs
	case operator.PairConfig:
		needs, _ := config.Needs(tuple.Needs{})
		return needs[input]
	}
	return v.needs
}

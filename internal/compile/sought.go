package compile

import (
	"slices"
	"strings"

	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/operator"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// sought lists the fields of an input that the job names, and that only the data can vouch for.
func (v *vertex) sought(input int) (sought []engine.Sought) {
	in, named := v.inputs[input], v.named(input)
	stream, united := in.stream(), len(v.inputs) > 1 && !v.paired()
	for column, field := range stream.Schema {
		declared := field.Written && in.from.built.Source != nil
		// In a union, an input that is known to have a field vouches for the others.
		read := (!field.Written || united) && named[field.Name] && !named.Optional(field.Name) && !tuple.IsHidden(field.Name)
		if (stream.Open || united && v.in.Open) && (declared || read) && slices.Contains(v.built.Edges[input].Columns, column) {
			sought = append(sought, engine.Sought{Field: field.Name, Column: column, Present: (*tuple.Column).AnyPresent})
		}
	}
	return append(sought, v.soughtMembers(stream)...)
}

// soughtMembers is sought for what lies within a column: the end of a path, or a field that is only dropped.
func (v *vertex) soughtMembers(stream tuple.Stream) (sought []engine.Sought) {
	reader, reads := v.config.(operator.PathReader)
	if !reads {
		return nil
	}
	for _, path := range reader.Paths() {
		name, column := strings.Join(path, "."), stream.Schema.Index(path[0])
		if path[0] == tuple.Record {
			// It cannot be misspelt if it is known, and cannot show if no later vertex takes tuples whole.
			if name = path[1]; slices.Contains(v.in.Fields, name) || v.in.Schema.Index(tuple.Record) < 0 {
				continue
			}
		}
		if column >= 0 {
			sought = append(sought, engine.Sought{Field: name, Column: column, Present: anyHas(path[1:])})
		}
	}
	return sought
}

// anyHas makes a test of whether any row of a column is an object with a member at the end of some names.
func anyHas(names []string) func(*tuple.Column) bool {
	return func(column *tuple.Column) bool {
		for row, kind := range column.Kinds {
			if kind != tuple.JSON {
				continue
			}
			value := column.Bytes(row)
			for _, name := range names {
				value = format.Member(value, name)
			}
			if value != nil {
				return true
			}
		}
		return false
	}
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

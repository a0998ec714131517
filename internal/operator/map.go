package operator

import (
	"slices"

	"github.com/thalweg-io/thalweg/internal/expr"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Map sets, keeps and drops fields, in that order.
type Map struct {
	Set  job.Mapping[string] `key:"set" doc:"Fields to compute, in order; an expression sees those set before it."`
	Keep []string            `key:"keep" doc:"The only fields to hand on, besides those that are set."`
	Drop []string            `key:"drop" doc:"Fields to remove."`
}

func (m *Map) setNames() (names []string) {
	for _, entry := range m.Set {
		names = append(names, entry.Key)
	}
	return names
}

// Preserves implements Preserver.
func (m *Map) Preserves(field string) bool {
	return !slices.Contains(m.setNames(), field) && !slices.Contains(m.Drop, field) &&
		(m.Keep == nil || slices.Contains(m.Keep, field))
}

// Needs implements Config.
func (m *Map) Needs(later tuple.Needs) (tuple.Needs, error) {
	if len(m.Set)+len(m.Keep)+len(m.Drop) == 0 {
		return nil, &job.KeyError{Cause: "the map does nothing", Fix: "add set, keep or drop"}
	}
	for i, names := range [][]string{m.setNames(), m.Keep, m.Drop} {
		if err := checkFieldNames([]string{"set", "keep", "drop"}[i], names...); err != nil {
			return nil, err
		}
	}
	needs := later.Without(m.Drop...)
	if m.Keep != nil {
		for name := range needs {
			if name == tuple.Record || !tuple.IsHidden(name) && name != deletedField {
				delete(needs, name)
			}
		}
		for _, name := range m.Keep {
			if later.Has(name) {
				needs[name] = true
			}
		}
	}
	for _, entry := range slices.Backward(m.Set) {
		e, err := expr.Parse(entry.Value)
		if err != nil {
			return nil, job.Blame("set."+entry.Key, err)
		}
		delete(needs, entry.Key)
		for _, name := range append(e.Fields(), tuple.Origin, tuple.Line) {
			needs[name] = true
		}
	}
	return needs, nil
}

// Paths implements PathReader.
func (m *Map) Paths() (paths [][]string) {
	names := m.setNames()
	for i, entry := range m.Set {
		paths = append(paths, slices.DeleteFunc(pathsOf(entry.Value), func(path []string) bool {
			return slices.Contains(names[:i], path[0])
		})...)
	}
	for _, name := range namesWithout(m.Drop, names...) {
		paths = append(paths, []string{tuple.Record, name})
	}
	return paths
}

// assignment is one entry of set, bound to the working batch: the input's columns, and then the new ones.
type assignment struct {
	name   string
	column int
	bound  *expr.Bound
}

// Bind implements Config.
func (m *Map) Bind(in tuple.Stream, later tuple.Needs) (*Plan, error) {
	working := in
	var assignments []assignment
	assign := func(name, source string) error {
		e, err := expr.Parse(source)
		if err != nil {
			return err
		}
		bound, err := e.Bind(working)
		if err != nil {
			return err
		}
		running := slices.ContainsFunc(e.Fields(), func(f string) bool { return slices.Contains(working.Running, f) })
		working = withField(working, name, bound.Kind(), running)
		assignments = append(assignments, assignment{name, working.Schema.Index(name), bound})
		return nil
	}
	for _, entry := range m.Set {
		if err := assign(entry.Key, entry.Value); err != nil {
			return nil, job.Blame("set."+entry.Key, err)
		}
	}
	for _, name := range m.Drop {
		if _, err := expr.Column(working, name); err != nil {
			return nil, job.Blame("drop", err)
		}
	}
	for _, name := range m.Keep {
		column, err := expr.Column(working, name)
		if column < 0 && err == nil && later.Has(name) {
			err = assign(name, "nil")
		}
		if err != nil {
			return nil, job.Blame("keep", err)
		}
	}
	columns, out := m.project(working, later)
	record := -1
	if len(m.Drop) > 0 && out.Schema.Index(tuple.Record) >= 0 {
		record = working.Schema.Index(tuple.Record)
	}
	return &Plan{Out: out, Open: func(env Env) (Operator, error) {
		task := &mapping{env: env, schema: in.Schema, assignments: assignments, columns: columns, record: record, drop: m.Drop}
		task.working.Resize(len(working.Schema))
		for _, a := range assignments {
			task.evaluators = append(task.evaluators, a.bound.Evaluator())
		}
		return task, nil
	}}, nil
}

// project applies keep and drop. After keep the fields are known, so columns take the place of Record.
func (m *Map) project(working tuple.Stream, later tuple.Needs) (carried, tuple.Stream) {
	out := working
	var order []string
	if m.Keep != nil {
		out.Open, out.Fields = false, nil
		kept := slices.Concat(m.Keep, m.setNames())
		// Without its mark, a deletion would pass for a row.
		if working.Revised && working.Schema.Index(deletedField) >= 0 {
			kept = append(kept, deletedField)
		}
		for _, name := range kept {
			if !slices.Contains(out.Fields, name) {
				out.Fields = append(out.Fields, name)
			}
		}
		order = slices.Clone(out.Fields)
	}
	for _, field := range working.Schema {
		if m.Keep == nil || tuple.IsHidden(field.Name) && field.Name != tuple.Record {
			order = append(order, field.Name)
		}
	}
	out.Fields, out.Schema = namesWithout(out.Fields, m.Drop...), nil
	out.Running = namesWithout(out.Running, namesWithout(out.Running, out.Fields...)...)
	out.Windowed = out.Windowed && slices.Contains(out.Fields, windowStart) && slices.Contains(out.Fields, windowEnd)
	var columns carried
	for _, name := range namesWithout(order, m.Drop...) {
		if column := working.Schema.Index(name); column >= 0 {
			field := working.Schema[column]
			field.Written = field.Written || m.Keep != nil && !tuple.IsHidden(name)
			if Wanted(field, later) {
				columns, out.Schema = append(columns, column), append(out.Schema, field)
			}
		}
	}
	return columns, out
}

type mapping struct {
	env         Env
	schema      tuple.Schema
	assignments []assignment
	evaluators  []*expr.Evaluator
	columns     carried
	// record is the working column from which the dropped members must be removed, or -1.
	record int
	drop   []string

	working, whole, part tuple.Batch
	records              tuple.Column
	failed               []bool
	rows                 []int32
}

func (m *mapping) Process(b *tuple.Batch) {
	m.working.Len = b.Len
	copy(m.working.Columns, b.Columns)
	m.failed = m.failed[:0]
	for i, a := range m.assignments {
		values, failures := m.evaluators[i].Eval(&m.working)
		m.working.Columns[a.column] = *values
		for _, failure := range failures {
			m.failed = append(m.failed, make([]bool, b.Len-len(m.failed))...)
			if !m.failed[failure.Row] {
				m.failed[failure.Row] = true
				m.env.Reject(format.RejectOf(m.schema, b, failure.Row, a.name+": "+failure.Cause))
			}
		}
	}
	if m.record >= 0 {
		m.dropMembers(&m.working.Columns[m.record])
	}
	if len(m.failed) == 0 {
		m.env.Emit(m.columns.view(&m.whole, &m.working))
		return
	}
	m.rows = m.rows[:0]
	for row, failed := range m.failed {
		if !failed {
			m.rows = append(m.rows, int32(row))
		}
	}
	if len(m.rows) > 0 {
		m.env.Emit(m.columns.pick(&m.part, &m.working, m.rows))
	}
}

func (m *mapping) dropMembers(records *tuple.Column) {
	out := &m.records
	out.Reset()
	for row, kind := range records.Kinds {
		start := len(out.Data)
		if kind.HasBytes() {
			out.Data = format.AppendDropped(out.Data, records.Bytes(row), m.drop)
		}
		out.AppendWord(kind, tuple.Span(start, len(out.Data)-start))
	}
	*records = *out
}

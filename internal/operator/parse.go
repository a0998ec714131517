package operator

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Parse adds the fields that it finds in one field's text.
type Parse struct {
	Field   string `key:"field" doc:"The field that holds the text; line if absent."`
	Pattern string `key:"pattern" doc:"A regular expression whose named groups become fields."`
	Format  string `key:"format" doc:"json, logfmt or combined, in place of a pattern."`
	format.Typing
}

func (c *Parse) field() string { return cmp.Or(c.Field, "line") }

func (c *Parse) layout(later tuple.Needs) (*format.Layout, error) {
	if (c.Pattern == "") == (c.Format == "") {
		return nil, &job.KeyError{Cause: "parse takes either pattern or format", Fix: "set one of them"}
	}
	if c.Time == nil {
		later = later.Without(tuple.EventTime)
	}
	if c.Pattern == "" {
		return format.NewParser(c.Format, nil, c.Typing, later)
	}
	pattern, err := regexp.Compile(c.Pattern)
	if err != nil {
		return nil, &job.KeyError{Key: "pattern", Cause: err.Error()}
	}
	if strings.Join(pattern.SubexpNames(), "") == "" {
		return nil, &job.KeyError{Key: "pattern", Cause: "it has no named group", Fix: "name each field as (?P<name>...)"}
	}
	return format.NewParser("", pattern, c.Typing, later)
}

// Needs implements Config.
func (c *Parse) Needs(later tuple.Needs) (tuple.Needs, error) {
	layout, err := c.layout(later)
	if err != nil {
		return nil, err
	}
	needs := later.With()
	for _, field := range layout.Out.Schema {
		delete(needs, field.Name)
		// A field that the text turns out to lack keeps its value. Asking for it by name would oblige a CSV
		// source to have it.
		if layout.Out.Open && field.Name != tuple.EventTime {
			needs[tuple.Record] = true
		}
	}
	// The input's own watermark wakes the parser's clocks, and says when each task before it has begun.
	if layout.Out.Schema.Index(tuple.EventTime) >= 0 {
		needs[tuple.EventTime] = true
	}
	return needs.With(c.field(), tuple.Origin, tuple.Line), nil
}

// Bind implements Config.
func (c *Parse) Bind(in tuple.Stream, later tuple.Needs) (*Plan, error) {
	layout, err := c.layout(later)
	if err != nil {
		return nil, err
	}
	field, err := namedColumns(in, "field", []string{c.field()})
	if err != nil {
		return nil, err
	}
	layout.Out.Finite = in.Finite
	parsed, out := layout.Out, in
	out.Open, out.Timed, out.Schema = in.Open || parsed.Open, in.Timed || parsed.Timed, nil
	out.Fields = slices.Clone(in.Fields)
	for _, name := range parsed.Fields {
		if !slices.Contains(out.Fields, name) {
			out.Fields = append(out.Fields, name)
		}
	}
	var kept []int
	for i, field := range in.Schema {
		// After an open format, Record holds all the fields, and any of them may have been replaced.
		inRecord := parsed.Open && !tuple.IsHidden(field.Name)
		if later.Has(field.Name) && parsed.Schema.Index(field.Name) < 0 && !inRecord {
			kept, out.Schema = append(kept, i), append(out.Schema, field)
		}
	}
	for _, field := range parsed.Schema {
		if parsed.Open && !tuple.IsHidden(field.Name) {
			field.Written = false
			if in.Open || slices.Contains(in.Fields, field.Name) {
				field.Kind = tuple.Null
			}
		}
		out.Schema = append(out.Schema, field)
	}
	return &Plan{Out: out, Open: func(env Env) (Operator, error) {
		p := &parser{
			env: env, in: in.Schema, layout: layout, decoder: layout.NewDecoder(), kept: kept,
			field: field[0], filled: make([]tuple.Column, len(parsed.Schema)),
			inRows: format.NewRowWriter(in.Schema), parsedRows: format.NewRowWriter(parsed.Schema),
		}
		if parsed.Schema.Index(tuple.EventTime) < 0 {
			return p, nil
		}
		return &timedParser{parser: p, clockOf: map[string]*format.Clock{}, watermark: tuple.StartOfTime}, nil
	}}, nil
}

type parser struct {
	env                Env
	in                 tuple.Schema
	layout             *format.Layout
	decoder            *format.Decoder
	field              int
	kept               []int
	inRows, parsedRows *format.RowWriter

	// rows lists the input's rows that were parsed.
	rows       []int32
	out        tuple.Batch
	filled     []tuple.Column
	text, over []byte
	merger     format.Merger
}

func (p *parser) Process(b *tuple.Batch) {
	p.decoder.Batch.Reset()
	p.rows = p.rows[:0]
	for row := range b.Len {
		texts := &b.Columns[p.field]
		var text []byte
		if texts.Kinds[row].HasBytes() {
			text = texts.Bytes(row)
		} else {
			p.text = tuple.AppendText(p.text[:0], texts.Value(row))
			text = p.text
		}
		switch err := p.decoder.Decode(text); {
		case err == nil:
			p.rows = append(p.rows, int32(row))
		case texts.Kinds[row] == tuple.String && p.in[p.field].Name == "line" && len(bytes.TrimSpace(text)) == 0:
			// A blank line of a log holds nothing to lose.
		default:
			reject := format.RejectOf(p.in, b, row, err.Error())
			reject.Raw = bytes.Clone(text)
			p.env.Reject(reject)
		}
	}
	if len(p.rows) == 0 {
		return
	}
	p.out.Len = len(p.rows)
	p.out.Resize(len(p.kept) + len(p.filled))
	for i, column := range p.kept {
		p.out.Columns[i].Select(&b.Columns[column], p.rows)
	}
	for i, field := range p.layout.Out.Schema {
		column := &p.decoder.Batch.Columns[i]
		if field.Name == tuple.Record {
			column = p.mergeRecords(b, &p.filled[i])
		} else if p.layout.Out.Open && slices.Contains(column.Kinds, tuple.Null) {
			column = p.fillFromInput(b, field.Name, column, &p.filled[i])
		}
		p.out.Columns[len(p.kept)+i] = *column
	}
	p.env.Emit(&p.out)
}

func (p *parser) mergeRecords(b *tuple.Batch, out *tuple.Column) *tuple.Column {
	out.Reset()
	for i, row := range p.rows {
		p.text, p.over = p.inRows.Append(p.text[:0], b, int(row)), p.parsedRows.Append(p.over[:0], &p.decoder.Batch, i)
		start := len(out.Data)
		out.Data = p.merger.Append(out.Data, p.text, p.over)
		out.AppendWord(tuple.JSON, tuple.Span(start, len(out.Data)-start))
	}
	return out
}

// fillFromInput gives the rows whose text lacks a field the value that they came with.
func (p *parser) fillFromInput(b *tuple.Batch, name string, parsed, out *tuple.Column) *tuple.Column {
	own, record := p.in.Index(name), p.in.Index(tuple.Record)
	if own < 0 && record < 0 {
		return parsed
	}
	out.Reset()
	for i, row := range p.rows {
		switch {
		case parsed.Present(i):
			out.Append(parsed.Value(i))
		case own >= 0:
			out.Append(b.Columns[own].Value(int(row)))
		default:
			out.Append(format.ValueOf(format.Member(b.Columns[record].Value(int(row)).Bytes, name), &p.text))
		}
	}
	return out
}

// timedParser sets event time. It keeps a clock for each origin, as a source does for each split.
type timedParser struct {
	*parser
	clockOf   map[string]*format.Clock
	clocks    []*format.Clock
	watermark int64
}

func (p *timedParser) Process(b *tuple.Batch) {
	p.parser.Process(b)
	times := p.decoder.Batch.Columns[p.layout.Out.Schema.Index(tuple.EventTime)].Words
	column := p.in.Index(tuple.Origin)
	originOf := func(i int) []byte {
		if column < 0 {
			return nil
		}
		return b.Columns[column].Value(int(p.rows[i])).Bytes
	}
	for from, to := 0, 0; from < len(times); from = to {
		origin := originOf(from)
		for to < len(times) && bytes.Equal(originOf(to), origin) {
			to++
		}
		clock := p.clockOf[string(origin)]
		if clock == nil {
			clock = new(p.layout.NewClock())
			p.clockOf[string(origin)] = clock
		}
		clock.Observe(times[from:to])
	}
}

// Watermark is the watermark to pass on, given the input's.
func (p *timedParser) Watermark(input int64) int64 {
	if input == tuple.EndOfTime {
		return input
	}
	// An origin that has yet to send its first rows has no clock here, and the others must not make those late.
	if input == tuple.StartOfTime && !p.layout.Out.Finite {
		return p.watermark
	}
	now := time.Now()
	p.clocks = p.clocks[:0]
	for origin, clock := range p.clockOf {
		if clock.Silent(now); clock.Idle() {
			delete(p.clockOf, origin)
		}
		p.clocks = append(p.clocks, clock)
	}
	least, _ := format.Least(p.clocks)
	p.watermark = max(p.watermark, least)
	return p.watermark
}

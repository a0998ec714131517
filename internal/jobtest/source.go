package jobtest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// arrival is the time of every row that has none of its own.
var arrival = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// source stands in for a source of any type. It decodes as that would, and has the same view of time.
type source struct {
	name string
	// Either rows holds mappings, or text the bytes that the real source would read.
	rows []any
	text []byte

	keys   format.Input
	path   string
	finite bool
	// A source starts once the one before it has closed.
	before, after *source
	closed        atomic.Bool
	wake          atomic.Pointer[func()]
}

func isMapping(row any) bool {
	_, is := row.(job.Mapping[any])
	return is
}

func isList(value any) bool {
	_, is := value.([]any)
	return is
}

// fileOf is the path in {file: PATH}, or empty.
func fileOf(input any) (path string) {
	if keys, _ := input.(job.Mapping[any]); len(keys) == 1 {
		path, _ = keys.Get("file").(string)
	}
	return path
}

func checkInput(input any) error {
	rows, listed := input.([]any)
	if !listed && fileOf(input) == "" {
		return &job.KeyError{Cause: "it is neither a list of rows nor {file: PATH}", Fix: "start each row with a dash"}
	}
	for i, row := range rows {
		if row == nil || isList(row) || isMapping(row) != isMapping(rows[0]) {
			return &job.KeyError{
				Key: fmt.Sprint(i), Cause: "a source's rows are all {FIELD: VALUE}, or all lines of text",
				Fix: "put a line that has a colon or a bracket in quotes",
			}
		}
	}
	return nil
}

// sources makes a stand-in for each source. Those that the test leaves out end first, and the others run in its order.
func (t *Test) sources(j *job.Job, dir string) (map[string]*source, error) {
	inputs := slices.Clone(t.Input)
	for _, v := range j.Vertices {
		if v.Role == job.Source && t.Input.Get(v.Name) == nil {
			inputs = slices.Insert(inputs, 0, job.Entry[any]{Key: v.Name})
		}
	}
	sources := map[string]*source{}
	var last *source
	for _, in := range inputs {
		s := &source{name: in.Key, before: last}
		if err := s.load(in.Value, dir); err != nil {
			return nil, err
		}
		if last != nil {
			last.after = s
		}
		sources[s.name], last = s, s
	}
	return sources, nil
}

func (s *source) load(input any, dir string) (err error) {
	if path := fileOf(input); path != "" {
		if s.path = path; !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		s.text, err = os.ReadFile(path)
		return err
	}
	rows, _ := input.([]any)
	for _, row := range rows {
		if isMapping(row) {
			s.rows = append(s.rows, row)
		} else {
			s.text = fmt.Appendln(s.text, row)
		}
	}
	return nil
}

// imitate takes over the keys of the real source that say what its tuples are, and whether it ends.
func (s *source) imitate(v *job.Vertex) error {
	shape := job.ConfigShape(job.Source, reflect.TypeFor[format.Input]())
	decoding := job.Vertex{Role: job.Source, Keys: slices.DeleteFunc(slices.Clone(v.Keys), func(e job.Entry[any]) bool {
		return !slices.ContainsFunc(shape.Keys, func(key job.Key) bool { return key.Name == e.Key })
	})}
	if err := decoding.Decode(&s.keys); err != nil {
		return err
	}
	path, _ := v.Keys.Get("path").(string)
	s.path = cmp.Or(path, s.path)
	switch v.Type {
	case "file", "stdin":
		s.finite = fmt.Sprint(v.Keys.Get("follow")) != "true"
	case "generate":
		phases, _ := v.Keys.Get("phases").([]any)
		last := v.Keys
		if len(phases) > 0 {
			last, _ = phases[len(phases)-1].(job.Mapping[any])
		}
		s.finite = last.Get("count") != nil
		fallthrough
	default:
		s.keys.Format = cmp.Or(s.keys.Format, "json")
	}
	// Messages have no header, so their source names the columns.
	if columns, _ := v.Keys.Get("columns").([]any); len(columns) > 0 && s.text != nil {
		var names []string
		for _, column := range columns {
			names = append(names, fmt.Sprint(column))
		}
		delimiter := cmp.Or(s.keys.Delimiter, map[string]string{"tsv": "\t"}[s.keys.Format], ",")
		s.text = slices.Concat([]byte(strings.Join(names, delimiter)+"\n"), s.text)
	}
	return nil
}

// Bind implements connector.SourceConfig.
func (s *source) Bind(use connector.Use) (*connector.SourcePlan, error) {
	layout, err := s.keys.Layout(s.path, use.Needs, s.finite)
	text := s.text
	if err == nil && text == nil {
		// Rows come as JSON, with the values that the real format would give: the others have only text.
		untyped := layout.Format() != "json" && layout.Format() != "msgpack"
		for _, row := range s.rows {
			text = append(appendJSON(text, row, untyped), '\n')
		}
		layout, err = format.Input{Format: "json", Typing: s.keys.Typing}.Layout("", use.Needs, s.finite)
	}
	if err != nil {
		return nil, err
	}
	return &connector.SourcePlan{Out: layout.Out, Shards: 1, Open: func(env connector.SourceEnv) (connector.Source, error) {
		r := &reading{source: s, env: env, out: layout.Out, reader: layout.NewReader(), clock: layout.NewClock()}
		var in io.Reader = bytes.NewReader(text)
		if s.text != nil && len(text) > 0 && layout.Transcoded(text[0]) {
			in = layout.Transcode(in)
		}
		r.reader.Clock = &r.clock
		r.reader.Start(s.name, in)
		s.wake.Store(&env.Wake)
		return r, nil
	}}, nil
}

// reading is a stand-in's task.
type reading struct {
	*source
	env    connector.SourceEnv
	out    tuple.Stream
	reader *format.Reader
	clock  format.Clock
}

func (r *reading) Read(int) (connector.Progress, error) {
	progress := connector.Progress{Watermark: tuple.StartOfTime}
	if r.before != nil && !r.before.closed.Load() {
		progress.Next = time.Now().Add(time.Hour)
		return progress, nil
	}
	switch err := r.reader.Read(1, r.emit, r.env.Reject); {
	case errors.Is(err, io.EOF):
		progress.Watermark = tuple.EndOfTime
	case err != nil:
		return progress, connector.Fail(err)
	case r.out.Timed:
		progress.Watermark = r.clock.Watermark()
	default:
		progress.Watermark = arrival.UnixMicro()
	}
	return progress, nil
}

func (r *reading) emit(b *tuple.Batch) {
	if column := r.out.Schema.Index(tuple.EventTime); column >= 0 && !r.out.Timed {
		b.Columns[column].Reset()
		b.Columns[column].Repeat(tuple.OfTime(arrival.UnixMicro()), b.Len)
	}
	r.env.Emit(b)
}

func (r *reading) Save() {}

func (r *reading) Close() error {
	r.closed.Store(true)
	if r.after != nil {
		if wake := r.after.wake.Load(); wake != nil {
			(*wake)()
		}
	}
	return nil
}

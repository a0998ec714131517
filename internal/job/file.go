package job

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
)

// File is a job with the lines of its keys.
type File struct {
	Job   *Job
	lines map[string]int
}

const defaultSavepointsKept = 3

type topKeys struct {
	Name        string       `key:"name" doc:"The job's name: up to 63 letters, digits, - and _." required:"true"`
	Survive     string       `key:"survive" doc:"node, or domain for a copy of every commit in a second domain."`
	Policy      string       `key:"policy" doc:"How tasks are placed: auto (the default), ftdg, td-stream, r-storm or round-robin."`
	Deadline    *Duration    `key:"deadline" doc:"The time from a source to visible output that 99 tuples in 100 should keep to."`
	Reliability *float64     `key:"reliability" doc:"The wanted probability that no shard loses every copy within an hour; 0.9999 by default."`
	Savepoints  *Savepoints  `key:"savepoints" doc:"Takes savepoints on a schedule."`
	Sources     Mapping[any] `key:"sources" doc:"The vertices that read input, by name."`
	Operators   Mapping[any] `key:"operators" doc:"The vertices that work on tuples, by name."`
	Sinks       Mapping[any] `key:"sinks" doc:"The vertices that write output, by name."`
}

type commonKeys struct {
	Type        string   `key:"type" doc:"What the vertex does, which decides its other keys." required:"true"`
	Inputs      []string `key:"inputs" doc:"The vertices that it reads; NAME.rejects is that vertex's rejected tuples."`
	Parallelism any      `key:"parallelism" doc:"The number of tasks, or {min, max}; without it, the planner chooses."`
	Node        string   `key:"node" doc:"Pins the vertex to a node."`
	Domain      string   `key:"domain" doc:"Pins the vertex to a domain."`
	Was         string   `key:"was" doc:"The vertex's earlier name, so that a rename keeps its state."`
	Hints       Hints    `key:"hints" doc:"What the planner assumes until it has measurements."`
	Tries       *int     `key:"tries" doc:"How often a tuple that itself causes a failure is tried before it is rejected; 3 by default."`
}

// outside decodes the keys that belong to no type of vertex, and so take no secrets.
var outside decoding

var commonNames = keyNames(reflect.TypeFor[commonKeys]())

// IsCommonKey reports whether every vertex has a key of this name, which its type therefore never sees.
func IsCommonKey(name string) bool { return slices.Contains(commonNames, name) }

// Parse reads a job file, taking variables from lookup. Its error is of type Problems.
func Parse(text []byte, lookup func(string) (string, bool)) (*File, error) {
	f, keys, problems := parse(text, lookup, Problem{Line: 1, Cause: "the file holds no job", Fix: "write the keys name, sources and sinks"})
	if len(problems) > 0 {
		return nil, problems
	}
	if f.Job, problems = jobOf(keys); len(problems) == 0 {
		problems = f.Job.Validate()
	}
	if len(problems) > 0 {
		return nil, f.Locate(problems)
	}
	return f, nil
}

// ParseInto reads another file that is written like a job file into a struct, as Vertex.Decode does, and then runs
// check on it. Its error is of type Problems.
func ParseInto(text []byte, lookup func(string) (string, bool), target any, check func(*Problems)) error {
	fields := reflect.ValueOf(target).Elem()
	f, keys, problems := parse(text, lookup,
		Problem{Line: 1, Cause: "the file holds no keys", Fix: "it may have " + strings.Join(keyNames(fields.Type()), ", ")})
	if len(problems) > 0 {
		return problems
	}
	for _, err := range outside.decodeStruct(keys, fields, nil) {
		problems.Add("", err)
	}
	if len(problems) == 0 {
		check(&problems)
	}
	return f.Locate(problems).Err()
}

// ParseKeys reads a file that is written like a job file, but whose keys only check knows. It may have none.
// Its error is of type Problems.
func ParseKeys(text []byte, lookup func(string) (string, bool), check func(Mapping[any], *Problems)) error {
	f, document, problems := read(text, lookup)
	keys, ok := document.(Mapping[any])
	switch {
	case len(problems) > 0:
		return problems
	case !ok && document != nil:
		return Problems{{Line: 1, Cause: "the file holds no keys", Fix: "write lines like `key: value`"}}
	}
	check(keys, &problems)
	return f.Locate(problems).Err()
}

func parse(text []byte, lookup func(string) (string, bool), keyless Problem) (*File, Mapping[any], Problems) {
	f, document, problems := read(text, lookup)
	keys, ok := document.(Mapping[any])
	if !ok && len(problems) == 0 {
		problems = Problems{keyless}
	}
	return f, keys, problems
}

func read(text []byte, lookup func(string) (string, bool)) (*File, any, Problems) {
	if len(text) > MaxBytes {
		return nil, nil, Problems{tooLarge}
	}
	if lookup == nil {
		lookup = func(string) (string, bool) { return "", false }
	}
	r := reader{lookup: lookup, lines: map[string]int{}}
	document := r.document(text)
	return &File{lines: r.lines}, document, r.problems
}

func jobOf(keys Mapping[any]) (*Job, Problems) {
	var problems Problems
	var top topKeys
	keys = slices.DeleteFunc(keys, func(e Entry[any]) bool { return e.Key == "operators" && e.Value == nil })
	for _, err := range outside.decodeStruct(keys, reflect.ValueOf(&top).Elem(), nil) {
		problems.Add("", err)
	}
	if top.Savepoints != nil {
		written, _ := keys.Get("savepoints").(Mapping[any])
		if written.Get("keep") == nil {
			top.Savepoints.Keep = defaultSavepointsKept
		}
	}
	j := &Job{Name: top.Name, Survive: top.Survive, Policy: top.Policy, Savepoints: top.Savepoints}
	if len(problems) == 0 {
		problems.Add("deadline", given(&j.Deadline, top.Deadline))
		problems.Add("reliability", given(&j.Reliability, top.Reliability))
	}
	for i, section := range []Mapping[any]{top.Sources, top.Operators, top.Sinks} {
		for _, entry := range section {
			v := Vertex{Name: entry.Key, Role: roles[i]}
			problems.Add(v.Path(), v.fill(entry.Value))
			j.Vertices = append(j.Vertices, v)
		}
	}
	return j, problems
}

func (v *Vertex) fill(value any) error {
	keys, ok := value.(Mapping[any])
	if !ok {
		return mismatch(value, "a mapping with a type")
	}
	var shared Mapping[any]
	for _, entry := range keys {
		if slices.Contains(commonNames, entry.Key) {
			shared = append(shared, entry)
		} else {
			v.Keys = append(v.Keys, entry)
		}
	}
	for _, entry := range v.Keys {
		if shared.Get("type") == nil && Nearest(entry.Key, []string{"type"}) != "" {
			return unknownKey(entry, []string{"type"})
		}
	}
	var common commonKeys
	if err := outside.decode(shared, reflect.ValueOf(&common).Elem()); err != nil {
		return err
	}
	v.Type, v.Inputs, v.Node, v.Domain, v.Was = common.Type, common.Inputs, common.Node, common.Domain, common.Was
	v.Hints = common.Hints
	if err := given(&v.Tries, common.Tries); err != nil {
		return Blame("tries", err)
	}
	return Blame("parallelism", v.Parallelism.fill(common.Parallelism))
}

func (p *Parallelism) fill(value any) error {
	if _, bounds := value.(Mapping[any]); bounds {
		return outside.decode(value, reflect.ValueOf(p).Elem())
	}
	if value == nil {
		return nil
	}
	if err := outside.decode(value, reflect.ValueOf(&p.Min).Elem()); err != nil {
		return err
	}
	if p.Max = p.Min; p.Min == 0 {
		return errParallelism
	}
	return nil
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// AbsolutePaths resolves the path of each file vertex against the current directory, which an agent does not share.
func (j *Job) AbsolutePaths() error {
	dir, err := os.Getwd()
	if err != nil {
		return fmt.Errorf("resolving the job's paths: %w", err)
	}
	for _, v := range j.Vertices {
		base := dir
		if v.Role == Source {
			base = globEscaper.Replace(dir)
		}
		for i, entry := range v.Keys {
			if v.Type != "file" || entry.Key != "path" {
				continue
			}
			if path, ok := textOf(entry.Value); ok && path != "" && !filepath.IsAbs(path) {
				v.Keys[i].Value = filepath.Join(base, path)
			}
		}
	}
	return nil
}

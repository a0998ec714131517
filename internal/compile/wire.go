package compile

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/thalweg-io/thalweg/internal/job"
)

const rejectsSuffix = ".rejects"

// wire resolves the names of inputs.
func (c *compilation) wire() {
	for _, v := range c.vertices {
		switch {
		case v.Role == job.Source && len(v.Inputs) > 0:
			c.problems.Note(v.Path()+".inputs", "a source has no inputs", "remove the key")
		case v.Role != job.Source && len(v.Inputs) == 0:
			c.problems.Note(v.Path()+".inputs", "the vertex has no inputs", "name the vertices that it reads: inputs: [NAME]")
		case v.Role == job.Source && v.Type == "file" && v.Keys.Get("each") != nil && v.Parallelism != (job.Parallelism{}):
			c.problems.Note(v.Path()+".parallelism", "with each, the source has one task on every labelled node", "remove the key")
		default:
			c.problems.Add(v.Path(), v.checkPair())
			for i := range v.Inputs {
				c.problems.Add(fmt.Sprintf("%s.inputs.%d", v.Path(), i), c.connect(v, i))
			}
		}
	}
}

func (c *compilation) connect(v *vertex, index int) error {
	written := v.Inputs[index]
	name, rejects := strings.CutSuffix(written, rejectsSuffix)
	at := slices.IndexFunc(c.vertices, func(other *vertex) bool { return other.Name == name })
	switch {
	case at < 0:
		var names []string
		for _, other := range c.vertices {
			if other != v && strings.Contains(written, ".") {
				names = append(names, other.Name+rejectsSuffix)
			} else if other != v && other.Role != job.Sink {
				names = append(names, other.Name)
			}
		}
		return &job.KeyError{Cause: fmt.Sprintf("there is no vertex %q", name), Fix: job.Suggest(written, names)}
	case slices.Index(v.Inputs, written) < index && !v.paired():
		return &job.KeyError{Cause: fmt.Sprintf("%q is named twice", written), Fix: "remove one"}
	case c.vertices[at].Role == job.Sink && !rejects:
		return &job.KeyError{Cause: fmt.Sprintf("%q is a sink, and has no output", name), Fix: "read the sink's own inputs"}
	}
	from := c.vertices[at]
	v.inputs = append(v.inputs, input{from, rejects})
	if rejects {
		from.rejectReaders = append(from.rejectReaders, v)
	} else {
		from.readers = append(from.readers, v)
	}
	return nil
}

// sort puts each vertex after its inputs, and otherwise keeps the file's order.
func (c *compilation) sort() {
	var sorted []*vertex
	var visit func(v *vertex, trail []string)
	visit = func(v *vertex, trail []string) {
		if len(c.problems) > 0 || slices.Contains(sorted, v) {
			return
		}
		if at := slices.Index(trail, v.Name); at >= 0 {
			cycle := append(trail[at:], v.Name)
			slices.Reverse(cycle)
			c.problems.Note(v.Path()+".inputs", "the vertices form a cycle: "+strings.Join(cycle, " -> "), "remove one of these inputs")
			return
		}
		for _, in := range v.inputs {
			visit(in.from, append(trail, v.Name))
		}
		v.position, sorted = len(sorted), append(sorted, v)
	}
	for _, v := range c.vertices {
		visit(v, nil)
	}
	c.vertices = sorted
}

// checkEnds looks at where tuples come from and where they end up.
func (c *compilation) checkEnds() {
	for _, role := range []job.Role{job.Source, job.Sink} {
		if !slices.ContainsFunc(c.vertices, func(v *vertex) bool { return v.Role == role }) {
			c.problems.Note(string(role)+"s", "the job has no "+string(role), "add one of type "+strings.Join(Types(role), ", "))
			return
		}
	}
	for _, v := range c.vertices {
		if v.Role != job.Sink && len(v.readers) == 0 {
			report := &c.problems
			if len(v.rejectReaders) > 0 {
				report = &c.warnings
			}
			report.Note(v.Path(), "no vertex reads its output", fmt.Sprintf("add %q to the inputs of a sink, or remove it", v.Name))
		}
		for _, other := range c.vertices {
			if other != v {
				c.problems.Add(v.Path(), v.conflict(other))
			}
		}
	}
}

// conflict reports two vertices that would take each other's input or destroy each other's file.
func (v *vertex) conflict(other *vertex) error {
	earlier := other.position < v.position
	if v.Type == "stdin" && other.Type == "stdin" && earlier {
		return &job.KeyError{Cause: other.Name + " reads stdin already", Fix: "name that source in several vertices' inputs"}
	}
	if v.Type != "file" || v.Role != job.Sink || other.Type != "file" || v.Node != other.Node && v.Node != "" && other.Node != "" {
		return nil
	}
	path, otherPath := filepath.Clean(fmt.Sprint(v.Keys.Get("path"))), filepath.Clean(fmt.Sprint(other.Keys.Get("path")))
	if other.Role == job.Sink && earlier && path == otherPath {
		return &job.KeyError{Key: "path", Cause: other.Name + " writes the same file", Fix: "give one sink both inputs"}
	}
	if matched, _ := filepath.Match(otherPath, path); other.Role == job.Source && (matched || path == otherPath) {
		return &job.KeyError{Key: "path", Cause: "the source " + other.Name + " would read this file", Fix: "write somewhere else"}
	}
	return nil
}

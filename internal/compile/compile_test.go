package compile

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/job"
)

// fileOf has its source on line 3 and its operators from line 5, and writes out the vertex named last.
func fileOf(t *testing.T, source string, operators ...string) *job.File {
	t.Helper()
	text := "name: demo\nsources:\n  in: {" + source + "}\noperators:\n  " + strings.Join(operators, "\n  ") +
		"\nsinks:\n  out: {type: stdout, inputs: last}\n"
	f, err := job.Parse([]byte(text), nil)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func graphOf(t *testing.T, f *job.File) *engine.Graph {
	t.Helper()
	g, err := Compile(f.Job, connector.OneProcess)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

const (
	lines   = "type: file, path: a.txt, format: lines"
	records = "type: file, path: a.json, format: json"
)

func TestWordCount(t *testing.T) {
	f := fileOf(t, lines,
		"last: {type: aggregate, inputs: words, key: word, values: {n: count()}, emit: final}",
		"words: {type: split, inputs: in, field: line, as: word}")
	g := graphOf(t, f)
	words, counts, rejects := g.Vertices[1], g.Vertices[2], g.Vertices[4]
	if !words.Follows || words.Shards != 0 || len(words.Edges[0].Columns) != 1 || words.Operator.Out.Schema.Index("line") >= 0 {
		t.Errorf("words: %+v", words)
	}
	if counts.Follows || counts.Shards != 64 || counts.Edges[0].Route != engine.ByKey || !slices.Equal(counts.Inputs, []int{1}) {
		t.Errorf("counts: %+v", counts)
	}
	if rejects.Name != engine.RejectsVertex || len(rejects.Edges) != 4 {
		t.Errorf("rejects: %+v", rejects)
	}
	if again := graphOf(t, f); !reflect.DeepEqual(again.Demands(), g.Demands()) {
		t.Error("a second compilation differs")
	}
	for format, want := range map[string]string{"text": "words (by key)", "dot": `"last" -> "out";`, "mermaid": "v1 -->|by key| v2"} {
		if got, err := Render(f.Job, g, format); err != nil || !strings.Contains(got, want) {
			t.Errorf("%s: %s, %v", format, got, err)
		}
	}
}

func TestRoutesKeepTheOrderThatMatters(t *testing.T) {
	g := graphOf(t, fileOf(t, records,
		"a: {type: map, inputs: in, set: {k: x % 2}}",
		"b: {type: filter, inputs: a, where: x > 1}",
		"c: {type: aggregate, inputs: b, key: k, values: {x: last(x)}}",
		"last: {type: work, inputs: c}"))
	for i, want := range []engine.Route{engine.Forward, engine.ByKey, engine.ByKey, engine.Forward, engine.Forward} {
		if v := g.Vertices[i+1]; v.Edges[0].Route != want {
			t.Errorf("%s: route %d, want %d", v.Name, v.Edges[0].Route, want)
		}
	}
}

func TestUnionFillsAWrittenColumnFromEveryInput(t *testing.T) {
	g := graphOf(t, fileOf(t, records, "a: {type: map, inputs: in, set: {x: 1}}", "last: {type: work, inputs: [in, a, in.rejects]}"))
	last := g.Vertices[2]
	x := last.Operator.Out.Schema.Index("x")
	if last.Edges[0].Columns[x] < 0 || last.Edges[1].Columns[x] < 0 || last.Edges[2].Columns[x] != -1 || !last.Edges[2].Rejects {
		t.Errorf("%+v", last.Edges)
	}
	if slices.Contains(g.Vertices[4].Inputs, 0) {
		t.Error("rejects that are consumed are kept as well")
	}
}

func TestProblemsHaveLines(t *testing.T) {
	for want, operators := range map[string][]string{
		`line 5: operators.last.type: there is no operator of type "filtr"; did you mean "filter"?`: {"last: {type: filtr}"},
		`did you mean "inputs"?`:           {"last: {type: work, input: in}"},
		`no vertex "inn"; did you mean`:    {"last: {type: work, inputs: inn}"},
		"constant text and not a field":    {`last: {type: aggregate, inputs: in, values: {s: 'max("line")'}}`},
		"is a sink":                        {"last: {type: work, inputs: [in, out]}"},
		"named twice":                      {"last: {type: work, inputs: [in, in]}"},
		"cycle: a -> last -> a":            {"a: {type: work, inputs: [in, last]}", "last: {type: work, inputs: a}"},
		"line 6: operators.a: no vertex":   {"last: {type: work, inputs: in}", "a: {type: work, inputs: in}"},
		"`fields: {line: float}`":          {"last: {type: filter, inputs: in, where: line > 1}"},
		"line 8: operators.last.set.x: th": {"last:", "  type: map", "  inputs: in", "  set: {x: lien}"},
	} {
		if _, _, err := Check(fileOf(t, lines, operators...), connector.Anywhere); !Invalid(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %q", err, want)
		}
	}
}

func TestWindowsOverSavedRowsNeedTheirTime(t *testing.T) {
	for _, last := range []string{
		"last: {type: aggregate, inputs: in, window: {size: 1d}, values: {n: count()}}",
		"last: {type: top, inputs: in, window: {size: 1d}, n: 1, by: seq}",
	} {
		for source, refused := range map[string]bool{
			"type: file, path: a.csv":                     true,
			"type: stdin, format: json":                   true,
			"type: file, path: a.csv, time: {field: day}": false,
			"type: file, path: a.csv, follow: true":       false,
			"type: generate, count: 10, rate: 1":          false,
		} {
			_, _, err := Check(fileOf(t, source, last), connector.Anywhere)
			if refused != (err != nil) || refused && !strings.Contains(err.Error(), "add time: {field: NAME}") {
				t.Errorf("%s from %s: %v", last, source, err)
			}
		}
	}
}

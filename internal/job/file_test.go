package job

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

func lookup(name string) (string, bool) {
	value, ok := map[string]string{"N": "4", "EMPTY": "", "TRICKY": "a: [${N}"}[name]
	return value, ok
}

const example = `name: demo
sources:
  in:
    type: file
    parallelism: ${N}
    path: "${TRICKY}/${EMPTY:-x}/$${N}"
    count: 9007199254740993
    key: 007
    set: {z: 1.10, a: true}
    window: {size: 1d12h}
`

type window struct {
	Size Duration `key:"size" required:"true"`
}

type located struct {
	Path string `key:"path"`
}

type config struct {
	located
	Count  int64           `key:"count"`
	Key    []string        `key:"key"`
	Set    Mapping[string] `key:"set"`
	Window *window         `key:"window"`
}

func TestJobSurvivesEncodingsAndTheWire(t *testing.T) {
	utf16 := []byte{0xFF, 0xFE}
	for _, c := range []byte(example) {
		utf16 = append(utf16, c, 0)
	}
	want := config{located{"a: [${N}/x/${N}"}, 9007199254740993, []string{"007"},
		Mapping[string]{{"z", "1.10"}, {"a", "true"}}, &window{Duration(36 * time.Hour)}}
	for _, text := range []string{example, "\uFEFF" + strings.ReplaceAll(example, "\n", "\r\n"), string(utf16)} {
		f, err := Parse([]byte(text), lookup)
		if err != nil {
			t.Fatal(err)
		}
		j, err := Decode(f.Job.Encode())
		if err != nil || !reflect.DeepEqual(j, f.Job) {
			t.Fatalf("%s: %v", f.Job.Encode(), err)
		}
		var got config
		if err := j.Vertices[0].Decode(&got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%+v, %v", got, err)
		}
		if j.Vertices[0].Parallelism != (Parallelism{4, 4}) || f.Line("sources.in.window.slide") != 10 {
			t.Errorf("%+v, line %d", j.Vertices[0], f.Line("sources.in.window.slide"))
		}
		if _, err := Decode(bytes.Replace(j.Encode(), []byte(`"version":1`), []byte(`"version":2`), 1)); err == nil {
			t.Error("a newer format was accepted")
		}
	}
}

func TestProblems(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 9 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	vertex := func(keys string) string { return "name: a\nsources:\n  in: {type: file, " + keys + "}\n" }
	for _, c := range [][2]string{
		{"", "holds no job"},
		{"name: a\nsorces: {}", `line 2: sorces: unknown key "sorces"; did you mean "sources"?`},
		{"name: a\nname: b", "line 2: name: duplicate key, already on line 1"},
		{"name: a\nsources:\n\tin: {}", "line 3: not valid YAML"},
		{"name: a\n---\nname: b", "second document"},
		{"name: ../a", "not a valid name"},
		{"name: a\n\"\\e[2J\": 1", `\x1b[2J: unknown`},
		{"name: a\npolicy: ftgd", "ftdg"},
		{"name: a\ndeadline: 0s", "more than 0"},
		{"name: a\nreliability: 99.9", "less than 1"},
		{"name: a\nsources: {s: {type: generate, tries: 0}}", "more than 0"},
		{"name: a\nsources: {s: {type: generate, hints: {rate: -1}}}", "from 0 to"},
		{"name: a\nsinks: {s: {type: discard, hints: {rate: 5}}}", "only a source"},
		{"name: a\nsavepoints: {url: x, every: 5}", "write it like"},
		{"name: ${UNSET}", "line 1: name: the variable UNSET is not set"},
		{"name: ${a b}", "malformed"},
		{"name: &a [*a]", "nested more than"},
		{bomb, "larger than"},
		{strings.Repeat("#", MaxBytes+1), "larger than"},
		{vertex("path: ${N}"), "put a variable in quotes"},
		{vertex("parallelism: 0"), "line 3: sources.in.parallelism: must be from 1"},
		{vertex("parallelism: {max: 5000}"), "must be from 1"},
		{vertex("where: !done x"), "for a tag"},
		{vertex("") + "sinks:\n  in: {type: file}", "line 5: sinks.in: the name is taken"},
		{vertex("paralelism: 2"), `did you mean "parallelism"`},
		{vertex("window: {}"), `window: the key "size" is missing`},
		{vertex("count: 1.5"), "count: expected a whole number"},
		{vertex("set: {p: percentile(x, 99)}"), "has a comma in quotes"},
		{vertex("window: {size: 999999d}"), "not a duration"},
	} {
		f, err := Parse([]byte(c[0]), lookup)
		if err == nil {
			if err = f.Job.Vertices[0].Decode(&config{}); !errors.As(err, new(*KeyError)) {
				t.Errorf("%.80q: %v is no KeyError", c[0], err)
			}
		}
		if err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.80q: %v, want %q", c[0], err, c[1])
		}
	}
}

func TestAbsolutePathsKeepTheDirectoryOutOfTheGlob(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a[1]")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	f, err := Parse([]byte(`{name: a, sources: {i: &f {type: file, path: "*.x"}}, sinks: {o: {<<: *f, path: o.x}}}`), nil)
	if err != nil {
		t.Fatal(err)
	}
	if err := f.Job.AbsolutePaths(); err != nil {
		t.Fatal(err)
	}
	glob, path := f.Job.Vertices[0].Keys.Get("path").(string), f.Job.Vertices[1].Keys.Get("path").(string)
	if matched, _ := filepath.Match(glob, path); !matched || path != filepath.Join(dir, "o.x") {
		t.Error(glob, path)
	}
}

package integration

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/integration/lab"
)

// example runs a command on a file of examples/ from the root of the project, and returns its lines, sorted.
func example(t *testing.T, command, name string, env ...string) []string {
	t.Helper()
	binary, err := lab.Binary()
	if err != nil {
		t.Fatal(err)
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), binary, command, filepath.Join("examples", name))
	cmd.Dir, cmd.Env, cmd.Stderr = "..", env, &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", command, name, err, &stderr)
	}
	return slices.Sorted(slices.Values(strings.Split(strings.TrimSpace(string(stdout)), "\n")))
}

func decodeLines[T any](t *testing.T, lines []string) (rows []T) {
	t.Helper()
	if err := json.Unmarshal([]byte("["+strings.Join(lines, ",")+"]"), &rows); err != nil {
		t.Fatal(err)
	}
	return rows
}

func TestEveryExampleIsValid(t *testing.T) {
	paths, _ := filepath.Glob("../examples/*.yaml")
	if len(paths) == 0 {
		t.Fatal("no examples")
	}
	for _, path := range paths {
		if !strings.HasSuffix(path, ".test.yaml") {
			example(t, "validate", filepath.Base(path), "PATH=")
		}
	}
}

func TestTheWordCountExample(t *testing.T) {
	text, err := os.ReadFile("../LICENSE")
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]int{}
	for _, word := range regexp.MustCompile(`[a-z]+`).FindAllString(strings.ToLower(string(text)), -1) {
		want[word]++
	}
	type count struct {
		Word string
		N    int
	}
	rows := decodeLines[count](t, example(t, "run", "wordcount.yaml", "PATH="))
	if len(rows) != len(want) || slices.ContainsFunc(rows, func(c count) bool { return want[c.Word] != c.N }) {
		t.Errorf("got %v, want %v", rows, want)
	}
}

func TestTheRevenueAndStatusExamples(t *testing.T) {
	const nine, ten = `"window_start":"2024-06-01T13:00:00Z","window_end":"2024-06-01T14:00:00Z"`,
		`"window_start":"2024-06-01T14:00:00Z","window_end":"2024-06-01T15:00:00Z"`
	for name, want := range map[string][]string{
		"revenue.yaml": {
			`{"pickup_borough":"Manhattan",` + nine + `,"trips":1,"revenue":12.95}`,
			`{"pickup_borough":"Manhattan",` + ten + `,"trips":2,"revenue":23.46}`,
			`{"pickup_borough":"Queens",` + nine + `,"trips":2,"revenue":20.30}`,
			`{"pickup_borough":null,` + nine + `,"trips":1,"revenue":7.00}`,
		},
		"statuses.yaml": {
			`{"status":200,"n":2,"bytes":5184}`, `{"status":304,"n":1,"bytes":null}`, `{"status":404,"n":1,"bytes":153}`,
		},
	} {
		if got := example(t, "run", name, "PATH="); !slices.Equal(got, want) {
			t.Errorf("%s gave\n%s", name, strings.Join(got, "\n"))
		}
	}
}

func TestTheTopNExamples(t *testing.T) {
	type ranked struct {
		Word string
		N    int
	}
	for _, name := range []string{"topn-linear.yaml", "topn-parallel.yaml"} {
		// Of each 17 tuples, 6 are "weir" and 6 "delta". They lead every window that they are in,
		// wherever the clock cuts the run, and each tuple is in three windows.
		totals := map[string]int{}
		for _, row := range decodeLines[ranked](t, example(t, "run", name, "RATE=1000000", "COUNT=17000")) {
			totals[row.Word] += row.N
		}
		if totals["weir"] != 3*6000 || totals["delta"] != 3*6000 {
			t.Errorf("%s counted %v", name, totals)
		}
	}
}

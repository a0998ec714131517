package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func rates(run string, samples ...float64) outcome {
	return outcome{Run: stamp{Began: run}, Samples: map[string][]float64{"rate": samples}}
}

func wantLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(text, line) {
			t.Errorf("%q is not in\n%s", line, text)
		}
	}
}

func TestTableJudgesMediansAgainstTheBestPeerAndHidesFailedRuns(t *testing.T) {
	r := []row{{name: "r", figures: []figure{
		{name: "rate", title: "faster", more: true, ratio: 3}, {name: "rate", title: "smaller", limit: 5},
	}}}
	outcomes := map[systemName]outcome{onThalweg: rates("a", 9, 1, 8), onFlink: rates("a", 2), onJet: rates("a", 4)}
	saved := &results{Rows: map[string]map[systemName]outcome{"r": outcomes}}
	wantLines(t, saved.table(r), "| faster |  | 8.00 (1.00 to 9.00) | 2.00 | 4.00 | 2.00× | 3× | **no** |\n",
		"| 0.25× | ≤ 5 | **no** |\n", "From the run of a UTC")

	outcomes[onJet] = rates("b", 1)
	wantLines(t, saved.table(r), "| 2.00 | 1.00 | 4.00× | 3× | yes | 1, 2 |\n", "- Run 2: b UTC")

	outcomes[onJet] = outcome{Run: stamp{Began: "a"}, Samples: rates("", 1).Samples, Failure: "a wrong answer"}
	wantLines(t, saved.table(r), "| 2.00 | **failed** |  | 3× |  |\n")
}

func TestSavedResultsFillTheManualAndTheReadmeShowsWhatIsLost(t *testing.T) {
	opts, root := options{cache: t.TempDir()}, t.TempDir()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	read := func(dir, page string) string {
		text, err := os.ReadFile(filepath.Join(dir, page))
		check(err)
		return string(text)
	}
	check(os.Mkdir(filepath.Join(root, "docs"), 0o700))
	for _, page := range []string{"README.md", "docs/performance.md"} {
		check(os.WriteFile(filepath.Join(root, page), []byte(read("..", page)), 0o600))
	}
	for _, row := range rows {
		if row.group != untunedGroup {
			continue
		}
		saved, err := openResults(opts) // anew each time, as after an interruption
		check(err)
		if mean := saved.geometricMean().times; mean != 0 {
			t.Fatalf("before %s has run, the mean is %g", row.name, mean)
		}
		ours := 8.0
		if row.name == "nexmark-7" {
			ours /= 256
		}
		for system, rate := range map[systemName]float64{onThalweg: ours, onFlink: 1, onJet: 2} {
			check(saved.put(row, system, rates("a", rate)))
		}
	}
	saved, err := openResults(opts)
	check(err)
	check(saved.publish(root))

	readme, manual := read(root, "README.md"), read(root, "docs/performance.md")
	wantLines(t, readme, "geometric mean |  |  |  |  | 2.00× |", "| Nexmark 7, highest bid |")
	if strings.Contains(readme, "| Nexmark 8,") {
		t.Error("the README shows a row that is neither chosen nor lost")
	}
	_, unmeasured, _ := strings.Cut(read("..", "docs/performance.md"), "<!-- /bench:untuned -->")
	wantLines(t, manual, "| 8.00 | 1.00 | 2.00 | 4.00× | 1× | yes |", "(performance-untuned.svg)", unmeasured)
	wantLines(t, read(root, "docs/performance-untuned.svg"), "Nexmark 11", "Jet "+jetVersion)
}

func TestNewerResultsAreRefused(t *testing.T) {
	opts := options{cache: t.TempDir()}
	if err := os.WriteFile(filepath.Join(opts.cache, "results.json"), []byte(`{"Version":2}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := openResults(opts); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Fatalf("got %v", err)
	}
}

func TestEveryQueryCatchesPlantedAnswers(t *testing.T) {
	const lines = 5000
	for kind, q := range queries {
		var right [][]byte
		q.expect(lines, func(row ...any) {
			line, _ := json.Marshal(row)
			right = append(right, line)
		})
		if err := q.check(right, lines); err != nil || len(right) == 0 {
			t.Fatalf("%s: its own %d rows gave %v", kind, len(right), err)
		}
		changed := []byte(strings.Replace(string(right[0]), "]", "1]", 1))
		for name, spoiled := range map[string][][]byte{
			"a lost row":     right[1:],
			"a repeated row": append(slices.Clone(right), right[0]),
			"a wrong value":  append(slices.Clone(right[1:]), changed),
		} {
			if q.check(spoiled, lines) == nil {
				t.Errorf("%s: %s went unnoticed", kind, name)
			}
		}
	}
}

func TestGoBenchmarksAreReadByNameAndUnit(t *testing.T) {
	var r trial
	r.recordBenchmarks("goos: linux\nBenchmarkSink/batch=1-2 \t 12\t 5 ns/op\t 97.5 %-of-bare\nBenchmarkSource\nPASS\n")
	if got := r.samples["Sink/batch=1 %-of-bare"]; len(r.samples) != 1 || !slices.Equal(got, []float64{97.5}) {
		t.Fatalf("got %v", r.samples)
	}
}

package engine_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

var (
	seeds     = flag.Int("seeds", 150, "how many random jobs to run")
	firstSeed = flag.Uint64("seed", 1, "the first seed")
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type event struct {
	second, amount int
	key, words     string
}

// scenario is a random job, with its input and what a plain loop makes of it.
type scenario struct {
	// sources follow the one named in, and delay follows the keys of its time.
	sources, delay string
	operators      string
	lines          []string
	want           []string
	rejects        int64
}

func newScenario(rng *rand.Rand) scenario {
	var s scenario
	var events []event
	keys := 1 + rng.IntN(200)
	for range 500 + rng.IntN(4000) {
		if rng.IntN(300) == 0 {
			s.lines, s.rejects = append(s.lines, `{"t": 1, "amount": 1.2.3}`), s.rejects+1
			continue
		}
		e := event{rng.IntN(300), rng.IntN(100), fmt.Sprint("k", rng.IntN(keys)), ""}
		for range rng.IntN(4) {
			e.words += fmt.Sprint(" w", rng.IntN(keys))
		}
		events = append(events, e)
		s.lines = append(s.lines, fmt.Sprintf(`{"t":%d,"amount":%d,"key":%q,"words":%q}`, e.second, e.amount, e.key, e.words))
	}
	last := "in"
	add := func(name, keys string) {
		s.operators += fmt.Sprintf("  %s: {inputs: [%s], %s}\n", name, last, keys)
		last = name
	}
	if least := rng.IntN(100); rng.IntN(2) == 0 {
		add("some", fmt.Sprintf("type: filter, where: amount >= %d", least))
		events = slices.DeleteFunc(events, func(e event) bool { return e.amount < least })
	}
	if rng.IntN(2) == 0 {
		add("each", "type: split, field: words, as: key")
		var words []event
		for _, e := range events {
			for e.key = range strings.FieldsSeq(e.words) {
				words = append(words, e)
			}
		}
		events = words
	}
	shape := rng.IntN(5)
	if shape != 1 && rng.IntN(3) == 0 {
		both := last + ", doubled"
		add("doubled", "type: map, set: {amount: amount * 2}")
		for _, e := range slices.Clone(events) {
			e.amount *= 2
			events = append(events, e)
		}
		last = both
	}
	s.want = finishScenario(shape, events, add)
	s.operators += fmt.Sprintf("  result: {type: map, inputs: [%s], keep: [key, n, total]}\n", last)
	return s
}

// finishScenario adds the job's stateful end, and returns the rows that it should give.
func finishScenario(shape int, events []event, add func(name, keys string)) (rows []string) {
	type group struct {
		key    string
		window int
	}
	counts, totals := map[group]int{}, map[group]int{}
	row := func(g group) string { return fmt.Sprintf(`{"key":%q,"n":%d,"total":%d}`, g.key, counts[g], totals[g]) }
	mode := [...]string{"emit: final", "emit: every", "window: {size: 30s}", "window: {size: 30s, slide: 10s}", "window: {size: 30s}"}
	add("sums", "type: aggregate, key: [key], values: {n: count(), total: sum(amount)}, "+mode[shape])
	for _, e := range events {
		windows := [][]int{{0}, {0}, {e.second / 30}, {e.second / 10, e.second/10 - 1, e.second/10 - 2}, {e.second / 30}}
		for _, window := range windows[shape] {
			g := group{e.key, window}
			counts[g]++
			totals[g] += e.amount
			if shape == 1 {
				rows = append(rows, row(g))
			}
		}
	}
	if shape == 4 {
		add("best", "type: top, n: 3, by: total, key: [key]")
	}
	ranks := map[int]int{}
	for _, g := range slices.SortedFunc(maps.Keys(counts), func(a, b group) int {
		if totals[a] != totals[b] {
			return totals[b] - totals[a]
		}
		return strings.Compare(a.key, b.key)
	}) {
		if ranks[g.window]++; shape != 1 && (shape != 4 || ranks[g.window] <= 3) {
			rows = append(rows, row(g))
		}
	}
	return rows
}

// Whatever the job, its placement and its batch size, and however often it is moved, rescaled or thrown back to
// its last commit, the published output is what a plain loop computes.
func TestRandomJobsMatchAPlainLoop(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+uint64(*seeds) && !t.Failed(); seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			runScenario(t, rng, newScenario(rng))
		})
	}
}

func runScenario(t *testing.T, rng *rand.Rand, s scenario) {
	dir := t.TempDir()
	for i, part := range slices.Collect(slices.Chunk(s.lines, 1+len(s.lines)/(1+rng.IntN(5)))) {
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".jsonl")), []byte(strings.Join(part, "\n")), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	graph := compileJob(t, fmt.Sprintf(`name: random
sources:
  in: {type: file, path: "%[1]s/*.jsonl", format: json, time: {field: t, format: unix%[3]s}}
%[4]soperators:
%[2]ssinks:
  out: {type: file, inputs: [result], path: "%[1]s/out.json"}
`, dir, s.operators, s.delay, s.sources))
	c := newTestCluster(t, graph)
	c.config.BatchRows = []int{1, 7, 64, 4096}[rng.IntN(4)]
	nodes := []string{"a", "b", "c"}[:1+rng.IntN(3)]
	c.restart(place(graph, nodes, rng.IntN))
	defer func() { stop(c.runs) }()
	for range rng.IntN(12) {
		switch rng.IntN(5) {
		case 0:
			c.restart(place(graph, nodes, rng.IntN))
		case 1:
			c.cut(cluster.Plain)
			c.restart(place(graph, nodes, rng.IntN))
		case 2:
			c.move(place(graph, nodes, rng.IntN))
		default:
			c.cut(cluster.Plain)
			c.commit()
		}
	}
	if rejected := c.finish(); rejected != s.rejects {
		t.Errorf("%d rejects, want %d", rejected, s.rejects)
	}
	output, err := os.ReadFile(filepath.Join(dir, "out.json"))
	if err != nil {
		t.Fatal(err)
	}
	got := strings.Fields(string(output))
	slices.Sort(got)
	slices.Sort(s.want)
	for i := range max(len(got), len(s.want)) {
		if i >= len(got) || i >= len(s.want) || got[i] != s.want[i] {
			t.Fatalf("%d rows, want %d; they part at %v, want %v\n%s",
				len(got), len(s.want), got[i:min(i+2, len(got))], s.want[i:min(i+2, len(s.want))], s.operators)
		}
	}
}

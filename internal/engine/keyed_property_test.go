package engine_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The same holds for the operators that remember tuples: join, dedupe and changed.
func TestRandomJoinsAndSievesMatchAPlainLoop(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+uint64(*seeds/2) && !t.Failed(); seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 1))
			runScenario(t, rng, newKeyedScenario(t, rng))
		})
	}
}

// timeline is events that are at most 5 seconds out of order. An event's amount is its own, and some have no key.
func timeline(rng *rand.Rand, n, keys, firstAmount int) (events []event) {
	for i := range n {
		e := event{second: i*300/n + rng.IntN(6), amount: firstAmount + i, words: fmt.Sprint("w", rng.IntN(3))}
		if rng.IntN(50) > 0 {
			e.key = fmt.Sprint("k", rng.IntN(1+rng.IntN(keys)))
		}
		events = append(events, e)
	}
	return events
}

func spell(events []event) (lines []string) {
	for _, e := range events {
		lines = append(lines, fmt.Sprintf(`{"t":%d,"amount":%d,"key":%s,"words":%q}`, e.second, e.amount, keyOf(e), e.words))
	}
	return lines
}

func keyOf(e event) string {
	if e.key == "" {
		return "null"
	}
	return fmt.Sprintf("%q", e.key)
}

func newKeyedScenario(t *testing.T, rng *rand.Rand) (s scenario) {
	keys := 3 + rng.IntN(200)
	events := timeline(rng, 300+rng.IntN(1500), keys, 0)
	s.lines = spell(events)
	// With a delay, state expires while the job runs; without, only at the end.
	s.delay = []string{"", ", max_delay: 5s"}[rng.IntN(2)]
	within := rng.IntN(20)
	switch rng.IntN(6) {
	case 0:
		within++
		s.operators = fmt.Sprintf("  result: {type: dedupe, inputs: [in], key: [key], within: %ds}\n", within)
		var passed []event
		for _, e := range events {
			repeats := func(p event) bool { return p.key == e.key && max(p.second-e.second, e.second-p.second) < within }
			if e.key == "" || !slices.ContainsFunc(passed, repeats) {
				passed = append(passed, e)
			}
		}
		s.want = spell(passed)
	case 1:
		s.operators = "  result: {type: changed, inputs: [in], key: [key], field: words}\n"
		last := map[string]string{}
		s.want = spell(slices.DeleteFunc(events, func(e event) bool {
			defer func() { last[e.key] = e.words }()
			return last[e.key] == e.words
		}))
	default:
		s.addJoin(t, rng, events, keys, within)
	}
	return s
}

// addJoin joins the source with another, or with a branch of itself, and sums each key's pairs by windows.
func (s *scenario) addJoin(t *testing.T, rng *rand.Rand, left []event, keys, within int) {
	right := slices.DeleteFunc(slices.Clone(left), func(e event) bool { return e.amount%3 != 0 })
	if rng.IntN(2) == 0 {
		s.operators = "  other: {type: filter, inputs: [in], where: amount % 3 == 0}\n"
	} else {
		right = timeline(rng, 1+rng.IntN(1000), keys, 5000)
		path := filepath.Join(t.TempDir(), "other.jsonl")
		if err := os.WriteFile(path, []byte(strings.Join(spell(right), "\n")), 0o600); err != nil {
			t.Fatal(err)
		}
		s.sources = fmt.Sprintf("  other: {type: file, path: %q, time: {field: t, format: unix%s}}\n", path, s.delay)
	}
	kind, how := []string{"inner", "left"}[rng.IntN(2)], fmt.Sprintf(", within: %ds", within)
	switch rng.IntN(4) {
	case 0:
		how, within = "", 1000
	case 1:
		how, within = ", latest: true", 1000
		newest := map[string]event{}
		for _, e := range right {
			if e.second >= newest[e.key].second {
				newest[e.key] = e
			}
		}
		right = slices.DeleteFunc(right, func(e event) bool { return newest[e.key] != e })
	}
	// The windows show that no pair and no miss comes after the watermark has passed its time.
	s.operators += fmt.Sprintf(`  pairs: {type: join, inputs: [in, other], key: [key], kind: %s%s}
  sums: {type: aggregate, inputs: [pairs], key: [key], window: {size: 10s},
    values: {n: count(), total: "sum(amount * (right_amount ?? -1))"}}
  result: {type: map, inputs: [sums], keep: [key, n, total]}
`, kind, how)
	counts, totals := map[event]int{}, map[event]int{}
	for _, l := range left {
		group := event{key: l.key, second: l.second / 10}
		before := counts[group]
		for _, r := range right {
			if l.key != "" && l.key == r.key && max(l.second-r.second, r.second-l.second) <= within {
				counts[group], totals[group] = counts[group]+1, totals[group]+l.amount*r.amount
			}
		}
		if kind == "left" && counts[group] == before {
			counts[group], totals[group] = before+1, totals[group]-l.amount
		}
	}
	for group, n := range counts {
		s.want = append(s.want, fmt.Sprintf(`{"key":%s,"n":%d,"total":%d}`, keyOf(group), n, totals[group]))
	}
}

package operator

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

type scored struct {
	group, word string
	n           int64
}

func (s scored) row(more ...tuple.Value) []tuple.Value {
	return append([]tuple.Value{tuple.OfString(s.group), tuple.OfString(s.word), tuple.OfInt(s.n)}, more...)
}

func randomScored(random *rand.Rand) scored {
	word := random.IntN(20)
	return scored{fmt.Sprint("g", word%3), fmt.Sprint("w", word), random.Int64N(12)}
}

// plainTop spells the best n rows of each group, or of all, with more cells before the rank.
func plainTop(rows map[string]scored, n int, perGroup bool, more ...tuple.Value) (lines []string) {
	ranks := map[string]int{}
	for _, s := range slices.SortedFunc(maps.Values(rows), func(a, b scored) int {
		return cmp.Or(cmp.Compare(b.n, a.n), cmp.Compare(a.word, b.word))
	}) {
		group := ""
		if perGroup {
			group = s.group
		}
		if ranks[group]++; ranks[group] <= n {
			lines = append(lines, fmt.Sprint(keyedLine(s.row(more...)...), "|", ranks[group]))
		}
	}
	return lines
}

// topPair is a top of each group, and a top of all that is fed its output.
func topPair(t *testing.T, in tuple.Stream, n int, seed uint64) (first, second *keyedRig) {
	each, all := &Top{N: n, By: "n", Key: []string{"word"}, Per: []string{"group"}}, &Top{N: n, By: "n", Key: []string{"word"}}
	needs, err := all.Needs(nil)
	if err != nil {
		t.Fatal(err)
	}
	plan := keyedPlan(t, each, in, needs.Names()...)
	return newKeyedRig(t, plan, seed), newKeyedRig(t, keyedPlan(t, all, plan.Out), seed+1)
}

func TestTopOfWindows(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			random, in := rand.New(rand.NewPCG(seed, 0)), keyedStream("group", "word", "n", windowStart, windowEnd)
			in.Windowed = true
			n := 1 + random.IntN(5)
			first, second := topPair(t, in, n, seed)
			for end := int64(10); end < 100; end += 10 {
				bounds, rows := []tuple.Value{tuple.OfTime(end - 10), tuple.OfTime(end)}, map[string]scored{}
				for range random.IntN(30) {
					if s := randomScored(random); rows[s.word] == (scored{}) {
						rows[s.word] = s
						first.disturbed(func() { first.feed(s.row(bounds[0], bounds[1], tuple.OfTime(end-1))) })
					}
				}
				first.disturbed(func() { first.advance(end) })
				second.disturbed(func() { second.feed(first.rows...) })
				second.disturbed(func() { second.advance(end) })
				sameLines(t, first.lines(), plainTop(rows, n, true, bounds...))
				sameLines(t, second.lines(), plainTop(rows, n, false, bounds...))
			}
			first.feed(randomScored(random).row(tuple.OfTime(0), tuple.OfTime(10), tuple.OfTime(9)))
			if first.flush(); len(first.rejects) != 1 || first.stored()+second.stored() > 0 {
				t.Fatalf("a late row gives rejects %v, and %d entries stay", first.rejects, first.stored()+second.stored())
			}
		})
	}
}

// upsertRanks applies a running top's rows to a table, as a sink keyed by rank would.
func upsertRanks(table map[string]string, rig *keyedRig, perGroup bool) []string {
	for _, row := range rig.rows {
		place := keyedLine(row[3])
		if perGroup {
			place += keyedLine(row[0])
		}
		if table[place] = keyedLine(row[:4]...); row[4].Bool() {
			delete(table, place)
		}
	}
	rig.rows = nil
	return slices.Collect(maps.Values(table))
}

func TestTopRunningFollowsRisesFallsAndDeletions(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			random, in := rand.New(rand.NewPCG(seed, 0)), keyedStream("group", "word", "n", deletedField)
			in.Revised = true
			n := 1 + random.IntN(5)
			first, second := topPair(t, in, n, seed)
			rows, firstTable, secondTable := map[string]scored{}, map[string]string{}, map[string]string{}
			for range 40 {
				var changes [][]tuple.Value
				for range random.IntN(8) {
					s, deleted := randomScored(random), random.IntN(3) == 0
					if rows[s.word] = s; deleted {
						delete(rows, s.word)
					}
					changes = append(changes, s.row(tuple.OfBool(deleted), tuple.OfTime(0)))
				}
				first.disturbed(func() { first.feed(changes...) })
				first.flush()
				second.disturbed(func() { second.feed(first.rows...) })
				second.flush()
				sameLines(t, upsertRanks(firstTable, first, true), plainTop(rows, n, true))
				sameLines(t, upsertRanks(secondTable, second, false), plainTop(rows, n, false))
			}
		})
	}
}

func TestTopOfFiniteInputIsOnlyTheFinalRanking(t *testing.T) {
	for seed := range uint64(20) {
		rig := newKeyedRig(t, keyedPlan(t, &Top{N: 2, By: "x", Key: []string{"k"}}, keyedStream("k", "x")), seed)
		for _, row := range [][2]string{{"a", "50"}, {"b", "9"}, {"d", "10"}, {"c", "10"}, {"a", "1"}, {"e", "many"}, {"f", ""}} {
			rig.disturbed(func() { rig.feed(keyedRow(row[0], tuple.OfString(row[1]), 0)) })
		}
		rig.disturbed(func() { rig.advance(tuple.EndOfTime) })
		if got := rig.lines(); !slices.Equal(got, []string{"c|10|1", "d|10|2"}) || len(rig.rejects) != 1 || rig.stored() > 0 {
			t.Fatalf("got %q, rejects %v, and %d entries stay", got, rig.rejects, rig.stored())
		}
	}
}

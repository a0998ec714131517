package operator

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// An update may change emit, and with it the form in which a new group keeps its numbers.
func TestPercentileOfManyRowsAcrossAChangeOfEmit(t *testing.T) {
	for seed := range uint64(24) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			planFor := func(emit string) *Plan {
				values := aggregateValues("percentile(x, 0)", "percentile(x, 50)", "percentile(x, 100)")
				return keyedPlan(t, &Aggregate{Key: []string{"k"}, Values: values, Emit: emit}, keyedStream("k", "x"))
			}
			emits, spread := []string{"final", "changes"}, []int64{3, 150, 1 << 40}[seed%3]
			rig := newKeyedRig(t, planFor(emits[seed%2]), seed)
			var numbers []int64
			for step := range 11 {
				if step == 6 {
					rig.cut()
					rig.plan = planFor(emits[seed/2%2])
					rig.open()
				}
				var rows [][]tuple.Value
				for range 91 {
					numbers = append(numbers, random.Int64N(spread)-spread/2)
					rows = append(rows, keyedRow("a", tuple.OfInt(numbers[len(numbers)-1]), 0))
				}
				rig.disturbed(func() { rig.feed(rows...) })
			}
			rig.advance(tuple.EndOfTime)
			slices.Sort(numbers)
			at := func(i int) tuple.Value { return tuple.OfFloat(float64(numbers[i])) }
			sameLines(t, newestPerKey(rig.lines()), []string{keyedLine(tuple.OfString("a"), at(0), at(500), at(1000))})
			if emits[seed/2%2] == "final" && rig.stored() > 0 {
				t.Errorf("%d entries stay", rig.stored())
			}
		})
	}
}

func TestPercentileBetweenNumbersWhoseDistanceOverflows(t *testing.T) {
	config := &Aggregate{Key: []string{"k"}, Values: aggregateValues("percentile(x, 50)"), Emit: "final"}
	rig := newKeyedRig(t, keyedPlan(t, config, keyedStream("k", "x")), 1)
	rig.feed(keyedRow("a", tuple.OfFloat(-1e308), 0), keyedRow("a", tuple.OfFloat(1e308), 0))
	rig.advance(tuple.EndOfTime)
	sameLines(t, rig.lines(), []string{keyedLine(tuple.OfString("a"), tuple.OfFloat(0))})
}

package grouping

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTimersAreSortedAndAllKept(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		timers, spread := make([]timer, random.IntN(1<<random.IntN(14))), int64(1)<<random.IntN(62)
		for i := range timers {
			timers[i] = timer{due: random.Int64N(spread)>>random.IntN(20) - spread/2, keyAt: i}
		}
		sorted := slices.Clone(timers)
		if sortTimers(sorted); !slices.IsSortedFunc(sorted, byDue) {
			t.Fatalf("%d timers over %d are out of order", len(timers), spread)
		}
		slices.SortFunc(sorted, func(a, b timer) int { return a.keyAt - b.keyAt })
		if !slices.Equal(sorted, timers) {
			t.Fatalf("of %d timers over %d, some were lost", len(timers), spread)
		}
	}
}

package conformance

import (
	"runtime"
	"testing"
	"time"
)

// Race benchmarks a connector beside its bare client library. Each function handles the same number of tuples.
// They take turns, so that a change in the machine's load falls on both.
func Race(b *testing.B, tuples int, connector, bare func()) {
	var spent [2]time.Duration
	sides := [2]func(){connector, bare}
	connector()
	bare()
	for turn := 0; b.Loop(); turn++ {
		for _, side := range [2]int{turn % 2, 1 - turn%2} {
			runtime.GC() // so that neither pays for the other's garbage
			began := time.Now()
			sides[side]()
			spent[side] += time.Since(began)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(b.N*tuples)/spent[0].Seconds(), "tuples/s")
	b.ReportMetric(float64(b.N*tuples)/spent[1].Seconds(), "bare-tuples/s")
	b.ReportMetric(100*spent[1].Seconds()/spent[0].Seconds(), "%-of-bare")
}

package monitor

import (
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// TimedLatency is what one node measured of a job's latency in one moment.
type TimedLatency struct {
	Incarnation uint64
	// At is by this host's clock: it is counted back from when the node was last heard.
	At      time.Time
	Latency cluster.Histogram
}

// Latencies returns those of the moments that are newer than seen, which goes by node, and brings seen up to date.
func (v *View) Latencies(seen map[string]uint64) (fresh []TimedLatency) {
	for node, h := range v.histories() {
		last := h.moments[len(h.moments)-1].Sequence
		if last < seen[node] {
			seen[node] = 0 // It has restarted.
		}
		for i, moment := range h.moments {
			for _, run := range moment.Runs {
				if moment.Sequence > seen[node] && len(run.Latency) > 0 {
					at := h.heard.Add(-lengthOf(h.moments[i+1:]))
					fresh = append(fresh, TimedLatency{run.Incarnation, at, run.Latency})
				}
			}
		}
		seen[node] = last
	}
	return fresh
}

package monitor

import (
	"maps"
	"math"
	"sync"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// What a node has sent is dropped once it has been silent for viewLife.
const viewLife = 10 * time.Second

// View is the leader's copy of each node's history. Its zero value is empty, and the nodes fill it.
type View struct {
	mu    sync.Mutex
	nodes map[string]history
}

type history struct {
	// moments is never changed in place, so it may be read without the lock.
	moments []cluster.Moment
	heard   time.Time
}

// Hear takes moments from a node. Unless they follow on from the last, they replace them.
func (v *View) Hear(node string, moments []cluster.Moment) {
	if len(moments) == 0 {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.nodes == nil {
		v.nodes = map[string]history{}
	}
	if old := v.nodes[node].moments; len(old) > 0 && old[len(old)-1].Sequence+1 == moments[0].Sequence {
		moments = append(old, moments...)
	}
	v.nodes[node] = history{newest(moments, keptMoments), time.Now()}
}

func (v *View) histories() map[string]history {
	v.mu.Lock()
	defer v.mu.Unlock()
	maps.DeleteFunc(v.nodes, func(_ string, h history) bool { return time.Since(h.heard) > viewLife })
	return maps.Clone(v.nodes)
}

// Samples describes the nodes and their links.
func (v *View) Samples(rates Rates) cluster.Samples {
	samples := cluster.Samples{Nodes: map[string]cluster.NodeSample{}, NodeLinks: map[cluster.Link]cluster.LinkSample{}}
	for node, h := range v.histories() {
		samples.Nodes[node] = h.node()
		bandwidths := h.bandwidths()
		for peer, roundTrip := range h.moments[len(h.moments)-1].RoundTrips {
			samples.NodeLinks[cluster.Link{From: node, To: peer}] = cluster.LinkSample{RTT: roundTrip, Bandwidth: bandwidths[peer]}
		}
	}
	for subject, rate := range rates {
		if subject.To == "" {
			sample := samples.Nodes[subject.From]
			sample.FailuresPerDay, sample.Flapping = rate.PerDay(), rate.Flapping()
			samples.Nodes[subject.From] = sample
		} else {
			sample := samples.NodeLinks[subject]
			sample.FailuresPerDay = rate.PerDay()
			samples.NodeLinks[subject] = sample
		}
	}
	return samples
}

func (h history) node() cluster.NodeSample {
	sample, recent := h.moments[len(h.moments)-1].Node, newest(h.moments, recentMoments)
	sample.CPU = 0
	for _, moment := range recent {
		// A boot's first moment is over no time at all, and the kernel counts in steps.
		if moment.Sequence > 1 {
			sample.CPU += moment.Node.CPU / float64(len(recent))
		}
	}
	sample.MemoryGrowth = h.growth(func(s cluster.NodeSample) int64 { return s.MemoryUsed })
	sample.DiskGrowth = h.growth(func(s cluster.NodeSample) int64 { return -s.DiskFree })
	return sample
}

// growth is the least by which something grew, per second, in any stretch of a full history. A burst is no trend.
func (h history) growth(used func(cluster.NodeSample) int64) float64 {
	if len(h.moments) < keptMoments {
		return 0
	}
	least := int64(math.MaxInt64)
	for end := len(h.moments) - 1; end >= recentMoments; end -= recentMoments {
		least = min(least, used(h.moments[end].Node)-used(h.moments[end-recentMoments].Node))
	}
	return float64(max(least, 0)) / (recentMoments * tick).Seconds()
}

// bandwidths gives what each link carried while it was full: the mean of a few moments, but for the first,
// which buffers take.
// What any other link carries says nothing of what it could.
func (h history) bandwidths() map[string]float64 {
	whileFull := map[string][]float64{}
	for _, moment := range h.moments {
		carried, saturated := map[string]float64{}, map[string]bool{}
		for _, run := range moment.Runs {
			for peer, k := range run.Links {
				if carried[peer] += float64(k.Bytes) / run.Period.Seconds(); k.Saturated {
					saturated[peer] = true
				}
			}
		}
		for peer := range saturated {
			whileFull[peer] = append(whileFull[peer], carried[peer])
		}
	}
	bandwidths := map[string]float64{}
	for peer, rates := range whileFull {
		for i := 1; len(rates) >= recentMoments && i < len(rates); i++ {
			bandwidths[peer] += rates[i] / float64(len(rates)-1)
		}
	}
	return bandwidths
}

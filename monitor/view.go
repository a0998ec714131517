package monitor

import (
	"maps"
	"math"
	"slices"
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
	v.nodes[node] = history{lasting(moments, keptTime), time.Now()}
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
	for ends, sample := range samples.NodeLinks {
		// Both ends time the same way there and back.
		if back := samples.NodeLinks[cluster.Link{From: ends.To, To: ends.From}].RTT; back > 0 && back < sample.RTT {
			sample.RTT = back
			samples.NodeLinks[ends] = sample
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

// since returns the moments that began after a time. They may have ended a little before they were heard.
func (h history) since(t time.Time) []cluster.Moment {
	began, count := h.heard, 0
	for _, moment := range slices.Backward(h.moments) {
		if began = began.Add(-moment.Period); began.Before(t) {
			break
		}
		count++
	}
	return newest(h.moments, count)
}

func (h history) node() cluster.NodeSample {
	sample, recent := h.moments[len(h.moments)-1].Node, lasting(h.moments, recentTime)
	sample.CPU, sample.Speed = 0, h.speed()
	length := lengthOf(recent).Seconds()
	for _, moment := range recent {
		// A boot's first moment is over no time at all, and the kernel counts in steps.
		if moment.Sequence == 1 {
			continue
		}
		weight := ratio(moment.Period.Seconds(), length)
		if sample.CPU += moment.Node.CPU * weight; computing(moment) > 0 {
			sample.TaskCPU += min(moment.Process+coresIn(moment, subprocess), moment.Node.CPU) * weight
		}
	}
	sample.MemoryGrowth = h.growth(func(s cluster.NodeSample) int64 { return s.MemoryUsed })
	sample.DiskGrowth = h.growth(func(s cluster.NodeSample) int64 { return -s.DiskFree })
	return sample
}

// computing is how many cores a node's tasks held, on average, in a moment.
func computing(moment cluster.Moment) float64 {
	return coresIn(moment, func(t *cluster.TaskTally) time.Duration { return t.Computing })
}

func subprocess(t *cluster.TaskTally) time.Duration { return t.Subprocess }

// coresIn is over the whole moment, as the agent's CPU is, though a run may have begun late in it.
func coresIn(moment cluster.Moment, spent func(*cluster.TaskTally) time.Duration) (cores float64) {
	for _, run := range moment.Runs {
		for i := range run.Tasks {
			cores += ratio(spent(&run.Tasks[i]).Seconds(), max(run.Period, moment.Period).Seconds())
		}
	}
	return cores
}

const (
	// A node's speed shows only once its tasks have held leastComputing cores for speedTime on end.
	leastComputing = 0.1
	speedTime      = time.Second / 2
	// A speed above this is taken as 1, so that noise does not make one node look better than another.
	fullSpeed = 0.7
	// leastSpeed keeps costs finite.
	leastSpeed = 0.01
)

// speed is the CPU time that the agent got for each second that its tasks computed, when they last did enough to tell.
// Waiting for a quota does not count against it, as Cores has that. It is 0 if unknown.
func (h history) speed() float64 {
	var got, wanted float64
	var length time.Duration
	for _, moment := range slices.Backward(h.moments) {
		cores := computing(moment)
		if cores < leastComputing {
			got, wanted, length = 0, 0, 0
			continue
		}
		got += moment.Process * moment.Period.Seconds()
		wanted += (cores - moment.Throttled) * moment.Period.Seconds()
		if length += moment.Period; length < speedTime {
			continue
		}
		// A node that may use a fifth of a core loses nothing until it gets less than that.
		if quota := moment.Node.Cores; quota > 0 {
			wanted *= quota / math.Ceil(quota)
		}
		if got >= fullSpeed*wanted {
			return 1
		}
		return max(got/wanted, leastSpeed)
	}
	return 0
}

// growth is the least by which something grew, per second, in any stretch of a full history. A burst is no trend.
func (h history) growth(used func(cluster.NodeSample) int64) float64 {
	if lengthOf(h.moments) < keptTime-tick {
		return 0
	}
	least := math.Inf(1)
	for rest := h.moments; ; {
		stretch := lasting(rest, recentTime)
		if rest = rest[:len(rest)-len(stretch)]; len(rest) == 0 {
			break
		}
		grown := used(stretch[len(stretch)-1].Node) - used(rest[len(rest)-1].Node)
		least = min(least, ratio(float64(grown), lengthOf(stretch).Seconds()))
	}
	if math.IsInf(least, 1) {
		return 0
	}
	return least
}

// bandwidths gives what each link carried while it was full: the mean of some seconds, but for the first,
// which buffers take.
// What any other link carries says nothing of what it could.
func (h history) bandwidths() map[string]float64 {
	type fullness struct{ seconds, counted, bytes float64 }
	whileFull := map[string]fullness{}
	for _, moment := range h.moments {
		var saturated []string
		for _, run := range moment.Runs {
			for peer, k := range run.Links {
				if k.Saturated && !slices.Contains(saturated, peer) {
					saturated = append(saturated, peer)
				}
			}
		}
		for _, peer := range saturated {
			full, seconds := whileFull[peer], moment.Period.Seconds()
			if full.seconds >= tick.Seconds() {
				full.counted += seconds
				for _, run := range moment.Runs {
					full.bytes += float64(run.Links[peer].Bytes) / run.Period.Seconds() * seconds
				}
			}
			full.seconds += seconds
			whileFull[peer] = full
		}
	}
	bandwidths := map[string]float64{}
	for peer, full := range whileFull {
		if full.seconds >= recentTime.Seconds() {
			bandwidths[peer] = ratio(full.bytes, full.counted)
		}
	}
	return bandwidths
}

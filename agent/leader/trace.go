package leader

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/migrate/protocol"
	"github.com/thalweg-io/thalweg/monitor"
)

const (
	// TraceStep is the time that each point of a job's latency covers, and TraceLife how long a point is kept.
	TraceStep, TraceLife = 2 * time.Second, 30 * time.Minute
	// A point takes late samples for as long as a node could still send some. It then gives up its histogram.
	traceOpen = 40 * time.Second
)

// LatencyPoint is a job's latency during the TraceStep from At.
type LatencyPoint struct {
	At       time.Time
	P50, P99 time.Duration

	samples cluster.Histogram
}

// traces holds each job's latency over time. Unlike a reading, it runs on through moves and recoveries.
type traces struct {
	mu   sync.Mutex
	seen map[string]uint64
	// points goes by incarnation, oldest first.
	points map[uint64][]LatencyPoint
}

func (t *traces) record(view *monitor.View, jobs map[string]*protocol.Job, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.seen == nil {
		t.seen, t.points = map[string]uint64{}, map[uint64][]LatencyPoint{}
	}
	for _, fresh := range view.Latencies(t.seen) {
		t.points[fresh.Incarnation] = withSamples(t.points[fresh.Incarnation], fresh)
	}
	exists := map[uint64]bool{}
	for _, j := range jobs {
		exists[j.Incarnation] = true
	}
	maps.DeleteFunc(t.points, func(incarnation uint64, _ []LatencyPoint) bool { return !exists[incarnation] })
	for incarnation, points := range t.points {
		open, _ := findPoint(points, now.Add(-traceOpen))
		for i := range points[:open] {
			points[i].samples = nil
		}
		kept, _ := findPoint(points, now.Add(-TraceLife))
		t.points[incarnation] = points[kept:]
	}
}

func findPoint(points []LatencyPoint, at time.Time) (int, bool) {
	return slices.BinarySearchFunc(points, at, func(p LatencyPoint, at time.Time) int { return p.At.Compare(at) })
}

func withSamples(points []LatencyPoint, fresh monitor.TimedLatency) []LatencyPoint {
	at := fresh.At.Truncate(TraceStep)
	i, found := findPoint(points, at)
	if !found {
		points = slices.Insert(points, i, LatencyPoint{At: at, samples: cluster.Histogram{}})
	}
	if p := &points[i]; p.samples != nil {
		p.samples.Add(fresh.Latency)
		p.P50, p.P99 = p.samples.Quantile(0.5), p.samples.Quantile(0.99)
	}
	return points
}

func (t *traces) since(incarnation uint64, from time.Time) []LatencyPoint {
	t.mu.Lock()
	defer t.mu.Unlock()
	first, _ := findPoint(t.points[incarnation], from)
	return slices.Clone(t.points[incarnation][first:])
}

// Latencies returns a job's points from a time on. They reach back to half a minute before this term began.
func (l *Leader) Latencies(name string, since time.Time) []LatencyPoint {
	t, j := l.term.Load(), l.Log.State().Jobs[name]
	if t == nil || j == nil {
		return nil
	}
	return t.traces.since(j.Incarnation, since)
}

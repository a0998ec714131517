package cluster

import (
	"maps"
	"math"
	"slices"
	"time"
)

// Moment is what one node measured in a second or less. No field holds a time of day, so clocks may disagree.
type Moment struct {
	// Sequence counts from 1 in each boot of the node.
	Sequence uint64
	Period   time.Duration
	Node     NodeSample
	// Process is the cores that the agent used, and Throttled those that it waited for because its quota was spent.
	Process, Throttled float64
	// RoundTrips goes by peer.
	RoundTrips map[string]time.Duration `msgpack:",omitempty"`
	Runs       []RunTally               `msgpack:",omitempty"`
}

// RunTally is what one run's tasks on one node did in a period.
type RunTally struct {
	Incarnation uint64
	Generation  uint32
	Period      time.Duration
	// Timed is set if the job has a deadline.
	Timed bool `msgpack:",omitempty"`
	Tasks []TaskTally
	Links map[string]LinkTally `msgpack:",omitempty"`
	// Latency holds the times from a source to visible output.
	Latency Histogram `msgpack:",omitempty"`
}

// TaskTally is one task's part of a RunTally. The times are as in TaskSample.
type TaskTally struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // Read by the encoder.

	// Vertex is a position in the job's graph.
	Vertex, Index       int
	In, Out             int64
	Busy, Blocked, Idle time.Duration
	// Computing is the part of Busy for which the task held a core.
	Computing time.Duration
	// Subprocess is the processor time that the task's subprocess used.
	Subprocess time.Duration
	// Arrived is what came due at a source, read or not, and Backlog what waited there at the end.
	// They mean something only if Counted is set: once the source has shown that it can count a backlog.
	Arrived, Backlog int64
	Counted          bool
	// Watched is the time that Arrived covers. It ends with the last read, which a blocked source did long ago.
	Watched    time.Duration
	StateBytes int64
	QueueWait  Mean
	// Output is how long a sink took to make its input visible.
	Output Mean
	Inputs []EdgeTally
}

// EdgeTally is what reached a task by one input. Hop is the time since the tuples reached the task before.
type EdgeTally struct {
	Tuples, Bytes int64
	Hop           Mean
}

// LinkTally is what was written to a link. Saturated is set if the link took no more for most of the period.
type LinkTally struct {
	Bytes     int64
	Saturated bool
}

// Mean gathers times.
type Mean struct {
	Sum   time.Duration
	Count int
}

// Add takes in the times of another.
func (m *Mean) Add(more Mean) { m.Sum, m.Count = m.Sum+more.Sum, m.Count+more.Count }

// Value is the mean, or 0 of nothing.
func (m Mean) Value() time.Duration { return m.Sum / time.Duration(max(m.Count, 1)) }

// Histogram counts times in buckets that are about 4% wide.
type Histogram map[uint16]uint32

const bucketsPerDoubling = 16

// Record counts one time.
func (h Histogram) Record(d time.Duration) {
	h[uint16(math.Round(bucketsPerDoubling*math.Log2(float64(max(d, 1)))))]++
}

// Add takes in the counts of another.
func (h Histogram) Add(more Histogram) {
	for bucket, count := range more {
		h[bucket] += count
	}
}

// Count is how many times were recorded.
func (h Histogram) Count() (total int) {
	for _, count := range h {
		total += int(count)
	}
	return total
}

// Quantile is the time that a part of all, from 0 to 1, do not exceed. It is 0 of nothing.
func (h Histogram) Quantile(part float64) time.Duration {
	left := part * float64(h.Count())
	for _, bucket := range slices.Sorted(maps.Keys(h)) {
		if left -= float64(h[bucket]); left <= 0 {
			return time.Duration(math.Exp2(float64(bucket) / bucketsPerDoubling))
		}
	}
	return 0
}

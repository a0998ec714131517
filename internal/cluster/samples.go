package cluster

import "time"

// Samples is what is known of a cluster's nodes and links. Anything may be missing: defaults then stand in.
type Samples struct {
	Nodes map[string]NodeSample
	// DomainLinks joins two domains, or one to itself, and NodeLinks two nodes.
	// A link holds both ways unless its reverse is listed.
	DomainLinks, NodeLinks map[Link]LinkSample
}

// NodeSample is a node's capacity and health. Zero means unknown.
type NodeSample struct {
	// Cores may be a fraction under a CPU quota, and defaults to Node.Cores. CPU is how many of them are in use.
	Cores, CPU float64
	// TaskCPU is the part of CPU that is put down to the tasks of jobs.
	TaskCPU float64 `msgpack:",omitempty"`
	// Speed is relative to the core that costs are stated for.
	Speed              float64
	Memory, MemoryUsed int64
	Disk, DiskFree     int64
	// MemoryGrowth and DiskGrowth are the lasting trends of the bytes in use, per second.
	MemoryGrowth, DiskGrowth float64
	// Bandwidth is the most bytes a second that the node can send.
	Bandwidth      float64
	FailuresPerDay float64
	// Flapping is set after several failures in a short time.
	Flapping bool
}

// Link names the two ends of a link.
type Link struct{ From, To string }

// LinkSample is a link's quality. Zero means unknown.
type LinkSample struct {
	RTT time.Duration
	// Bandwidth is in bytes a second.
	Bandwidth      float64
	FailuresPerDay float64
}

// Usage is the load that jobs put on one node.
type Usage struct {
	Cores  float64
	Memory int64
}

// JobSample is what a running job has done lately, as averages over some seconds.
type JobSample struct {
	// Vertices goes by name.
	Vertices map[string]VertexSample
	// Recovery is the time from a failure to running again, and Commit that from a barrier to its commit.
	Recovery, Commit time.Duration
	// P50 and P99 are times from a source reading a tuple to visible output, or 0 if none was timed.
	P50, P99 time.Duration
}

// VertexSample is one vertex's part of a JobSample.
type VertexSample struct {
	// Tasks goes by index, and Inputs in the order of Demand.Inputs.
	Tasks  []TaskSample
	Inputs []EdgeSample
	// Shards holds the tuples that each shard got, over any one period.
	Shards []int64
	// Offered is the tuples a second that arrive at a source, read or not, and Backlog those that wait there.
	// Both are 0 if the source cannot tell.
	Offered float64
	Backlog int64
	// Stale is set for a source with a backlog that was blocked in one read throughout, and so could count nothing.
	Stale bool
	// Output is the mean time that a sink takes to make its input visible.
	Output time.Duration
}

// Out is the tuples a second that all its tasks emit.
func (s VertexSample) Out() (out float64) {
	for _, task := range s.Tasks {
		out += task.Out
	}
	return out
}

// Lag is how long the oldest unread tuple has waited at a source, going by the rate.
func (s VertexSample) Lag() time.Duration {
	// Adding a latency to this cannot overflow.
	const mostSeconds = 1e9
	rate := max(s.Offered, s.Out())
	if s.Backlog <= 1 || rate <= 0 {
		return 0
	}
	return time.Duration(min(float64(s.Backlog)/rate, mostSeconds) * float64(time.Second))
}

// TaskSample is one task's part of a JobSample.
type TaskSample struct {
	Node string
	// In and Out are tuples a second. A source has only Out.
	In, Out float64
	// Busy, Blocked and Idle are parts of the time, from 0 to 1: at work, waiting for room downstream, and waiting
	// for input. Tasks that run as one loop each count their own work as Busy, and share Blocked and Idle.
	Busy, Blocked, Idle float64
	// CPU is the cores that the work took, and Waiting the part of the time for which the task held no core though it
	// was busy. Unlike Busy, neither grows when a node is starved. Both are 0 if only Busy is known.
	CPU, Waiting float64
	// Upkeep is the task's part of the cores that its agent used besides: on links, copies and waking up.
	Upkeep float64
	// QueueWait is how long input waited for the task.
	QueueWait  time.Duration
	StateBytes int64
}

// EdgeSample is the traffic on one input of a vertex, per second and over all its tasks.
type EdgeSample struct {
	Tuples, Bytes float64
	// Hop is the mean time since the loop before took the tuples up, or 0 within a loop.
	Hop time.Duration
}

// Hints stand in for a vertex's measurements. Zero means unknown.
type Hints struct {
	// Rate is a source's tuples a second. A source without one is taken to read flat out.
	Rate float64
	// Even is set if the source's tuples come at even intervals, and not at random.
	Even bool `msgpack:",omitempty"`
	// Cost is the CPU time for a tuple, and Wait the time for which it holds its task without using the CPU.
	Cost, Wait time.Duration
	// Selectivity is outputs per input, and Bytes the size of an output.
	Selectivity, Bytes float64
}

// Goals is what a job asks of the planner. Zero means the default.
type Goals struct {
	Policy string
	// Deadline bounds the time from a source to visible output, for 99 tuples in 100.
	Deadline time.Duration
	// Reliability is the wanted probability that no shard loses every copy within an hour.
	Reliability float64
	// Home is the leader's domain when the job was submitted.
	Home string
}

// Feed says how one input of a vertex arrives.
type Feed struct {
	// Shuffled inputs go from each task upstream to every task. Rejects are expected to be empty.
	Shuffled, Rejects bool
	// Single inputs go from each task upstream to one task, however many there are.
	Single bool
}

// Waking is what a tuple takes, at p99, on a node with nothing to do: to wake its source, and to leave by a sink.
const Waking = 350 * time.Microsecond

// What stands in for a goal, a hint or a measurement that is missing.
const (
	DefaultPolicy      = "auto"
	DefaultReliability = 0.9999
	DefaultTries       = 3

	DefaultCost       = 200 * time.Nanosecond
	DefaultTupleBytes = 100
	DefaultRecovery   = time.Second

	DefaultFailuresPerDay = 0.01
	DefaultLocalRTT       = 200 * time.Microsecond
	DefaultRemoteRTT      = 50 * time.Millisecond
	// DefaultBandwidth, which is 1 Gbit/s, prices transfers. Only a known bandwidth limits a plan.
	DefaultBandwidth = 125e6
)

package engine

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// uptime is the clock of all measurements. It means nothing on another node.
func uptime() time.Duration { return time.Since(processStart) }

// stopwatch adds up the time that a loop spends on one thing. It can be read in the middle of a stretch, or a task
// that is blocked for good would show nothing. The lowest bit is set during one; the rest then has its start taken off.
type stopwatch struct{ word atomic.Int64 }

func (a *stopwatch) open(now time.Duration)  { a.word.Add(1 - int64(now)<<1) }
func (a *stopwatch) close(now time.Duration) { a.word.Add(int64(now)<<1 - 1) }

func (a *stopwatch) total() time.Duration {
	word := a.word.Load()
	return time.Duration(word>>1) + time.Duration(word&1)*uptime()
}

// account is the time spent on one thing, and the part of that for which the loop held a core.
type account struct {
	stopwatch
	computing stopwatch
}

// loopMeter says where a loop's time goes: to a task's work, to one of these, or to nothing while it waits for a core.
type loopMeter struct {
	current       *account
	blocked, idle account
	// began is the start of this turn, and nextMarker the soonest that a source starts another.
	began, nextMarker time.Duration
	// marked is set while a marker that came in this turn is in the loop.
	marked bool
	// computing is set while the loop holds a core.
	computing bool
}

// charge has the time from now on go to an account, which may be nil, and returns the one that it went to before.
func (m *loopMeter) charge(to *account) (before *account) {
	if m.current == to {
		return to
	}
	return m.chargeAt(to, uptime())
}

func (m *loopMeter) chargeAt(to *account, now time.Duration) (before *account) {
	if before, m.current = m.current, to; before != nil {
		if before.close(now); m.computing {
			before.computing.close(now)
		}
	}
	if to != nil {
		if to.open(now); m.computing {
			to.computing.open(now)
		}
	}
	return before
}

// holdCore notes that the loop has taken a core, or given it back.
func (m *loopMeter) holdCore(holds bool) {
	switch {
	case m.current == nil || m.computing == holds:
	case holds:
		m.current.computing.open(uptime())
	default:
		m.current.computing.close(uptime())
	}
	m.computing = holds
}

func (l *loop) beginTurn(now time.Time) {
	l.meter.began = now.Sub(processStart)
	l.meter.chargeAt(&l.tasks[0].meter.busy, l.meter.began)
}

// beginSleep counts a source that is held back, until a commit frees memory, as blocked.
func (l *loop) beginSleep() {
	if l.source != nil && l.source.held {
		l.meter.charge(&l.meter.blocked)
	} else {
		l.meter.charge(&l.meter.idle)
	}
}

func (l *loop) awaitCore() {
	select {
	case l.owner.Cores <- struct{}{}:
	default:
		before := l.meter.charge(nil)
		l.owner.Cores <- struct{}{}
		l.meter.charge(before)
	}
	l.meter.holdCore(true)
}

// noteBacklog follows each read of a source. What waited before the first did not arrive during this run.
func (t *task) noteBacklog(backlog int64) {
	m, now := &t.meter, uptime()
	if m.firstRead == 0 {
		m.firstRead, m.inherited = now, t.out.Load()+backlog
	}
	m.watched.Store(int64(now - m.firstRead))
	if m.backlog.Swap(backlog) == 0 && backlog > 0 {
		m.counts.Store(true)
	}
	m.arrived.Store(t.out.Load() + backlog - m.inherited)
}

// taskMeter is what a task counts for each batch, and what markers have shown of it.
type taskMeter struct {
	// vertex is the position in the graph.
	vertex     int
	busy       account
	stateBytes atomic.Int64
	edges      []edgeMeter
	// rowBytes is the size of an input that comes from the same loop, which nothing else measures.
	rowBytes atomic.Int64

	// These are a source's: see noteBacklog.
	arrived, backlog, watched atomic.Int64
	counts                    atomic.Bool
	inherited                 int64
	firstRead                 time.Duration

	// marker waits for the task's next input, and unseen are those in a sink's output that is not visible yet.
	marker *marker
	unseen []marker

	// The lock of the run's meter guards these, and each edge's hop.
	queueWait, output cluster.Mean
	sampled           cluster.TaskTally
}

type edgeMeter struct {
	tuples, bytes atomic.Int64
	hop           cluster.Mean
}

// runMeter's lock is taken for a marker or a sample, never for a batch.
type runMeter struct {
	mu      sync.Mutex
	latency cluster.Histogram
	sampled time.Duration
}

// linkMeter counts the bytes written to a link since the last sample, and how long the slow writes took.
type linkMeter struct {
	bytes, writing atomic.Int64
	// lastTrip is the newest ping's round trip, and transit half the lesser of the newest two. Pings wait behind
	// tuples, so that shows a standing queue but not one slow answer.
	lastTrip time.Duration
	transit  atomic.Int64
	// saturated is as of the last sample.
	saturated bool
}

func (m *linkMeter) ponged(roundTrip time.Duration) {
	m.transit.Store(int64(min(roundTrip, cmp.Or(m.lastTrip, roundTrip)) / 2))
	m.lastTrip = roundTrip
}

// A queue on a link is one of at least this much time and data. Less may be only a busy host.
const leastQueueTime, leastQueueBytes = 10 * time.Millisecond, 64 << 10

// sample takes a link for saturated if writes mostly wait for it or, where buffers hide that, it has a standing queue.
func (k *link) sample(period time.Duration) cluster.LinkTally {
	bytes, writing := k.meter.bytes.Swap(0), time.Duration(k.meter.writing.Swap(0))
	queue := time.Duration(2*k.meter.transit.Load() - k.roundTrip.Load())
	queued := queue >= leastQueueTime && float64(bytes)*float64(queue)/float64(period) >= leastQueueBytes
	// One write may outlast a period. A long round trip alone proves nothing: the queue may be the other way.
	k.meter.saturated = queued || writing > period*8/10 || k.meter.saturated && queue > period/2
	return cluster.LinkTally{Bytes: bytes, Saturated: k.meter.saturated}
}

// A write that takes slowWrite has waited for the link. For stallTime after one, writing counts as blocked, not as work.
const slowWrite, stallTime = 20 * time.Millisecond, 2 * time.Second

func (o *outbox) writeMetered() {
	o.stampMarkers()
	o.link.meter.bytes.Add(int64(len(o.encoded)))
	began := uptime()
	if began < o.stalledUntil {
		defer o.meter.charge(o.meter.charge(&o.meter.blocked))
	}
	o.link.write(messagesHead, o.encoded)
	if took := uptime() - began; took >= slowWrite {
		o.link.meter.writing.Add(int64(took))
		o.stalledUntil = began + took + stallTime
	}
}

// Sample returns what the run has done since the last call, once it is running. It is for one goroutine.
func (r *Run) Sample() (tally cluster.RunTally, running bool) {
	running = r.Status().Running
	r.meter.mu.Lock()
	defer r.meter.mu.Unlock()
	now := uptime()
	tally = cluster.RunTally{Period: now - r.meter.sampled, Latency: r.meter.latency, Links: map[string]cluster.LinkTally{}}
	r.meter.sampled, r.meter.latency = now, cluster.Histogram{}
	for _, l := range r.loops {
		for _, t := range l.tasks {
			tally.Tasks = append(tally.Tasks, t.sample())
		}
	}
	for peer, k := range r.links {
		tally.Links[peer] = k.sample(tally.Period)
	}
	return tally, running
}

func (t *task) sample() cluster.TaskTally {
	m, shared := &t.meter, &t.loop.meter
	last := m.sampled
	m.sampled = cluster.TaskTally{
		In: t.in.Load(), Out: t.out.Load(), Busy: m.busy.total(), Blocked: shared.blocked.total(), Idle: shared.idle.total(),
		Computing: m.busy.computing.total(), Arrived: m.arrived.Load(), Watched: time.Duration(m.watched.Load()),
	}
	tally := cluster.TaskTally{
		Vertex: m.vertex, Index: t.index, In: m.sampled.In - last.In, Out: m.sampled.Out - last.Out,
		Busy: max(0, m.sampled.Busy-last.Busy), Blocked: max(0, m.sampled.Blocked-last.Blocked),
		Idle: max(0, m.sampled.Idle-last.Idle), StateBytes: m.stateBytes.Load(), QueueWait: m.queueWait, Output: m.output,
		Computing: max(0, m.sampled.Computing-last.Computing), Arrived: m.sampled.Arrived - last.Arrived, Backlog: m.backlog.Load(),
		Counted: m.counts.Load(), Watched: m.sampled.Watched - last.Watched, Subprocess: t.takeSubprocessCPU(),
	}
	m.queueWait, m.output = cluster.Mean{}, cluster.Mean{}
	if t != t.loop.tasks[0] {
		tally.Inputs = []cluster.EdgeTally{{Tuples: tally.In, Bytes: tally.In * m.rowBytes.Load()}}
		return tally
	}
	for i := range m.edges {
		edge := &m.edges[i]
		tally.Inputs = append(tally.Inputs, cluster.EdgeTally{Tuples: edge.tuples.Swap(0), Bytes: edge.bytes.Swap(0), Hop: edge.hop})
		edge.hop = cluster.Mean{}
	}
	return tally
}

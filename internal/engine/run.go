package engine

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/state"
)

// Config describes one run of a job, on one node.
type Config struct {
	Job       string
	Graph     *Graph
	Placement cluster.Placement
	Node      string
	Host      connector.Host
	Started   time.Time
	Cores     Cores
	// Deadline is the job's, or 0.
	Deadline time.Duration
	// Keeper is nil for a run without epochs, which starts empty, writes at once and ends with its input.
	Keeper Keeper
	// UncommittedLimit is how many bytes may wait for a commit on this node before the job's sources are held.
	UncommittedLimit int64
	// Previous is the run that this one takes over from at a Switch barrier, if it has tasks on this node.
	Previous *Run
	// Changed, if set, is told when Status has changed in a way that others wait for. It must not block.
	Changed func()
	// Rejected, if set, is shown each reject that no vertex consumes.
	Rejected func(Reject)
	// KeptRejects reads the shard of RejectsVertex as it was committed before a Replay barrier.
	KeptRejects func(ctx context.Context, barrier cluster.Point) (*state.Shard, error)
	// ReplayFirst holds the sources until the first barrier, so that a replay comes before any new input.
	ReplayFirst bool
	// Rewound says that epochs after the one that the run starts from may have been published, and then forgotten.
	Rewound bool
	// Taps, if set, samples the tasks' tuples.
	Taps *Taps
	// BatchRows, if set, caps what a source reads at a time.
	BatchRows int
	// Stepwise has every watermark passed on, and a loop flush after every message, so that speed changes no result.
	Stepwise bool
}

// Keeper holds a node's shards between runs, and takes their deltas to the copies.
type Keeper interface {
	// Borrow waits until a shard is at the point that the run starts from.
	Borrow(context.Context, cluster.ShardID) (*state.Shard, error)
	// Return gives a shard back; intact is false if a task broke off in the middle of a write.
	Return(id cluster.ShardID, intact bool)
	// Cut takes one loop's deltas of an epoch. It must not block.
	Cut([]state.Chunk, cluster.BarrierKind)
}

// Run is the tasks of one job on one node, under one placement.
type Run struct {
	Config
	ctx    context.Context
	cancel context.CancelFunc
	loops  []*loop
	links  map[string]*link
	done   sync.WaitGroup

	barrier   atomic.Pointer[barrier]
	committed atomic.Pointer[cluster.Point]
	inputEnds atomic.Bool
	pressure  pressure
	replaying replaying
	meter     runMeter

	mu      sync.Mutex
	problem error
	broken  string
}

type barrier struct {
	point cluster.Point
	kind  cluster.BarrierKind
}

// Start builds a run's tasks and starts them. Each waits for its shards, and for its links.
func Start(config Config) *Run {
	r := &Run{Config: config, links: map[string]*link{}}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.meter.latency, r.meter.sampled = cluster.Histogram{}, uptime()
	r.barrier.Store(&barrier{})
	r.committed.Store(&cluster.Point{})
	for _, peer := range r.Placement.Nodes() {
		if peer != r.Node {
			r.links[peer] = newLink(r, peer)
		}
	}
	r.wire()
	// The loops have noted what they need of it, and a chain of runs must not pile up.
	r.Previous = nil
	context.AfterFunc(r.ctx, r.wakeAll)
	for _, l := range r.loops {
		r.done.Go(l.run)
	}
	return r
}

// Attach gives the run its connection to another of its nodes. The run closes it.
func (r *Run) Attach(peer string, conn net.Conn) {
	if link := r.links[peer]; link == nil || !link.attach(conn) {
		_ = conn.Close()
	}
}

// Attached reports whether the run has been given its connection to a node.
func (r *Run) Attached(peer string) bool {
	select {
	case <-r.links[peer].attached:
		return true
	default:
		return false
	}
}

// Break notes that the link to a node is lost, or could not be made.
func (r *Run) Break(peer string) {
	r.mu.Lock()
	if r.broken == "" {
		r.broken = peer
	}
	r.mu.Unlock()
	r.changed()
}

// Barrier has the sources end an epoch. A repeated or older request does nothing.
func (r *Run) Barrier(point cluster.Point, kind cluster.BarrierKind) {
	for {
		old := r.barrier.Load()
		if !point.After(old.point) {
			return
		}
		if r.barrier.CompareAndSwap(old, &barrier{point, kind}) {
			r.wakeSources()
			return
		}
	}
}

// Commit lets sinks publish, and shards forget how to undo, everything up to a point.
func (r *Run) Commit(point cluster.Point) {
	if point.After(*r.committed.Load()) {
		r.committed.Store(&point)
		r.wakeAll()
	}
}

// EndInput has the sources act as if their input had ended.
func (r *Run) EndInput() {
	r.inputEnds.Store(true)
	r.wakeSources()
}

// Wait returns once every task has ended, with the error that ended one early, if any did.
func (r *Run) Wait() error {
	r.done.Wait()
	return r.Status().Problem
}

// Abandon tells the tasks to end where they are. The links stay open, or the other nodes would take this for
// a failure that a new attempt can cure.
func (r *Run) Abandon() { r.cancel() }

// Stop tells the tasks to end where they are, and closes the links. It does not wait for them.
func (r *Run) Stop() {
	r.cancel()
	for _, link := range r.links {
		link.close()
	}
}

func (r *Run) fail(err error) {
	r.mu.Lock()
	if r.problem == nil && r.ctx.Err() == nil {
		r.problem = r.Graph.concealError(err)
	}
	r.mu.Unlock()
	r.Abandon()
	r.changed()
}

func (r *Run) changed() {
	if r.Changed != nil {
		r.Changed()
	}
}

func (r *Run) wakeAll() {
	for _, l := range r.loops {
		l.inbox.signal()
	}
}

func (r *Run) wakeSources() {
	for _, l := range r.loops {
		if l.source != nil {
			l.inbox.signal()
		}
	}
}

// IsFatal reports whether a run's problem is one that no remedy would get it past.
func IsFatal(problem error) bool { return errors.As(problem, new(connector.Failure)) }

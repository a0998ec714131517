package engine_test

import (
	"bytes"
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/compile"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/state"
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func compileJob(t failer, text string) *engine.Graph {
	t.Helper()
	file, err := job.Parse([]byte(text), func(string) (string, bool) { return "", false })
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	graph, err := compile.Compile(file.Job, connector.OneProcess)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return graph
}

// place lays a graph out by a function that picks a number below n.
func place(graph *engine.Graph, nodes []string, pick func(n int) int) cluster.Placement {
	var placement cluster.Placement
	for i, v := range graph.Vertices {
		layout := cluster.Layout{State: cluster.StateID(i + 1), Owners: make([]uint16, v.Shards)}
		for range 1 + pick(min(v.Limit, 3)) {
			layout.Tasks = append(layout.Tasks, nodes[pick(len(nodes))])
		}
		for shard := range layout.Owners {
			layout.Owners[shard] = uint16(shard % len(layout.Tasks))
		}
		placement = append(placement, layout)
	}
	return placement
}

func single(int) int { return 0 }

// testCluster plays the leader and the keepers for runs that are joined by pipes. Its nodes share their shards.
type testCluster struct {
	t       failer
	config  engine.Config
	runs    map[string]*engine.Run
	changed chan struct{}
	attempt uint32
	last    cluster.Point

	mu     sync.Mutex
	shards map[cluster.ShardID]*state.Shard
	lent   map[cluster.ShardID]bool
	freed  *sync.Cond
}

func newTestCluster(t failer, graph *engine.Graph) *testCluster {
	c := &testCluster{
		t: t, changed: make(chan struct{}, 1), attempt: 1,
		shards: map[cluster.ShardID]*state.Shard{}, lent: map[cluster.ShardID]bool{},
	}
	c.freed = sync.NewCond(&c.mu)
	c.config = engine.Config{
		Graph: graph, Host: connector.Host{Files: connector.AllowAll()}, Started: time.Now(),
		Cores: engine.NewCores(2), UncommittedLimit: 1 << 30,
		Changed: func() {
			select {
			case c.changed <- struct{}{}:
			default:
			}
		},
	}
	return c
}

// keeper lends shards at one point.
type keeper struct {
	*testCluster
	from cluster.Point
}

func (k keeper) Borrow(ctx context.Context, id cluster.ShardID) (*state.Shard, error) {
	defer context.AfterFunc(ctx, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.freed.Broadcast()
	})()
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.shards[id] == nil {
		k.shards[id] = state.NewShard()
	}
	for ctx.Err() == nil && (k.lent[id] || !k.shards[id].Rewind(k.from)) {
		k.freed.Wait()
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	k.lent[id] = true
	return k.shards[id], nil
}

func (k keeper) Return(id cluster.ShardID, _ bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.lent[id] = false
	k.freed.Broadcast()
}

func (keeper) Cut([]state.Chunk, cluster.BarrierKind) {}

func (c *testCluster) start(placement cluster.Placement, from cluster.Point, previous map[string]*engine.Run) map[string]*engine.Run {
	runs := map[string]*engine.Run{}
	for _, node := range placement.Nodes() {
		config := c.config
		config.Placement, config.Node, config.Keeper, config.Previous = placement, node, keeper{c, from}, previous[node]
		run := engine.Start(config)
		run.Commit(c.last)
		for peer, other := range runs {
			near, far := net.Pipe()
			run.Attach(peer, near)
			other.Attach(node, far)
		}
		runs[node] = run
	}
	return runs
}

func stop(runs map[string]*engine.Run) {
	for _, run := range runs {
		run.Stop()
	}
	for _, run := range runs {
		_ = run.Wait()
	}
}

func (c *testCluster) await(runs map[string]*engine.Run, what string, holds func(engine.Status) bool) {
	c.t.Helper()
	deadline := time.After(20 * time.Second)
	for node, run := range runs {
		for s := run.Status(); !holds(s); s = run.Status() {
			for _, other := range runs {
				if problem := other.Status().Problem; problem != nil {
					c.t.Fatalf("waiting for %s: %v", what, problem)
				}
			}
			select {
			case <-c.changed:
			case <-time.After(5 * time.Millisecond):
			case <-deadline:
				c.t.Fatalf("%s never reached %s: %+v", node, what, s)
			}
		}
	}
}

func (c *testCluster) next() cluster.Point {
	return cluster.Point{Attempt: c.attempt, Epoch: c.last.Epoch + 1}
}

// cut takes a barrier through the job, and reports whether the input had ended before it.
func (c *testCluster) cut(kind cluster.BarrierKind) (ended bool) {
	c.await(c.runs, "its start", func(s engine.Status) bool { return s.Running })
	for _, run := range c.runs {
		run.Barrier(c.next(), kind)
	}
	c.await(c.runs, "the barrier", func(s engine.Status) bool { return s.Cut == c.next() })
	ended = true
	for _, run := range c.runs {
		ended = ended && run.Status().Ended
	}
	return ended
}

func (c *testCluster) commit() {
	c.last = c.next()
	for _, run := range c.runs {
		run.Commit(c.last)
	}
}

// restart abandons the runs wherever they are, and starts others from the last commit.
func (c *testCluster) restart(placement cluster.Placement) {
	stop(c.runs)
	c.attempt++
	c.runs = c.start(placement, c.last, nil)
}

func (c *testCluster) move(placement cluster.Placement) {
	c.await(c.runs, "its start", func(s engine.Status) bool { return s.Running })
	next := c.start(placement, c.next(), c.runs)
	c.cut(cluster.Switch)
	c.await(next, "the handover", func(s engine.Status) bool { return s.Running })
	stop(c.runs)
	c.runs = next
	c.commit()
}

// finish runs epochs until the input has ended and all output is published, and returns the count of rejects.
func (c *testCluster) finish() (rejected int64) {
	for ended := false; !ended; {
		ended = c.cut(cluster.Plain)
		c.commit()
	}
	c.await(c.runs, "publishing", func(s engine.Status) bool { return s.Published == c.last.Epoch })
	for _, run := range c.runs {
		rejected += run.Status().Rejected
	}
	return rejected
}

// collector is a writer that a test can read while the job runs.
type collector struct {
	mu   sync.Mutex
	text bytes.Buffer
	// gate, if set, holds every write up until it is closed.
	gate chan struct{}
}

func (c *collector) Write(p []byte) (int, error) {
	if c.gate != nil {
		<-c.gate
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.Write(p)
}

func (c *collector) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.String()
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

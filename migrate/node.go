// Package migrate carries out, on one node, what package protocol decides: it starts and stops runs, takes deltas
// to their copies, keeps standbys, and fetches what the node lacks. State goes from node to node directly.
package migrate

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/state/store"
	"github.com/thalweg-io/thalweg/internal/transport"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// Dialer opens a stream to a node by its name.
type Dialer = func(ctx context.Context, node string, s transport.Service) (net.Conn, error)

// Config is what a Node needs of its agent.
type Config struct {
	Name string
	Boot uint64
	// Dir holds a folder of copies for each job.
	Dir     string
	Host    connector.Host
	Setting connector.Setting
	Cores   int
	// MemoryLimit bounds the state of all jobs, and UncommittedLimit what one job has waiting for a commit.
	MemoryLimit, UncommittedLimit int64

	Dial   Dialer
	Listen func(transport.Service) net.Listener
	// History, if set, returns what the agent has measured since a moment, for the leader.
	History func(after uint64) []cluster.Moment
	// Rejected, if set, is shown each reject that no vertex consumes.
	Rejected func(engine.Reject)
}

// Node is one agent's part in every job. It starts and deletes nothing until a leader tells it to.
type Node struct {
	Config
	cores engine.Cores
	busy  sync.WaitGroup

	mu sync.Mutex
	// index is the Raft index of the newest order, and leader the stream that brought it.
	index   uint64
	leader  *transport.Frames
	parts   map[uint64]*part
	arrived broadcast
	// removing holds, for each job whose copies are being deleted, what is closed once they are gone.
	removing map[uint64]chan struct{}
}

// NewNode returns a node that does nothing until it is run.
func NewNode(config Config) *Node {
	return &Node{
		Config: config, cores: engine.NewCores(config.Cores),
		parts: map[uint64]*part{}, removing: map[uint64]chan struct{}{},
	}
}

// Run serves the leader and the other nodes. It returns once ctx has ended and every task has stopped.
func (n *Node) Run(ctx context.Context) {
	for service, serve := range map[transport.Service]func(context.Context, net.Conn) error{
		transport.Control: n.serveControl, transport.Data: n.serveData,
		transport.Copy: n.serveCopy, transport.Fetch: n.serveFetch, transport.Tap: n.serveTap,
	} {
		n.busy.Go(func() { n.accept(ctx, service, serve) })
	}
	n.watchMemory(ctx)
	n.busy.Wait()
}

func (n *Node) accept(ctx context.Context, service transport.Service, serve func(context.Context, net.Conn) error) {
	listener := n.Listen(service)
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		n.busy.Go(func() {
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			// A stream that was served without an error has been handed on, or closed.
			if err := serve(ctx, conn); err != nil {
				slog.Debug("a stream ended", "service", service, "cause", err)
				_ = conn.Close()
			}
		})
	}
}

// obey takes an order's records, and drops the jobs that it says the node has no part in.
// It reports whether the order's stream has become the one to report on.
func (n *Node) obey(ctx context.Context, from *transport.Frames, first bool, order Order) (newLeader bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if order.Index < n.index {
		return false
	}
	// A deposed leader's heartbeats may have the same index as its successor's, but they come on an older stream.
	if first || order.Index > n.index {
		newLeader, n.index, n.leader = n.leader != from, order.Index, from
	}
	for _, job := range order.Jobs {
		if p := n.parts[job.Incarnation]; p != nil {
			p.learn(job)
			continue
		}
		p, earlier := newPart(ctx, n, job), n.removing[job.Incarnation]
		n.parts[job.Incarnation] = p
		n.busy.Go(func() { p.run(earlier) })
		n.arrived.signal()
	}
	if order.Complete {
		n.keepOnly(order.Incarnations)
	}
	return newLeader
}

func (n *Node) jobDir(incarnation uint64) string {
	return filepath.Join(n.Dir, fmt.Sprintf("%016x", incarnation))
}

func (n *Node) keepOnly(incarnations []uint64) {
	present := slices.Collect(maps.Keys(n.parts))
	entries, _ := os.ReadDir(n.Dir) // There is none before the first job.
	for _, entry := range entries {
		if incarnation, err := strconv.ParseUint(entry.Name(), 16, 64); err == nil && n.removing[incarnation] == nil {
			present = append(present, incarnation)
		}
	}
	slices.Sort(present)
	for _, incarnation := range slices.Compact(present) {
		if !slices.Contains(incarnations, incarnation) {
			n.remove(incarnation)
		}
	}
}

func (n *Node) remove(incarnation uint64) {
	p, removed := n.parts[incarnation], make(chan struct{})
	delete(n.parts, incarnation)
	n.removing[incarnation] = removed
	if p != nil {
		p.cancel()
	}
	n.busy.Go(func() {
		if p != nil {
			<-p.ended
		}
		if err := store.Remove(n.jobDir(incarnation)); err != nil {
			slog.Warn("cannot delete a job's copies", "cause", err)
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		if close(removed); n.removing[incarnation] == removed {
			delete(n.removing, incarnation)
		}
	})
}

// A peer may hear of a job, or of its newest record, this much sooner than this node.
const recordPatience = 10 * time.Second

// await returns the node's part in a job, once its copies are open and its record is at least of a version.
func (n *Node) await(ctx context.Context, incarnation, version uint64) (*part, error) {
	ctx, cancel := context.WithTimeout(ctx, recordPatience)
	defer cancel()
	n.mu.Lock()
	err := n.arrived.until(ctx, &n.mu, func() bool { return n.parts[incarnation] != nil })
	p := n.parts[incarnation]
	n.mu.Unlock()
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	err = p.changed.until(ctx, &p.mu, func() bool {
		return p.ctx.Err() != nil || p.store != nil && p.member.Job.Version >= version
	})
	if err == nil {
		err = p.ctx.Err()
	}
	return p, err
}

func (n *Node) allParts() []*part {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Values(n.parts))
}

func (n *Node) report(r protocol.Report) {
	n.mu.Lock()
	leader := n.leader
	n.mu.Unlock()
	// A report that is lost is sent again when the next leader connects.
	_ = leader.Send(Answer{Boot: n.Boot, Report: &r})
}

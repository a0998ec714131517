// Package leader is the loop of the agent that leads. It sends heartbeats and records to the nodes, gives their
// reports to package protocol, and writes what that decides to the log. It decides nothing itself.
package leader

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/migrate"
	"github.com/thalweg-io/thalweg/migrate/protocol"
	"github.com/thalweg-io/thalweg/monitor"
)

// Log is the replicated state.
type Log interface {
	Apply(context.Context, protocol.Command) error
	State() protocol.State
	// Verify confirms that no other node has been elected.
	Verify(context.Context) error
}

// Config is what a Leader needs of its agent.
type Config struct {
	Name    string
	Log     Log
	Members func() []cluster.Node
	Dial    migrate.Dialer
	Setting connector.Setting
	Files   connector.Files
	// EpochInterval is protocol.EpochInterval if zero.
	EpochInterval time.Duration
	// Rates, if set, gives the agent's estimates of how often nodes and links fail.
	Rates func() monitor.Rates
	// RoundTrips, if set, gives those that the agent has measured to its peers.
	RoundTrips func() map[string]time.Duration
}

// ErrNotLeading is the answer to a request outside a term of leadership.
var ErrNotLeading = errors.New("this agent is not the leader")

// Leader serves requests during each term for which it is run.
type Leader struct {
	Config
	term    atomic.Pointer[term]
	members migrate.Bell
	created time.Time
}

// New returns a leader that is not leading yet.
func New(config Config) *Leader {
	config.EpochInterval = cmp.Or(config.EpochInterval, protocol.EpochInterval)
	return &Leader{Config: config, members: migrate.NewBell(), created: time.Now()}
}

// MembersChanged has the leader look at the cluster's members again.
func (l *Leader) MembersChanged() { l.members.Ring() }

// term is one stretch of leadership.
type term struct {
	*Leader
	ctx   context.Context
	began time.Time
	busy  sync.WaitGroup
	// measured has a lock of its own.
	measured monitor.View
	lately   surroundingsCache
	traces   traces

	mu      sync.Mutex
	peers   map[string]*peer
	drivers map[uint64]*driver
	// logged is the index up to which events have been written to the agent's log.
	logged uint64
}

// driver takes one job's decisions, one at a time.
type driver struct {
	name        string
	incarnation uint64
	bell        migrate.Bell
	// deciding is held from reading the record until the command is applied, and mu only around the protocol,
	// so that a report never waits for the log.
	deciding sync.Mutex
	mu       sync.Mutex
	protocol *protocol.Leader
	gauges   gaugeCache
}

// Run leads until ctx ends.
func (l *Leader) Run(ctx context.Context) {
	t := &term{Leader: l, ctx: ctx, began: time.Now(), peers: map[string]*peer{}, drivers: map[uint64]*driver{}}
	t.logged = l.Log.State().Index
	t.survey()
	l.term.Store(t)
	for l.members.Wait(ctx, time.Second) {
		t.survey()
		t.traces.record(&t.measured, l.Log.State().Jobs, time.Now())
	}
	l.term.CompareAndSwap(t, nil)
	t.busy.Wait()
}

// survey starts a driver for each job and a stream to each member, under one lock: a driver must exist before
// a node can report to it, and a peer before a driver takes it for dead.
func (t *term) survey() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, job := range t.Log.State().Jobs {
		t.drive(job)
	}
	t.followMembers()
}

// An agent that has just started may lead before gossip has told it of every node.
const gossipPatience = 2 * time.Second

// drive returns a job's driver, and starts it if need be.
func (t *term) drive(job *protocol.Job) *driver {
	if d := t.drivers[job.Incarnation]; d != nil {
		return d
	}
	d := &driver{
		name: job.Name, incarnation: job.Incarnation, bell: migrate.NewBell(), protocol: protocol.NewLeader(t.EpochInterval),
	}
	t.drivers[job.Incarnation] = d
	if t.ctx.Err() == nil {
		t.busy.Go(func() {
			for wait, exists := t.step(d); exists && d.bell.Wait(t.ctx, wait); wait, exists = t.step(d) {
			}
			t.mu.Lock()
			defer t.mu.Unlock()
			delete(t.drivers, d.incarnation)
		})
	}
	return d
}

// step applies the job's next change, if one is due, and says how long to wait before the next.
func (t *term) step(d *driver) (wait time.Duration, exists bool) {
	d.deciding.Lock()
	defer d.deciding.Unlock()
	view, exists := t.view(d)
	if !exists {
		return 0, false
	}
	d.mu.Lock()
	command, next := d.protocol.Decide(view)
	probe := d.protocol.Probe
	d.mu.Unlock()
	if command == nil {
		t.probe(probe)
		return time.Until(next), true
	}
	if err := t.apply(t.ctx, *command); err != nil {
		slog.Debug("a decision was not applied", "job", d.name, "cause", err)
		return 50 * time.Millisecond, true
	}
	return 0, true
}

func (t *term) view(d *driver) (protocol.View, bool) {
	state := t.Log.State()
	job := state.Jobs[d.name]
	if job == nil || job.Incarnation != d.incarnation {
		return protocol.View{}, false
	}
	return t.viewOf(state, job), true
}

func (t *term) viewOf(state protocol.State, job *protocol.Job) protocol.View {
	t.mu.Lock()
	defer t.mu.Unlock()
	view := protocol.View{Now: time.Now(), Job: job, Peers: make(map[string]protocol.Peer, len(t.peers))}
	view.Measure = func() protocol.Measurements { return t.measure(state, job) }
	view.Recent = t.recent(state, job)
	for name, p := range t.peers {
		seen := p.Peer
		if seen.Status = cluster.Alive; state.IsDrained(name, seen.Boot) {
			seen.Status = cluster.Draining
		}
		view.Peers[name] = seen
	}
	if time.Since(t.created) < gossipPatience {
		for _, name := range job.Nodes() {
			if t.peers[name] == nil {
				view.Peers[name] = protocol.Peer{Name: name}
			}
		}
	}
	return view
}

// apply writes a command to the log, and has the nodes told.
func (t *term) apply(ctx context.Context, c protocol.Command) error {
	err := t.Log.Apply(ctx, c)
	t.mu.Lock()
	defer t.mu.Unlock()
	state := t.Log.State()
	unlogged, _ := slices.BinarySearchFunc(state.Events, t.logged+1, func(e protocol.Event, index uint64) int {
		return cmp.Compare(e.Index, index)
	})
	for _, event := range state.Events[unlogged:] {
		slog.Info(event.Text, "job", event.Job)
	}
	t.logged = state.Index
	if job := state.Jobs[c.Job]; job != nil {
		t.drive(job)
	}
	for _, p := range t.peers {
		p.news.Ring()
	}
	return err
}

// rouse has every driver look again.
func (t *term) rouse() {
	for _, d := range t.drivers {
		d.bell.Ring()
	}
}

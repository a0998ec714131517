// Package monitor knows which agents exist, what each has done lately, and how often nodes and links fail.
//
// Membership is gossip, by Serf, encrypted and carried on the mesh port. It is a hint, tuned to raise no false
// alarm: it takes about five seconds to call a node failed, so whoever needs to know sooner must watch for itself.
package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/hashicorp/serf/serf"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/transport"
)

// The errors of Start and Forget.
var (
	ErrNameTaken   = errors.New("the name is taken")
	ErrUnknownNode = errors.New("no such node")
	ErrNodeAlive   = errors.New("the node is alive")
)

// Config describes this node's membership.
type Config struct {
	Mesh *transport.Mesh
	// Self is what peers learn of this node. Name, Domain and Addr come from Mesh, and a Boot of 0 is drawn at random.
	Self cluster.Node
	// Join lists HOST:PORT of other agents. A host may be a DNS name with many addresses, this node's among them.
	Join []string
	// DataDir is where peers are remembered across restarts. If it is empty, they are not.
	DataDir string
	Logger  *slog.Logger
}

// Membership is this node's view of the cluster.
type Membership struct {
	self     cluster.Node
	log      *slog.Logger
	serf     *serf.Serf
	toSerf   memberlist.EventDelegate // how Serf hears of what memberlist finds
	joiner   *joiner
	peers    *peerFile
	failures *ledger
	members  atomic.Pointer[[]cluster.Node]
	changed  Signal

	refreshing sync.Mutex
	cancel     context.CancelFunc
	running    sync.WaitGroup
}

// Start announces this node and keeps it joined. It returns once a peer has answered, or each has been tried, or
// a few seconds have passed. It fails with ErrNameTaken if a live agent already has this name.
func Start(config Config) (*Membership, error) {
	m := &Membership{self: config.Self, log: cmp.Or(config.Logger, slog.Default())}
	m.self.Name, m.self.Domain, m.self.Addr = config.Mesh.Name(), config.Mesh.Domain(), config.Mesh.Addr()
	m.self.Boot = cmp.Or(m.self.Boot, rand.Uint64()|1)
	m.self.Status = cluster.Alive
	m.members.Store(new([]cluster.Node))
	var err error
	if m.peers, err = openPeerFile(config.DataDir, m.log); err != nil {
		return nil, err
	}
	// A node that remembers peers and has no Raft log has lost it. Alone, it would found a cluster with no jobs, and
	// delete its copies of theirs.
	if m.self.Expect == 1 && len(m.peers.addresses()) > 1 {
		m.self.Expect = 2
	}
	tags, err := tagsOf(m.self)
	if err != nil {
		return nil, err
	}
	if m.failures, err = openLedger(config.DataDir, m.log); err != nil {
		return nil, err
	}
	if m.joiner, err = newJoiner(m, config.Mesh, config.Join); err != nil {
		return nil, err
	}

	events := make(chan serf.Event, 64)
	gossip := newGossipTransport(config.Mesh)
	settings := serfConfig(config.Mesh, m.log)
	settings.Tags, settings.EventCh, settings.Merge = tags, events, m.joiner
	settings.MemberlistConfig.Transport = gossip
	if m.serf, err = serf.Create(settings); err != nil {
		_ = gossip.Shutdown()
		return nil, fmt.Errorf("start gossip: %w", err)
	}
	m.toSerf = settings.MemberlistConfig.Events
	ctx, cancel := context.WithCancel(context.Background())
	m.cancel = cancel
	m.follow(events)
	m.refresh()
	m.running.Go(func() { m.joiner.run(ctx) })
	m.running.Go(func() { m.spreadKeys(ctx, config.Mesh) })
	if err := m.joiner.awaitFirstRound(); err != nil {
		m.Close()
		return nil, err
	}
	m.refresh()
	return m, nil
}

func serfConfig(mesh *transport.Mesh, log *slog.Logger) *serf.Config {
	const untilForgotten = 100 * 365 * 24 * time.Hour
	quiet := slog.NewLogLogger(log.Handler(), slog.LevelDebug)

	gossip := memberlist.DefaultLANConfig() // with no key of its own: the mesh encrypts packets and streams
	gossip.Logger = quiet
	gossip.EnableCompression = false // the packets are tiny
	gossip.UDPBufferSize = transport.MaxPayload
	gossip.GossipInterval = 150 * time.Millisecond
	gossip.ProbeTimeout = 600 * time.Millisecond
	gossip.PushPullInterval = 15 * time.Second
	gossip.TCPTimeout = 5 * time.Second
	gossip.DeadNodeReclaimTime = time.Nanosecond // a failed name may return at once on a new address

	settings := serf.DefaultConfig()
	settings.NodeName = mesh.Name()
	settings.MemberlistConfig = gossip
	settings.Logger, settings.LogOutput = quiet, nil
	settings.DisableCoordinates = true
	settings.EnableNameConflictResolution = false // its vote can stop the incumbent; see joiner.checkName
	settings.BroadcastTimeout = 2 * time.Second
	settings.LeavePropagateDelay = 0
	settings.ReconnectTimeout = untilForgotten
	return settings
}

// follow refreshes the view after each event. Serf sends events while it holds the lock that a refresh needs, so
// one goroutine does nothing but drain them.
func (m *Membership) follow(events <-chan serf.Event) {
	stale := make(chan struct{}, 1)
	m.running.Go(func() {
		defer close(stale)
		for {
			select {
			case event := <-events:
				if news, isGossip := event.(serf.UserEvent); isGossip {
					m.hearFailure(news.Name, news.Payload)
					continue
				}
			case <-m.serf.ShutdownCh():
				return
			}
			select {
			case stale <- struct{}{}:
			default:
			}
		}
	})
	m.running.Go(func() {
		for range stale {
			m.refresh()
		}
	})
}

func (m *Membership) refresh() {
	m.refreshing.Lock()
	defer m.refreshing.Unlock()
	m.recallLiving()
	var nodes []cluster.Node
	for _, member := range m.serf.Members() {
		node := nodeOf(member)
		if old, known := m.Member(node.Name); node.Name != m.self.Name && (old.Status != node.Status || old.Boot != node.Boot) {
			m.log.Info("member changed", "member", node.Name, "status", node.Status, "addr", node.Addr)
			// A node that comes back with an empty folder cannot tell of its own failure.
			if known && old.Boot != node.Boot && old.Status != cluster.Left {
				m.failures.add(failure{Node: old.Name, ID: old.Boot, At: time.Now()})
			}
		}
		nodes = append(nodes, node)
	}
	slices.SortFunc(nodes, func(a, b cluster.Node) int { return cmp.Compare(a.Name, b.Name) })
	if len(nodes) > 1 {
		m.joiner.metPeer()
	}
	m.failures.watch(nodes)
	m.members.Store(&nodes)
	m.changed.Notify()
	m.peers.update(nodes)
}

// recallLiving undoes a Forget that arrived after its node had restarted. Serf erases even a live member, and memberlist,
// to which it never died, would not announce it again.
func (m *Membership) recallLiving() {
	living, known := m.serf.Memberlist().Members(), m.serf.Members()
	for _, node := range living {
		if slices.ContainsFunc(known, func(member serf.Member) bool { return member.Name == node.Name }) {
			continue
		}
		m.toSerf.NotifyJoin(node)
		if !slices.Contains(m.serf.Memberlist().Members(), node) { // it died while Serf did not know it
			m.toSerf.NotifyLeave(node)
		}
	}
}

// Self returns this node as its peers see it.
func (m *Membership) Self() cluster.Node { return m.self }

// Members returns the nodes seen since this agent started, itself included, sorted by name. Each is Alive, Failed
// or Left. A node that was already down at the start is absent, as is one that left a day ago. The labels are shared:
// do not change them.
func (m *Membership) Members() []cluster.Node { return slices.Clone(*m.members.Load()) }

// Member returns one of Members.
func (m *Membership) Member(name string) (cluster.Node, bool) {
	for _, node := range *m.members.Load() {
		if node.Name == name {
			return node, true
		}
	}
	return cluster.Node{}, false
}

// Changed returns a channel that is closed when Members next changes. Call it before Members, each time.
func (m *Membership) Changed() <-chan struct{} { return m.changed.Next() }

// Refused delivers ErrNameTaken if that is found out only after Start returned. The agent must then exit.
func (m *Membership) Refused() <-chan error { return m.joiner.refused }

// Forget removes a node that has failed or left from every agent's view. If it runs again, it joins again.
func (m *Membership) Forget(name string) error {
	node, known := m.Member(name)
	if node.Status == cluster.Alive {
		return fmt.Errorf("%w: stop %s, and forget it once it shows as failed or left", ErrNodeAlive, name)
	}
	if remembered := m.peers.forget(name); !known && !remembered {
		return fmt.Errorf("%w: %s", ErrUnknownNode, name)
	}
	defer m.refresh()
	// Each exchange of state raises the Lamport time of a node that left, so a peer may be a step or two ahead and
	// drop the order as stale. Each repeat carries a later time.
	for range 3 {
		if err := m.serf.RemoveFailedNodePrune(name); err != nil {
			return err
		}
	}
	return nil
}

// PlanExit records that this boot is about to end on purpose, so that nobody counts it as a failure.
func (m *Membership) PlanExit() {
	m.witness(failure{Node: m.self.Name, ID: m.failures.outage(m.self.Name, m.self.Boot), Planned: true})
	m.failures.save()
}

// Leave tells the peers that this node is going on purpose, so that it shows as Left. Close must follow.
func (m *Membership) Leave() error {
	m.cancel()
	m.joiner.introducing.Lock() // a join that ended later would overrule this
	defer m.joiner.introducing.Unlock()
	return m.serf.Leave()
}

// Close stops gossip. Unless Leave came first, peers will see this node fail.
func (m *Membership) Close() error {
	m.cancel()
	err := m.serf.Shutdown()
	m.running.Wait()
	return err
}

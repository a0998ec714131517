package monitor

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shirou/gopsutil/v3/disk"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

const (
	tick = time.Second
	// keptMoments bounds an agent's history, and the leader's view of each node.
	keptMoments = 30
	// Rates and shares are averaged over recentMoments.
	recentMoments = 5
	// One remembered failure is gossiped again every repeatInterval, for agents that missed it.
	repeatInterval = 30 * time.Second
	// ownFailures is how many of its own an agent gossips when it first has company.
	ownFailures = 8
)

// Monitor measures one node, its links and its tasks once a second, and keeps a short history.
type Monitor struct {
	members *Membership
	sampler *Sampler
	dataDir string

	mu      sync.Mutex
	links   map[string]*link
	history []cluster.Moment
}

// New starts the history of an agent that has come up. From here on, its end is a failure unless it leaves first.
func New(members *Membership, dataDir string) (*Monitor, error) {
	sampler, err := NewSampler()
	if err != nil {
		return nil, err
	}
	m := &Monitor{members: members, sampler: sampler, dataDir: dataDir}
	members.failures.begin(members.self)
	m.record(nil)
	return m, nil
}

// Run measures until ctx ends. The function returns what the node's runs did since it was last called.
func (m *Monitor) Run(ctx context.Context, runs func() []cluster.RunTally) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for repeated := (time.Time{}); ; {
		if m.pingPeers(ctx) {
			m.accuse()
			if time.Since(repeated) >= repeatInterval {
				m.repeat(repeated.IsZero())
				repeated = time.Now()
			}
		}
		m.members.failures.save()
		select {
		case <-ticker.C:
			m.record(runs())
		case <-ctx.Done():
			return
		}
	}
}

// pingPeers reports whether any answered.
func (m *Monitor) pingPeers(ctx context.Context) bool {
	m.mu.Lock()
	peers := m.duePeers(m.members.Members())
	m.mu.Unlock()
	var pings sync.WaitGroup
	var heard atomic.Bool
	for _, peer := range peers {
		pings.Go(func() {
			roundTrip, answered := m.members.ping(peer)
			heard.CompareAndSwap(false, answered)
			m.mu.Lock()
			failed := m.links[peer.Name].note(roundTrip, answered)
			m.mu.Unlock()
			if failed {
				m.members.witness(failure{Node: m.members.self.Name, Peer: peer.Name, ID: rand.Uint64()})
			}
		})
	}
	done := make(chan struct{})
	go func() { pings.Wait(); close(done) }()
	select {
	case <-done:
		return heard.Load()
	case <-ctx.Done(): // an exit must not wait for a silent peer
		return false
	}
}

// accuse records the members that gossip calls failed, if this agent is with most of the cluster.
// To one that is cut off, everyone else seems to have failed.
func (m *Monitor) accuse() {
	statuses := map[cluster.Status][]cluster.Node{}
	for _, node := range m.members.Members() {
		statuses[node.Status] = append(statuses[node.Status], node)
	}
	for _, node := range statuses[cluster.Alive] {
		m.members.failures.outlive(node, time.Now())
	}
	if failed := statuses[cluster.Failed]; len(failed) < len(statuses[cluster.Alive]) {
		for _, node := range failed {
			m.members.witness(failure{Node: node.Name, ID: m.members.failures.outage(node.Name, node.Boot)})
		}
	}
}

func (m *Monitor) repeat(own bool) {
	all := m.members.failures.all()
	if len(all) > 0 {
		m.members.announce(all[rand.IntN(len(all))])
	}
	if own {
		all = slices.DeleteFunc(all, func(f failure) bool { return f.Node != m.members.self.Name || f.Peer != "" })
		for _, f := range all[max(0, len(all)-ownFailures):] {
			m.members.announce(f)
		}
	}
}

func (m *Monitor) record(runs []cluster.RunTally) {
	moment := cluster.Moment{Sequence: 1, Node: m.sampleNode(), Runs: runs}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.history) > 0 {
		moment.Sequence = m.history[len(m.history)-1].Sequence + 1
	}
	moment.RoundTrips = m.roundTrips()
	m.history = newest(append(m.history, moment), keptMoments)
}

func (m *Monitor) sampleNode() cluster.NodeSample {
	host, err := m.sampler.Sample()
	if err != nil {
		m.members.log.Debug("no sample of the host", "error", err)
	}
	cores := float64(m.members.self.Cores)
	if host.Quota > 0 {
		cores = min(cores, host.Quota)
	}
	sample := cluster.NodeSample{
		Cores: cores, CPU: host.CPU * cores, Memory: int64(host.MemoryLimit), MemoryUsed: int64(host.MemoryUsed),
	}
	if usage, err := disk.Usage(m.dataDir); err == nil {
		sample.Disk, sample.DiskFree = int64(usage.Total), int64(usage.Free)
	}
	return sample
}

// History returns the moments that are still kept, from the one after a sequence number.
func (m *Monitor) History(after uint64) []cluster.Moment {
	m.mu.Lock()
	defer m.mu.Unlock()
	return newest(m.history, int(m.history[len(m.history)-1].Sequence-after))
}

func newest[T any](all []T, count int) []T { return slices.Clip(all[max(0, len(all)-count):]) }

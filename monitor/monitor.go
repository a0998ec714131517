package monitor

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shirou/gopsutil/v4/disk"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

const (
	// A node is measured at each tick or, while it has tasks of a job with a deadline, at each quickTick.
	tick, quickTick = time.Second, time.Second / 4
	// keptTime bounds an agent's history, and the leader's view of each node.
	keptTime = 30 * time.Second
	// Rates and shares are averaged over recentTime.
	recentTime = 5 * time.Second
	// One remembered failure is gossiped again every repeatInterval, for agents that missed it.
	repeatInterval = 30 * time.Second
	// ownFailures is how many of its own an agent gossips when it first has company.
	ownFailures = 8
)

// Monitor measures one node, its links and its tasks at least once a second, and keeps a short history.
type Monitor struct {
	members *Membership
	sampler *Sampler
	dataDir string
	// space has the node's memory and disk as of spaceAt. They change slowly, and are dearer to read than the CPU.
	space   cluster.NodeSample
	spaceAt time.Time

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
	// A ping of a silent peer takes its time, and samples must not wait for it.
	var sampling sync.WaitGroup
	defer sampling.Wait()
	sampling.Go(func() { m.sample(ctx, runs) })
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
		case <-ctx.Done():
			return
		}
	}
}

func (m *Monitor) sample(ctx context.Context, runs func() []cluster.RunTally) {
	timer := time.NewTimer(tick)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
		case <-ctx.Done():
			return
		}
		tallies, pause := runs(), tick
		if m.record(tallies); slices.ContainsFunc(tallies, func(t cluster.RunTally) bool { return t.Timed }) {
			pause = quickTick
		}
		timer.Reset(pause)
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
	moment := m.sampleNode()
	moment.Sequence, moment.Runs = 1, runs
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.history) > 0 {
		moment.Sequence = m.history[len(m.history)-1].Sequence + 1
	}
	moment.RoundTrips = m.roundTrips(trustedPings)
	m.history = lasting(append(m.history, moment), keptTime)
}

func (m *Monitor) sampleNode() cluster.Moment {
	use, err := m.sampler.Sample()
	if err != nil {
		m.members.log.Debug("no sample of the CPU", "error", err)
	}
	if time.Since(m.spaceAt) >= tick {
		m.sampleSpace()
	}
	node := m.space
	if node.Cores = float64(m.members.self.Cores); use.Quota > 0 {
		node.Cores = min(node.Cores, use.Quota)
	}
	node.CPU = min(node.Cores, max(use.Busy*node.Cores, use.Process))
	return cluster.Moment{Period: use.Period, Node: node, Process: use.Process, Throttled: use.Throttled}
}

func (m *Monitor) sampleSpace() {
	memory, err := memoryAllowance()
	if err != nil {
		m.members.log.Debug("no sample of the memory", "error", err)
	}
	m.space, m.spaceAt = cluster.NodeSample{Memory: int64(memory.limit), MemoryUsed: int64(max(memory.used, 0))}, time.Now()
	if usage, err := disk.Usage(m.dataDir); err == nil {
		m.space.Disk, m.space.DiskFree = int64(usage.Total), int64(usage.Free)
	}
}

// History returns the moments that are still kept, from the one after a sequence number.
func (m *Monitor) History(after uint64) []cluster.Moment {
	m.mu.Lock()
	defer m.mu.Unlock()
	return newest(m.history, int(m.history[len(m.history)-1].Sequence-after))
}

func newest[T any](all []T, count int) []T { return slices.Clip(all[max(0, len(all)-count):]) }

// lasting returns the newest moments whose periods come nearest to a length of time, and one at least.
func lasting(moments []cluster.Moment, length time.Duration) []cluster.Moment {
	count := 0
	for _, moment := range slices.Backward(moments) {
		if count > 0 && length < moment.Period/2 {
			break
		}
		count, length = count+1, length-moment.Period
	}
	return newest(moments, count)
}

func lengthOf(moments []cluster.Moment) (length time.Duration) {
	for _, moment := range moments {
		length += moment.Period
	}
	return length
}

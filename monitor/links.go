package monitor

import (
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

const (
	// A round trip is the least of keptPings: a longer one is queueing, or a busy host.
	// The planner hears of it only after trustedPings, since agents are busiest as they start.
	keptPings, trustedPings = 5, 3
	// One link is pinged at each tick, but up to pingsAtOnce of those that are new or silent.
	// While nobody has failed, one that works rests for pingPause.
	pingsAtOnce = 8
	pingPause   = 5 * time.Second
	// A link is broken after brokenPings losses in a row. That is held against it once it works again, or after
	// cutPings, by when gossip would have found its far end dead.
	brokenPings = 3
	cutPings    = 15
)

// link is what pings have shown of the way to one boot of a peer.
type link struct {
	boot   uint64
	pings  []time.Duration
	pinged time.Time
	lost   int
}

// note takes the outcome of a ping, and reports whether it shows a failure of the link.
func (k *link) note(roundTrip time.Duration, answered bool) (failed bool) {
	if k.pinged = time.Now(); !answered {
		k.lost++
		return k.lost == cutPings && len(k.pings) > 0
	}
	failed = k.lost >= brokenPings && k.lost < cutPings && len(k.pings) > 0
	k.lost, k.pings = 0, append(k.pings[max(0, len(k.pings)+1-keptPings):], roundTrip)
	return failed
}

func (k *link) urgent() bool { return k.lost < cutPings && (k.lost > 0 || len(k.pings) < keptPings) }

// ping times a round trip on the gossip port. The library's own figure runs low if this goroutine is held up.
func (m *Membership) ping(peer cluster.Node) (roundTrip time.Duration, answered bool) {
	addr, err := netip.ParseAddrPort(peer.Addr)
	began := time.Now()
	if err == nil {
		_, err = m.serf.Memberlist().Ping(peer.Name, net.UDPAddrFromAddrPort(addr))
	}
	return time.Since(began), err == nil
}

// duePeers follows the live peers, and picks those to ping now. It needs the monitor's lock.
func (m *Monitor) duePeers(members []cluster.Node) []cluster.Node {
	peers := slices.DeleteFunc(slices.Clone(members), func(n cluster.Node) bool {
		return n.Status != cluster.Alive || n.Name == m.members.self.Name
	})
	links := make(map[string]*link, len(peers))
	for _, peer := range peers {
		if links[peer.Name] = m.links[peer.Name]; links[peer.Name] == nil || links[peer.Name].boot != peer.Boot {
			links[peer.Name] = &link{boot: peer.Boot}
		}
	}
	m.links = links
	slices.SortFunc(peers, func(a, b cluster.Node) int { return links[a.Name].pinged.Compare(links[b.Name].pinged) })
	troubled := slices.ContainsFunc(members, func(n cluster.Node) bool { return n.Status == cluster.Failed })
	var due []cluster.Node
	for i, peer := range peers {
		k := links[peer.Name]
		if i == 0 && (troubled || time.Since(k.pinged) > pingPause) || len(due) < pingsAtOnce && k.urgent() {
			due = append(due, peer)
		}
	}
	return due
}

// RoundTrips returns the round trip to each live peer that has answered a ping.
func (m *Monitor) RoundTrips() map[string]time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.roundTrips(1)
}

func (m *Monitor) roundTrips(leastPings int) map[string]time.Duration {
	roundTrips := make(map[string]time.Duration, len(m.links))
	for peer, k := range m.links {
		if len(k.pings) >= leastPings {
			roundTrips[peer] = slices.Min(k.pings)
		}
	}
	return roundTrips
}

//go:build e2e

package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/integration/lab"
)

// outlasts expects commits while a fault is in force, and the agents on its far side back at work after it.
// Those agents still reach the sinks' files all along, so only the sinks' own fence keeps them harmless.
func (j *trial) outlasts(n *network, far ...*lab.Node) {
	j.t.Helper()
	j.shunned = far
	dropped := n.dropped.Load()
	for range 3 {
		j.awaitCommit()
	}
	if n.dropped.Load() == dropped {
		j.t.Fatal("the fault touched no packet")
	}
	n.heal()
	for _, node := range far {
		await(j.t, node.Name+" to take work again", func() error { return j.try("migrate", j.name, "totals", "--to", node.Name) })
	}
	j.shunned = nil
	j.awaitAlive()
	j.awaitWhole()
}

func TestPartition(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(n *network, one, rest []*lab.Node){
		"BothWays":   func(n *network, one, rest []*lab.Node) { n.cut(one, rest, true) },
		"CannotSend": func(n *network, one, rest []*lab.Node) { n.cut(one, rest, false) },
		"CannotHear": func(n *network, one, rest []*lab.Node) { n.cut(rest, one, false) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, n := startNetwork(t, 0, plain(3))
			j := r.begin("parted", workload{listen: n.listen})
			for _, choose := range []func() *lab.Node{func() *lab.Node { return r.awake(r.leader())[0] }, r.leader} {
				victim := choose()
				j.move("migrate", "totals-file", "--to", victim.Name)
				j.awaitWhole()
				cut(n, []*lab.Node{victim}, r.awake(victim))
				j.outlasts(n, victim)
			}
			j.end(atLeastOnce)
		})
	}
}

// The leader hears both ends, so neither seems to have failed.
func TestLinkBetweenTwoLiveWorkersIsCut(t *testing.T) {
	t.Parallel()
	r, n := startNetwork(t, 0, plain(3))
	j := r.begin("unlinked", workload{listen: n.listen})
	workers := r.awake(r.leader())
	j.move("migrate", "numbers", "--to", workers[0].Name)
	j.move("migrate", "totals", "--to", workers[1].Name)
	n.cut(workers[:1], workers[1:], true)
	j.outlasts(n)
	j.end(atLeastOnce)
}

func TestPacketLoss(t *testing.T) {
	t.Parallel()
	r, n := startNetwork(t, time.Millisecond, plain(3))
	j := r.begin("lossy", workload{listen: n.listen})
	n.lose(0.05)
	j.outlasts(n)

	// No progress is promised through this much loss, only after it.
	n.lose(0.4)
	dropped := n.dropped.Load()
	await(t, "packets to be lost", func() error { return unless(n.dropped.Load() > dropped+500, "few have been") })
	n.heal()
	j.end(atLeastOnce)
}

func TestWholeDomainIsCutOff(t *testing.T) {
	t.Parallel()
	r, n := startNetwork(t, 10*time.Millisecond, inDomains("a", "a", "b", "b", "c"))
	r.awaitVoters(5)
	j := r.begin("regional", workload{listen: n.listen})
	for _, domain := range [][]*lab.Node{r.Nodes[:2], r.Nodes[2:4]} {
		j.move("migrate", "numbers", "--to", domain[0].Name)
		j.move("migrate", "totals", "--to", domain[1].Name)
		j.awaitCommit()
		r.awaitVoters(5)
		n.cut(domain, r.awake(domain...), true)
		j.outlasts(n, domain...)
	}
	j.end(atLeastOnce)
}

// Each figure is the least of many, which a busy machine does not raise.
func TestRTTFlagMatchesRealDelay(t *testing.T) {
	const roundTrip, tolerance = 200 * time.Millisecond, 40 * time.Millisecond
	check := func(t *testing.T, r *rig, n *network) {
		r.awaitVoters(3)
		tuple, commit := leastTupleDelay(r, n), leastRaftCommit(r)
		t.Logf("a tuple crosses in %s, and Raft commits in %s", tuple, commit)
		if (tuple-roundTrip/2).Abs() > tolerance || (commit-roundTrip).Abs() > tolerance {
			t.Fatalf("want %s and %s", roundTrip/2, roundTrip)
		}
	}
	t.Run("Outside", func(t *testing.T) {
		r, n := startNetwork(t, roundTrip/2, inDomains("a", "b", "c"))
		check(t, r, n)
	})
	t.Run("Flag", func(t *testing.T) {
		r, n := startNetwork(t, 0, inDomains("a", "b", "c"), "--rtt", roundTrip.String())
		check(t, r, n)
	})
}

func leastTupleDelay(r *rig, n *network) time.Duration {
	listener, err := n.listen()
	must(r.t, err)
	defer listener.Close()
	defer time.AfterFunc(patience, func() { listener.Close() }).Stop()
	r.do("submit", writeJob(r.t, fmt.Sprintf(`{name: crossing, policy: round-robin,
  sources: {numbers: {type: generate, rate: 100, node: n1}},
  sinks: {out: {type: tcp, inputs: [numbers], address: %q, node: n2}}}`, listener.Addr())))
	defer r.do("stop", "crossing")
	conn, err := listener.Accept()
	must(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	must(r.t, conn.SetDeadline(time.Now().Add(patience)))
	least, decoder := patience, json.NewDecoder(bufio.NewReader(conn))
	for range 300 {
		var tuple struct{ Due int64 }
		must(r.t, decoder.Decode(&tuple))
		least = min(least, time.Since(time.UnixMicro(tuple.Due)))
	}
	return least
}

// leastRaftCommit takes the time of a command that commits nothing from that of one that commits once.
func leastRaftCommit(r *rig) time.Duration {
	leader := r.leader()
	least := func(args ...string) time.Duration {
		best := patience
		for range 8 {
			began := time.Now()
			_, err := leader.Run(patient(r.t), args...)
			must(r.t, err)
			best = min(best, time.Since(began))
		}
		return best
	}
	return least("release", "crossing", "out") - least("version")
}

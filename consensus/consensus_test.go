package consensus

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"go.uber.org/goleak"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/transport"
	"github.com/thalweg-io/thalweg/monitor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// three returns a formed cluster whose state is "a".
func three(t testing.TB) *lab {
	l := newLab(t, 3)
	l.start("a1", "a2", "a3")
	l.apply("a")
	l.agree("a", "a1 a2 a3")
	return l
}

func TestOnlyTheLeaderAppliesAndRefusalsChangeNothing(t *testing.T) {
	l := three(t)
	leader, follower := l.leader(), l.agents[l.followers()[0]]
	if err := leader.Apply(t.Context(), ""); !errors.Is(err, errEmptyWord) {
		t.Errorf("a refused command: %v", err)
	}
	if err := leader.Apply(t.Context(), strings.Repeat("x", MaxCommand)); err == nil {
		t.Error("a huge command was accepted")
	}
	if !errors.Is(follower.Apply(t.Context(), "x"), ErrNotLeader) || !errors.Is(follower.Verify(t.Context()), ErrNotLeader) {
		t.Error("a follower acted as leader")
	}
	if err := leader.Verify(t.Context()); err != nil {
		t.Error(err)
	}
	l.apply("b")
	l.agree("ab", "a1 a2 a3")
}

func TestWhoFounds(t *testing.T) {
	alive := func(name string, expect int) cluster.Node {
		return cluster.Node{Name: name, Expect: expect, Status: cluster.Alive}
	}
	for story, c := range map[string]struct {
		members []cluster.Node
		founds  bool
	}{
		"alone, expecting one":      {[]cluster.Node{alive("b", 1)}, true},
		"expecting none":            {[]cluster.Node{alive("b", 0)}, false},
		"too few":                   {[]cluster.Node{alive("b", 3), alive("c", 3), {Name: "d", Status: cluster.Failed}}, false},
		"another expects more":      {[]cluster.Node{alive("b", 1), alive("c", 3)}, false},
		"another comes first":       {[]cluster.Node{alive("a", 2), alive("b", 2)}, false},
		"the first one only joined": {[]cluster.Node{alive("a", 0), alive("b", 2)}, true},
	} {
		if founds := foundingMembers(c.members, "b") != nil; founds != c.founds {
			t.Errorf("%s: founds is %v", story, founds)
		}
	}
}

func TestKilledLeadersAreReplacedAndCatchUp(t *testing.T) {
	l := three(t)
	text := "a"
	for range 3 {
		old := l.leader().name
		l.kill(old)
		l.apply("b")
		l.start(old)
		text += "b"
		l.agree(text, "a1 a2 a3")
	}
}

func TestASilentLeaderIsReplaced(t *testing.T) {
	l := three(t)
	old := l.leader()
	// Its address now takes connections and never answers, as that of a frozen process does.
	hung := must(net.Listen("tcp", "127.0.0.1:0"))
	defer hung.Close()
	l.announce(cluster.Node{Name: old.name, Addr: hung.Addr().String(), Status: cluster.Alive})
	l.kill(old.name)
	l.apply("b")
	l.agree("ab", "a1 a2 a3")
}

func TestTransferEndsTheTerm(t *testing.T) {
	l := three(t)
	old := l.leader()
	if err := old.TransferLeadership(t.Context()); err != nil {
		t.Fatal(err)
	}
	l.eventually("the old term to end", func() bool { return !old.leading.Load() })
	if l.leader() == old {
		t.Error("the leader is the same")
	}
}

func TestOneOrphanDoesNotUnseatALiveLeader(t *testing.T) {
	l := three(t)
	orphan := l.agents[l.followers()[0]].replica.Load()
	term := orphan.raft.CurrentTerm()
	orphan.watch.mu.Lock()
	orphan.watch.goneTerm, orphan.watch.goneAt = term, time.Now().Add(time.Hour)
	orphan.watch.mu.Unlock()
	orphan.standIfBest(false)
	l.apply("b")
	l.agree("ab", "a1 a2 a3")
	if orphan.raft.CurrentTerm() != term {
		t.Error("there was an election")
	}
}

func TestAnOrphanWaitsAMomentForABetterVoterToHearTheNews(t *testing.T) {
	voter := func(lastIndex uint64, orphaned bool) status {
		return status{Voter: true, LastIndex: lastIndex, Orphaned: orphaned}
	}
	self, peers := voter(8, true), []status{voter(7, true), voter(7, true), voter(9, false)}
	if shouldStand(self, peers, 5, true) {
		t.Error("it stands at once, and the better voter will too")
	}
	if !shouldStand(self, peers, 5, false) {
		t.Error("it waits for ever on a voter that still hears the leader")
	}
	if !shouldStand(self, peers[:2], 5, true) {
		t.Error("the best voter does not stand at once")
	}
}

func TestAStuckCandidateStandsAgain(t *testing.T) {
	l := three(t)
	l.kill("a1", "a2", "a3")
	l.start("a1")
	r := l.agents["a1"].replica.Load()
	r.tell(&raft.TimeoutNowRequest{RPCHeader: ownHeader})
	l.eventually("a hopeless election", func() bool { return r.raft.State() == raft.Candidate })
	l.start("a2")
	l.agree("a", "a1 a2 a3")
}

func TestRestartFromSnapshotsAndCatchUpByOne(t *testing.T) {
	l := three(t)
	late := l.followers()[0]
	l.kill(late)
	for range 9 {
		l.apply("b")
	}
	text := "a" + strings.Repeat("b", 9)
	l.agree(text, "a1 a2 a3")
	rest := append(l.followers(), l.leader().name)
	for _, name := range rest {
		if err := l.agents[name].replica.Load().raft.Snapshot().Error(); err != nil {
			t.Fatal(err)
		}
	}
	l.kill(rest...)
	l.start("a1", "a2", "a3")
	l.agree(text, "a1 a2 a3")
}

func TestAWipedNodeNeitherFoundsNorVotesAsItsFormerSelf(t *testing.T) {
	l := three(t)
	l.kill("a3")
	l.apply("b") // on a1 and a2 only
	l.kill("a1", "a2")
	if err := os.RemoveAll(l.dataDir("a1")); err != nil {
		t.Fatal(err)
	}
	l.expect = 1
	l.mu.Lock() // a question of a killed node may still be under way
	l.members = nil
	l.mu.Unlock()
	l.start("a3", "a1")

	// With a1's vote, a3 would lead without "b".
	stale, wiped := l.agents["a3"].replica.Load(), l.agents["a1"].replica.Load()
	ask := &raft.RequestVoteRequest{RPCHeader: ownHeader, Term: 99}
	for _, server := range stale.servers() {
		if server.ID == "a1" && stale.transport.RequestVote(server.ID, server.Address, ask, &raft.RequestVoteResponse{}) == nil {
			t.Error("the wiped node answered for its former self")
		}
	}
	l.start("a2")
	l.agree("ab", "a1 a2 a3")
	l.eventually("a1's new seat", func() bool { return stale.isVoter(wiped.store.identity().address()) })
}

func TestVotersGrowSpreadAndReplaceTheDead(t *testing.T) {
	l := newLab(t, 1)
	l.scale = 50
	l.start("a1")
	l.apply("a")
	l.start("a2", "a3")
	l.agree("a", "a1 a2 a3")
	l.start("b1")
	l.agree("a", "a1 a2 b1")
	l.kill("b1")
	l.agree("a", "a1 a2 a3")
	l.start("b1", "c1")
	l.agree("a", "a1 a2 a3 b1 c1")
}

func TestRemoveTakesOnlyTheDead(t *testing.T) {
	l := three(t)
	if err := l.leader().Remove(t.Context(), "a1"); !errors.Is(err, monitor.ErrNodeAlive) {
		t.Errorf("removing a live node: %v", err)
	}
	l.kill("a3")
	if err := l.leader().Remove(t.Context(), "a3"); err != nil {
		t.Fatal(err)
	}
	l.agree("a", "a1 a2")
}

func TestRecoverKeepsTheStateAndSupersedesOtherLogs(t *testing.T) {
	l := three(t)
	l.kill("a3")
	l.apply("lost")
	l.kill("a1", "a2")
	if err := RecoverReplicated[story, string](l.dataDir("a3")); err != nil {
		t.Fatal(err)
	}
	l.start("a3")
	l.apply("b")
	l.agree("ab", "a3")
	l.start("a1", "a2")
	l.agree("ab", "a1 a2 a3")
	if rewinds := l.agents["a1"].State().Rewinds; rewinds != 1 {
		t.Errorf("the state was told of %d rewinds", rewinds)
	}
	must(os.Stat(filepath.Join(l.dataDir("a1"), "raft.superseded", logFile)))
	if err := RecoverReplicated[story, string](t.TempDir()); err == nil {
		t.Error("recovered an empty folder")
	}
}

func TestAcrossSlowLinks(t *testing.T) {
	l := newLab(t, 3)
	l.shape = &transport.Shape{RTT: 60 * time.Millisecond}
	l.start("a1", "b1", "c1")
	l.apply("a")
	l.kill(l.leader().name)
	l.apply("b")
	l.agree("ab", "a1 b1 c1")
	if patience := l.leader().replica.Load().patience(); patience < basePatience+l.shape.RTT {
		t.Errorf("a patience of %s ignores the links", patience)
	}
}

func TestTheFolderIsCheckedAndKeepsItsReserve(t *testing.T) {
	l := newLab(t, 1)
	l.start("a1")
	l.apply(strings.Repeat("x", 200_000))
	dir := l.dataDir("a1")
	refused := func(name, want string) {
		if _, err := l.open(name, dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a mention of %q", err, want)
		}
	}
	refused("a1", "in use")
	l.kill("a1")
	path := filepath.Join(dir, raftFolder, logFile)
	if size := must(os.Stat(path)).Size(); size != reserve {
		t.Errorf("the log takes %d bytes", size)
	}
	refused("b1", "--name a1")
	bolt := must(openBolt(path))
	if err := errors.Join(bolt.Set(identityKey, []byte{formatVersion + 1}), bolt.Close()); err != nil {
		t.Fatal(err)
	}
	refused("a1", "newer")
}

// BenchmarkFailover times from the death of a leader to the first commit of the next.
func BenchmarkFailover(b *testing.B) {
	l := three(b)
	for b.Loop() {
		old := l.leader().name
		l.kill(old)
		l.apply("b")
		b.StopTimer()
		l.start(old)
		l.agree(l.leader().State().Text, "a1 a2 a3")
		b.StartTimer()
	}
}

func TestClosingEndsTheCommandsInFlight(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	l := newLab(t, 1)
	l.start("a1")
	leader := l.leader()
	var writers sync.WaitGroup
	for range 200 {
		writers.Go(func() {
			for leader.Apply(t.Context(), "x") == nil {
			}
		})
	}
	l.eventually("commands are applied", func() bool { return leader.replica.Load().raft.AppliedIndex() > 400 })
	l.kill("a1")
	writers.Wait()
}

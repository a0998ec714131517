package consensus

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/thalweg-io/thalweg/internal/transport"
)

// An entry of its successor's term would pass for the successor's own at that index, and never be replaced.
func TestADeposedLeaderWritesNothingInItsSuccessorsTerm(t *testing.T) {
	l := three(t)
	old, next := l.leader(), l.agents[l.followers()[0]].replica.Load()
	r := old.replica.Load()
	self, term := next.store.identity(), r.raft.CurrentTerm()+1
	heartbeat := &raft.AppendEntriesRequest{RPCHeader: ownHeader, Term: term}
	heartbeat.ID, heartbeat.Addr = []byte(self.Name), []byte(self.address())
	to := r.store.identity().address()
	err := next.transport.NetworkTransport.AppendEntries(raft.ServerID(old.name), to, heartbeat, &raft.AppendEntriesResponse{})
	if err != nil {
		t.Fatal(err)
	}
	_ = old.Apply(t.Context(), "b") // it succeeds only if this node has been elected again
	var last raft.Log
	if err := r.store.GetLog(must(r.store.LastIndex()), &last); err != nil {
		t.Fatal(err)
	}
	if last.Term == term && last.Type == raft.LogCommand {
		t.Errorf("entry %d has the term %d, which another node leads", last.Index, term)
	}
}

func TestOnlyVotersVerifyALeader(t *testing.T) {
	l := three(t)
	l.start("a4")
	l.agree("a", "a1 a2 a3")
	leader := l.leader()
	l.kill(slices.DeleteFunc(l.followers(), func(name string) bool { return name == "a4" })...)
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	if leader.Verify(ctx) == nil {
		t.Error("a node without a vote made up the quorum")
	}
}

// A wiped agent that is started without --join founds a second cluster, which the first one's gossip then finds.
func TestAnotherClustersLeaderGivesNoOrders(t *testing.T) {
	l := three(t)
	l.kill("a3")
	alone := newLab(t, 1)
	alone.key = l.key
	alone.start("a3")
	alone.apply("its own")
	stranger := alone.leader().mesh
	refuses := func(name string) {
		t.Helper()
		mesh := l.agents[name].mesh
		go func() {
			if conn, err := mesh.Listener(transport.Control).Accept(); err == nil {
				_, _ = conn.Write([]byte{1})
			}
		}()
		conn := must(stranger.Dial(t.Context(), mesh.Addr(), transport.Control))
		if _, err := conn.Read(make([]byte, 1)); err == nil {
			t.Errorf("%s listens to the leader of another cluster", name)
		}
	}
	refuses("a1")
	refuses("a2")
	l.kill("a1", "a2")
	l.start("a2")
	refuses("a2")
}

func TestAnEmptyClusterOfOneGivesWay(t *testing.T) {
	// meet moves a node that founded a cluster of its own into the lab.
	meet := func(l *lab, name, word string) {
		alone := newLab(t, 1)
		alone.key = l.key
		if alone.start(name); word != "" {
			alone.apply(word)
		}
		alone.leader()
		alone.kill(name)
		if err := errors.Join(os.RemoveAll(l.dataDir(name)), os.Rename(alone.dataDir(name), l.dataDir(name))); err != nil {
			t.Fatal(err)
		}
		l.start(name)
	}
	l := newLab(t, 1)
	meet(l, "a1", "")
	meet(l, "a2", "")
	l.eventually("one of two empty ones to give way", func() bool { return len(l.leader().replica.Load().servers()) == 2 })
	l.apply("a")
	meet(l, "a3", "")
	l.agree("a", "a1 a2 a3")

	meet(l, "a4", "its own")
	used := l.agents["a4"]
	l.eventually("its state", func() bool { return used.State().Text == "its own" })
	if givesWay(used.replica.Load().status(), l.agents["a1"].replica.Load().status()) {
		t.Error("a cluster with a state gives way")
	}
}

func TestAFollowerCommitsOnlyWhatItsLeaderHasMatched(t *testing.T) {
	l := three(t)
	l.kill("a2", "a3")
	r := l.agents["a1"].replica.Load()
	hear := func(ask *raft.AppendEntriesRequest) {
		ask.RPCHeader = ownHeader
		answer := make(chan raft.RPCResponse, 1)
		r.transport.deliver(raft.RPC{Command: ask, RespChan: answer})
		if got := <-answer; !got.Response.(*raft.AppendEntriesResponse).Success {
			t.Fatalf("%+v was refused", ask)
		}
	}
	const term = 100
	hear(&raft.AppendEntriesRequest{Term: term})
	own := r.status()
	stale := &raft.Log{Index: own.LastIndex + 1, Term: term, Data: must(encode("never committed"))}
	hear(&raft.AppendEntriesRequest{Term: term, PrevLogEntry: own.LastIndex, PrevLogTerm: own.LastTerm, Entries: []*raft.Log{stale}})
	hear(&raft.AppendEntriesRequest{Term: term + 1, PrevLogEntry: own.LastIndex, PrevLogTerm: own.LastTerm, LeaderCommitIndex: stale.Index})
	if r.raft.CommitIndex() >= stale.Index {
		t.Error("it committed a deposed leader's entry")
	}
}

package consensus

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// Raft's own timers cannot be both quick and safe: its lease is fixed at the start, must outlast the slowest link,
// and is a floor for the other timeouts. So they are left long, and voters call elections themselves:
//
//  1. A voter is orphaned when the leader's connection breaks and the leader proves to be gone, or when it has been
//     silent for longer than the measured round trips explain.
//  2. It surveys the voters. If a quorum is orphaned, and nobody claims to lead, the one with the most current log
//     stands at once, as if leadership had been handed to it. No vote is split and no timer is waited out.
//
// This decides only when an election starts. Who may win it is still up to Raft.

const (
	// basePatience is the silence that orphans a voter on a fast network.
	basePatience = 600 * time.Millisecond
	// An orphan repeats its survey, quickly at first.
	firstSurveyPause, maxSurveyPause = 2 * time.Millisecond, 100 * time.Millisecond
	// Its surveys are courteous until the pause has grown to this, which takes about as long.
	courtesy        = 64 * time.Millisecond
	measureInterval = 3 * time.Second
	// slowLink is the round trip from which it pays to keep a connection open for asking votes.
	slowLink = 5 * time.Millisecond
)

// ownHeader heads the messages that this package, rather than Raft, makes.
var ownHeader = raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}

// watch is what a replica knows of its leader's health.
type watch struct {
	wake chan struct{}

	mu      sync.Mutex
	doubted bool // a connection from the leader broke
	// The leader of goneTerm was found gone at goneAt.
	goneTerm uint64
	goneAt   time.Time
	// standingUntil is when this node gives up on the last election it called.
	standingUntil time.Time
}

func (w *watch) rouse() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (r *replica) lostConnection(peer string) {
	if _, leader := r.raft.LeaderWithID(); string(leader) == peer {
		r.watch.mu.Lock()
		r.watch.doubted = true
		r.watch.mu.Unlock()
		r.watch.rouse()
	}
}

func (r *replica) patience() time.Duration { return basePatience + r.peers.roundTrip(r.voters()) }

func (r *replica) campaigning() bool {
	r.watch.mu.Lock()
	defer r.watch.mu.Unlock()
	return r.raft.State() == raft.Candidate && time.Now().Before(r.watch.standingUntil)
}

// patienceLeft returns how long it is until this replica is orphaned, if it hears nothing more.
func (r *replica) patienceLeft() time.Duration {
	patience, heard := r.patience(), r.raft.LastContact()
	w := &r.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case r.raft.State() == raft.Leader:
		return patience
	case w.goneTerm == r.raft.CurrentTerm() && heard.Before(w.goneAt.Add(patience/4)): // its last words may trail
		return 0
	}
	return max(patience-time.Since(heard), time.Until(w.standingUntil))
}

func (r *replica) watchLeader() {
	pause := firstSurveyPause
	for {
		r.settleDoubt()
		self := r.status()
		next := r.patienceLeft()
		switch {
		case !self.Voter:
			next = basePatience
		case next > 0:
			pause = firstSurveyPause
		default:
			r.standIfBest(pause < courtesy)
			next, pause = pause, min(2*pause, maxSurveyPause)
		}
		if !wait(r.ctx, next, r.watch.wake) {
			return
		}
	}
}

// settleDoubt asks a leader whose connection broke whether it still leads.
func (r *replica) settleDoubt() {
	w := &r.watch
	w.mu.Lock()
	doubted := w.doubted
	w.doubted = false
	w.mu.Unlock()
	term := r.raft.CurrentTerm()
	_, leader := r.raft.LeaderWithID()
	if !doubted || leader == "" || string(leader) == r.node.name {
		return
	}
	go func() { // a frozen leader would hold up the watch
		answer, err := r.peers.ask(string(leader))
		slow := errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)
		if slow || (err == nil && answer.Leading) {
			return
		}
		w.mu.Lock()
		w.goneTerm, w.goneAt = term, time.Now()
		w.mu.Unlock()
		w.rouse()
	}()
}

// shouldStand reports whether a voter is the best of a quorum of orphans. While courteous, it also leaves the election
// to a better voter that is no orphan yet: that one is about to hear the same news, and the two would split the vote.
func shouldStand(self status, peers []status, voters int, courteous bool) bool {
	orphans := 1
	for _, peer := range peers {
		if peer.Leading && peer.Term >= self.Term || (peer.Orphaned || courteous) && peer.Voter && compareLogs(peer, self) > 0 {
			return false
		}
		if peer.Orphaned {
			orphans++
		}
	}
	return self.Voter && self.Orphaned && orphans > voters/2
}

func (r *replica) standIfBest(courteous bool) {
	answers := r.surveyVoters(r.ctx)
	self := r.status()
	if !shouldStand(self, answers, len(r.voters()), courteous) {
		return
	}
	campaign := basePatience + 3*r.peers.roundTrip(r.voters()) // two round trips to connect, and one for a vote
	r.watch.mu.Lock()
	r.watch.standingUntil, r.watch.goneAt = time.Now().Add(campaign), time.Time{}
	r.watch.mu.Unlock()
	term := self.Term
	for _, peer := range answers {
		term = max(term, peer.Term)
	}
	if r.raft.State() == raft.Candidate || term > self.Term {
		// A candidate ignores TimeoutNow until its timer fires, and a stale term wins no vote. Hearing of a later
		// term, from no leader, cures both, and is always safe.
		r.tell(&raft.AppendEntriesRequest{RPCHeader: ownHeader, Term: term + 1})
	}
	r.tell(&raft.TimeoutNowRequest{RPCHeader: ownHeader})
}

// tell gives this node's Raft a message as if from a peer. Raft handles such messages in order.
func (r *replica) tell(command any) {
	r.transport.deliver(raft.RPC{Command: command, RespChan: make(chan raft.RPCResponse, 1)})
}

// measureVoters keeps a voter's links to the others open and timed, ready for an election.
func (r *replica) measureVoters() {
	for changed := r.node.roles.Next(); wait(r.ctx, measureInterval, changed); {
		changed = r.node.roles.Next()
		if !slices.Contains(r.voters(), r.node.name) || r.raft.State() == raft.Leader {
			continue
		}
		for _, peer := range r.surveyVoters(r.ctx) {
			if peer.Term > 0 && r.peers.roundTrip([]string{peer.Name}) > slowLink {
				// A pre-vote for term 0 is refused and changes nothing, but leaves a connection in Raft's pool.
				ask := &raft.RequestPreVoteRequest{RPCHeader: ownHeader}
				go func() {
					_ = r.transport.RequestPreVote(raft.ServerID(peer.Name), peer.address(), ask, &raft.RequestPreVoteResponse{})
				}()
			}
		}
	}
}

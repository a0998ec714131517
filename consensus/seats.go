package consensus

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/policy"
)

const (
	seatInterval = 2 * time.Second
	// firstSeatPause is the pause after a change, which is usually the first of several.
	firstSeatPause = 20 * time.Millisecond
	// maxLag is how many entries a node may be behind and still be made a voter.
	maxLag = 32
)

// seats is a leader's upkeep of Raft's configuration during one term.
type seats struct {
	*replica
	silentSince map[string]time.Time
	foreign     map[string]bool // members of another cluster, already logged
}

// keepSeats adds each member to Raft, gives votes as policy.Voters says, and removes the dead.
func (r *replica) keepSeats(ctx context.Context) {
	s := seats{replica: r, silentSince: map[string]time.Time{}, foreign: map[string]bool{}}
	for pause := firstSeatPause; ; pause = min(2*pause, seatInterval) {
		changed := r.node.config.Members.Changed()
		if change := s.nextChange(ctx); change != nil {
			if err := r.node.await(ctx, change); err != nil {
				r.node.log.Debug("cannot change Raft's configuration", "error", err)
			} else {
				pause = firstSeatPause
			}
		}
		if !wait(ctx, pause, changed) {
			return
		}
		select {
		case <-changed:
			pause = firstSeatPause
		default:
		}
	}
}

// change is one step from one configuration to the next.
type change = func(*raft.Raft) raft.Future

func (s seats) nextChange(ctx context.Context) change {
	current := s.raft.LastIndex()
	answers := s.hearMembers(ctx)
	if ctx.Err() != nil || s.gaveWay {
		return nil
	}
	servers := s.servers()
	for name, peer := range answers {
		id := raft.ServerID(name)
		switch at := slices.IndexFunc(servers, func(server raft.Server) bool { return server.ID == id }); {
		case at < 0:
			return func(core *raft.Raft) raft.Future { return core.AddNonvoter(id, peer.address(), 0, 0) }
		case servers[at].Address != peer.address():
			s.node.log.Info("a node has a new Raft log, and starts again without a vote", "member", name)
			return func(core *raft.Raft) raft.Future { return core.RemoveServer(id, 0, 0) }
		}
	}

	candidates := make([]policy.VoterCandidate, len(servers))
	for i, server := range servers {
		name := string(server.ID)
		member, _ := s.node.config.Members.Member(name)
		peer, answered := answers[name]
		candidates[i] = policy.VoterCandidate{
			Name: name, Domain: member.Domain, NoVote: member.NoVote,
			Voter: server.Suffrage == raft.Voter, Leader: name == s.node.name,
			Silent: s.silence(name, answered), Behind: peer.LastIndex == 0 || peer.LastIndex+maxLag < current,
		}
	}
	return s.reseat(servers, candidates)
}

// reseat returns the next step towards the policy's voters. Seats are given before any is taken, and taken from
// the dead before the living, so that no step leaves the quorum weaker than it need be.
func (s seats) reseat(servers []raft.Server, candidates []policy.VoterCandidate) change {
	voters := policy.Voters(candidates)
	var remove, demote change
	for i, node := range candidates {
		server := servers[i]
		switch wanted := slices.Contains(voters, node.Name); {
		case wanted && !node.Voter:
			return s.logged("made a voter", node.Name, func(core *raft.Raft) raft.Future {
				return core.AddVoter(server.ID, server.Address, 0, 0)
			})
		case !wanted && node.Silent >= policy.VoterGrace:
			remove = s.logged("removed from Raft until it answers", node.Name, func(core *raft.Raft) raft.Future {
				return core.RemoveServer(server.ID, 0, 0)
			})
		case !wanted && node.Voter:
			demote = s.logged("no longer a voter", node.Name, func(core *raft.Raft) raft.Future {
				return core.DemoteVoter(server.ID, 0, 0)
			})
		}
	}
	if remove != nil {
		return remove
	}
	return demote
}

func (s seats) logged(message, name string, step change) change {
	return func(core *raft.Raft) raft.Future {
		s.node.log.Info(message, "member", name)
		return step(core)
	}
}

// hearMembers returns, by name, the members that answer and can follow this log, this node included.
func (s seats) hearMembers(ctx context.Context) map[string]status {
	voters := s.voters()
	var names []string
	for _, member := range s.node.config.Members.Members() {
		if member.Status == cluster.Alive || slices.Contains(voters, member.Name) {
			names = append(names, member.Name)
		}
	}
	self := s.status()
	answers := map[string]status{self.Name: self}
	for _, peer := range s.peers.survey(ctx, names) {
		switch {
		case s.canFollow(peer):
			answers[peer.Name] = peer
		case peer.Lineage.Cluster == self.Lineage.Cluster:
		case givesWay(self, peer):
			s.node.log.Info("giving up this node's own empty cluster, to join that of a member", "member", peer.Name)
			s.gaveWay = true
			s.cancel()
			return nil
		case peer.Established && !s.foreign[peer.Name]:
			s.foreign[peer.Name] = true
			s.node.log.Warn("a member belongs to another cluster; to add it, restart it with --join and an empty --data-dir",
				"member", peer.Name)
		}
	}
	return answers
}

// givesWay reports whether a leader gives up its cluster for a peer's, as that of a wiped agent without --join does.
// It loses nothing by it, and of two that meet never both do.
func givesWay(self, peer status) bool {
	return !self.Established && (peer.Established || peer.Lineage.Cluster > self.Lineage.Cluster)
}

func (s seats) silence(name string, answered bool) time.Duration {
	if answered {
		delete(s.silentSince, name)
		return 0
	}
	if _, counting := s.silentSince[name]; !counting {
		s.silentSince[name] = time.Now()
	}
	return max(1, time.Since(s.silentSince[name])) * cmp.Or(s.node.config.silenceScale, 1)
}

package consensus

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/errgroup"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/policy"
)

const (
	foundPause = 50 * time.Millisecond
	// pledgeHold is how long a founder keeps its pledges, while its cluster takes in those who gave them.
	pledgeHold = 10 * time.Second
)

var (
	errClusterExists = errors.New("a member already belongs to a cluster")
	errPledged       = errors.New("a member is helping another to found a cluster")
)

// found forms a new cluster if this node is the one to do so. Gossip picks the founder, but views can differ, so
// the founder also asks every live member directly: each must belong to no cluster, and pledges itself to one
// founder at a time.
func (r *replica) found() {
	for r.store.identity().Lineage == (lineage{}) {
		changed := r.node.config.Members.Changed()
		pause := time.Minute
		if members := r.mayFound(); members != nil {
			err := r.foundWith(members)
			if err == nil || errors.Is(err, errClusterExists) {
				return
			}
			r.node.log.Debug("cannot form a cluster yet", "error", err)
			pause = foundPause + rand.N(foundPause)
		}
		if !wait(r.ctx, pause, changed) {
			return
		}
	}
}

// mayFound looks twice. Near peers answer first, and enough of them would found a cluster in each domain.
func (r *replica) mayFound() []cluster.Node {
	view := r.node.config.Members
	if foundingMembers(view.Members(), r.node.name) == nil {
		return nil
	}
	if view.TryAll(r.ctx); r.ctx.Err() != nil {
		return nil
	}
	return foundingMembers(view.Members(), r.node.name)
}

// foundingMembers returns the live members if there are enough and self is the first by name that expects them.
func foundingMembers(members []cluster.Node, self string) []cluster.Node {
	members = slices.DeleteFunc(members, func(node cluster.Node) bool { return node.Status != cluster.Alive })
	founder, expected := "", 0
	for _, node := range members {
		expected = max(expected, node.Expect)
		if !node.NoVote && node.Expect > 0 && (founder == "" || node.Name < founder) {
			founder = node.Name
		}
	}
	if founder != self || len(members) < expected {
		return nil
	}
	return members
}

func (r *replica) foundWith(members []cluster.Node) error {
	if !r.pledged.CompareAndSwap(false, true) {
		return errPledged
	}
	defer r.pledged.Store(false)
	identities, conns := make([]identity, len(members)), make([]net.Conn, len(members))
	defer func() {
		for _, conn := range conns {
			if conn != nil {
				conn.Close()
			}
		}
	}()
	var asking errgroup.Group
	for i, member := range members {
		if identities[i] = r.store.identity(); member.Name != r.node.name {
			asking.Go(func() (err error) {
				conns[i], identities[i], err = r.takePledge(member.Name)
				return err
			})
		}
	}
	err := asking.Wait()
	if slices.ContainsFunc(identities, func(i identity) bool { return i.Lineage != lineage{} }) {
		return errClusterExists
	} else if err != nil {
		return err
	}

	if !r.adopt(lineage{Cluster: rand.Uint64() | 1}) {
		return errors.New("this node joined a cluster meanwhile, or cannot write its log")
	}
	if err := r.raft.BootstrapCluster(r.firstConfiguration(members, identities)).Error(); err != nil {
		r.node.log.Error("cannot form the cluster; restart this agent", "error", err)
		return err
	}
	r.node.log.Info("formed a new cluster", "voters", r.voters())
	r.watch.rouse()
	wait(r.ctx, pledgeHold, nil)
	return nil
}

func (r *replica) takePledge(name string) (net.Conn, identity, error) {
	ctx, cancel := context.WithTimeout(r.ctx, raftTimeout)
	defer cancel()
	conn, err := r.dial(ctx, name)
	if err != nil {
		return nil, identity{}, err
	}
	answer, err := r.exchange(conn, request{Pledge: true})
	if err == nil && !answer.Pledged {
		err = errPledged
	}
	return conn, answer.identity, err
}

func (r *replica) firstConfiguration(members []cluster.Node, identities []identity) raft.Configuration {
	var candidates []policy.VoterCandidate
	for _, node := range members {
		candidates = append(candidates, policy.VoterCandidate{
			Name: node.Name, Domain: node.Domain, NoVote: node.NoVote, Leader: node.Name == r.node.name,
		})
	}
	voters := policy.Voters(candidates)
	var first raft.Configuration
	for _, member := range identities {
		server := raft.Server{ID: raft.ServerID(member.Name), Address: member.address(), Suffrage: raft.Nonvoter}
		if slices.Contains(voters, member.Name) {
			server.Suffrage = raft.Voter
		}
		first.Servers = append(first.Servers, server)
	}
	return first
}

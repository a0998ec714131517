package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/transport"
)

const (
	// electionPatience is how long a leaving node does without a leader before it takes the quorum for lost.
	electionPatience = 3 * time.Second
	transferPatience = time.Second
	probePatience    = 250 * time.Millisecond
	drainPoll        = 20 * time.Millisecond
)

// Leave hands this node's tasks, copies and leadership to the others, as far as that can be done before ctx ends.
// The node stays a member and a voter, so that a restart is quick. Close must follow.
func (a *Agent) Leave(ctx context.Context) {
	a.leaving.Store(true)
	log := a.config.Logger
	log.Info("draining before exit")
	if err := a.drain(ctx); err == nil {
		log.Info("drained")
	} else if a.holdsWork() {
		log.Warn("exiting with work still here; its jobs go on from their last epoch when they can", "because", err)
	}
	if !a.hasHeir() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), transferPatience)
	defer cancel()
	if err := a.log.TransferLeadership(ctx); err != nil {
		log.Info("no other voter took the leadership", "error", err)
	}
}

func (a *Agent) drain(ctx context.Context) error {
	self := a.Self()
	toLeader := func(ctx context.Context) (net.Conn, error) { return a.dial(ctx, a.log.Leader(), transport.API) }
	leader := client.Over(toLeader, a.mesh.Keys().InUse().Token(transport.Admin, 0), client.Patience{})
	// ask repeats the request to drain until the leader's state shows it, so a change of leader loses nothing.
	ask := func() (client.Drain, error) {
		ctx, cancel := context.WithTimeout(ctx, electionPatience)
		defer cancel()
		status, err := leader.DrainStatus(ctx, self.Name)
		if err == nil && !status.Drained {
			err = leader.Drain(ctx, self.Name, self.Boot)
		}
		return status, err
	}
	for answered := time.Now(); ; {
		if !a.hasHeir() {
			return errors.New("no other node takes work")
		}
		status, err := ask()
		if err == nil && status.Drained && len(status.Remaining) == 0 {
			if len(status.Stuck) > 0 {
				return errors.New(strings.Join(status.Stuck, "; "))
			}
			return nil
		}
		if err == nil {
			answered = time.Now()
		} else if time.Since(answered) >= electionPatience || !a.holdsWork() || a.quorumExited(ctx) {
			return fmt.Errorf("no leader answers: %w", err)
		}
		select {
		case <-time.After(drainPoll):
		case <-ctx.Done():
			return fmt.Errorf("--drain-timeout has passed, with this left: %s", strings.Join(status.Remaining, ", "))
		}
	}
}

// hasHeir reports whether any other node could take this one's work. Once agents that were told to exit together
// have each asked to be drained, none has.
func (a *Agent) hasHeir() bool {
	state := a.log.State()
	return slices.ContainsFunc(a.members.Members(), func(m cluster.Node) bool {
		return m.Status == cluster.Alive && m.Name != a.config.Name && !state.IsDrained(m.Name, m.Boot)
	})
}

// quorumExited reports whether so many voters are gone that no election is worth waiting for.
// A refused connection shows that seconds before gossip does.
func (a *Agent) quorumExited(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, probePatience)
	defer cancel()
	voters := a.log.Voters()
	var gone atomic.Int32
	var probes sync.WaitGroup
	for _, voter := range voters {
		probes.Go(func() {
			member, _ := a.members.Member(voter)
			if conn, err := a.dial(ctx, voter, transport.API); err == nil {
				conn.Close()
			} else if member.Status != cluster.Alive || errors.Is(err, syscall.ECONNREFUSED) {
				gone.Add(1)
			}
		})
	}
	probes.Wait()
	return 2*int(gone.Load()) >= len(voters)
}

// holdsWork reports whether any job has tasks or copies here, as far as this node knows.
func (a *Agent) holdsWork() bool {
	for _, job := range a.log.State().Jobs {
		if slices.Contains(job.Nodes(), a.config.Name) {
			return true
		}
	}
	return false
}

// closeMembership tells the peers if this node is leaving on purpose. That takes a few rounds of gossip, which are
// not waited out if nobody stays to hear them.
func (a *Agent) closeMembership() {
	patience := 300 * time.Millisecond
	if a.leaving.Load() && a.hasHeir() {
		patience = 1500 * time.Millisecond
	}
	if a.leaving.Load() {
		a.members.PlanExit()
	}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		if a.leaving.Load() {
			_ = a.members.Leave() // at worst, peers see this node fail
		}
		a.members.Close()
	}()
	select {
	case <-closed:
	case <-time.After(patience):
	}
}

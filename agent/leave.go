package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/transport"
)

const (
	// electionPatience is how long a leaving node does without a leader before it takes the quorum for lost.
	electionPatience = 3 * time.Second
	transferPatience = time.Second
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
	if a.hopeless() != nil {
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
	leader := client.Over(toLeader, a.config.Key.Token(transport.Admin, 0), client.Patience{})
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
		if err := a.hopeless(); err != nil {
			return err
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
		} else if time.Since(answered) >= electionPatience || !a.holdsWork() {
			return fmt.Errorf("no leader answers: %w", err)
		}
		select {
		case <-time.After(drainPoll):
		case <-ctx.Done():
			return fmt.Errorf("--drain-timeout has passed, with this left: %s", strings.Join(status.Remaining, ", "))
		}
	}
}

// hopeless says why nothing can move off this node, if that is plain without a leader.
// It is what lets all agents exit promptly when they are told to together.
func (a *Agent) hopeless() error {
	state, voters := a.log.State(), a.log.Voters()
	heirs, gone := 0, 0
	for _, member := range a.members.Members() {
		switch {
		case member.Status != cluster.Alive && slices.Contains(voters, member.Name):
			gone++
		case member.Status == cluster.Alive && member.Name != a.config.Name && !state.IsDrained(member.Name, member.Boot):
			heirs++
		}
	}
	switch {
	case heirs == 0:
		return errors.New("no other node takes work")
	case gone > 0 && 2*gone >= len(voters):
		return errors.New("too few voters are left for a quorum")
	}
	return nil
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

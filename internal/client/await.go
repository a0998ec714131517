package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Note is told how a wait is going, in a line for people.
type Note func(text string)

// restartPatience is how long a wait outlasts the agents that it asks, once one has answered.
const restartPatience = time.Minute

// poll calls check until it is done or fails. Nothing is held open between calls and only a leader's word counts,
// so a change of leader, however long it takes, costs only time.
func (c *Client) poll(ctx context.Context, note Note, check func(*Client) (done bool, err error)) error {
	once := *c
	once.Patience = Patience{}
	deadline := time.Now().Add(c.Patience.Unreachable)
	for pace := (pacer{}); ; {
		done, err := check(&once)
		switch {
		case errors.Is(err, ErrUnreachable):
			if time.Now().After(deadline) {
				return err
			}
			note("waiting for an agent to answer")
		case HasStatus(err, http.StatusServiceUnavailable):
			note("waiting for a leader")
			deadline = time.Now().Add(restartPatience)
		case done || err != nil:
			return err
		default:
			deadline = time.Now().Add(restartPatience)
		}
		if err := pace.wait(ctx); err != nil {
			return err
		}
	}
}

func (c *Client) currentStatus(ctx context.Context, name string) (Status, error) {
	return get[Status](ctx, c, jobPath(name)+"?current=true")
}

func (c *Client) awaitStatus(ctx context.Context, name string, note Note, done func(Job) bool) (s Status, err error) {
	err = c.poll(ctx, note, func(c *Client) (bool, error) {
		if s, err = c.currentStatus(ctx, name); err != nil {
			return false, err
		}
		note(fmt.Sprintf("%s is at epoch %d, %s", name, s.Epoch, s.Summary()))
		return done(s.Job), nil
	})
	return s, err
}

// AwaitEnd returns once a job has finished, failed, been stopped, or been paused by a problem.
// It waits through a pause that a user asked for.
func (c *Client) AwaitEnd(ctx context.Context, name string, note Note) (Status, error) {
	return c.awaitStatus(ctx, name, note, func(j Job) bool {
		ended := j.State == Failed || j.State == Stopped || j.State == Paused && j.Cause != ""
		return j.State == Finished || ended && j.Goal == j.State
	})
}

// AwaitGoal returns once a job has reached the goal that it was given, or has finished, or has come by another goal.
// A job that is to run has reached its goal even if it must wait for nodes.
func (c *Client) AwaitGoal(ctx context.Context, name, goal string, note Note) (Status, error) {
	return c.awaitStatus(ctx, name, note, func(j Job) bool {
		return j.State == goal || j.State == Finished || j.Goal != goal || goal == Running && j.State == Waiting
	})
}

// AwaitMove returns the event that completes a move. It is an error if the move is undone.
func (c *Client) AwaitMove(ctx context.Context, name string, t Ticket, note Note) (Event, error) {
	return c.awaitEvent(ctx, name, t, note, "moved", "move-undone", func(s Status) bool {
		if s.Move == nil || s.Move.ID != t.ID {
			return false
		}
		text := s.Move.Summary()
		if s.Cause != "" {
			text += "; the job waits: " + s.Cause
		}
		note(text)
		return true
	})
}

// AwaitSavepoint returns the event that completes a savepoint. It is an error if it could not be written.
func (c *Client) AwaitSavepoint(ctx context.Context, name string, t Ticket, note Note) (Event, error) {
	return c.awaitEvent(ctx, name, t, note, "savepoint", "savepoint-failed", func(s Status) bool {
		note("writing the savepoint")
		return s.Savepoint == t.ID
	})
}

func (c *Client) awaitEvent(ctx context.Context, name string, t Ticket, note Note, success, failure string,
	underWay func(Status) bool,
) (outcome Event, err error) {
	err = c.poll(ctx, note, func(c *Client) (bool, error) {
		if s, err := c.currentStatus(ctx, name); err != nil || underWay(s) {
			return false, err
		}
		events, err := get[[]Event](ctx, c, eventsPath(name, t.After)+"&current=true")
		if err != nil {
			return false, err
		}
		for _, outcome = range events {
			switch {
			case outcome.Kind == "deleted":
				return true, fmt.Errorf("%s was deleted meanwhile", name)
			case outcome.Subject == t.ID && outcome.Kind == failure:
				return true, errors.New(outcome.Text)
			case outcome.Subject == t.ID && outcome.Kind == success:
				return true, nil
			}
		}
		return true, fmt.Errorf("it is over, but the event log no longer says how it ended; see `thalweg status %s`", name)
	})
	return outcome, err
}

// AwaitDrain returns once all that can leave a node has left.
func (c *Client) AwaitDrain(ctx context.Context, node string, note Note) (d Drain, err error) {
	err = c.poll(ctx, note, func(c *Client) (bool, error) {
		if d, err = c.DrainStatus(ctx, node); err != nil {
			return false, err
		}
		if !d.Drained {
			return true, fmt.Errorf("%s was undrained meanwhile", node)
		}
		note(fmt.Sprintf("still on %s: %s", node, strings.Join(d.Remaining, ", ")))
		return len(d.Remaining) == 0, nil
	})
	return d, err
}

// AwaitNodes returns once a leader counts at least n nodes as up.
func (c *Client) AwaitNodes(ctx context.Context, n int, note Note) error {
	return c.poll(ctx, note, func(c *Client) (bool, error) {
		nodes, err := get[[]Node](ctx, c, "/nodes?current=true")
		up := slices.DeleteFunc(nodes, func(node Node) bool { return !node.Up() })
		note(fmt.Sprintf("%d of %d nodes are up", len(up), n))
		return len(up) >= n, err
	})
}

package client

import (
	"context"
	"errors"
	"net/http"
)

// Sweep is a replay or a purge of a job's rejects that has begun. The event that ends it is of kind rejects or
// rejects-undone.
type Sweep struct {
	Ticket
	Rejects int64          `json:"rejects" doc:"How many it covers, of those kept when it was asked for."`
	Left    []Unreplayable `json:"left" doc:"Those that the job, as it is now, cannot replay. They stay."`
}

// Unreplayable counts the rejects of a vertex that cannot be replayed for one reason.
type Unreplayable struct {
	Vertex  string `json:"vertex"`
	Why     string `json:"why"`
	Rejects int64  `json:"rejects"`
}

// ReplayRejects begins to feed a job's kept rejects to their vertices again.
func (c *Client) ReplayRejects(ctx context.Context, name string) (Sweep, error) {
	return post[Sweep](ctx, c, jobPath(name)+"/rejects/replay", nil)
}

// PurgeRejects begins to delete a job's kept rejects.
func (c *Client) PurgeRejects(ctx context.Context, name string) (s Sweep, err error) {
	err = c.call(ctx, http.MethodDelete, jobPath(name)+"/rejects", nil, &s)
	return s, err
}

// AwaitSweep returns the job's status once a replay or a purge has committed; it is an error if it is called off.
// With orRest it also returns, with done unset, if the job is at rest, where a replay waits for it to run again.
func (c *Client) AwaitSweep(ctx context.Context, name string, t Ticket, orRest bool, note Note) (s Status, done bool, err error) {
	err = c.poll(ctx, note, func(c *Client) (bool, error) {
		before, err := c.currentStatus(ctx, name)
		if err != nil {
			return false, err
		}
		note(name + " is " + before.Summary())
		events, err := get[[]Event](ctx, c, eventsPath(name, min(t.After, t.ID))+"&current=true")
		for _, e := range events {
			if e.Subject == t.ID && e.Kind == "rejects-undone" {
				return true, errors.New(e.Text)
			}
			done = done || e.Subject == t.ID && e.Kind == "rejects"
		}
		if s = before; done {
			s, err = c.currentStatus(ctx, name)
		}
		return err == nil && (done || orRest && s.State == s.Goal && s.State != Running), err
	})
	return s, done, err
}

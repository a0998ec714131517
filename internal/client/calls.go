package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"

	"github.com/thalweg-io/thalweg/policy"
)

func jobPath(name string) string  { return "/jobs/" + url.PathEscape(name) }
func nodePath(name string) string { return "/nodes/" + url.PathEscape(name) }

func vertexPath(name, vertex string) string {
	return jobPath(name) + "/vertices/" + url.PathEscape(vertex)
}

func eventsPath(name string, after uint64) string {
	return fmt.Sprintf("/events?job=%s&after=%d", url.QueryEscape(name), after)
}

func get[T any](ctx context.Context, c *Client, path string) (out T, err error) {
	err = c.call(ctx, http.MethodGet, path, nil, &out)
	return out, err
}

func post[T any](ctx context.Context, c *Client, path string, in any) (out T, err error) {
	err = c.call(ctx, http.MethodPost, path, in, &out)
	return out, err
}

// Nodes lists the agents.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) { return get[[]Node](ctx, c, "/nodes") }

// Jobs lists the jobs.
func (c *Client) Jobs(ctx context.Context) ([]Job, error) { return get[[]Job](ctx, c, "/jobs") }

// Status describes a job.
func (c *Client) Status(ctx context.Context, name string) (Status, error) {
	return get[Status](ctx, c, jobPath(name))
}

// Events lists the events past an index: of one job or, if name is empty, all.
func (c *Client) Events(ctx context.Context, name string, after uint64) ([]Event, error) {
	return get[[]Event](ctx, c, eventsPath(name, after))
}

// Rejects lists a job's rejects that no vertex consumed.
func (c *Client) Rejects(ctx context.Context, name string) ([]Reject, error) {
	return get[[]Reject](ctx, c, jobPath(name)+"/rejects")
}

// Submit creates a job, or begins to update it.
func (c *Client) Submit(ctx context.Context, s Submission) (Receipt, error) {
	s.Key = cmp.Or(s.Key, rand.Text()) // the call is repeated if its answer is lost
	return post[Receipt](ctx, c, "/jobs", s)
}

// Plan says where each policy would put a job now.
func (c *Client) Plan(ctx context.Context, p Planning) ([]policy.Report, error) {
	return post[[]policy.Report](ctx, c, "/plans", p)
}

// GoalActions names the action that gives a job each goal.
var GoalActions = map[string]string{Running: "resume", Paused: "pause", Stopped: "stop"}

// SetGoal has a job head for Running, Paused or Stopped.
func (c *Client) SetGoal(ctx context.Context, name, goal string) error {
	return c.call(ctx, http.MethodPost, jobPath(name)+"/"+GoalActions[goal], nil, nil)
}

// Delete removes a job and its state.
func (c *Client) Delete(ctx context.Context, name string) error {
	return c.call(ctx, http.MethodDelete, jobPath(name), nil, nil)
}

// Migrate begins to move tasks.
func (c *Client) Migrate(ctx context.Context, name, vertex string, m Migration) (Ticket, error) {
	return post[Ticket](ctx, c, vertexPath(name, vertex)+"/migrate", m)
}

// Scale begins to change a vertex's number of tasks.
func (c *Client) Scale(ctx context.Context, name, vertex string, tasks int) (Ticket, error) {
	return post[Ticket](ctx, c, vertexPath(name, vertex)+"/scale", Scaling{tasks})
}

// Rebalance begins to move hot shards between a vertex's tasks.
func (c *Client) Rebalance(ctx context.Context, name, vertex string) (Ticket, error) {
	return post[Ticket](ctx, c, vertexPath(name, vertex)+"/rebalance", nil)
}

// Release ends the hold of Migrate or Scale on a vertex.
func (c *Client) Release(ctx context.Context, name, vertex string) error {
	return c.call(ctx, http.MethodPost, vertexPath(name, vertex)+"/release", nil, nil)
}

// Savepoint begins to write a savepoint.
func (c *Client) Savepoint(ctx context.Context, name, to string) (Ticket, error) {
	return post[Ticket](ctx, c, jobPath(name)+"/savepoints", Savepoint{to})
}

// Drain begins to empty a node, and keeps it empty for as long as it has that boot id or, if 0, until Undrain.
func (c *Client) Drain(ctx context.Context, node string, boot uint64) error {
	return c.call(ctx, http.MethodPut, fmt.Sprintf("%s/drain?boot=%d", nodePath(node), boot), nil, nil)
}

// DrainStatus says what a node still holds.
func (c *Client) DrainStatus(ctx context.Context, node string) (Drain, error) {
	return get[Drain](ctx, c, nodePath(node)+"/drain")
}

// Undrain lets a node take work again.
func (c *Client) Undrain(ctx context.Context, node string) error {
	return c.call(ctx, http.MethodDelete, nodePath(node)+"/drain", nil, nil)
}

// Forget removes a node that is gone.
func (c *Client) Forget(ctx context.Context, node string) error {
	return c.call(ctx, http.MethodDelete, nodePath(node), nil, nil)
}

// Explain asks why a job does as it does.
func (c *Client) Explain(ctx context.Context, name string) (Explanation, error) {
	return get[Explanation](ctx, c, jobPath(name)+"/explain")
}

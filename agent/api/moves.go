package api

import (
	"context"

	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/policy"
)

// OfVertex is the input of the operations on one vertex.
type OfVertex struct {
	OfJob
	Vertex string `path:"vertex"`
}

type migrateInput struct {
	OfVertex
	Body client.Migration
}

type scaleInput struct {
	OfVertex
	Body client.Scaling
}

type savepointInput struct {
	OfJob
	Body client.Savepoint
}

type ticket = body[client.Ticket]

func (a *API) declareMoves() {
	const vertex = "POST /jobs/{name}/vertices/{vertex}/"
	leader := a.config.Leader
	declare(a, admin, "migrate", vertex+"migrate", "Begin to move tasks to a node",
		func(ctx context.Context, in *migrateInput) (*ticket, error) {
			task := policy.AllTasks
			if in.Body.Task != nil {
				task = *in.Body.Task
			}
			return a.begin(in.OfJob, func() (uint64, error) { return leader.Migrate(ctx, in.Name, in.Vertex, task, in.Body.To) })
		})
	declare(a, admin, "scale", vertex+"scale", "Begin to change the number of tasks",
		func(ctx context.Context, in *scaleInput) (*ticket, error) {
			return a.begin(in.OfJob, func() (uint64, error) { return leader.Scale(ctx, in.Name, in.Vertex, in.Body.Tasks) })
		})
	declare(a, admin, "rebalance", vertex+"rebalance", "Begin to move hot shards between tasks",
		func(ctx context.Context, in *OfVertex) (*ticket, error) {
			return a.begin(in.OfJob, func() (uint64, error) { return leader.Rebalance(ctx, in.Name, in.Vertex) })
		})
	declare(a, admin, "release", vertex+"release", "End the hold of a migrate or a scale",
		func(ctx context.Context, in *OfVertex) (*struct{}, error) {
			return nil, in.blame(leader.Release(ctx, in.Name, in.Vertex))
		})
	declare(a, admin, "savepoint", "POST /jobs/{name}/savepoints", "Begin to write a savepoint",
		func(ctx context.Context, in *savepointInput) (*ticket, error) {
			return a.begin(in.OfJob, func() (uint64, error) { return leader.Savepoint(ctx, in.Name, in.Body.URL) })
		})
}

// begin starts something that ends with an event. The ticket holds the log's index from before, because an earlier
// job of the same name may have used the same id.
func (a *API) begin(of OfJob, start func() (uint64, error)) (*ticket, error) {
	after := a.config.Log.State().Index
	id, err := start()
	return &ticket{client.Ticket{ID: id, After: after}}, of.blame(err)
}

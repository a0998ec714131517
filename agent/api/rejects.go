package api

import (
	"context"
	"slices"

	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/cluster"
)

func (a *API) declareRejects() {
	declare(a, admin, "list-rejects", "GET /jobs/{name}/rejects", "List the rejects that no vertex consumed", a.rejects)
	declare(a, admin, "replay-rejects", "POST /jobs/{name}/rejects/replay",
		"Begin to feed the kept rejects to their vertices again", a.replay)
	declare(a, admin, "purge-rejects", "DELETE /jobs/{name}/rejects", "Begin to delete the kept rejects",
		func(ctx context.Context, in *OfJob) (*body[client.Sweep], error) {
			sweep := client.Sweep{Left: []client.Unreplayable{}}
			if record := a.config.Log.State().Jobs[in.Name]; record != nil {
				sweep.Rejects = record.Rejected
			}
			return a.sweep(ctx, in, cluster.Purge, sweep)
		})
}

func (a *API) rejects(ctx context.Context, in *OfJob) (*body[[]client.Reject], error) {
	kept, err := a.config.Leader.Rejects(ctx, in.Name)
	rejects := make([]client.Reject, len(kept))
	for i, reject := range kept {
		rejects[i] = client.Reject(reject)
	}
	return &body[[]client.Reject]{rejects}, in.blame(err)
}

func (a *API) replay(ctx context.Context, in *OfJob) (*body[client.Sweep], error) {
	kept, err := a.config.Leader.Rejects(ctx, in.Name)
	if err != nil {
		return nil, in.blame(err)
	}
	sweep := client.Sweep{Left: []client.Unreplayable{}}
	for _, reject := range kept {
		at := slices.IndexFunc(sweep.Left, func(u client.Unreplayable) bool {
			return u.Vertex == reject.Vertex && u.Why == reject.Unreplayable
		})
		switch {
		case reject.Unreplayable == "":
			sweep.Rejects++
		case at < 0:
			sweep.Left = append(sweep.Left, client.Unreplayable{Vertex: reject.Vertex, Why: reject.Unreplayable, Rejects: 1})
		default:
			sweep.Left[at].Rejects++
		}
	}
	return a.sweep(ctx, in, cluster.Replay, sweep)
}

func (a *API) sweep(ctx context.Context, in *OfJob, kind cluster.BarrierKind, s client.Sweep) (*body[client.Sweep], error) {
	var err error
	s.After = a.config.Log.State().Index
	s.ID, err = a.config.Leader.Sweep(ctx, in.Name, kind)
	return &body[client.Sweep]{s}, in.blame(err)
}

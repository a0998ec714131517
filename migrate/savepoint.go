package migrate

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/compile"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/state/savepoint"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// followExport begins the savepoint that the record asks this node for.
func (p *part) followExport() {
	j := p.member.Job
	export := j.Export
	if export == nil || export.Node != p.node.Name || export.Boot != p.node.Boot || export.ID == p.exporting {
		return
	}
	p.exporting = export.ID
	p.busy.Go(func() {
		outcome := &protocol.Outcome{ID: export.ID}
		if err := p.export(j, outcome); err != nil {
			outcome.Error = err.Error()
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.exported = outcome
		p.duties.Ring()
	})
}

// A savepoint holds up folding and moves, so it is given up if one shard takes this long.
const exportPatience = 2 * time.Minute

func (p *part) export(j *protocol.Job, outcome *protocol.Outcome) error {
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	stalled := time.AfterFunc(exportPatience, cancel)
	defer stalled.Stop()
	p.cancelWhen(ctx, cancel, func(j *protocol.Job) bool { return j.Export == nil || j.Export.ID != outcome.ID })
	root, err := savepoint.Open(j.Export.URL, p.node.Host.Files)
	if err != nil {
		return err
	}
	place := root
	if j.Export.Scheduled {
		place = root.Scheduled(j.Name, j.Export.Began)
	}
	outcome.URL = place.URL()
	if err := place.Vacant(ctx); err != nil {
		return err
	}
	written, err := job.Decode(j.Run.Program.Spec)
	if err != nil {
		return err
	}
	manifest := savepoint.Manifest{Job: j.Name, Spec: compile.Redacted(written).Encode(), Started: j.Started, Time: j.Export.Began}
	for i, layout := range j.Run.Placement {
		demand := j.Run.Program.Demands[i]
		for index := range layout.Owners {
			id := cluster.ShardID{State: layout.State, Index: uint16(index)}
			shard, err := Load(ctx, p.node.Dial, p.view().Job, id, j.Export.Point)
			if err != nil {
				return fmt.Errorf("shard %d of %s: %w", index, demand.Name, err)
			}
			stalled.Reset(exportPatience)
			base := shard.Fold(id).Data
			outcome.Bytes += int64(len(base))
			if err := place.WriteShard(ctx, demand.Name, index, base); err != nil {
				return err
			}
		}
		if len(layout.Owners) > 0 {
			manifest.Vertices = append(manifest.Vertices, savepoint.Vertex{
				Name: demand.Name, Signature: demand.Signature, Values: demand.Values, Shards: len(layout.Owners),
				Homes: layout.Homes,
			})
		}
	}
	if err := place.Finish(ctx, manifest); err != nil {
		return err
	}
	if j.Export.Scheduled {
		if err := root.PruneUpTo(ctx, j.Name, j.Export.Began, j.Run.Program.Savepoints.Keep); err != nil {
			slog.Warn("cannot delete old savepoints", "job", j.Name, "cause", err)
		}
	}
	return nil
}

// restore gives a shard that has never committed its first state: its savepoint's, or none.
func (p *part) restore(ctx context.Context, from *protocol.Restore, id cluster.ShardID, into *replica) error {
	into.shard = state.NewShard()
	if from == nil || from.Vertices[id.State] == "" {
		return nil
	}
	place, err := savepoint.Open(from.URL, p.node.Host.Files)
	if err != nil {
		return err
	}
	base, err := place.ReadShard(ctx, from.Vertices[id.State], int(id.Index))
	if err != nil {
		return err
	}
	shard, err := state.Import(base)
	if err == nil {
		into.shard = shard
	}
	return err
}

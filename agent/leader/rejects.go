package leader

import (
	"context"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/compile"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/migrate"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// Rejects reads a job's committed rejects from one of their copies.
func (l *Leader) Rejects(ctx context.Context, name string) ([]engine.Reject, error) {
	record := l.Log.State().Jobs[name]
	if record == nil {
		return nil, protocol.ErrNoJob
	}
	if record.Rejected == 0 {
		return []engine.Reject{}, nil
	}
	spec, err := job.Decode(record.Run.Program.Spec)
	if err != nil {
		return nil, err
	}
	graph, err := compile.Compile(spec, l.Setting)
	if err != nil {
		return nil, err
	}
	shard, err := migrate.LoadRejects(ctx, l.Dial, record)
	if err != nil {
		return nil, err
	}
	return engine.StoredRejects(shard, graph), nil
}

// Sweep asks for a replay or a purge of a job's kept rejects, and returns its id: 0 if there are none.
func (l *Leader) Sweep(ctx context.Context, name string, kind cluster.BarrierKind) (id uint64, err error) {
	_, err = l.consult(ctx, name, func(_ *protocol.Leader, v protocol.View) (*protocol.Command, error) {
		command, err := v.Sweep(kind)
		if command != nil {
			id = command.Sweep.ID
		} else if v.Job.Sweep != nil {
			id = v.Job.Sweep.ID
		}
		return command, err
	})
	return id, err
}

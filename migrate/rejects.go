package migrate

import (
	"context"
	"log/slog"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// LoadRejects reads the shard with a job's committed rejects from one of its copies.
func LoadRejects(ctx context.Context, dial Dialer, j *protocol.Job) (*state.Shard, error) {
	if len(j.Held.Of(j.RejectsShard())) == 0 {
		return state.NewShard(), nil
	}
	return Load(ctx, dial, j, j.RejectsShard(), j.Committed)
}

// keptRejects reads the rejects as of the commit before a barrier, which may have overtaken the record.
// It keeps trying: if the copies are really lost, the leader ends the run.
func (p *part) keptRejects(ctx context.Context, barrier cluster.Point) (*state.Shard, error) {
	for {
		p.mu.Lock()
		err := p.changed.until(ctx, &p.mu, func() bool {
			return p.member.Job.Barrier != nil && p.member.Job.Barrier.Point == barrier
		})
		j := p.member.Job
		p.mu.Unlock()
		if err != nil {
			return nil, err
		}
		shard, err := LoadRejects(ctx, p.node.Dial, j)
		if err == nil {
			return shard, nil
		}
		slog.Debug("cannot read the rejects to replay", "job", j.Name, "cause", err)
		pause(ctx, 200*time.Millisecond)
	}
}

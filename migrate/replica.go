package migrate

import (
	"context"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// replica is a shard in this node's memory: lent to a task, or standing by. It is the same object either way,
// so a standby takes over, and an old owner stands by, without copying anything.
type replica struct {
	// Whoever sets taken has the shard to itself, and may use it without the part's lock.
	taken, lent bool
	shard       *state.Shard
	// points and memory describe the shard as it was last put back.
	points []cluster.Point
	memory int64
}

func (p *part) replica(id cluster.ShardID) *replica {
	if p.replicas[id] == nil {
		p.replicas[id] = &replica{shard: state.NewShard(), points: []cluster.Point{{}}}
	}
	return p.replicas[id]
}

func (p *part) inMemory(id cluster.ShardID, point cluster.Point) bool {
	r := p.replicas[id]
	return r != nil && slices.Contains(r.points, point)
}

// use runs work on a replica that is not taken, with the lock released meanwhile.
func (p *part) use(r *replica, work func()) {
	r.taken = true
	p.mu.Unlock()
	work()
	size := r.shard.Size()
	p.mu.Lock()
	r.taken, r.points, r.memory = false, r.shard.Points(), int64(size.Memory)
	p.changed.signal()
}

// bring takes a shard to a point, by undoing or else from the disk.
func (p *part) bring(shard *state.Shard, id cluster.ShardID, point cluster.Point) error {
	if shard.Rewind(point) {
		return nil
	}
	have := slices.DeleteFunc(shard.Points(), func(p cluster.Point) bool { return p == cluster.Point{} })
	err := p.store.Read(id, point, have, func(c state.Chunk) error {
		// Every chunk but the last has a successor, so it is committed.
		shard.Commit(c.Parent)
		shard.Tidy()
		return shard.Apply(c)
	})
	if err != nil {
		// The store has forgotten what was damaged; the leader must hear of it, and another copy must replace it.
		p.lacks.Ring()
		p.duties.Ring()
	}
	return err
}

// Borrow waits until the node has a shard at the point that the run starts from.
func (r *run) Borrow(ctx context.Context, id cluster.ShardID) (*state.Shard, error) {
	p := r.part
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		var how protocol.Beginning
		var point cluster.Point
		if err := p.changed.until(ctx, &p.mu, func() bool {
			how, point = p.member.Begin(r.generation, id, p.switched)
			return how != protocol.NotYet && !p.replica(id).taken &&
				(how == protocol.Unborn || p.inMemory(id, point) || p.store.Holds(id, point))
		}); err != nil {
			return nil, err
		}
		var err error
		replica, restore := p.replica(id), p.member.Job.Restore
		p.use(replica, func() {
			if how == protocol.Unborn {
				err = p.restore(ctx, restore, id, replica)
			} else {
				err = p.bring(replica.shard, id, point)
			}
		})
		if err == nil {
			replica.taken, replica.lent = true, true
			if r.arrivals.Has(id) {
				r.received += replica.memory
			}
			return replica.shard, nil
		}
		if how == protocol.Unborn || p.store.Holds(id, point) {
			return nil, err
		}
	}
}

// Return makes a task's shard a standby again.
func (r *run) Return(id cluster.ShardID, intact bool) {
	p := r.part
	p.mu.Lock()
	defer p.mu.Unlock()
	replica := p.replica(id)
	if !intact {
		replica.shard = state.NewShard()
	}
	replica.taken, replica.lent, replica.points = false, false, replica.shard.Points()
	p.changed.signal()
	p.standbys.Ring()
}

// applyToStandby takes a standby forward by a delta that has just arrived, without waiting for the disk.
// One that is behind skips it, and catches up from the disk.
func (p *part) applyToStandby(c state.Chunk) {
	if !p.member.StandsBy(c.Shard) {
		return
	}
	ready := func() bool { r := p.replica(c.Shard); return !r.taken || r.lent }
	if p.changed.until(p.ctx, &p.mu, ready) != nil {
		return
	}
	if r := p.replica(c.Shard); !r.lent && c.Point.After(r.points[0]) {
		p.use(r, func() { _ = r.shard.Apply(c) })
	}
}

// keepStandbys loads the standbys that are behind the disk, tidies them, and lets go of those no longer wanted.
func (p *part) keepStandbys() {
	for more := true; more; more = p.standbys.Wait(p.ctx, forever) {
		freed := p.dropStandbys()
		for id := range p.view().Job.Want.All {
			began := time.Now()
			p.refreshStandby(id)
			// Resting as long as it worked leaves half of a core to live traffic.
			if took := time.Since(began); took > time.Millisecond && !pause(p.ctx, min(took, 50*time.Millisecond)) {
				return
			}
		}
		if freed > 64<<20 && p.view().Job.Phase.AtRest() {
			debug.FreeOSMemory()
		}
	}
}

func (p *part) dropStandbys() (freed int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.replicas, func(id cluster.ShardID, r *replica) bool {
		// A move's tasks may be about to borrow a shard that the record does not want here yet.
		drop := !r.taken && !p.member.StandsBy(id) && p.member.Job.Move == nil
		if drop {
			freed += int64(r.shard.Size().Memory)
		}
		return drop
	})
	return freed
}

func (p *part) refreshStandby(id cluster.ShardID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	j := p.member.Job
	if !p.member.StandsBy(id) || p.replica(id).taken {
		return
	}
	r, target := p.replica(id), j.Committed
	if j.Barrier != nil && p.store.Holds(id, j.Barrier.Point) {
		target = j.Barrier.Point
	}
	behind := target.After(r.points[0]) && p.store.Holds(id, target)
	// No tidying while a move's tuples may be waiting for the shard.
	if !behind && (r.points[0] != j.Committed || r.points[len(r.points)-1] == j.Committed || j.Move != nil) {
		return
	}
	p.use(r, func() {
		if behind {
			if err := p.bring(r.shard, id, target); err != nil {
				slog.Warn("cannot load a standby", "job", j.Name, "cause", err)
			}
		}
		r.shard.Commit(j.Committed)
		r.shard.Tidy()
	})
	if behind {
		p.duties.Ring()
	}
}

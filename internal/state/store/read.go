package store

import (
	"errors"
	"fmt"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/state"
)

// Read yields the chain that leads to p, in order, starting after the newest of its points that is in have,
// or else with its base. The chunks are the caller's to keep. A chunk that cannot be read is forgotten, and gives
// ErrDamaged. A fold does not disturb a Read that has begun.
func (s *Store) Read(id cluster.ShardID, p cluster.Point, have []cluster.Point, yield func(state.Chunk) error) error {
	chain, err := s.pinChain(id, p, have)
	if err != nil {
		return fmt.Errorf("read shard %d of state %d at %v: %w", id.Index, id.State, p, err)
	}
	defer func() {
		for _, r := range chain {
			r.segment.unpin()
		}
	}()
	for _, r := range chain {
		c, err := s.read(r)
		if err != nil {
			return err
		}
		if err := yield(c); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) pinChain(id cluster.ShardID, p cluster.Point, have []cluster.Point) ([]*record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Load() {
		return nil, ErrClosed
	}
	if !s.shards[id].holds(p) {
		return nil, ErrNotHeld
	}
	chain := s.shards[id].chain(p, have)
	for _, r := range chain {
		r.segment.pin()
	}
	return chain, nil
}

func (s *Store) read(r *record) (state.Chunk, error) {
	c, err := r.read()
	if err != nil {
		s.forget(r.shard, err, func(other *record) bool { return other == r })
	}
	return c, err
}

func (s *Store) forget(id cluster.ShardID, cause error, damaged func(*record) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteDamage(cause)
	if h := s.shards[id]; h != nil {
		h.drop(damaged)
	}
}

// Load returns a shard at p, committed and tidy.
func (s *Store) Load(id cluster.ShardID, p cluster.Point) (*state.Shard, error) {
	shard := state.NewShard()
	err := s.Read(id, p, nil, func(c state.Chunk) error {
		err := shard.Apply(c)
		if errors.Is(err, state.ErrBadDelta) {
			err = fmt.Errorf("%w: shard %d of state %d at %v: %w", ErrDamaged, id.Index, id.State, c.Point, err)
			s.forget(id, err, func(r *record) bool { return r.point == c.Point })
		}
		// Tidying on the way keeps memory near the shard's size, however long the chain.
		shard.Commit(c.Point)
		shard.Tidy()
		return err
	})
	if err != nil {
		return nil, err
	}
	return shard, nil
}

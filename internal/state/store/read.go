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
	return s.walk(id, p, have, func(r *record) error {
		c, err := s.read(r, nil)
		if err != nil {
			return err
		}
		return yield(c)
	})
}

func (s *Store) walk(id cluster.ShardID, p cluster.Point, have []cluster.Point, visit func(*record) error) error {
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
		if err := visit(r); err != nil {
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

func (s *Store) read(r *record, spare []byte) (state.Chunk, error) {
	c, err := r.read(spare)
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

// loader folds chains, and keeps its memory from one to the next.
type loader struct {
	state.Folder
	chunk []byte
}

// load returns the chain that leads to p, which is not zero, as one base. Its data is good until the next load.
func (l *loader) load(s *Store, id cluster.ShardID, p cluster.Point) (state.Chunk, error) {
	err := s.walk(id, p, nil, func(r *record) error {
		c, err := s.read(r, l.chunk)
		if err != nil {
			return err
		}
		l.chunk = c.Data
		if err = l.Add(c); errors.Is(err, state.ErrBadDelta) {
			err = fmt.Errorf("%w: shard %d of state %d at %v: %w", ErrDamaged, id.Index, id.State, c.Point, err)
			s.forget(id, err, func(r *record) bool { return r.point == c.Point })
		}
		return err
	})
	if err != nil {
		return state.Chunk{}, err
	}
	return l.Base(id), nil
}

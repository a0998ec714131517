// Package store keeps one job's copies on one node's disk, as checksummed chunks in append-only files.
// Nothing is held before it is synced, damage costs only the chunks that it touches, and folding keeps disk use,
// memory and restore time in proportion to the state. A Store is safe for concurrent use.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// Errors that callers tell apart with errors.Is.
var (
	ErrNotHeld     = errors.New("no unbroken chain leads to that point")
	ErrDamaged     = errors.New("stored state is damaged")
	ErrNewerFormat = errors.New("stored state has a newer format")
	ErrClosed      = errors.New("the store is closed")
)

// Store is a folder of segments, and an index of the chunks in them.
// Its locks are taken in the order folding, writing, mu; mu is never held across I/O.
type Store struct {
	disk   disk
	closed atomic.Bool

	folding sync.Mutex

	writing sync.Mutex
	tail    tail
	next    uint64 // the number of the next segment

	mu       sync.Mutex
	waiting  *batch
	segments []*segment
	shards   map[cluster.ShardID]*history
	schedule schedule
	damage   error
}

// Open verifies and indexes the store in a folder, which it makes if need be. Damage is not an error: see Damage.
func Open(dir string) (*Store, error) {
	if err := makeFolder(dir); err != nil {
		return nil, fmt.Errorf("open stored state: %w", err)
	}
	return open(folder(dir))
}

func open(d disk) (*Store, error) {
	s := &Store{disk: d, shards: map[cluster.ShardID]*history{}}
	if err := s.recover(); err != nil {
		s.Close()
		return nil, fmt.Errorf("open stored state: %w", err)
	}
	return s, nil
}

func (s *Store) recover() error {
	names, err := s.disk.List()
	if err != nil {
		return err
	}
	var found []*segment
	var unfinished []string
	for _, name := range names {
		whole, partial := strings.CutSuffix(name, partialSuffix)
		seg, err := parseName(whole)
		switch {
		case err != nil:
			return err
		case seg != nil && partial:
			unfinished = append(unfinished, name)
		case seg != nil:
			found = append(found, seg)
		}
	}
	for _, name := range unfinished {
		if err := s.disk.Remove(name); err != nil {
			return err
		}
	}
	slices.SortFunc(found, func(a, b *segment) int { return cmp.Compare(a.number, b.number) })
	for _, seg := range found {
		if err := s.index(seg); err != nil {
			return err
		}
		s.next = seg.number + 1
	}
	for _, h := range s.shards {
		s.schedule.assumeFolded(h.newestBaseSize())
	}
	return s.disk.Sync()
}

func (s *Store) index(seg *segment) (err error) {
	if seg.file, seg.size, err = s.disk.Open(seg.name()); err != nil {
		return err
	}
	seg.pin()
	s.segments = append(s.segments, seg)
	// A process that was killed may have left writes that can be read but are not on the disk yet.
	if err := seg.file.Sync(); err != nil {
		return err
	}
	s.schedule.wrote(seg.size, 0)
	return seg.scan(func(r *record) {
		s.add(r)
		s.schedule.wrote(0, 1)
	}, s.noteDamage)
}

func (s *Store) add(r *record) {
	h := s.shards[r.shard]
	if h == nil {
		h = newHistory()
		s.shards[r.shard] = h
	}
	h.add(r)
}

func (s *Store) noteDamage(err error) { s.damage = cmp.Or(s.damage, err) }

// Damage describes the first damage found by Open or since, and is nil if there was none.
func (s *Store) Damage() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.damage
}

// Holds reports whether an unbroken chain from a base to p is on disk. The zero Point needs none, and is always held.
func (s *Store) Holds(id cluster.ShardID, p cluster.Point) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shards[id].holds(p)
}

// Points lists a few of the newest points that are held, newest first: by attempt, then by epoch.
func (s *Store) Points(id cluster.ShardID) []cluster.Point {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shards[id].points()
}

// Keep forgets the shards for which wanted is false; it must not call the store.
// Their chunks leave the disk at the next fold, and until then Open finds them again.
func (s *Store) Keep(wanted func(cluster.ShardID) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, h := range s.shards {
		if !wanted(id) {
			s.schedule.forgot(h.size())
			delete(s.shards, id)
		}
	}
}

// Close stops a fold and waits for a write under way. Reads under way still finish.
func (s *Store) Close() error {
	s.closed.Store(true)
	s.folding.Lock()
	defer s.folding.Unlock()
	s.writing.Lock()
	defer s.writing.Unlock()
	err := s.tail.mend()
	s.tail = tail{}

	s.mu.Lock()
	segments := s.segments
	s.segments = nil
	clear(s.shards)
	s.mu.Unlock()
	for _, seg := range segments {
		seg.unpin()
	}
	return err
}

// Remove deletes the folder of a store that is not open.
func Remove(dir string) error { return os.RemoveAll(dir) }

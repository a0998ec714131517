package engine

import (
	"sync"
	"sync/atomic"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// pressure bounds what waits for a commit. It slows only the sources, so barriers always get through.
type pressure struct {
	mu    sync.Mutex
	bytes int64
	level atomic.Int32
	// peers counts the other nodes that are at their limit.
	peers atomic.Int32
}

// The levels of pressure: from an eighth of the limit a node asks for a barrier, and at the limit it holds the sources.
const (
	relaxed = iota
	hurrying
	holding
)

// holdsSource reports whether a source must not read at present.
func (l *loop) holdsSource() bool {
	p := &l.owner.pressure
	return p.level.Load() == holding || p.peers.Load() > 0 || l.owner.ReplayFirst && l.cut == cluster.Point{}
}

// addUncommitted notes that a loop has more, or fewer, bytes waiting for a commit.
func (r *Run) addUncommitted(change int64) {
	p := &r.pressure
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bytes += change
	level := int32(relaxed)
	if p.bytes >= r.UncommittedLimit {
		level = holding
	} else if p.bytes >= r.UncommittedLimit/8 {
		level = hurrying
	}
	if p.level.Swap(level) == level {
		return
	}
	for _, link := range r.links {
		link.nudge()
	}
	r.wakeSources()
	r.changed()
}

package protocol

import (
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// Shards' loads are those of the last one or two periods. A period lasts for shardPeriod, or for as long as a slow
// vertex takes to have shardTuples for each shard: fewer would show chance, not skew.
const (
	shardPeriod = 5 * time.Second
	shardTuples = 10
)

// loads counts the tuples sent to each shard since the run began.
func (l *Leader) loads(v View) cluster.Loads {
	loads := cluster.Loads{}
	for _, r := range l.runReports(v, v.Job.Run) {
		loads.Add(r.Loads)
	}
	return loads
}

// shardWindow turns the counts of a run's shards, which only grow, into recent ones. They outlast the run, since how
// keys are spread does not depend on where they go, and a vertex with one task counts none.
type shardWindow struct {
	vertices map[cluster.StateID]*periods
}

// periods holds one vertex's counts: the run's when last seen, and those of the last two periods.
type periods struct {
	seen, older, newer []int64
	turned             time.Time
}

// restart is for a new run, which counts from nothing.
func (w *shardWindow) restart() {
	for _, p := range w.vertices {
		clear(p.seen)
	}
}

func (w *shardWindow) lately(now time.Time, totals cluster.Loads) cluster.Loads {
	if w.vertices == nil {
		w.vertices = map[cluster.StateID]*periods{}
	}
	for state, counts := range totals {
		if p, n := w.vertices[state], len(counts); p == nil || len(p.seen) != n {
			w.vertices[state] = &periods{seen: make([]int64, n), newer: make([]int64, n)}
		}
		w.vertices[state].add(now, counts)
	}
	recent := cluster.Loads{}
	for state, p := range w.vertices {
		if p.older != nil {
			recent.Add(cluster.Loads{state: p.older})
			recent.Add(cluster.Loads{state: p.newer})
		}
	}
	return recent
}

func (p *periods) add(now time.Time, counts []int64) {
	var sum int64
	for shard, count := range counts {
		// A count falls while a node's report is missing.
		if count > p.seen[shard] {
			p.newer[shard] += count - p.seen[shard]
			p.seen[shard] = count
		}
		sum += p.newer[shard]
	}
	if sum >= shardTuples*int64(len(counts)) && now.Sub(p.turned) >= shardPeriod {
		p.older, p.newer, p.turned = p.newer, make([]int64, len(counts)), now
	}
}

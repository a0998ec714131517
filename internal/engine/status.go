package engine

import (
	"math"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// Status is how far a run's tasks on one node have come.
type Status struct {
	Linked, Running bool
	// Cut is the last barrier that every task has passed. Ended and Rejected are as of that barrier.
	Cut      cluster.Point
	Ended    bool
	Rejected int64
	// Published is the last epoch that every task has seen committed, and whose output is out.
	Published uint64
	// Hurry is set if a barrier now would finish the job, or free memory that is running short.
	Hurry   bool
	Broken  string
	Problem error
	Waiting error
	Memory  int64
	Flows   map[string]cluster.Flow
	Loads   cluster.Loads
}

// milestones is the part of a loop's state that others read, under the run's lock.
type milestones struct {
	running, ended bool
	cut            cluster.Point
	endedAtCut     bool
	rejected       int64
	published      uint64
	waiting        error
	loads          cluster.Loads
}

func (l *loop) announce(change func(*milestones)) {
	l.owner.mu.Lock()
	change(&l.milestones)
	l.owner.mu.Unlock()
	l.owner.changed()
}

func (l *loop) announceWaiting(cause error) { l.announce(func(m *milestones) { m.waiting = cause }) }

// Status gathers the loops' milestones.
func (r *Run) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := Status{
		Linked: true, Running: true, Ended: true, Published: math.MaxUint64, Broken: r.broken, Problem: r.problem,
		Flows: map[string]cluster.Flow{}, Loads: cluster.Loads{},
	}
	for _, link := range r.links {
		s.Linked = s.Linked && link.roundTrip.Load() > 0
	}
	allEnded := true
	for i, l := range r.loops {
		m := &l.milestones
		if i == 0 || s.Cut.After(m.cut) {
			s.Cut = m.cut
		}
		s.Running, s.Ended, allEnded = s.Running && m.running, s.Ended && m.endedAtCut, allEnded && m.ended
		s.Rejected += m.rejected
		s.Published = min(s.Published, m.published)
		s.Memory += l.memory.Load()
		if m.waiting != nil {
			s.Waiting = r.Graph.concealError(m.waiting)
		}
		s.Loads.Add(m.loads)
		for _, t := range l.tasks {
			s.Flows[t.vertex.Name] = s.Flows[t.vertex.Name].Plus(cluster.Flow{In: t.in.Load(), Out: t.out.Load(), Misses: t.misses()})
			t.reportSearches(s.Flows)
		}
	}
	s.Hurry = allEnded && !s.Ended || r.pressure.level.Load() >= hurrying
	return s
}

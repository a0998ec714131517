package policy

import (
	"slices"
)

// neighbours lists the hosts of a task's predecessors and successors, other than its own.
func (m *model) neighbours(at assignment, t int) (hosts []int) {
	seen := map[int]bool{at[t]: true}
	m.partners(t, func(u int) {
		if h := at[u]; !seen[h] && m.may(t, h) {
			seen[h], hosts = true, append(hosts, h)
		}
	})
	return hosts
}

// criticalVertex moves the one task that shortens the critical path most, to the host of a predecessor or a successor
// (FTDG, eq. 14 and steps 22 to 26). Gains are signed, so a longer path is none. With anywhere, it tries every host.
func (m *model) criticalVertex(at assignment, effort int, anywhere bool) (moved bool) {
	best, end := m.evaluate(at), m.effort+effort
	task, to := -1, unplaced
	for _, t := range m.criticalPath(best) {
		from, hosts := at[t], m.choices(t)
		if !anywhere {
			hosts = m.neighbours(at, t)
		}
		for _, h := range hosts {
			if m.tasks[t].fixed || m.effort > end {
				break
			}
			at[t] = h
			if sc := m.evaluate(at); sc.overload <= best.overload && sc.latency < best.latency*(1-1e-9) {
				best, task, to = sc, t, h
			}
			at[t] = from
		}
	}
	if task >= 0 {
		at[task] = to
	}
	return task >= 0
}

// consolidate empties hosts that are off the critical path onto their tasks' neighbours, each wholly or not at all,
// where that makes the job more reliable and no slower (FTDG, steps 27 to 31).
func (m *model) consolidate(at assignment, effort int) (moved bool) {
	now, end := m.evaluate(at), m.effort+effort
	critical := m.criticalPath(now)
	for _, h := range slices.Clone(m.used) {
		if m.effort > end {
			break
		}
		if slices.ContainsFunc(critical, func(t int) bool { return at[t] == h }) {
			continue
		}
		emptied := m.vacate(at, h)
		if emptied == nil {
			continue
		}
		sc := m.evaluate(emptied)
		safer := sc.exposure+sc.failures*m.recovery < now.exposure+now.failures*m.recovery
		if safer && sc.overload <= now.overload && sc.latency <= now.latency*(1+1e-6) {
			copy(at, emptied)
			now, critical, moved = sc, m.criticalPath(sc), true
		}
	}
	return moved
}

// vacate moves every task of a host to the most reliable neighbour that has room, or returns nil.
func (m *model) vacate(at assignment, h int) assignment {
	l := m.newLedger(at)
	m.effort += len(at)
	// A task whose neighbours all share its host can go once one of them has.
	for progress := true; progress; {
		progress = false
		for t := range l.at {
			if l.at[t] != h || m.tasks[t].fixed {
				continue
			}
			best := unplaced
			for _, to := range m.neighbours(l.at, t) {
				if l.fits(t, to) && (best == unplaced || m.hosts[to].failures < m.hosts[best].failures) {
					best = to
				}
			}
			if best != unplaced || m.tasks[t].stage.quiet {
				l.lift(t)
			}
			if best != unplaced {
				l.put(t, best)
				progress = true
			}
		}
	}
	if slices.Contains(l.finishUp(), h) {
		return nil
	}
	return l.at
}

// duplicate gives a stateless vertex on the critical path one more task, in the spare capacity of a neighbour's host,
// if that shortens the path (FTDG, steps 32 to 34). Stateful vertices get standbys instead.
func (m *model) duplicate(at assignment, effort int) (*model, assignment) {
	now := m.evaluate(at)
	for _, t := range m.criticalPath(now) {
		s, v := m.tasks[t].stage, m.tasks[t].vertex
		counts := m.counts()
		if counts[v]++; s.Shards > 0 || m.stays(v) || m.bound(v, counts[v]) != counts[v] || effort < 0 {
			continue
		}
		wider := m.newModel(counts, m.wary)
		effort -= 10 * len(at)
		for _, h := range append(m.neighbours(at, t), at[t]) {
			grown := slices.Insert(slices.Clone(at), s.end, h)
			sc := wider.evaluate(grown)
			if sc.overload <= now.overload && sc.latency < now.latency*(1-leastRelief) {
				return wider, grown
			}
			if effort -= len(at); effort < 0 {
				break
			}
		}
	}
	return nil, nil
}

func (m *model) counts() []int {
	counts := make([]int, len(m.stages))
	for v := range counts {
		counts[v] = m.stages[v].end - m.stages[v].first
	}
	return counts
}

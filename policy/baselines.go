package policy

import (
	"math"
	"slices"
)

// roundRobin deals tasks to the hosts in turn: to the one with the fewest tasks of the vertex, then of the job.
// A vertex that reads another unshuffled goes with it, task by task, so that the two run as one loop.
// If within is a domain, tasks stay in it where they may.
func (m *model) roundRobin(within int) assignment {
	at := slices.Clone(m.kept)
	dealt, siblings := make([]int, len(m.hosts)), make([]int, len(m.hosts))
	for _, h := range at {
		if h != unplaced {
			dealt[h]++
		}
	}
	n := len(m.hosts)
	turn := int(m.Turn % uint64(n))
	for v := range m.stages {
		s := &m.stages[v]
		clear(siblings)
		for _, h := range at[s.first:s.end] {
			if h != unplaced {
				siblings[h]++
			}
		}
		for t := s.first; t < s.end; t++ {
			if at[t] != unplaced {
				continue
			}
			if at[t] = m.lead(at, t); at[t] == unplaced {
				least := math.MaxInt
				for _, h := range m.choices(t) {
					place := h - turn
					if place < 0 {
						place += n
					}
					rank := siblings[h]<<40 | dealt[h]<<20 | place
					if within >= 0 && m.hosts[h].domain != within {
						rank |= 1 << 60
					}
					if rank < least {
						at[t], least = h, rank
					}
				}
				dealt[at[t]]++
			}
			siblings[at[t]]++
		}
	}
	return at
}

// lead is the host of the task that t follows, if t is new or ran beside it and may go there.
func (m *model) lead(at assignment, t int) int {
	s, v := m.tasks[t].stage, m.tasks[t].vertex
	if !s.Follows {
		return unplaced
	}
	up, i := &m.stages[s.Inputs[0]], t-s.first
	was, led := m.layouts[v].Tasks[i], m.Placement[s.Inputs[0]].Tasks
	if up.end-up.first != s.end-s.first || !m.may(t, at[up.first+i]) || was != "" && (i >= len(led) || led[i] != was) {
		return unplaced
	}
	return at[up.first+i]
}

// rStorm is R-Storm (Peng et al., Middleware 2015). It takes one task from each vertex in turn, breadth first, and puts
// it on the host whose free CPU and memory are closest to its needs, and which is nearest to a reference host.
func (m *model) rStorm() assignment {
	l := m.newLedger(m.kept)
	reference := m.referenceHost()
	distance, farthest := make([]float64, len(m.hosts)), 0.0
	for h := range m.hosts {
		distance[h] = m.hop(reference, h, 0)
		farthest = max(farthest, distance[h])
	}
	for h := range m.hosts {
		// R-Storm knows only the same node, the same rack and another rack; round trips order the last.
		if m.hosts[h].domain != m.hosts[reference].domain {
			distance[h] = 2 + distance[h]/farthest
		} else if h != reference {
			distance[h] = 1
		}
	}
	for _, t := range m.breadthFirst() {
		if l.at[t] != unplaced || m.tasks[t].stage.quiet {
			continue
		}
		best, least := unplaced, math.Inf(1)
		for _, h := range m.choices(t) {
			if distance[h]*distance[h] >= least || !l.fits(t, h) {
				continue
			}
			host := &m.hosts[h]
			cpu := (host.room - l.load[h] - m.tasks[t].cpu/host.speed) / host.cores
			memory := 1 - (host.memoryUsed+l.filled[h]+m.tasks[t].memory)/host.memory
			if d := (cpu*cpu+memory*memory)/2 + distance[h]*distance[h]; d < least {
				best, least = h, d
			}
		}
		if best != unplaced {
			l.put(t, best)
		}
	}
	return l.finishUp()
}

// referenceHost is that of the job's first placed task, or else the roomiest in the roomiest domain.
func (m *model) referenceHost() int {
	if t := slices.IndexFunc(m.kept, func(h int) bool { return h != unplaced }); t >= 0 {
		return m.kept[t]
	}
	rooms := make([]float64, len(m.domains))
	for _, h := range m.choices(0) {
		rooms[m.hosts[h].domain] += m.hosts[h].room * m.hosts[h].speed
	}
	best := m.choices(0)[0]
	for _, h := range m.choices(0) {
		a, b := &m.hosts[h], &m.hosts[best]
		if rooms[a.domain] > rooms[b.domain]*(1+roughly) || a.domain == b.domain && a.room*a.speed > b.room*b.speed*(1+roughly) {
			best = h
		}
	}
	return best
}

func (m *model) breadthFirst() (tasks []int) {
	depth, vertices := make([]int, len(m.stages)), make([]int, len(m.stages))
	for v := range m.stages {
		vertices[v] = v
		for i, f := range m.stages[v].feeds {
			if i == 0 || depth[f.from]+1 < depth[v] {
				depth[v] = depth[f.from] + 1
			}
		}
	}
	slices.SortStableFunc(vertices, func(a, b int) int { return depth[a] - depth[b] })
	for round := 0; len(tasks) < len(m.tasks); round++ {
		for _, v := range vertices {
			if s := &m.stages[v]; s.first+round < s.end {
				tasks = append(tasks, s.first+round)
			}
		}
	}
	return tasks
}

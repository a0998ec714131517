package policy

import (
	"cmp"
	"slices"
)

// cpuWeight is Td-Stream's α: how much CPU counts against memory.
const cpuWeight = 0.7

// need is CPU, in cores at speed 1, and memory.
type need struct{ cpu, memory float64 }

func (n need) plus(o need) need  { return need{n.cpu + o.cpu, n.memory + o.memory} }
func (n need) minus(o need) need { return need{n.cpu - o.cpu, n.memory - o.memory} }
func (n need) within(o need) bool {
	return n.cpu <= o.cpu && n.memory <= o.memory
}

// tupleShares is Td-Stream's estimate of each task's needs: what the job uses on a node, shared among its tasks there
// by the tuples they handle (eq. 1 to 3). A vertex that has not run keeps the cost model's estimate.
func (m *model) tupleShares() []need {
	handled := map[string]float64{}
	for v := range m.stages {
		for _, task := range m.stages[v].sample.Tasks {
			handled[task.Node] += task.In + task.Out
		}
	}
	own, needs := m.ownUsage(), m.ownNeeds()
	for v := range m.stages {
		s := &m.stages[v]
		var vertex need
		for _, task := range s.sample.Tasks {
			if h, alive := m.index[task.Node]; alive && handled[task.Node] > 0 {
				used, δ := own[task.Node], (task.In+task.Out)/handled[task.Node]
				vertex = vertex.plus(need{used.Cores * m.hosts[h].speed * δ, float64(used.Memory) * δ})
			}
		}
		// A job that has fallen behind needs more than it uses.
		if seen := sumTasks(s.sample); vertex.cpu > 0 {
			vertex.cpu *= s.tuples / cmp.Or(seen.In, seen.Out)
		}
		for t := s.first; t < s.end && vertex.cpu > 0 && !s.flatOut; t++ {
			needs[t] = need{vertex.cpu * m.tasks[t].share, taskOverhead + vertex.memory*m.tasks[t].share}
		}
	}
	return needs
}

func (m *model) ownNeeds() []need {
	needs := make([]need, len(m.tasks))
	for t := range m.tasks {
		needs[t] = need{m.tasks[t].cpu, m.tasks[t].memory}
	}
	return needs
}

// utilisation weighs a host's CPU and memory in use (eq. 4).
func (h *host) utilisation(more need) float64 {
	return cpuWeight*(h.busy+more.cpu/h.speed)/h.cores + (1-cpuWeight)*(h.memoryUsed+more.memory)/h.memory
}

// headroom is what a host can take before it is filled to μ.
func (h *host) headroom() need {
	return need{min(h.room, Fill*h.cores-h.busy) * h.speed, Fill*h.memory - h.memoryUsed}
}

// filler is Td-Stream's algorithm 1.
type filler struct {
	*ledger
	*partition
	// taken goes by host; pull goes by block, and is its traffic with the host being filled.
	taken  []need
	pull   []float64
	pulled []int
	// waiting lists the blocks that have no host yet, those on the heaviest cut edges first.
	waiting []int
}

// tdStream fills the hosts of the domains nearest to home, emptiest first, with the most connected blocks.
// It also counts the blocks that fit nowhere, whose tasks go where there is most room.
func (m *model) tdStream(p *partition, home int) (at assignment, misfits int) {
	f := &filler{ledger: m.newLedger(m.kept), partition: p, taken: make([]need, len(m.hosts)),
		pull: make([]float64, len(p.blocks)), waiting: slices.Clone(p.byCut)}
	residents := map[int][]int{}
	for t, h := range m.kept {
		if h != unplaced {
			f.taken[h] = f.taken[h].plus(p.needs[t])
			residents[h] = append(residents[h], t)
		}
	}
	distance := func(h int) float64 {
		if d := m.hosts[h].domain; d != home {
			return m.between(home, d).rtt
		}
		return 0
	}
	order := slices.Clone(m.order)
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(distance(a), distance(b)), m.hosts[a].domain-m.hosts[b].domain,
			cmp.Compare(m.hosts[a].utilisation(f.taken[a]), m.hosts[b].utilisation(f.taken[b])))
	})
	for _, h := range order {
		if len(f.waiting) > 0 {
			f.fill(h, residents[h])
		}
	}
	m.effort += 10 * len(m.tasks)
	return f.finishUp(), len(f.waiting)
}

func (f *filler) fill(h int, residents []int) {
	for _, b := range f.pulled {
		f.pull[b] = 0
	}
	f.pulled = f.pulled[:0]
	f.attract(residents)
	room := f.hosts[h].headroom()
	open := func(b int) bool {
		block := &f.blocks[b]
		return f.at[block.tasks[0]] == unplaced && f.taken[h].plus(block.need).within(room) && f.may(block.tasks[0], h)
	}
	for next := 0; ; {
		best := -1
		for _, b := range f.pulled {
			if (best < 0 || f.pull[b] > f.pull[best]) && open(b) {
				best = b
			}
		}
		for ; best < 0 && next < len(f.waiting); next++ {
			if open(f.waiting[next]) {
				best = f.waiting[next]
			}
		}
		if best < 0 {
			break
		}
		f.taken[h] = f.taken[h].plus(f.blocks[best].need)
		for _, t := range f.blocks[best].tasks {
			f.put(t, h)
		}
		f.attract(f.blocks[best].tasks)
	}
	f.waiting = slices.DeleteFunc(f.waiting, func(b int) bool { return f.at[f.blocks[b].tasks[0]] != unplaced })
}

func (f *filler) attract(tasks []int) {
	for _, t := range tasks {
		for _, tie := range f.ties[t] {
			if b := f.block[tie.task]; b >= 0 && f.at[tie.task] == unplaced {
				if f.pull[b] == 0 {
					f.pulled = append(f.pulled, b)
				}
				f.pull[b] += tie.weight
			}
		}
	}
}

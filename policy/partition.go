package policy

import (
	"cmp"
	"slices"
)

// partition cuts the unplaced tasks into blocks that each fit a host and have little traffic between them.
type partition struct {
	// needs, ties and block go by task; the last is -1 for one that is placed or quiet.
	needs  []need
	ties   [][]tie
	block  []int
	blocks []block
	// byCut lists the blocks that have tasks, those on the heaviest cut edges first.
	byCut []int
}

// tie is Td-Stream's dependency degree (eq. 6): the tuples a second between two tasks.
type tie struct {
	task   int
	weight float64
}

type block struct {
	tasks []int
	// need is the sum of the tasks' (eq. 5), and room the most that it may be.
	need, room need
}

// A shuffle is drawn as at most this many ties from each task on its wider side, which then carry all its traffic.
const mostTies = 4

func (m *model) dependencies() (all []channel) {
	for v := range m.stages {
		s := &m.stages[v]
		for i, f := range s.feeds {
			all = append(all, s.channels[i]...)
			wide, slim := &m.stages[f.from], s
			if tuples := wide.out * f.part; f.Shuffled {
				if wide.end-wide.first < slim.end-slim.first {
					wide, slim = slim, wide
				}
				many, few := wide.end-wide.first, slim.end-slim.first
				ways := min(few, mostTies)
				for j := range many * ways {
					a, b := wide.first+j/ways, slim.first+(j/ways*few/many+j%ways)%few
					all = append(all, channel{a, b, tuples * m.tasks[a].share * m.tasks[b].share * float64(few) / float64(ways)})
				}
			}
		}
	}
	return all
}

// partition merges tasks along the heaviest edges, and then refines the blocks by moves and swaps.
func (m *model) partition(needs []need) *partition {
	n := len(m.tasks)
	p := &partition{needs: needs, ties: make([][]tie, n), block: make([]int, n), blocks: make([]block, n)}
	rooms := map[*pool]need{}
	for t := range m.tasks {
		p.block[t] = -1
		if s := m.tasks[t].stage; m.kept[t] == unplaced && !s.quiet {
			if _, known := rooms[s.pool]; !known {
				rooms[s.pool] = m.typicalRoom(s.pool)
			}
			p.block[t], p.blocks[t] = t, block{[]int{t}, needs[t], rooms[s.pool]}
		}
	}
	edges := m.dependencies()
	slices.SortFunc(edges, func(a, b channel) int { return cmp.Or(cmp.Compare(b.tuples, a.tuples), a.from-b.from, a.to-b.to) })
	for _, e := range edges {
		weight := max(e.tuples, 1e-9) // an idle edge still ties
		p.ties[e.from], p.ties[e.to] = append(p.ties[e.from], tie{e.to, weight}), append(p.ties[e.to], tie{e.from, weight})
		if a, b := p.block[e.from], p.block[e.to]; m.mixable(p, e.from, e.to) && p.blocks[a].need.plus(p.blocks[b].need).within(p.blocks[a].room) {
			if len(p.blocks[a].tasks) < len(p.blocks[b].tasks) {
				a, b = b, a
			}
			for len(p.blocks[b].tasks) > 0 {
				p.shift(p.blocks[b].tasks[0], a)
			}
		}
	}
	for t := range m.tasks {
		m.refine(p, t)
	}
	listed := make([]bool, n)
	list := func(t int) {
		if b := p.block[t]; b >= 0 && !listed[b] {
			listed[b], p.byCut = true, append(p.byCut, b)
		}
	}
	for _, e := range edges {
		if p.block[e.from] != p.block[e.to] {
			list(e.from)
			list(e.to)
		}
	}
	for t := range m.tasks {
		list(t)
	}
	return p
}

// typicalRoom is the median headroom in a pool.
func (m *model) typicalRoom(p *pool) need {
	cpu, memory := make([]float64, len(p.hosts)), make([]float64, len(p.hosts))
	for i, h := range p.hosts {
		room := m.hosts[h].headroom()
		cpu[i], memory[i] = room.cpu, room.memory
	}
	slices.Sort(cpu)
	slices.Sort(memory)
	return need{cpu[len(cpu)/2], memory[len(memory)/2]}
}

// mixable reports whether two tasks are in different blocks that may go to the same hosts.
func (m *model) mixable(p *partition, t, u int) bool {
	return p.block[t] >= 0 && p.block[u] >= 0 && p.block[t] != p.block[u] &&
		m.tasks[t].stage.pool == m.tasks[u].stage.pool && slices.Equal(m.tasks[t].holders, m.tasks[u].holders)
}

func (p *partition) shift(t, to int) {
	from, into := &p.blocks[p.block[t]], &p.blocks[to]
	i, last := slices.Index(from.tasks, t), len(from.tasks)-1
	from.tasks[i], from.tasks, from.need = from.tasks[last], from.tasks[:last], from.need.minus(p.needs[t])
	into.tasks, into.need, p.block[t] = append(into.tasks, t), into.need.plus(p.needs[t]), to
}

// gain is by how much the cut shrinks if a task goes to a block, leaving its tie to one other task aside.
func (p *partition) gain(t, to, except int) (gain float64) {
	for _, tie := range p.ties[t] {
		if b := p.block[tie.task]; b == to && tie.task != except {
			gain += tie.weight
		} else if b == p.block[t] {
			gain -= tie.weight
		}
	}
	return gain
}

// refine moves a task to a neighbouring block, or swaps it with a task there, if that shrinks the cut.
func (m *model) refine(p *partition, t int) {
	const mostTried = 8
	for _, tie := range p.ties[t][:min(len(p.ties[t]), mostTried)] {
		from, to := p.block[t], p.block[tie.task]
		if !m.mixable(p, t, tie.task) || p.gain(t, to, -1) <= 0 {
			continue
		}
		own, other := &p.blocks[from], &p.blocks[to]
		if other.need.plus(p.needs[t]).within(other.room) {
			p.shift(t, to)
			return
		}
		for _, u := range other.tasks[:min(len(other.tasks), mostTried)] {
			change := p.needs[t].minus(p.needs[u])
			if other.need.plus(change).within(other.room) && own.need.minus(change).within(own.room) &&
				p.gain(t, to, u)+p.gain(u, from, t) > 0 {
				p.shift(t, to)
				p.shift(u, from)
				return
			}
		}
	}
}

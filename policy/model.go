package policy

import (
	"math"
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// unplaced is the host of a task that has none yet.
const unplaced = -1

// taskOverhead is the memory that a task takes without any state.
const taskOverhead = 1 << 20

// model is a job with its numbers of tasks decided. What is left to decide is an assignment.
type model struct {
	*planner
	stages []stage
	tasks  []task
	// layouts has the numbers of tasks and the owners of the shards.
	layouts cluster.Placement
	// kept is the assignment that every policy starts from.
	kept assignment
	wary bool
	meter
}

// assignment holds each task's host.
type assignment []int

// stage is a vertex with its tasks.
type stage struct {
	*work
	first, end int
	pool       *pool
	// channels goes with feeds, and is nil for a shuffled one.
	channels [][]channel
	// chains is the stage whose loops this one's tasks join when they share a host, or -1.
	chains int
	// siblings is how many tuples of its own burst the last one waits for at a task.
	siblings float64
	// byKey is set if keys decide which of several tasks gets a tuple, here or in the stage that this one is paired with.
	byKey bool
}

type channel struct {
	from, to int
	tuples   float64
}

type task struct {
	stage *stage
	// vertex is the stage's position, and share the task's part of the stage's tuples.
	vertex int
	share  float64
	// cpu is what the task costs its host, in cores at speed 1, and computing the part of that which its loop spends.
	// waiting is the part of its time that the task waits.
	cpu, computing, waiting, memory float64
	// holders, if set, are the only hosts that the task may go to.
	holders []int
	fixed   bool
}

// occupies is the part of its loop's time that a task takes on a host.
func (t *task) occupies(h *host) float64 { return t.computing/h.speed + t.waiting }

func (p *planner) newModel(counts []int, wary bool) *model {
	m := &model{planner: p, wary: wary, layouts: p.Placement.Clone(), stages: make([]stage, len(counts))}
	total := 0
	for _, count := range counts {
		total += count
	}
	m.tasks, m.kept = make([]task, 0, total), make(assignment, 0, total)
	for v, count := range counts {
		w, layout := &p.works[v], &m.layouts[v]
		if len(layout.Tasks) == 0 || !layout.Manual {
			layout.Min, layout.Max = w.Min, w.Max
		}
		if count != len(layout.Tasks) {
			resize(layout, count, p.shardLoads(v))
		}
		s := &m.stages[v]
		*s = stage{work: w, first: len(m.tasks), end: len(m.tasks) + count, pool: p.poolOf(v, wary), chains: -1}
		m.addTasks(v)
		s.siblings = s.countSiblings()
		m.keep(v)
	}
	m.meter = newMeter(m)
	return m
}

// countSiblings allows for the luck of the keys: a burst that they share out is binomial, not even.
func (s *stage) countSiblings() float64 {
	const deviations = 2.33 // to the 99th percentile
	share := 1 / float64(s.end-s.first)
	if !s.byKey {
		return math.Ceil(s.burst*share) - 1
	}
	others := s.burst - 1
	return min(others, math.Ceil(others*share+deviations*math.Sqrt(others*share*(1-share))))
}

func (p *planner) shardLoads(v int) []int64 {
	for _, loads := range [][]int64{p.works[v].sample.Shards, p.Loads[p.Placement[v].State]} {
		if len(loads) > 0 && len(loads) == len(p.Placement[v].Owners) && slices.Max(loads) > 0 {
			return loads
		}
	}
	return nil
}

// keyShares is each task's part of what arrives by key: by its shards' loads, or else by their number.
func (m *model) keyShares(v int) []float64 {
	layout, loads := m.layouts[v], m.shardLoads(v)
	shares := make([]float64, len(layout.Tasks))
	for shard, owner := range layout.Owners {
		if loads != nil {
			shares[owner] += float64(loads[shard])
		} else {
			shares[owner]++
		}
	}
	return normalize(shares)
}

// normalize scales parts so that they add up to 1, or makes them equal if all are zero.
func normalize(parts []float64) []float64 {
	var sum float64
	for _, part := range parts {
		sum += part
	}
	for i := range parts {
		if sum > 0 {
			parts[i] /= sum
		} else {
			parts[i] = 1 / float64(len(parts))
		}
	}
	return parts
}

// addTasks shares a vertex's tuples among its tasks, over the channels that the engine would open.
func (m *model) addTasks(v int) {
	s, byKey := &m.stages[v], m.keyShares(v)
	count := s.end - s.first
	shares := make([]float64, count)
	if len(s.feeds) == 0 {
		copy(shares, byKey)
	}
	s.channels = make([][]channel, len(s.feeds))
	for i, f := range s.feeds {
		up := &m.stages[f.from]
		senders, tuples := up.end-up.first, up.out*f.part
		if len(s.Inputs) == 1 && senders == count && (!f.Shuffled || count == 1) {
			s.chains = f.from
		}
		s.byKey = s.byKey || count > 1 && (f.Shuffled || up.byKey && senders == count)
		if f.Shuffled {
			for j := range shares {
				shares[j] += tuples * byKey[j]
			}
			continue
		}
		for j := range max(senders, count) {
			from, to, ways := j%senders, j%count, (count-1-j%senders)/senders+1
			if f.Single && j >= senders {
				break
			} else if f.Single || senders >= count {
				ways = 1
			}
			c := channel{up.first + from, s.first + to, tuples * m.tasks[up.first+from].share / float64(ways)}
			s.channels[i] = append(s.channels[i], c)
			shares[to] += c.tuples
		}
	}
	for _, share := range normalize(shares) {
		m.tasks = append(m.tasks, task{
			stage: s, vertex: v, share: share, cpu: share * s.tuples * (s.cost + s.upkeep),
			computing: share * s.tuples * s.cost, waiting: share * s.tuples * s.wait, memory: taskOverhead + s.state/float64(count),
		})
	}
}

// keep fixes the tasks whose node is still fit for them, and confines the others to the best holders of their shards.
func (m *model) keep(v int) {
	s, layout, fit := &m.stages[v], &m.layouts[v], m.poolOf(v, false)
	var held []map[int]int
	for i, node := range layout.Tasks {
		h, alive := m.index[node]
		if alive && fit.has[h] {
			m.kept, m.tasks[s.first+i].fixed = append(m.kept, h), true
			continue
		}
		m.kept, layout.Manual = append(m.kept, unplaced), layout.Manual && node == ""
		if held == nil {
			held = m.held(*layout, fit)
		}
		m.tasks[s.first+i].holders = m.mostHeld(held[i])
	}
}

// held counts, for each task, how many of its shards each host has.
func (m *model) held(layout cluster.Layout, fit *pool) []map[int]int {
	held := make([]map[int]int, len(layout.Tasks))
	for shard, owner := range layout.Owners {
		for _, node := range m.Holders.Of(cluster.ShardID{State: layout.State, Index: uint16(shard)}) {
			if h, alive := m.index[node]; alive && fit.has[h] {
				if held[owner] == nil {
					held[owner] = map[int]int{}
				}
				held[owner][h]++
			}
		}
	}
	return held
}

func (m *model) mostHeld(held map[int]int) (hosts []int) {
	most := 0
	for h, count := range held {
		if count > most {
			most, hosts = count, hosts[:0]
		}
		if count == most {
			hosts = append(hosts, h)
		}
	}
	slices.Sort(hosts)
	return narrow(hosts, func(h int) bool { return !m.wary || m.hosts[h].omen == "" })
}

// choices lists the hosts that a task may go to.
func (m *model) choices(t int) []int {
	if m.tasks[t].holders != nil {
		return m.tasks[t].holders
	}
	return m.tasks[t].stage.pool.hosts
}

func (m *model) may(t, h int) bool {
	if task := &m.tasks[t]; task.holders != nil {
		return slices.Contains(task.holders, h)
	}
	return m.tasks[t].stage.pool.has[h]
}

// stays reports whether a running vertex must keep its tasks, their nodes and their shards, whatever its load.
func (p *planner) stays(v int) bool { return p.Placement[v].Manual || p.Demands[v].Immovable }

// release lets running tasks move, except those that stay.
func (m *model) release() *model {
	for t := range m.tasks {
		m.tasks[t].fixed = m.tasks[t].fixed && m.stays(m.tasks[t].vertex)
	}
	return m
}

// partners yields the tasks that a task exchanges tuples with; for a shuffle, that is a whole vertex.
func (m *model) partners(t int, yield func(int)) {
	own := m.tasks[t].vertex
	for v := own; v < len(m.stages); v++ {
		s := &m.stages[v]
		for i, f := range s.feeds {
			other := s
			if v == own {
				other = &m.stages[f.from]
			} else if f.from != own {
				continue
			}
			for u := other.first; f.Shuffled && u < other.end; u++ {
				yield(u)
			}
			for _, c := range s.channels[i] {
				if c.from == t || c.to == t {
					yield(c.from + c.to - t)
				}
			}
		}
	}
}

// ledger tracks what a policy has put on each host so far.
type ledger struct {
	*model
	at           assignment
	load, filled []float64
}

func (m *model) newLedger(start assignment) *ledger {
	l := &ledger{model: m, at: slices.Clone(start), load: make([]float64, len(m.hosts)), filled: make([]float64, len(m.hosts))}
	for t, h := range start {
		if h != unplaced {
			l.put(t, h)
		}
	}
	return l
}

func (l *ledger) put(t, h int) {
	l.at[t] = h
	l.load[h] += l.tasks[t].cpu / l.hosts[h].speed
	l.filled[h] += l.tasks[t].memory
}

func (l *ledger) lift(t int) {
	h := l.at[t]
	l.load[h] -= l.tasks[t].cpu / l.hosts[h].speed
	l.filled[h] -= l.tasks[t].memory
	l.at[t] = unplaced
}

// fits reports whether a host has the capacity for a task.
func (l *ledger) fits(t, h int) bool {
	host, task := &l.hosts[h], &l.tasks[t]
	return task.cpu <= (host.room-l.load[h])*host.speed && l.filled[h]+task.memory <= host.memory-host.memoryUsed
}

// roomiest is where a task goes that fits nowhere.
func (l *ledger) roomiest(t int) int {
	best, most := unplaced, 0.0
	for _, h := range l.choices(t) {
		host := &l.hosts[h]
		free := min((host.room-l.load[h]-l.tasks[t].cpu/host.speed)/host.cores,
			1-(host.memoryUsed+l.filled[h]+l.tasks[t].memory)/host.memory)
		if best == unplaced || free > most {
			best, most = h, free
		}
	}
	return best
}

// finishUp puts the quiet tasks beside others of the job, and any that are left where there is most room.
func (l *ledger) finishUp() assignment {
	for _, quiet := range []bool{false, true} {
		for t := range l.tasks {
			if l.at[t] != unplaced || l.tasks[t].stage.quiet != quiet {
				continue
			}
			if beside := slices.IndexFunc(l.at, func(h int) bool { return quiet && h != unplaced && l.may(t, h) }); beside >= 0 {
				l.put(t, l.at[beside])
			} else {
				l.put(t, l.roomiest(t))
			}
		}
	}
	return l.at
}

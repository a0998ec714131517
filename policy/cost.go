package policy

import (
	"math"
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// score is what the cost model makes of an assignment.
type score struct {
	// overload adds up by what part each CPU, loop, memory and link is over its capacity.
	overload float64
	// latency is the length of the critical path, and drag the mean of all the tasks' finish times.
	latency, drag float64
	// committing is the longest path that ends at a sink which waits for the commit, or -1.
	committing           float64
	crossBytes, netBytes float64
	// peak is the utilisation of the fullest host, and cores what the vertices that are fed flat out can use.
	peak, cores float64
	// strain is the largest part that the job takes of a loop, or of what other work leaves of a host.
	strain float64
	// failures is the rate at which some host of the job fails, and exposure is -ln of the edges' part of r(G).
	failures, exposure float64
	// omens counts the hosts that are predicted to fail, and last is the task that ends the critical path.
	nodes, omens, last int
}

// meter holds the workings of the last evaluation, and is reused so that one allocates nothing.
type meter struct {
	// These go by task. before is the previous task on the longest path to it, or -1.
	start, finish, loopLoad []float64
	loop, before            []int
	gauges                  []gauge
	used                    []int
	shores                  []shore
	senders, receivers      []int
	flows                   []float64
	flowing                 []int
	// effort counts the work done, so that a search is bounded without a clock.
	effort int
}

// gauge is one host's part of an evaluation.
type gauge struct {
	tasks                    int
	load, memory, sent, wait float64
	// These describe the vertex or the shuffle in hand.
	running, senders int
	received         float64
	latest           int
}

// shore is one site's part of a shuffle. latest is the sender that finishes last, and runnerUp the one that does
// among the other hosts.
type shore struct {
	latest, runnerUp   int
	sent, received     float64
	senders, receivers int
	domain, farthest   int
	arrival, inside    float64
}

func newMeter(m *model) meter {
	n := len(m.tasks)
	return meter{
		start: make([]float64, n), finish: make([]float64, n), loopLoad: make([]float64, n),
		loop: make([]int, n), before: make([]int, n),
		gauges: make([]gauge, len(m.hosts)), shores: make([]shore, m.sites), flows: make([]float64, len(m.routes)),
	}
}

// tail turns a mean wait in a queue into its 99th percentile.
const tail = 4.6

// queueing is the p99 wait at some utilisation, in service times. It goes on rising past 1, so that a search can
// find its way out of an overload.
func queueing(utilisation float64) float64 {
	const knee = 0.99
	if utilisation > knee {
		return tail * (knee/(1-knee) + (utilisation-knee)*1000)
	}
	return tail * utilisation / (1 - utilisation)
}

func (h *host) strain(load float64) float64 { return load / max(h.cores-h.busy, leastShare*h.cores) }

// Evenly paced tuples wait only this part as long as random ones, while there is the headroom to absorb a pause.
const evenQueueing = 0.1

// queue is the p99 wait of the job's tuples at some utilisation.
func (h *host) queue(utilisation float64) float64 {
	if h.even {
		return queueing(utilisation) - (1-evenQueueing)*queueing(min(utilisation, Fill))
	}
	return queueing(utilisation)
}

func (h *host) queueing(load float64) float64 {
	return h.queue((h.busy+load)/h.cores) / max(h.cores, 1)
}

// running is a task's wait and its failure-aware running time on a host (FTDG, eq. 5 and 11).
func (m *model) running(s *stage, h *host, hostWait, loopLoad float64) float64 {
	cpu := s.cost / h.speed
	return max(cpu*hostWait, (cpu+s.wait)*h.queue(loopLoad)) + (cpu+s.wait)*s.siblings +
		failureAware(cpu+s.wait, h.failures, m.recovery)
}

// evaluate is the cost model. It takes time in proportion to the tasks, not to the pairs that a shuffle joins.
func (m *model) evaluate(at assignment) score {
	sc := score{committing: -1}
	m.effort += len(m.tasks) + 8
	m.loadHosts(at, &sc)
	for v := range m.stages {
		s := &m.stages[v]
		for i, f := range s.feeds {
			if f.Shuffled {
				m.shuffle(at, s, f, &sc)
			}
			for _, c := range s.channels[i] {
				m.send(at, c, f.size, &sc)
			}
		}
		for t := s.first; t < s.end && !s.quiet; t++ {
			m.finish[t] = m.start[t] + m.running(s, &m.hosts[at[t]], m.gauges[at[t]].wait, m.loopLoad[m.loop[t]])
			sc.drag += m.finish[t] / float64(len(m.tasks))
			if m.finish[t] > sc.latency {
				sc.latency, sc.last = m.finish[t], t
			}
			if s.Commits {
				sc.committing = max(sc.committing, m.finish[t])
			}
		}
	}
	for _, h := range m.used {
		sc.netBytes += m.gauges[h].sent
		sc.overload += m.excess(m.gauges[h].sent / m.hosts[h].bandwidth)
	}
	for _, r := range m.flowing {
		sc.overload += m.excess(m.flows[r] / m.routes[r].bandwidth)
	}
	return sc
}

// excess is how far a rate is over its limit. A job that runs flat out has no rate to fall short of.
func (m *model) excess(utilisation float64) float64 {
	if m.flatOut {
		return 0
	}
	return max(0, utilisation-1)
}

// Tasks that are fed by key use this part of their cores: keys are seldom even, and the busiest task holds up the rest.
// Tuples that any task may take go to whichever has room.
const keyedUse = 0.8

func (m *model) loadHosts(at assignment, sc *score) {
	for _, h := range m.used {
		m.gauges[h] = gauge{}
	}
	for _, r := range m.flowing {
		m.flows[r] = 0
	}
	m.used, m.flowing = m.used[:0], m.flowing[:0]
	for v := range m.stages {
		s, cores := &m.stages[v], 0.0
		for t := s.first; t < s.end; t++ {
			task, host, g := &m.tasks[t], &m.hosts[at[t]], &m.gauges[at[t]]
			if g.tasks++; g.tasks == 1 {
				m.used = append(m.used, at[t])
			}
			g.load += task.cpu / host.speed
			g.memory += task.memory
			m.start[t], m.before[t], m.loop[t], m.loopLoad[t] = 0, -1, t, 0
			if s.chains >= 0 {
				if lead := m.stages[s.chains].first + t - s.first; at[lead] == at[t] {
					m.loop[t] = m.loop[lead]
				}
			}
			m.loopLoad[m.loop[t]] += task.occupies(host)
			if s.flatOut {
				cores += host.speed * min(1, max(0, host.cores-float64(g.running)))
				g.running++
			}
		}
		if s.byKey {
			cores *= keyedUse
		}
		if s.flatOut {
			sc.cores += min(cores, s.appetite*m.power)
		}
		for t := s.first; t < s.end && s.flatOut; t++ {
			m.gauges[at[t]].running = 0
		}
	}
	for _, load := range m.loopLoad {
		sc.overload, sc.strain = sc.overload+m.excess(load), max(sc.strain, load)
	}
	sc.nodes = len(m.used)
	for _, h := range m.used {
		host, g := &m.hosts[h], &m.gauges[h]
		g.wait, g.latest = host.queueing(g.load), -1
		sc.overload += m.excess(1+(g.load-host.room)/host.cores) + max(0, min(g.memory, g.memory+host.memoryUsed-host.memory))/host.memory
		sc.peak = max(sc.peak, (host.busy+g.load)/host.cores)
		sc.strain = max(sc.strain, host.strain(g.load))
		sc.failures += host.failures
		if host.omen != "" {
			sc.omens++
		}
	}
}

// reach notes that a task's input from another is there at some time (FTDG, eq. 9 and 10).
func (m *model) reach(t, from int, time float64) {
	if time > m.start[t] {
		m.start[t], m.before[t] = time, from
	}
}

func (m *model) send(at assignment, c channel, size float64, sc *score) {
	from, to := at[c.from], at[c.to]
	m.reach(c.to, c.from, m.finish[c.from]+m.hop(from, to, size))
	if from != to {
		a, b := &m.hosts[from], &m.hosts[to]
		m.gauges[from].sent += c.tuples * size
		m.carry(a.site, b.site, a.domain != b.domain, c.tuples*size, 1, sc)
	}
}

// carry books the bytes a second that some channels send from one site to another.
func (m *model) carry(from, to int, crosses bool, bytes float64, channels int, sc *score) {
	r := from*m.sites + to
	route := &m.routes[r]
	sc.exposure += float64(channels) * route.failures * (route.rtt/2 + m.recovery)
	if crosses {
		sc.crossBytes += bytes
	}
	if route.limited && from != to && bytes > 0 {
		if m.flows[r] == 0 {
			m.flowing = append(m.flowing, r)
		}
		m.flows[r] += bytes
	}
}

// shuffle accounts for an edge that joins every sender to every receiver, site by site.
func (m *model) shuffle(at assignment, s *stage, f feed, sc *score) {
	up := &m.stages[f.from]
	bytes := up.out * f.part * f.size
	m.gatherShores(at, up, s)
	m.effort += len(m.senders) * len(m.receivers)
	for _, to := range m.receivers {
		in := &m.shores[to]
		for _, from := range m.senders {
			out, delay := &m.shores[from], m.delay(&m.routes[from*m.sites+to], f.size)
			m.carry(from, to, out.domain != in.domain, bytes*out.sent*in.received, out.senders*in.receivers, sc)
			if from == to {
				in.inside = delay
			} else if arrival := m.finish[out.latest] + delay; arrival > in.arrival {
				in.arrival, in.farthest = arrival, out.latest
			}
		}
	}
	for t := s.first; t < s.end; t++ {
		site, g := m.hosts[at[t]].site, &m.gauges[at[t]]
		in := &m.shores[site]
		m.reach(t, in.farthest, in.arrival)
		if g.senders > 0 {
			m.reach(t, g.latest, m.finish[g.latest])
			m.carry(site, site, false, 0, -g.senders, sc) // those channels never leave the host
		}
		neighbour := in.latest
		if neighbour >= 0 && at[neighbour] == at[t] {
			neighbour = in.runnerUp
		}
		if neighbour >= 0 {
			m.reach(t, neighbour, m.finish[neighbour]+in.inside)
		}
	}
	for t := up.first; t < up.end; t++ {
		g := &m.gauges[at[t]]
		g.sent += bytes * m.tasks[t].share * max(0, 1-g.received)
		g.senders, g.latest = 0, -1
	}
	for _, h := range at[s.first:s.end] {
		m.gauges[h].received = 0
	}
}

func (m *model) gatherShores(at assignment, up, down *stage) {
	for _, sites := range [][]int{m.senders, m.receivers} {
		for _, site := range sites {
			m.shores[site] = shore{}
		}
	}
	m.senders, m.receivers = m.senders[:0], m.receivers[:0]
	later := func(a, b int) bool { return b < 0 || m.finish[a] > m.finish[b] }
	for t := up.first; t < up.end; t++ {
		host, g := &m.hosts[at[t]], &m.gauges[at[t]]
		out := &m.shores[host.site]
		if out.senders++; out.senders == 1 {
			m.senders = append(m.senders, host.site)
			out.domain, out.latest, out.runnerUp = host.domain, t, -1
		}
		out.sent += m.tasks[t].share
		if g.senders++; later(t, g.latest) {
			g.latest = t
		}
		switch elsewhere := at[t] != at[out.latest]; {
		case later(t, out.latest) && elsewhere:
			out.latest, out.runnerUp = t, out.latest
		case later(t, out.latest):
			out.latest = t
		case elsewhere && later(t, out.runnerUp):
			out.runnerUp = t
		}
	}
	for t := down.first; t < down.end; t++ {
		host := &m.hosts[at[t]]
		in := &m.shores[host.site]
		if in.receivers++; in.receivers == 1 {
			m.receivers = append(m.receivers, host.site)
		}
		if in.senders == 0 {
			in.domain, in.latest = host.domain, -1
		}
		in.received += m.tasks[t].share
		m.gauges[at[t]].received += m.tasks[t].share
	}
}

// criticalPath lists the tasks on the longest path of the last evaluation, from its source on.
func (m *model) criticalPath(sc score) (path []int) {
	for t := sc.last; t >= 0; t = m.before[t] {
		path = append(path, t)
	}
	slices.Reverse(path)
	return path
}

// The bounds of the time between barriers, in seconds.
const (
	longestInterval  = 1.0
	shortestInterval = 0.01
)

// visible is the p99 time until output shows, and the time between barriers that it counts on: the longest that
// leaves half of the deadline's slack unspent.
func (m *model) visible(sc score) (latency, interval float64) {
	latency, interval = sc.latency, longestInterval
	if sc.committing >= 0 {
		if deadline := m.Goals.Deadline.Seconds(); deadline > 0 {
			interval = min(interval, max(shortestInterval, math.Floor((deadline-sc.committing-m.commit)/2*1000)/1000))
		}
		latency = max(latency, sc.committing+interval+m.commit)
	}
	return latency + cluster.Waking.Seconds(), interval
}

func (m *model) late(sc score) bool {
	latency, _ := m.visible(sc)
	return m.Goals.Deadline > 0 && latency > m.Goals.Deadline.Seconds()
}

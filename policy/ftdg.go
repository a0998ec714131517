package policy

import (
	"math"
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// lister is FTDG's first placement (algorithm 1, steps 4 to 21).
type lister struct {
	*ledger
	done []bool
	// These go by task: its earliest finish time, its loop, and that loop's load.
	finishes, loopLoads []float64
	loops               []int
	// waits goes by host, and spans by vertex: its running time, as placed or else as estimated.
	waits, spans []float64
	// crossings goes by vertex and feed.
	crossings [][]float64
}

func (m *model) ftdg() assignment {
	l := m.newLister()
	for v := l.mostCritical(); v >= 0; v = l.mostCritical() {
		l.place(v)
	}
	return l.finishUp()
}

func (m *model) newLister() *lister {
	n := len(m.tasks)
	l := &lister{
		ledger: m.newLedger(m.kept), done: make([]bool, len(m.stages)),
		finishes: make([]float64, n), loopLoads: make([]float64, n), loops: make([]int, n), waits: make([]float64, len(m.hosts)),
	}
	var meanRTT float64
	for _, r := range m.routes {
		meanRTT += r.rtt / float64(len(m.routes))
	}
	for h := range m.hosts {
		l.waits[h] = m.hosts[h].queueing(l.load[h])
	}
	for v := range m.stages {
		s := &m.stages[v]
		var span float64
		for _, h := range s.pool.hosts {
			span += m.running(s, &m.hosts[h], l.waits[h], 0) / float64(len(s.pool.hosts))
		}
		l.done[v], l.spans = s.quiet, append(l.spans, span)
		l.crossings = append(l.crossings, nil)
		for _, f := range s.feeds {
			l.crossings[v] = append(l.crossings[v], meanRTT/2+f.size/cluster.DefaultBandwidth)
		}
	}
	return l
}

// startTimes gives each vertex's earliest and latest start (eq. 7 to 13), between a virtual source and a virtual end.
func (l *lister) startTimes() (earliest, latest []float64) {
	earliest, latest = make([]float64, len(l.stages)), make([]float64, len(l.stages))
	var end float64
	for v := range l.stages {
		for i, f := range l.stages[v].feeds {
			earliest[v] = max(earliest[v], earliest[f.from]+l.spans[f.from]+l.crossings[v][i])
		}
		end = max(end, earliest[v]+l.spans[v])
	}
	for v := range latest {
		latest[v] = end - l.spans[v]
	}
	for v := range slices.Backward(l.stages) {
		for i, f := range l.stages[v].feeds {
			latest[f.from] = min(latest[f.from], latest[v]-l.crossings[v][i]-l.spans[f.from])
		}
	}
	return earliest, latest
}

// mostCritical picks the vertex with the least slack or, while it has unplaced predecessors, the most critical of them.
func (l *lister) mostCritical() int {
	earliest, latest := l.startTimes()
	best := -1
	consider := func(v int) {
		if !l.done[v] && (best < 0 || latest[v]-earliest[v] < latest[best]-earliest[best]-1e-12) {
			best = v
		}
	}
	for v := range l.stages {
		consider(v)
	}
	for best >= 0 {
		chosen := best
		best = -1
		for _, f := range l.stages[chosen].feeds {
			consider(f.from)
		}
		if best < 0 {
			return chosen
		}
	}
	return -1
}

// place gives each task of a vertex the host where it finishes first, and the more reliable one of two that tie.
func (l *lister) place(v int) {
	s := &l.stages[v]
	shuffled, inputs := l.shuffledArrivals(s), l.inputs(s)
	var start, end float64
	for t := s.first; t < s.end; t++ {
		choices, kept := l.choices(t), l.at[t] != unplaced
		if kept {
			choices = []int{l.at[t]}
			l.lift(t)
		}
		best, earliest := unplaced, math.Inf(1)
		for _, h := range choices {
			if shuffled[h]+s.cost/l.hosts[h].speed > earliest || !kept && !l.fits(t, h) {
				continue
			}
			finish := l.ready(inputs[t-s.first], h, shuffled[h], earliest)
			if finish > earliest {
				continue
			}
			finish += l.span(t, h)
			if best == unplaced || finish < earliest*(1-1e-9) ||
				finish <= earliest*(1+1e-9) && l.hosts[h].failures < l.hosts[best].failures {
				best, earliest = h, finish
			}
		}
		if best == unplaced {
			best = l.roomiest(t)
		}
		ready := l.ready(inputs[t-s.first], best, shuffled[best], math.Inf(1))
		l.finishes[t], l.loops[t] = ready+l.span(t, best), l.loopOn(t, best)
		l.loopLoads[l.loops[t]] += l.tasks[t].occupies(&l.hosts[best])
		l.put(t, best)
		l.waits[best] = l.hosts[best].queueing(l.load[best])
		if l.finishes[t] > end {
			start, end = ready, l.finishes[t]
		}
	}
	l.done[v], l.spans[v] = true, end-start
	for i, f := range s.feeds {
		up := &l.stages[f.from]
		l.crossings[v][i] = min(l.crossings[v][i], start-slices.Max(l.finishes[up.first:up.end]))
	}
}

type input struct {
	from int
	size float64
}

func (l *lister) inputs(s *stage) [][]input {
	inputs := make([][]input, s.end-s.first)
	for i, f := range s.feeds {
		for _, c := range s.channels[i] {
			inputs[c.to-s.first] = append(inputs[c.to-s.first], input{c.from, f.size})
		}
	}
	return inputs
}

// ready is when all of a task's input would be on a host. It gives up past a limit.
func (l *lister) ready(inputs []input, h int, time, limit float64) float64 {
	for _, in := range inputs {
		if time = max(time, l.finishes[in.from]+l.hop(l.at[in.from], h, in.size)); time > limit {
			break
		}
	}
	return time
}

// shuffledArrivals is when a vertex's shuffled input would be on each host.
func (l *lister) shuffledArrivals(s *stage) []float64 {
	arrivals := make([]float64, len(l.hosts))
	for _, f := range s.feeds {
		if !f.Shuffled {
			continue
		}
		// Only the last two hosts to finish in each site matter, besides a host's own senders.
		up := &l.stages[f.from]
		leaders := make([][2]int, l.sites)
		for site := range leaders {
			leaders[site] = [2]int{-1, -1}
		}
		for t := up.first; t < up.end; t++ {
			h := l.at[t]
			arrivals[h] = max(arrivals[h], l.finishes[t])
			switch pair := &leaders[l.hosts[h].site]; {
			case pair[0] < 0 || l.at[pair[0]] == h:
				if pair[0] < 0 || l.finishes[t] > l.finishes[pair[0]] {
					pair[0] = t
				}
			case l.finishes[t] > l.finishes[pair[0]]:
				pair[0], pair[1] = t, pair[0]
			case pair[1] < 0 || l.finishes[t] > l.finishes[pair[1]]:
				pair[1] = t
			}
		}
		var inputs []input
		for _, pair := range leaders {
			for _, t := range pair {
				if t >= 0 {
					inputs = append(inputs, input{t, f.size})
				}
			}
		}
		for h := range arrivals {
			arrivals[h] = l.ready(inputs, h, arrivals[h], math.Inf(1))
		}
	}
	return arrivals
}

func (l *lister) loopOn(t, h int) int {
	if s := l.tasks[t].stage; s.chains >= 0 {
		if lead := l.stages[s.chains].first + t - s.first; l.at[lead] == h {
			return l.loops[lead]
		}
	}
	return t
}

func (l *lister) span(t, h int) float64 {
	task, host := &l.tasks[t], &l.hosts[h]
	return l.running(task.stage, host, l.waits[h], l.loopLoads[l.loopOn(t, h)]+task.occupies(host))
}

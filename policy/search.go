package policy

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// search improves an assignment by local moves, until none helps or its effort is spent.
type search struct {
	*model
	at, trial assignment
	now       score
	// anchor, if set, is where each trial starts, so that the best of several moves is taken and not the first.
	anchor assignment
	// better ranks two scores. If priced, their latencies include the price of leaving kept.
	better func(a, b score) bool
	priced bool
	// traffic is the bytes between domains that those of a trial are weighed against.
	traffic float64
	end     int
	gained  bool
}

func (m *model) newSearch(at assignment, effort int, priced bool) *search {
	s := &search{model: m, at: slices.Clone(at), trial: slices.Clone(at), priced: priced, end: m.effort + effort, better: faster}
	if priced {
		s.traffic = m.evaluate(at).crossBytes + leastTraffic
	}
	s.now = s.rate(s.at)
	return s
}

// faster ranks by overload and then latency. The drag leads off the plateaus of a job with many equal paths.
func faster(a, b score) bool {
	if differ(a.overload, b.overload, 1e-9) {
		return a.overload < b.overload
	}
	return a.latency+a.drag/1000 < (b.latency+b.drag/1000)*(1-1e-6)
}

// leaner ranks by cross-domain bytes, hosts and their failures, among the scores that are as good as the fastest.
func (m *model) leaner(fastest score) func(a, b score) bool {
	return func(a, b score) bool {
		switch {
		case a.overload > fastest.overload+1e-9, a.latency > fastest.latency*(1+equalLatency), m.late(a) && !m.late(fastest):
			return false
		case a.peak > max(Fill, fastest.peak): // a node saved is not worth the headroom of the others
			return false
		case differ(a.crossBytes, b.crossBytes, roughly):
			return a.crossBytes < b.crossBytes
		case a.nodes != b.nodes:
			return a.nodes < b.nodes
		case differ(a.failures, b.failures, roughly):
			return a.failures < b.failures
		}
		return faster(a, b)
	}
}

// What a move must buy in latency: a little for the handoff, and more for each second of copying state.
const (
	handoffPrice = 100e-6
	copyingPrice = 1.0 / 300
)

// price is the latency that the moves from kept to an assignment must buy, and the bytes that they carry.
func (m *model) price(at assignment) (latency, bytes float64) {
	var copying float64
	for t, h := range at {
		if from := m.kept[t]; from != unplaced && from != h {
			state := m.tasks[t].memory - taskOverhead
			latency, copying, bytes = latency+handoffPrice, copying+state/m.route(from, h).bandwidth, bytes+state
		}
	}
	return latency + copying*copyingPrice, bytes
}

func (s *search) rate(at assignment) score {
	sc := s.evaluate(at)
	if s.priced {
		price, _ := s.price(at)
		// Traffic between domains is worth a little latency, or microseconds would draw a job across an ocean.
		sc.latency += price + equalLatency*sc.latency*sc.crossBytes/(sc.crossBytes+s.traffic)
	}
	return sc
}

func (s *search) spent() bool { return s.effort >= s.end }

// judge keeps the trial if it is better, and starts the next one.
func (s *search) judge() {
	if sc := s.rate(s.trial); s.better(sc, s.now) {
		copy(s.at, s.trial)
		s.now, s.gained = sc, true
	}
	if s.anchor != nil {
		copy(s.trial, s.anchor)
	} else {
		copy(s.trial, s.at)
	}
}

// send moves those of some tasks that may go to a host, in the trial.
func (s *search) send(tasks []int, h int) (changed bool) {
	for _, t := range tasks {
		if !s.tasks[t].fixed && s.trial[t] != h && s.may(t, h) {
			s.trial[t], changed = h, true
		}
	}
	return changed
}

func (s *search) tryHosts(tasks, hosts []int) {
	for _, h := range hosts {
		if !s.spent() && s.send(tasks, h) {
			s.judge()
		}
	}
}

// descend tries the coarse moves before the fine ones, and the critical path before the rest.
func (s *search) descend() {
	for s.gained = true; s.gained && !s.spent(); {
		s.gained = false
		critical := s.criticalPath(s.evaluate(s.at))
		used := slices.Clone(s.used)
		targets := s.targets(critical, used)
		for _, t := range critical {
			s.tryHosts([]int{t}, s.targetsOf(t, targets))
		}
		s.moveBetweenDomains(used)
		for _, h := range used {
			if !s.spent() {
				s.moveOff(h, targets)
			}
		}
		for v := range s.stages {
			if stage := &s.stages[v]; stage.end-stage.first > 1 {
				s.tryHosts(span(stage.first, stage.end), targets)
			}
		}
		if !s.gained {
			s.swap()
		}
	}
}

// trim descends towards less traffic and fewer nodes, while staying as good as the fastest score.
func (s *search) trim(fastest score, effort int) {
	s.better, s.end = s.leaner(fastest), s.effort+effort
	s.descend()
}

func span(first, end int) []int {
	tasks := make([]int, end-first)
	for i := range tasks {
		tasks[i] = first + i
	}
	return tasks
}

func (s *search) targetsOf(t int, targets []int) []int {
	if holders := s.tasks[t].holders; holders != nil {
		return holders
	}
	return targets
}

// targets is every host of a small cluster. In a large one it is some that the job uses, and the best others of
// each domain.
func (s *search) targets(critical, used []int) (hosts []int) {
	const few = 12
	if len(s.hosts) <= few {
		return s.order
	}
	for _, t := range critical {
		hosts = append(hosts, s.at[t])
	}
	hosts = append(hosts, used[:min(len(used), few)]...)
	for _, d := range s.domains {
		fastest, safest := unplaced, unplaced
		for _, h := range d.hosts {
			if s.gauges[h].tasks > 0 || s.hosts[h].avoided || s.choosy && s.hosts[h].omen != "" {
				continue
			}
			if fastest == unplaced || s.merit(h, fastest) < 0 {
				fastest = h
			}
			if safest == unplaced || s.hosts[h].failures < s.hosts[safest].failures {
				safest = h
			}
		}
		if fastest != unplaced {
			hosts = append(hosts, fastest, safest)
		}
	}
	s.effort += len(s.hosts) / 4
	seen := map[int]bool{}
	return slices.DeleteFunc(hosts, func(h int) bool {
		repeated := seen[h]
		seen[h] = true
		return repeated
	})
}

// merit sorts the hosts with the most spare speed first.
func (t *terrain) merit(a, b int) int {
	spare := func(h *host) float64 { return h.speed * min(h.room, 1) * (1 + h.room/100) }
	return cmp.Compare(spare(&t.hosts[b]), spare(&t.hosts[a]))
}

// moveOff tries moving a host's tasks elsewhere: all, each alone, all before or after each, and each with its branch.
func (s *search) moveOff(h int, targets []int) {
	var tasks []int
	for t, at := range s.trial {
		if at == h && !s.tasks[t].fixed {
			tasks = append(tasks, t)
		}
	}
	if len(tasks) > 1 {
		s.tryHosts(tasks, targets)
	}
	for i, t := range tasks {
		s.tryHosts(tasks[i:i+1], s.targetsOf(t, targets))
		if i > 0 && i < len(tasks)-1 && !s.spent() {
			s.tryHosts(tasks[:i+1], targets)
			s.tryHosts(tasks[i:], targets)
			if branch := s.branch(tasks[i:]); len(branch) > 1 && len(branch) < len(tasks)-i {
				s.tryHosts(branch, targets)
			}
		}
	}
}

// branch keeps the first of some tasks, and those of the vertices downstream of it.
func (s *search) branch(tasks []int) []int {
	below := make([]bool, len(s.stages))
	root := s.tasks[tasks[0]].vertex
	for v := root + 1; v < len(s.stages); v++ {
		below[v] = slices.ContainsFunc(s.stages[v].feeds, func(f feed) bool { return f.from == root || below[f.from] })
	}
	return slices.DeleteFunc(slices.Clone(tasks), func(t int) bool { return t != tasks[0] && !below[s.tasks[t].vertex] })
}

// moveBetweenDomains tries pouring the job into each domain, and then each head and each tail of it into the domains
// that it uses.
func (s *search) moveBetweenDomains(used []int) {
	try := func(first, end, d int) {
		if !s.spent() && s.pour(first, end, d) {
			s.judge()
		}
	}
	for d := 0; d < len(s.domains) && len(s.domains) > 1; d++ {
		try(0, len(s.tasks), d)
		if !slices.ContainsFunc(used, func(h int) bool { return s.hosts[h].domain == d }) {
			continue
		}
		for v := 1; v < len(s.stages); v++ {
			try(0, s.stages[v].first, d)
			try(s.stages[v].first, len(s.tasks), d)
		}
	}
}

// pour moves a range of tasks into a domain, in the trial: to the hosts that the job has there, then the best others.
func (s *search) pour(first, end, d int) (changed bool) {
	l := s.newLedger(s.trial)
	s.effort += len(s.tasks) + len(s.hosts)/4
	hosts := slices.Clone(s.domains[d].hosts)
	slices.SortStableFunc(hosts, func(a, b int) int { return cmp.Or(cmp.Compare(l.filled[b], l.filled[a]), s.merit(a, b)) })
	for t := first; t < end; t++ {
		if s.tasks[t].fixed || s.hosts[l.at[t]].domain == d {
			continue
		}
		for i, h := range hosts {
			if s.may(t, h) && l.fits(t, h) && (l.load[h] == 0 || l.load[h]*s.hosts[h].speed+s.tasks[t].cpu <= s.hosts[h].headroom().cpu) {
				l.put(t, h)
				s.trial[t], changed = h, true
				s.effort += i / 4
				break
			}
		}
	}
	return changed
}

func (s *search) swap() {
	for t := 0; t < len(s.at) && !s.spent(); t++ {
		for u := t + 1; u < len(s.at) && !s.spent() && !s.tasks[t].fixed; u++ {
			if a, b := s.at[t], s.at[u]; a != b && !s.tasks[u].fixed && s.may(t, b) && s.may(u, a) {
				s.trial[t], s.trial[u] = b, a
				s.judge()
			}
		}
	}
}

// explore kicks the best assignment out of its valley and descends again, until that has stopped helping.
func (s *search) explore() {
	const patience = 15
	best, least := slices.Clone(s.at), s.now
	random := rand.New(rand.NewPCG(uint64(len(s.tasks)), uint64(len(s.hosts))))
	for fruitless, kicks := 0, 0; fruitless < patience && !s.spent(); fruitless, kicks = fruitless+1, kicks+1 {
		copy(s.trial, best)
		if kicks%3 == 0 {
			s.resettle(kicks / 3)
		} else {
			s.scatter(random, 1+fruitless/4, kicks%3 == 1)
		}
		if s.descend(); s.better(s.now, least) {
			best, least, fruitless = slices.Clone(s.at), s.now, -1
		}
	}
	s.at, s.trial, s.now = best, slices.Clone(best), least
}

func (s *search) acceptTrial() {
	copy(s.at, s.trial)
	s.now = s.rate(s.at)
}

// scatter sends a few short runs of tasks to random hosts.
func (s *search) scatter(random *rand.Rand, runs int, nearby bool) {
	for range runs {
		t := random.IntN(len(s.tasks))
		choices := s.choices(t)
		if nearby {
			choices = s.domains[s.hosts[s.trial[t]].domain].hosts
		}
		s.send(span(t, min(t+1+random.IntN(3), len(s.tasks))), choices[random.IntN(len(choices))])
	}
	s.acceptTrial()
}

// resettle gathers the job on the host whose turn it is, and lets it find its shape within that domain, which
// a descent would not wait for.
func (s *search) resettle(turn int) {
	s.evaluate(s.trial)
	hosts := slices.Clone(s.targets(nil, s.used))
	centre := hosts[turn%len(hosts)]
	hosts = slices.DeleteFunc(hosts, func(h int) bool { return s.hosts[h].domain != s.hosts[centre].domain })
	s.send(span(0, len(s.tasks)), centre)
	s.acceptTrial()
	for s.gained = true; s.gained && !s.spent(); {
		s.gained, s.anchor = false, slices.Clone(s.at)
		for _, h := range hosts {
			s.moveOff(h, hosts)
		}
		copy(s.trial, s.at)
	}
	s.anchor = nil
}

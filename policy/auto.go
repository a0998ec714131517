package policy

import (
	"cmp"
	"math"
	"slices"
)

const (
	// Latencies within this part of each other count as equal.
	equalLatency = 0.05
	// Other figures within this part of each other do.
	roughly = 0.001
	// An overload of less than this part of one node is none.
	leastOverload = 0.001
)

// Efforts count tasks evaluated, at some tens of nanoseconds each.
const (
	planEffort     = 1_000_000
	adjustEffort   = 150_000
	recoveryEffort = 2_000
)

func differ(a, b, part float64) bool { return math.Abs(a-b) > part*min(math.Abs(a), math.Abs(b)) }

// Compare is negative if a is the better plan by auto's order, and zero if they count as equal.
func Compare(a, b Prediction) int {
	return cmp.Or(compareNeeds(a, b), beyond(a.PathLatency.Seconds(), b.PathLatency.Seconds(), equalLatency), compareCosts(a, b))
}

func beyond(a, b, part float64) int {
	if differ(a, b, part) {
		return cmp.Compare(a, b)
	}
	return 0
}

func first(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// compareNeeds ranks by all that comes before latency. For a job that runs flat out, that includes the cores that it
// can use and the bytes that it must encode, which set its throughput.
func compareNeeds(a, b Prediction) int {
	order := cmp.Or(beyond(max(a.Overload, leastOverload), max(b.Overload, leastOverload), equalLatency),
		a.Omens-b.Omens, first(a.MeetsDeadline, b.MeetsDeadline), first(a.MeetsReliability, b.MeetsReliability))
	if a.FlatOut {
		return cmp.Or(order, beyond(b.Cores, a.Cores, roughly), beyond(a.NetworkBytes, b.NetworkBytes, equalLatency))
	}
	return order
}

func compareCosts(a, b Prediction) int {
	return cmp.Or(beyond(a.CrossDomainBytes, b.CrossDomainBytes, roughly), a.Nodes-b.Nodes)
}

// candidate is one way to place the job.
type candidate struct {
	*model
	at assignment
	score
	Prediction
	// origin is the policy that made it, and misfits counts td-stream's blocks that fitted nowhere.
	origin   string
	improved bool
	misfits  int
	spares   [][]int
	// ahead is how many times its present input a running job should be ready for.
	ahead float64
}

func (m *model) propose(origin string, at assignment) *candidate {
	c := &candidate{model: m, at: at, score: m.evaluate(at), origin: origin, ahead: 1}
	c.predict()
	return c
}

// auto improves the best of the other policies' plans by local search, and returns none that one of them beats.
func (p *planner) auto() *candidate {
	var rivals, all []*candidate
	for _, policy := range Policies[1:] {
		rivals = append(rivals, p.by(policy))
	}
	all = append(p.variants(rivals), rivals...)
	if !p.flatOut { // with no rate to go by, a search would only tune a guess
		all = append(all, p.improve(all)...)
	}
	all = bestFirst(all)
	for _, c := range all {
		if !slices.ContainsFunc(rivals, func(r *candidate) bool { return Compare(r.Prediction, c.Prediction) < 0 }) {
			return c
		}
	}
	return all[0]
}

// variants are further starting points: the other policies kept off nodes that are predicted to fail, with true busy
// times, with another home or, if a deadline is missed, with more tasks.
func (p *planner) variants(rivals []*candidate) (variants []*candidate) {
	m := p.model(p.byLoad(Fill, true), true)
	if p.flatOut {
		variants = append(variants, m.propose(RoundRobin, m.roundRobin(-1)))
	}
	if p.partial {
		return variants
	}
	blocks := m.partition(m.ownNeeds())
	for home, end := 0, m.effort+p.allowance()/2; home < len(p.domains) && m.effort < end; home++ {
		if !p.flatOut {
			at, _ := m.tdStream(blocks, home)
			variants = append(variants, m.propose(TdStream, at))
		} else if p.Goals.Deadline > 0 {
			variants = append(variants, m.propose(RoundRobin, m.roundRobin(home)))
			m.effort += len(m.tasks) * len(m.hosts) / 10
		}
	}
	if best := bestFirst(slices.Concat(variants, rivals))[0]; !best.MeetsDeadline || best.Overload > leastOverload {
		if wide := p.model(p.byLoad(Fill/2, true), true); wide != m {
			variants = append(variants, wide.propose(FTDG, wide.ftdg()))
		}
	}
	return variants
}

// improve searches for the least latency from the best starts, and then trades what counts as equal for less traffic
// and fewer nodes.
func (p *planner) improve(starts []*candidate) (found []*candidate) {
	starts = slices.Clone(starts)
	slices.SortStableFunc(starts, func(a, b *candidate) int {
		return cmp.Or(compareNeeds(a.Prediction, b.Prediction), cmp.Compare(a.latency, b.latency))
	})
	var tried []assignment
	lean, left := p.model(p.byLoad(Fill, true), true), p.allowance()
	for _, start := range starts {
		same := func(at assignment) bool { return slices.Equal(at, start.at) }
		// A plan with a task for every core is worth searching from only if it leads.
		if left <= 0 || len(tried) > 0 && start.model != lean || slices.ContainsFunc(tried, same) {
			continue
		}
		m := p.model(start.counts(), start.wary || start.omens == 0)
		before := m.effort
		s := m.newSearch(start.at, p.allowance()/3, false)
		s.descend()
		// Only a new valley that is nearly as deep as the deepest so far is worth exploring.
		if !slices.ContainsFunc(found, func(c *candidate) bool {
			return slices.Equal(c.at, s.at) || c.overload <= s.now.overload && c.latency*1.5 < s.now.latency
		}) {
			s.explore()
		}
		tried = append(tried, start.at)
		fastest := slices.Clone(s.at)
		s.trim(s.now, p.allowance()/6)
		for _, at := range []assignment{fastest, s.at} {
			c := m.propose(start.origin, at)
			c.improved, found = !same(at), append(found, c)
		}
		left -= m.effort - before
	}
	return found
}

// bestFirst sorts candidates. Latencies count as equal if they are near the least, not near each other.
func bestFirst(all []*candidate) []*candidate {
	needs := func(a, b *candidate) int { return compareNeeds(a.Prediction, b.Prediction) }
	fastest := slices.MinFunc(all, func(a, b *candidate) int { return cmp.Or(needs(a, b), cmp.Compare(a.latency, b.latency)) })
	equal := fastest.latency * (1 + equalLatency)
	slices.SortStableFunc(all, func(a, b *candidate) int {
		return cmp.Or(needs(a, b), cmp.Compare(max(a.latency, equal), max(b.latency, equal)),
			compareCosts(a.Prediction, b.Prediction), beyond(a.failures, b.failures, roughly), beyond(a.latency, b.latency, roughly))
	})
	return all
}

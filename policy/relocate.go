package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

const (
	// rateChange is FTDG's Δr, as a part of the rate.
	rateChange = 0.2
	// A move must gain this many seconds of latency, and this part of the latency, the load or the traffic.
	leastLatencyGain = 1e-3
	leastRelief      = 0.1
	// payback is the seconds within which the traffic that a move saves must exceed the state that it carries.
	payback = 300
	// Less traffic than this many bytes a second is not worth a move.
	leastTraffic = 10e3
)

// supposing is the job's planner for another placement, at some times the input rate. A handoff carries state wherever
// tasks go, so holders do not count.
func (c *candidate) supposing(placement cluster.Placement, factor float64) *planner {
	r := *c.Request
	r.Placement, r.Holders = placement, nil
	return &planner{Request: &r, terrain: c.terrain, works: scaled(c.works, factor), pools: c.pools, partial: true, flatOut: c.flatOut}
}

// filledTo has the planner count a host as overloaded past some part of its cores, so that its plans leave headroom.
func (p *planner) filledTo(fill float64) *planner {
	t := *p.terrain
	p.terrain, t.hosts = &t, slices.Clone(t.hosts)
	for h := range t.hosts {
		t.hosts[h].room *= fill
	}
	return p
}

// outcome is what a placement, with its tasks on some hosts, would do at the true input rate.
func (c *candidate) outcome(placement cluster.Placement, at assignment) *candidate {
	p := c.supposing(placement, 1)
	m := p.model(p.byLoad(Fill, true), true)
	// Moves are told from the layouts, and copies stay with their holders.
	for v, layout := range m.layouts {
		copy(layout.Tasks, c.layouts[v].Tasks)
	}
	p.Holders = c.Holders
	return m.propose(c.Goals.Policy, at)
}

// replan gives a node to each task of a placement that has none, with room for some times the input rate. Under auto
// the others move too if that is worth its price.
func (c *candidate) replan(placement cluster.Placement, factor float64) *candidate {
	if c.Goals.Policy != Auto {
		p := c.supposing(placement, factor)
		if !slices.Equal(p.byLoad(Fill, true), c.counts()) {
			// Tasks that were counted by their busy time must not be packed by Td-Stream's shares of tuples.
			p.Measured = cluster.JobSample{}
		}
		return c.outcome(placement, p.by(c.Goals.Policy).at)
	}
	p := c.supposing(placement, factor).filledTo(Fill)
	m := p.model(p.byLoad(Fill, true), true)
	if p.flatOut {
		return c.outcome(placement, m.roundRobin(-1))
	}
	at := m.ftdg()
	return c.outcome(placement, m.release().searchFrom(at))
}

// searchFrom improves an assignment, pricing each move.
func (m *model) searchFrom(at assignment) assignment {
	s := m.newSearch(at, adjustEffort/2, true)
	if s.descend(); m.needsReserve() {
		// A recovery misses the deadline, and a longer path that meets it does not.
		slack := s.now
		slack.latency = max(slack.latency, m.Goals.Deadline.Seconds()/2)
		s.trim(slack, adjustEffort/2)
	} else if !slices.Equal(s.at, m.kept) {
		s.trim(halfway(s.now), adjustEffort/4)
	}
	return s.at
}

// halfway lets a running job trade only half of what counts as equal, or the next search would buy it back.
func halfway(fastest score) score {
	fastest.latency *= (1 + equalLatency/2) / (1 + equalLatency)
	return fastest
}

// rearranged is the best that moving tasks can do, with hosts filled to some part at some times the input rate.
func (c *candidate) rearranged(factor, fill float64) *candidate {
	p := c.supposing(c.layouts, factor).filledTo(fill)
	return c.outcome(c.layouts, p.model(c.counts(), true).release().searchFrom(c.at))
}

// without returns the placement with no node for the tasks that leave picks, unless they stay.
func (c *candidate) without(leave func(v int, node string) bool) cluster.Placement {
	placement := c.layouts.Clone()
	for v, layout := range placement {
		for i, node := range layout.Tasks {
			if !c.stays(v) && leave(v, node) {
				layout.Tasks[i] = ""
			}
		}
	}
	return placement
}

func everyTask(int, string) bool { return true }

// flee moves work off the nodes that are predicted to fail, if the others can take it.
func (c *candidate) flee() *change {
	if c.omens == 0 || !c.choosy {
		return nil
	}
	next := c.replan(c.without(func(v int, node string) bool {
		return c.hosts[c.index[node]].omen != "" && !c.stages[v].pool.has[c.index[node]]
	}), 1)
	// A failure that may come costs less than a deadline that is sure to be missed.
	if next.overload > c.overload+leastOverload || c.MeetsDeadline && !next.MeetsDeadline {
		return nil
	}
	for t, h := range c.at {
		if host := &c.hosts[h]; next.at[t] != h && host.omen != "" {
			flight := &change{candidate: next, Reason: because(Failing, "", nil, "leave %s: %s", host.Name, host.omen)}
			if !c.Samples.Nodes[host.Name].Flapping {
				flight.hold = Hold / 2 // memory and disk may be short only for a moment
			}
			return flight
		}
	}
	return nil
}

// relievedBy reports whether another placement takes enough off what limits the job. Headroom that the job does not
// need yet is not bought with a much longer path.
func (c *candidate) relievedBy(next *candidate) bool {
	keepsUp := c.overload <= leastOverload && c.strain < 1 && c.lag() < quickCatchUp
	if keepsUp && c.slowedBy(next.latency) && (c.Goals.Deadline == 0 || !next.MeetsDeadline) {
		return false
	}
	return (c.behind() || c.tight()) && next.overload < c.overload*(1-leastRelief)-10*leastOverload ||
		c.tight() && next.strain < c.strain*(1-leastRelief) && next.overload <= c.overload+leastOverload ||
		c.behind() && c.catchUp()*c.strain > 1 && next.strain < c.strain*(1-2*leastRelief) && next.overload <= c.overload+leastOverload
}

func (c *candidate) leastGain() float64 {
	return max(leastRelief*c.latency, min(leastLatencyGain, cmp.Or(leastRelief*c.Goals.Deadline.Seconds(), leastLatencyGain)))
}

// quickenedBy reports whether a path of some length is worth a move. The job cannot gain time that it is seen not to take.
func (c *candidate) quickenedBy(latency float64) bool {
	gain, seen := c.latency-latency, c.Measured.P50.Seconds()
	if c.pressed() {
		seen = c.seenLatency().Seconds()
	}
	if seen > 0 && seen < c.latency {
		return gain > leastRelief*c.latency && gain*seen/c.latency > min(c.leastGain(), leastLatencyGain)
	}
	return gain > c.leastGain()
}

func (c *candidate) slowedBy(latency float64) bool { return latency-c.latency > c.leastGain() }

// pricedLatency is the length of another assignment's path, with the price of getting there.
func (c *candidate) pricedLatency(next *candidate) float64 {
	price, _ := c.price(next.at)
	return next.latency + price
}

// relocate is FTDG's critical vertex, but of any number of tasks and to any node, such as one that has just joined.
func (c *candidate) relocate() *change {
	if c.flatOut {
		if next := c.replan(c.without(everyTask), 1); next.cores > c.cores*(1+2*leastRelief) {
			return c.moveTo(next, Critical, "other nodes have cores to spare")
		}
		return nil
	}
	next := c.rearranged(c.catchUp(), Fill)
	if c.relievedBy(next) || c.overdue() && c.sparedBy(next) && c.quickenedBy(c.pricedLatency(next)) {
		return c.moveTo(next, Critical, c.trouble())
	}
	return nil
}

// sparedBy reports whether another placement leaves the job as much headroom as it needs, or as it has.
func (c *candidate) sparedBy(next *candidate) bool {
	return next.overload <= c.overload && next.strain <= max(c.strain, Fill)*(1+roughly) && c.keepsReserve(next)
}

// polish takes a placement that shortens the path, or saves traffic between domains, by more than it costs.
func (c *candidate) polish() *change {
	if next := c.rearranged(1, max(Fill, min(c.strain, 1))); c.sparedBy(next) && c.quickenedBy(c.pricedLatency(next)) {
		return c.moveTo(next, LocalSearch, "that shortens the critical path")
	}
	if c.crossBytes < leastTraffic {
		return nil
	}
	// No latency is traded for traffic here, or each trade would invite another.
	limit := c.score
	limit.latency *= (1 + roughly) / (1 + equalLatency)
	s := c.newSearch(c.at, 0, false)
	s.trim(limit, adjustEffort/4)
	if next := c.outcome(c.layouts, s.at); c.sparedBy(next) && c.saves(c.crossBytes, next.crossBytes, next) {
		return c.moveTo(next, LocalSearch, "that saves traffic between domains")
	}
	return nil
}

func (c *candidate) saves(before, after float64, next *candidate) bool {
	_, carried := c.price(next.at)
	return before-after > max(leastRelief*before, leastTraffic, carried/payback)
}

// repartition runs Td-Stream again on the measured traffic, and takes its plan if that relieves the network.
func (c *candidate) repartition() *change {
	if next := c.replan(c.without(everyTask), 1); c.sparedBy(next) && !c.slowedBy(next.latency) && c.saves(c.netBytes, next.netBytes, next) {
		return c.moveTo(next, TdStream, "a new partition saves traffic between nodes")
	}
	return nil
}

// unload runs Td-Stream again for a job whose nodes are too full.
func (c *candidate) unload() *change {
	if c.flatOut {
		return nil
	}
	if next := c.replan(c.without(everyTask), 1); c.relievedBy(next) {
		return c.moveTo(next, TdStream, c.trouble())
	}
	return nil
}

// followRate is FTDG's loop (steps 22 to 35), which takes one step for each change of the rate by Δr.
// Auto has its own forms of the other steps, and takes only consolidation from it.
func (a *Adjuster) followRate(c *candidate) (next *change) {
	rate := c.inputRate()
	if c.Goals.Policy == Auto && a.rate == 0 {
		a.rate = rate
	}
	if !differ(rate, a.rate, rateChange) {
		return nil
	}
	if c.Goals.Policy == FTDG {
		next = c.shortenPath()
	}
	if at := slices.Clone(c.at); next == nil && c.consolidate(at, adjustEffort/4) {
		if fewer := c.outcome(c.layouts, at); c.sparedBy(fewer) {
			next = c.moveTo(fewer, Consolidated, "fewer nodes fail less often, and the path gets no longer")
		}
	}
	if next == nil {
		a.rate = rate
	}
	return next
}

// shortenPath is FTDG's critical vertex, and then its duplication.
func (c *candidate) shortenPath() *change {
	if c.flatOut {
		return nil
	}
	cause := "that shortens the critical path"
	if c.pressed() {
		cause = c.trouble()
	}
	at := slices.Clone(c.at)
	c.criticalVertex(at, adjustEffort/2, false)
	if c.behind() || c.tight() {
		// Capacity (eq. 1) comes before keeping to the neighbours' hosts, and before moving only one task.
		m := c.supposing(c.layouts, c.ahead).filledTo(Fill).model(c.counts(), true).release()
		if m.evaluate(at).overload > leastOverload {
			copy(at, c.at)
		}
		for m.effort < adjustEffort/2 && m.evaluate(at).overload > leastOverload && m.criticalVertex(at, adjustEffort/8, true) {
		}
	}
	if next := c.outcome(c.layouts, at); c.quickenedBy(next.latency) && c.keepsReserve(next) || c.relievedBy(next) {
		return c.moveTo(next, Critical, cause)
	}
	wider, grown := c.duplicate(c.at, adjustEffort/4)
	if wider == nil {
		return nil
	}
	v := slices.IndexFunc(span(0, len(c.stages)), func(v int) bool { return len(wider.layouts[v].Tasks) > len(c.layouts[v].Tasks) })
	next, name := wider.propose(FTDG, grown), c.stages[v].Name
	if !c.quickenedBy(next.latency) {
		return nil
	}
	return &change{candidate: next, Reason: because(Duplicated, name, nil,
		"duplicate %s on %s: %s", name, c.hosts[grown[c.stages[v].end]].Name, cause)}
}

// moveTo words a change that moves tasks and adds none.
func (c *candidate) moveTo(next *candidate, rule Rule, cause string) *change {
	const listed = 3
	var moves []string
	for t, h := range next.at {
		if s := c.tasks[t].stage; h != c.at[t] && !s.quiet {
			moves = append(moves, fmt.Sprintf("%s from %s to %s", c.taskName(t), c.hosts[c.at[t]].Name, c.hosts[h].Name))
		}
	}
	if len(moves) == 0 {
		return nil
	}
	if more := len(moves) - listed; more > 1 {
		moves = append(moves[:listed], fmt.Sprintf("and %d more tasks", more))
	}
	return &change{candidate: next, Reason: because(rule, "", nil, "move %s: %s", strings.Join(moves, ", "), cause)}
}

func (m *model) taskName(t int) string {
	s := m.tasks[t].stage
	if s.end-s.first == 1 {
		return s.Name
	}
	return fmt.Sprintf("%s/%d", s.Name, t-s.first)
}

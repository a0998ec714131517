package policy

import (
	"math"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

const (
	// Hold is how long a gain must last before anything moves, and how long a job rests after a change.
	Hold = 10 * time.Second
	// rateChange is FTDG's Δr, as a part of the rate.
	rateChange = 0.2
	// A move must gain this many seconds of latency, or this part of the overload or the traffic.
	leastLatencyGain = 200e-6
	leastRelief      = 0.1
	// payback is the seconds within which the traffic that a move saves must exceed the state that it carries.
	payback = 300
	// Less traffic than this many bytes a second is not worth a move.
	leastTraffic = 10e3
)

// Adjuster follows one running job, and says when its placement should change. It remembers only enough to let
// a gain prove itself, so a new leader starts with a new one. The zero value is ready for use.
type Adjuster struct {
	// Hold replaces the constant of that name, if set.
	Hold time.Duration

	// wanted is when each kind of change was first seen to gain, in an unbroken run of calls.
	wanted  map[Rule]time.Time
	changed time.Time
	// rate is the input rate that FTDG last optimised for.
	rate float64
	// step is the last scale-out, until it is judged, and futile the input rate at which one was undone.
	step   *step
	futile float64
}

// change is a new placement that a rule asks for.
type change struct {
	*candidate
	Reason
	// urgent changes do not wait for their gain to last.
	urgent bool
	// taken, if set, is called if the change is made.
	taken func()
}

// Adjust looks at a job with fresh measurements, and is meant to be called every second or two. The plan describes the new
// placement if changed is set, and the present one otherwise. Its first reason then says what the change gains.
func (a *Adjuster) Adjust(r Request, now time.Time) (plan Plan, changed bool, err error) {
	p, err := newPlanner(r)
	if err != nil {
		return Plan{}, false, err
	}
	m := p.newModel(p.byLoad(Fill, true), p.hasOmens())
	if slices.Contains(m.kept, unplaced) {
		return p.by(p.Goals.Policy).plan(), true, nil
	}
	present := m.release().propose(p.Goals.Policy, m.kept)
	hold := a.Hold
	if hold == 0 {
		hold = Hold
	}
	c, notes := a.consider(present, a.changed.IsZero() || now.Sub(a.changed) >= hold)
	since := now
	if c != nil && !a.wanted[c.Rule].IsZero() {
		since = a.wanted[c.Rule]
	}
	if a.wanted = nil; c == nil || !c.urgent && now.Sub(since) < hold {
		if c != nil {
			a.wanted = map[Rule]time.Time{c.Rule: since}
		}
		plan = present.plan()
		plan.Shortfalls = append(plan.Shortfalls, notes...)
		return plan, false, nil
	}
	if a.changed = now; c.taken != nil {
		c.taken()
	}
	plan = c.plan()
	plan.Reasons, plan.Shortfalls = slices.Insert(plan.Reasons, 0, c.Reason), append(plan.Shortfalls, notes...)
	for i := range plan.Moves {
		plan.Moves[i].Rule = c.Rule
	}
	return plan, true, nil
}

// consider returns the most pressing change that the job's policy asks for. The baselines ask for none.
func (a *Adjuster) consider(present *candidate, rested bool) (c *change, notes []Reason) {
	policy := present.Goals.Policy
	if policy == Auto || policy == FTDG {
		c = present.flee()
	}
	if c != nil || !rested {
		return c, nil
	}
	if policy == Auto || policy == TdStream {
		c, notes = a.elasticity(present)
	}
	switch {
	case c != nil, present.flatOut:
	case policy == FTDG:
		c = a.followRate(present)
	case policy == TdStream:
		c = present.repartition()
	case policy == Auto:
		c = present.polish()
	}
	return c, notes
}

// replan places anew the tasks that leave picks, with some numbers of tasks. A handoff carries their state wherever
// they go, so holders do not count.
func (c *candidate) replan(placement cluster.Placement, leave func(v int, node string) bool) *candidate {
	r := *c.Request
	r.Placement, r.Holders = placement.Clone(), nil
	for v, layout := range r.Placement {
		for i, node := range layout.Tasks {
			if !c.stays(v) && leave(v, node) {
				layout.Tasks[i] = ""
			}
		}
	}
	p := &planner{Request: &r, terrain: c.terrain, works: c.works, pools: c.pools, partial: true, flatOut: c.flatOut}
	next := p.quickly()
	// Moves are told from the layouts, and copies stay with their holders.
	for v, layout := range next.layouts {
		copy(layout.Tasks, c.layouts[v].Tasks)
	}
	r.Holders = c.Holders
	next.predict()
	return next
}

// quickly is the job's policy, except that auto starts from one rival only.
func (p *planner) quickly() *candidate {
	if p.Goals.Policy != Auto {
		return p.by(p.Goals.Policy)
	}
	m := p.model(p.byLoad(Fill, true), true)
	if p.flatOut {
		return m.propose(RoundRobin, m.roundRobin(-1))
	}
	s := m.newSearch(m.ftdg(), adjustEffort/2, false)
	s.descend()
	s.trim(halfway(s.now), adjustEffort/4)
	return m.propose(FTDG, s.at)
}

// flee moves work off the nodes that are predicted to fail, if the others can take it.
func (c *candidate) flee() *change {
	if c.omens == 0 {
		return nil
	}
	omen := func(node string) string { return c.hosts[c.index[node]].omen }
	next := c.replan(c.layouts, func(v int, node string) bool { return omen(node) != "" && !c.stages[v].pool.has[c.index[node]] })
	if next.overload > c.overload+leastOverload {
		return nil
	}
	for t, h := range c.at {
		if node := c.hosts[h].Name; next.at[t] != h {
			return &change{candidate: next, urgent: true, Reason: because(Failing, "", nil, "leave %s: %s", node, omen(node))}
		}
	}
	return nil
}

func (c *candidate) inputRate() (rate float64) {
	for _, w := range c.works {
		if len(w.Inputs) == 0 {
			rate += w.tuples
		}
	}
	return rate
}

// followRate is FTDG's loop (steps 22 to 35): one round of its three steps for each change of the rate by Δr.
func (a *Adjuster) followRate(present *candidate) *change {
	rate := present.inputRate()
	if math.Abs(rate-a.rate) <= rateChange*a.rate {
		return nil
	}
	m, at, rule := present.model, slices.Clone(present.at), Rule("")
	if m.criticalVertex(at, adjustEffort/2) && present.latency-m.evaluate(at).latency > max(leastLatencyGain, equalLatency*present.latency) {
		rule = Critical
	} else {
		copy(at, present.at)
	}
	if m.consolidate(at, adjustEffort/4) && rule == "" {
		rule = Consolidated
	}
	if wider, grown := m.duplicate(at, adjustEffort/4); wider != nil {
		if m, at = wider, grown; rule == "" {
			rule = Duplicated
		}
	}
	if rule == "" {
		a.rate = rate
		return nil
	}
	c := present.changeTo(m.propose(FTDG, at), rule)
	c.taken = func() { a.rate = rate }
	return c
}

// repartition runs Td-Stream again on the measured traffic, and takes its plan if that relieves an overload or the network.
func (c *candidate) repartition() *change {
	next := c.replan(c.layouts, func(int, string) bool { return true })
	_, carried := c.price(next.at)
	if c.relievedBy(next) || next.overload <= c.overload && saves(c.netBytes, next.netBytes, carried) {
		return c.changeTo(next, TdStream)
	}
	return nil
}

func (c *candidate) relievedBy(next *candidate) bool {
	return next.overload < c.overload*(1-leastRelief)-10*leastOverload
}

func saves(before, after, carried float64) bool {
	return before-after > max(leastRelief*before, leastTraffic, carried/payback)
}

// polish searches from the present placement, pricing each move, and takes a result whose gain exceeds its price.
func (c *candidate) polish() *change {
	s := c.newSearch(c.at, adjustEffort/2, true)
	if s.descend(); !slices.Equal(s.at, c.at) {
		s.trim(halfway(s.now), adjustEffort/4)
		next := c.propose(Auto, s.at)
		// s.now.latency has the price in it.
		quicker := c.latency-s.now.latency > max(leastLatencyGain, equalLatency*c.latency)
		balanced := c.peak > hot && next.peak < c.peak-leastRelief && next.latency <= c.latency
		if c.relievedBy(next) || next.overload <= c.overload && (quicker || balanced || next.MeetsDeadline && !c.MeetsDeadline) {
			next.improved = true
			return c.changeTo(next, LocalSearch)
		}
	}
	if c.crossBytes < leastTraffic {
		return nil
	}
	// No latency is traded for traffic here, or each trade would invite another.
	limit := c.score
	limit.latency *= (1 + roughly) / (1 + equalLatency)
	s = c.newSearch(c.at, 0, false)
	s.trim(limit, adjustEffort/4)
	if _, carried := c.price(s.at); saves(c.crossBytes, s.now.crossBytes, carried) {
		return c.changeTo(c.propose(Auto, s.at), LocalSearch)
	}
	return nil
}

// halfway lets a running job trade only half of what counts as equal, or the next search would buy it back.
func halfway(fastest score) score {
	fastest.latency *= (1 + equalLatency/2) / (1 + equalLatency)
	return fastest
}

func (c *candidate) changeTo(next *candidate, rule Rule) *change {
	figures := Figures{
		"latency_ms_before": c.latency * 1000, "latency_ms": next.latency * 1000,
		"cross_domain_bytes_per_s_before": c.crossBytes, "cross_domain_bytes_per_s": next.crossBytes,
		"peak_before": c.peak, "peak": next.peak, "nodes_before": float64(c.nodes), "nodes": float64(next.nodes),
	}
	return &change{candidate: next, Reason: because(rule, "", figures,
		"%s: path %v to %v, %.0f to %.0f bytes/s between domains, fullest node %.0f%% to %.0f%%, nodes %d to %d", rule,
		brief(c.latency), brief(next.latency), c.crossBytes, next.crossBytes, c.peak*100, next.peak*100, c.nodes, next.nodes)}
}

package policy

// reserve is how many times its input a job with a deadline should be able to handle. New tuples are late until a
// recovery's replay has been worked off, and a job that has just enough capacity takes many times the outage to do that.
const reserve = 2

// reserveRate is the multiple of its input for which a job has to be planned, on nodes that are filled as usual, to get that.
const reserveRate = reserve * Fill

// wantsReserve reports whether the job takes a reserve that costs it no tasks and no traffic between domains.
func (p *planner) wantsReserve() bool {
	return p.Goals.Deadline > 0 && !p.flatOut && (p.Goals.Policy == Auto || p.Goals.Policy == FTDG)
}

// needsReserve reports whether it takes one at any cost but its deadline.
func (p *planner) needsReserve() bool { return p.Shaken && p.wantsReserve() }

// withReserve is the plan of the job's policy, with as much room to replay as the job should have.
func (p *planner) withReserve() *candidate {
	if p.needsReserve() {
		roomy := *p
		roomy.works = scaled(p.works, reserveRate)
		c := roomy.by(p.Goals.Policy)
		if c = p.model(c.counts(), c.wary).propose(c.origin, c.at); c.MeetsDeadline {
			return c
		}
	}
	c := p.by(p.Goals.Policy)
	if !p.wantsReserve() || c.strain*reserve <= 1 {
		return c
	}
	spread := c.spread()
	if compareNeeds(spread.Prediction, c.Prediction) <= 0 && spread.MeetsDeadline && spread.strain < c.strain &&
		spread.crossBytes <= c.crossBytes*(1+roughly) {
		return spread
	}
	return c
}

// spread moves tasks until their hosts keep the reserve free. Each further host is one more to fail, so it takes few.
func (c *candidate) spread() *candidate {
	roomy := *c.planner
	m := roomy.filledTo(1.0/reserve).newModel(c.counts(), c.wary || c.omens == 0)
	s := m.newSearch(c.at, c.allowance()/3, false)
	s.descend()
	s.trim(s.now, c.allowance()/6)
	spread := c.propose(c.origin, s.at)
	spread.improved = true
	return spread
}

// huddle gathers a job whose nodes keep failing on as few as leave it its reserve.
func (c *candidate) huddle() *change {
	next := c.rearranged(reserveRate, Fill)
	if next.nodes >= c.nodes || next.omens > c.omens || !next.MeetsDeadline || next.strain*reserveRate > (Fill+hot)/2 {
		return nil
	}
	return c.moveTo(next, Consolidated, "nodes keep failing, and fewer are hit less often")
}

// keepsReserve reports whether another placement leaves the job its reserve, or has a reason not to.
func (c *candidate) keepsReserve(next *candidate) bool {
	return !c.wantsReserve() || c.pressed() || next.crossBytes < c.crossBytes*(1-leastRelief) ||
		next.strain <= max(c.strain, 1.0/reserve)*(1+roughly)
}

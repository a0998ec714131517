package policy

import (
	"cmp"
	"math"
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

const (
	// mostCopies bounds the copies of a shard, its owner's included.
	mostCopies = 5
	// repairDelay is the seconds from losing a copy until a new one is being made.
	repairDelay = 30
	// reliabilityPeriod is the seconds over which a job's reliability is stated.
	reliabilityPeriod = 3600
)

// spare is a host that could keep copies for an owner. A lower rank is better.
type spare struct{ host, rank int }

// sparesOf lists the best hosts for an owner's copies: sound, in another domain if the job asks for that, near and
// reliable. Equals come in a ring from the owner, so that no host keeps everyone's copies.
func (p *planner) sparesOf(owner int) []spare {
	const kept = 2 * mostCopies
	if p.spares[owner] != nil {
		return p.spares[owner]
	}
	doublings := func(x float64) int { return int(math.Float64bits(x) >> 52) }
	best := make([]spare, 0, kept+1)
	for step := 1; step < len(p.hosts); step++ {
		h := owner + step
		if h >= len(p.hosts) {
			h -= len(p.hosts)
		}
		host := &p.hosts[h]
		rank := doublings(p.route(owner, h).rtt)<<12 | doublings(host.failures)
		if (host.domain == p.hosts[owner].domain) == p.SpanDomains {
			rank |= 1 << 24
		}
		if host.omen != "" {
			rank |= 1 << 25
		}
		if host.avoided {
			rank |= 1 << 26
		}
		if host.full || len(best) == kept && rank >= best[kept-1].rank {
			continue
		}
		at, _ := slices.BinarySearchFunc(best, rank+1, func(s spare, rank int) int { return s.rank - rank })
		best = slices.Insert(best, at, spare{h, rank})[:min(len(best)+1, kept)]
	}
	p.spares[owner] = best
	return best
}

// lineUp orders the hosts that would keep a task's copies. Sound holders stay, and the tasks of one owner take turns
// among equals, so that its work is shared out if it fails.
func (c *candidate) lineUp(t, turn int, holders []string) []int {
	owner := c.at[t]
	line := make([]int, 1, mostCopies)
	line[0] = owner
	add := func(h int) {
		if len(line) < mostCopies && !slices.Contains(line, h) {
			line = append(line, h)
		}
	}
	for _, name := range holders {
		h, alive := c.index[name]
		if !alive {
			continue
		}
		if host := &c.hosts[h]; !host.full && !host.avoided && host.omen == "" &&
			(!c.SpanDomains || len(line) > 1 || host.domain != c.hosts[owner].domain) {
			add(h)
		}
	}
	spares := c.sparesOf(owner)
	equals := 0
	for equals < len(spares) && spares[equals].rank == spares[0].rank {
		equals++
	}
	for i := range spares {
		if i < equals {
			i = (i + turn) % equals
		}
		add(spares[i].host)
	}
	return line
}

// chooseCopies finds the fewest copies, two at least, that reach the job's reliability target.
func (c *candidate) chooseCopies() {
	c.spares = make([][]int, len(c.tasks))
	turns := make([]int, len(c.hosts))
	for v := range c.stages {
		s, layout := &c.stages[v], c.layouts[v]
		clear(turns)
		for shard, owner := range layout.Owners {
			if t := s.first + int(owner); c.spares[t] == nil {
				c.spares[t] = c.lineUp(t, turns[c.at[t]], c.Holders.Of(cluster.ShardID{State: layout.State, Index: uint16(shard)}))
				turns[c.at[t]]++
			}
		}
	}
	target, most := cmp.Or(c.Goals.Reliability, cluster.DefaultReliability), min(cmp.Or(c.CopyLimit, mostCopies), len(c.hosts))
	least := CopyCount
	if c.needsReserve() {
		least++ // with both of two copies down, the job would wait for one to return
	}
	for c.CopyCount = min(least, most); ; c.CopyCount++ {
		c.Reliability = math.Exp(-reliabilityPeriod * c.lossRate(c.CopyCount))
		if c.MeetsReliability = c.Reliability >= target; c.MeetsReliability || c.CopyCount == most {
			break
		}
	}
	for t, line := range c.spares {
		c.spares[t] = line[:min(len(line), c.CopyCount)]
	}
}

// lossRate is how often some shard loses every copy: one host fails, and the others do before the repair is over.
// Shards on the same hosts are lost together, and so count once.
func (c *candidate) lossRate(copies int) (rate float64) {
	seen := map[[mostCopies]int32]bool{}
	stored := make([]float64, len(c.hosts))
	for t, line := range c.spares {
		for _, h := range line[:min(len(line), copies)] {
			stored[h] += c.tasks[t].memory - taskOverhead
		}
	}
	for _, line := range c.spares {
		line = line[:min(len(line), copies)]
		var set [mostCopies]int32
		for i, h := range line {
			set[i] = int32(h + 1)
		}
		if slices.Sort(set[:]); seen[set] {
			continue
		}
		seen[set] = true
		for _, h := range line {
			loss := c.hosts[h].failures
			for _, other := range line {
				if other != h {
					loss *= risk(c.hosts[other].failures, c.recovery+repairDelay+stored[h]/c.route(other, h).bandwidth)
				}
			}
			rate += loss
		}
	}
	return rate
}

// graphReliability is FTDG's r(G) (eq. 38): a task's instances are its copies, and each channel is an edge.
func (c *candidate) graphReliability() float64 {
	r := math.Exp(-max(0, c.exposure))
	var instances []float64
	for t := range c.tasks {
		s, line := c.tasks[t].stage, c.spares[t]
		if line == nil {
			line = c.at[t : t+1]
		}
		instances = instances[:0]
		for _, h := range line {
			host := &c.hosts[h]
			instances = append(instances, 1-risk(host.failures, s.cost/host.speed+s.wait+c.recovery))
		}
		if !s.quiet {
			r *= VertexReliability(instances, cmp.Or(s.Tries, cluster.DefaultTries))
		}
	}
	return r
}

func (c *candidate) copies() cluster.Copies {
	copies := cluster.Copies{}
	for v, layout := range c.layouts {
		for shard, owner := range layout.Owners {
			var nodes []string
			for _, h := range c.spares[c.stages[v].first+int(owner)] {
				nodes = append(nodes, c.hosts[h].Name)
			}
			copies.Set(cluster.ShardID{State: layout.State, Index: uint16(shard)}, nodes)
		}
	}
	return copies
}

// standbys keeps a copy in memory for each stateful task whose copies' hosts have the spare capacity to run it,
// the critical path first (FTDG, steps 32 to 34).
func (c *candidate) standbys(critical []int) (standbys []Task) {
	l := c.newLedger(c.at)
	served := make([]bool, len(c.tasks))
	for _, t := range slices.Concat(critical, span(0, len(c.tasks))) {
		s := c.tasks[t].stage
		if served[t] || s.quiet || len(c.spares[t]) < 2 {
			continue
		}
		served[t] = true
		if i := slices.IndexFunc(c.spares[t][1:], func(h int) bool { return s.pool.has[h] && l.fits(t, h) }); i >= 0 {
			h := c.spares[t][1+i]
			l.put(t, h)
			standbys = append(standbys, Task{s.Name, t - s.first, c.hosts[h].Name})
		}
	}
	return standbys
}

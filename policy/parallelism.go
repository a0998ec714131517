package policy

import (
	"cmp"
	"math"
	"slices"
)

// Fill is Td-Stream's μ: the part of a node, or of a task's time, that a plan sets out to use.
const Fill = 0.7

// Past this cost per tuple, a vertex is worth spreading even if that parts it from its input.
const worthSpreading = 10e-6

// perCore gives each vertex a task for each core, or as many as its unshuffled input has.
func (p *planner) perCore(wary bool) []int {
	counts := make([]int, len(p.works))
	for v := range p.works {
		counts[v] = p.settle(v, p.coresFor(v, counts, wary, false))
	}
	return counts
}

func (p *planner) coresFor(v int, counts []int, wary, byCost bool) int {
	w := &p.works[v]
	if w.Follows && (!byCost || w.cost+w.wait < worthSpreading || len(w.feeds) == 0 || w.feeds[0].Single) {
		return counts[w.Inputs[0]]
	}
	hosts := p.poolOf(v, wary)
	if byCost && !w.quiet {
		// Each task adds channels to all its neighbours', which a vertex with next to none of the work does not repay.
		return int(math.Ceil(w.appetite * float64(hosts.cores)))
	}
	return min(hosts.cores, max(mostTasks, len(hosts.hosts)))
}

// byLoad gives the vertices without a settled number of tasks enough that none is busier than fill.
func (p *planner) byLoad(fill float64, wary bool) []int {
	return p.size(fill, wary, p.settle)
}

// size is DS2's one step for the whole graph. Vertices that would run as one loop are sized as one, since they share
// its core. What is fed flat out gets every core.
func (p *planner) size(fill float64, wary bool, settle func(v, count int) int) []int {
	chain, load, waits := make([]int, len(p.works)), make([]float64, len(p.works)), make([]bool, len(p.works))
	// loop is the part of a loop's time that a chain takes. A quota does not enter it, as no second loop gets round that.
	loop := make([]float64, len(p.works))
	for v := range p.works {
		w, typical := &p.works[v], p.poolOf(v, false).typical
		if chain[v] = v; len(w.feeds) == 1 && !w.feeds[0].Shuffled {
			if up := &p.works[w.feeds[0].from]; up.Node == w.Node && up.Domain == w.Domain && (up.Max != 1 || w.feeds[0].Single) {
				chain[v] = chain[w.feeds[0].from]
			}
		}
		load[chain[v]] += w.load(typical)
		loop[chain[v]] += w.tuples * (w.cost/typical.speed + w.wait)
		waits[chain[v]] = waits[chain[v]] || w.wait > w.cost+w.upkeep || w.Hints.Wait > 0
	}
	counts, own := make([]int, len(p.works)), slices.Clone(loop)
	for v := range p.works {
		w := &p.works[v]
		count := int(math.Ceil(min(load[chain[v]]/fill, math.MaxInt16)))
		// Two single tasks on a node share a loop whatever the edge, so a second task is what parts them.
		if loop[v] = own[chain[v]]; chain[v] == v && len(w.feeds) == 1 && counts[w.feeds[0].from] == 1 {
			if shared := loop[v] + loop[w.feeds[0].from]; shared > 1 || shared > fill && loop[v] > fill/4 {
				count = max(count, 2)
			} else {
				loop[v] = shared
			}
		}
		if !waits[chain[v]] {
			count = min(count, p.poolOf(v, wary).cores)
		}
		switch {
		case w.flatOut:
			count = p.coresFor(v, counts, wary, true)
		case len(w.feeds) == 1 && w.feeds[0].Single, chain[v] != v && counts[w.feeds[0].from] > count:
			count = counts[w.feeds[0].from]
		}
		counts[v] = settle(v, count)
	}
	return counts
}

// load is how many tasks a vertex would keep busy on hosts like one. A task has one core at most, and less under a quota.
func (w *work) load(h *host) float64 {
	return w.tuples * max(w.cost/h.speed+w.wait, (w.cost+w.upkeep)/(h.speed*(h.cores-h.overhead)))
}

// settle keeps the number of tasks of a vertex that has some, unless the job's bounds have changed.
func (p *planner) settle(v, count int) int {
	d, layout := p.Demands[v], p.Placement[v]
	if len(layout.Tasks) > 0 && (layout.Manual || layout.Min == d.Min && layout.Max == d.Max) {
		return min(len(layout.Tasks), limit(d, layout))
	}
	return p.bound(v, count)
}

func (p *planner) bound(v, count int) int {
	d := p.Demands[v]
	return min(max(min(count, cmp.Or(d.Max, count)), d.Min, 1), limit(d, p.Placement[v]))
}

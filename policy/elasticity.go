package policy

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// A step that raises the throughput by less than this part, and leaves the job behind, is undone.
const leastStepGain = 0.1

// sized is DS2's one step for the whole graph (Kalavri et al., OSDI 2018), at some times the input rate.
func (c *candidate) sized(fill, factor float64) []int {
	p := *c.planner
	p.works = scaled(c.works, factor)
	return p.size(fill, true, p.bound)
}

// scaleOut adds tasks if some vertex has too few for its input, and then enough to work off the backlog too.
func (c *candidate) scaleOut() *change {
	counts := c.counts()
	if !c.behind() && !c.tight() {
		return nil
	}
	// A backlog alone, as after a recovery, is a reason only if it would outlast the patience of any job.
	slowly := 1.0
	if !c.flatOut {
		slowly += c.lag().Seconds() / slowCatchUp.Seconds()
	}
	fewest := c.sized(hot, max(slowly, c.ahead))
	if !slices.ContainsFunc(span(0, len(counts)), func(v int) bool { return fewest[v] > counts[v] && !c.stays(v) }) {
		return nil
	}
	fewest, wanted := c.sized(hot, c.catchUp()), c.sized(Fill, c.catchUp())
	for v := range counts {
		// A vertex that only waits on its downstream is not busy, so its true rate asks for no more tasks.
		if fewest[v] > counts[v] {
			counts[v] = max(counts[v], min(wanted[v], c.usefulTasks(v)))
		}
	}
	next := c.rescale(counts, c.catchUp(), ScaleOut, c.trouble())
	if next == nil || !c.flatOut && !c.relievedBy(next.candidate) {
		return nil
	}
	return next
}

// widen is FTDG's duplication for a whole graph: more tasks shorten the queues of a job that keeps up but is late.
func (c *candidate) widen() *change {
	if !c.overdue() || c.MeetsDeadline || c.flatOut {
		return nil
	}
	counts := c.counts()
	for v, count := range c.sized(Fill/2, 1) {
		counts[v] = max(counts[v], min(count, c.usefulTasks(v)))
	}
	if next := c.rescale(counts, 1, Duplicated, c.trouble()); next != nil && c.quickenedBy(next.latency) && next.overload <= c.overload {
		return next
	}
	return nil
}

// scaleIn takes vertices down to some numbers of tasks, unless the job would then be tight or late.
func (c *candidate) scaleIn(fewest []int) *change {
	counts := c.counts()
	for v := range counts {
		counts[v] = min(counts[v], fewest[v])
	}
	next := c.rescale(counts, 1, ScaleIn, fmt.Sprintf("fewer tasks keep up with %.0f tuples/s", c.inputRate()))
	if next == nil || next.overload > c.overload+leastOverload || next.strain > max(c.strain, (Fill+hot)/2) ||
		!next.MeetsDeadline && (c.MeetsDeadline || c.slowedBy(next.latency)) {
		return nil
	}
	return next
}

// hottestShard is the shard of a keyed vertex that gets most tuples, and its part of them. That is 0 if unknown.
func (c *candidate) hottestShard(v int) (shard int, part float64) {
	loads := c.shardLoads(v)
	if len(loads) < 2 || len(c.stages[v].Inputs) == 0 {
		return 0, 0
	}
	var total int64
	for _, load := range loads {
		total += load
	}
	return slices.Index(loads, slices.Max(loads)), float64(slices.Max(loads)) / float64(total)
}

// usefulTasks is how many tasks can share a vertex's work before its hottest shard is the limit.
func (c *candidate) usefulTasks(v int) int {
	if _, part := c.hottestShard(v); part > 0 {
		return int(math.Ceil(1/part - 2*leastStepGain))
	}
	return math.MaxInt
}

// busiest is the task of a vertex that takes most of what one task can have where it runs, and how much that is.
func (c *candidate) busiest(v int) (busiest int, load float64) {
	s := &c.stages[v]
	busiest = s.first
	for t := s.first; t < s.end; t++ {
		task, host := &c.tasks[t], &c.hosts[c.at[t]]
		if its := max(task.occupies(host), host.strain(task.cpu/host.speed)); its > load {
			busiest, load = t, its
		}
	}
	return busiest, load
}

// keyedLoad is the load of the busiest task of a keyed vertex, or of a later one that is paired with it task by task
// and so has its skew.
func (c *candidate) keyedLoad(v int) float64 {
	_, load := c.busiest(v)
	for _, task := range c.stages[v].sample.Tasks {
		load = max(load, task.Busy)
	}
	for u := v + 1; u < len(c.stages); u++ {
		if s := &c.stages[u]; s.chains == v && s.byKey {
			load = max(load, c.keyedLoad(u))
		}
	}
	return load
}

// skew judges a keyed vertex by its busiest task. If that is a limit, share is its part of the vertex's tuples, and
// oneKey is set if one shard is nearly all that it does.
func (c *candidate) skew(v int) (share float64, oneKey bool) {
	s := &c.stages[v]
	_, part := c.hottestShard(v)
	if part == 0 || c.keyedLoad(v) < Fill {
		return 0, false
	}
	for _, task := range c.tasks[s.first:s.end] {
		share = max(share, task.share)
	}
	return share, part >= share*(1-2*leastStepGain)
}

func (c *candidate) hotKeys() (notes []Reason) {
	for v := range c.stages {
		if _, oneKey := c.skew(v); oneKey && c.pressed() {
			shard, part := c.hottestShard(v)
			notes = append(notes, because(HotKey, c.stages[v].Name, Figures{"share": part, "shard": float64(shard)},
				"shard %d of %s gets %.0f%% of its tuples, so one key is the limit and more tasks would not help",
				shard, c.stages[v].Name, part*100))
		}
	}
	return notes
}

// answerSkew moves shards off a task that has much more than its part of the tuples.
func (c *candidate) answerSkew() *change {
	for v := range c.stages {
		s := &c.stages[v]
		share, oneKey := c.skew(v)
		if oneKey || c.stays(v) || share*float64(s.end-s.first) < 1+2*leastStepGain {
			continue
		}
		placement := c.layouts.Clone()
		if moved := cool(&placement[v], c.shardLoads(v)); moved > 0 {
			return &change{candidate: c.replan(placement, 1), Reason: because(Skew, s.Name, Figures{"shards": float64(moved), "share": share},
				"move %d shards of %s: its busiest task gets %.0f%% of the tuples", moved, s.Name, share*100)}
		}
	}
	return nil
}

// rescale gives the vertices numbers of tasks, except those that stay, and places them for some times the input rate.
// It returns nil if none changes.
func (c *candidate) rescale(counts []int, factor float64, rule Rule, cause string) *change {
	placement, figures := c.layouts.Clone(), Figures{}
	var steps []string
	for v := range placement {
		layout, count := &placement[v], c.bound(v, counts[v])
		if name := c.stages[v].Name; !c.stays(v) && count != len(layout.Tasks) {
			steps, figures[name] = append(steps, fmt.Sprintf("%s from %d to %d", name, len(layout.Tasks), count)), float64(count)
			resize(layout, count, c.shardLoads(v))
			cool(layout, c.shardLoads(v))
		}
	}
	if steps == nil {
		return nil
	}
	return &change{candidate: c.replan(placement, factor), Reason: because(rule, "", figures, "scale %s: %s", strings.Join(steps, ", "), cause)}
}

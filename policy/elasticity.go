package policy

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	// A vertex scales out if its tasks would be busier than hot, and in if fewer would be less busy than cold.
	// Either way it is sized for Fill, so one step never provokes the other.
	hot, cold = 0.85, 0.5
	// Input that waits this long, or a source that is blocked for this part of the time, shows a job falling behind.
	longQueue   = 2 * time.Millisecond
	longBlocked = 0.1
	// A backlog counts once it is this many seconds of input.
	longBacklog = 0.1
	// A step that raises the throughput by less than this part, and leaves the job behind, is undone.
	leastStepGain = 0.1
)

// step is a scale-out that is yet to be judged.
type step struct {
	counts     []int
	throughput float64
}

// elasticity sizes the whole graph in one step from its true processing rates, after DS2 (Kalavri et al., OSDI 2018).
func (a *Adjuster) elasticity(c *candidate) (*change, []Reason) {
	if len(c.Measured.Vertices) == 0 {
		return nil, nil
	}
	behind, throughput, counts := c.behind(), c.throughput(), c.counts()
	if s := a.step; s != nil {
		a.step = nil
		if behind && throughput < s.throughput*(1+leastStepGain) && len(s.counts) == len(counts) {
			if undo := c.rescale(s.counts, Undone, fmt.Sprintf("the last step took the throughput only from %.0f to %.0f tuples/s",
				s.throughput, throughput)); undo != nil {
				a.futile, undo.urgent = c.inputRate(), true
				return undo, nil
			}
		}
	}
	rebalance, notes := c.answerSkew(behind)
	if rebalance != nil {
		return rebalance, notes
	}
	size := func(fill float64) []int { return c.size(fill, true, c.bound) }
	wanted, fewest, most := size(Fill), size(hot), size(cold)
	next := slices.Clone(counts)
	if behind || c.queues() && slices.ContainsFunc(span(0, len(counts)), func(v int) bool { return fewest[v] > counts[v] }) {
		for v := range next {
			// A vertex that only waits on its downstream is not busy, so its true rate asks for no more tasks.
			if fewest[v] > counts[v] {
				next[v] = max(counts[v], min(wanted[v], c.usefulTasks(v)))
			}
		}
		if a.futile > 0 && !differ(a.futile, c.inputRate(), rateChange) {
			return nil, notes
		}
		out := c.rescale(next, ScaleOut, fmt.Sprintf("input waits at %.0f tuples/s", throughput))
		if out != nil {
			out.taken = func() { a.step = &step{counts, throughput} }
		}
		return out, notes
	}
	for v := range next {
		if most[v] < counts[v] && !c.stages[v].flatOut {
			next[v] = most[v]
		}
	}
	return c.rescale(next, ScaleIn, fmt.Sprintf("fewer tasks keep up with %.0f tuples/s", throughput)), notes
}

// behind reports whether input is waiting anywhere. A task that is busy while none does needs no help.
func (c *candidate) behind() bool {
	return slices.ContainsFunc(c.works, func(w work) bool {
		seen := sumTasks(w.sample)
		if len(w.Inputs) > 0 {
			// A wait of a tuple or two is chance, not a queue.
			return seen.QueueWait > max(longQueue, duration(5*(w.cost+w.wait)))
		}
		return seen.Blocked > longBlocked || float64(w.sample.Backlog) > max(1, longBacklog*seen.Out) ||
			len(w.sample.Tasks) > 0 && seen.Idle < leastIdle && (w.flatOut || seen.Out < w.tuples*(1-equalLatency))
	})
}

// queues reports whether tuples wait for several others, as they do before a task that only just keeps up.
func (c *candidate) queues() bool {
	var service float64
	var wait time.Duration
	for _, w := range c.works {
		service, wait = max(service, w.cost+w.wait), max(wait, sumTasks(w.sample).QueueWait)
	}
	return wait.Seconds() > 3*service
}

func (c *candidate) throughput() (rate float64) {
	for _, w := range c.works {
		if len(w.Inputs) == 0 {
			rate += sumTasks(w.sample).Out
		}
	}
	return rate
}

// hottestShard is the largest part of a keyed vertex's tuples that one shard gets, or 0 if that is unknown.
func (c *candidate) hottestShard(v int) float64 {
	loads := c.shardLoads(v)
	if len(loads) < 2 || len(c.stages[v].Inputs) == 0 {
		return 0
	}
	var total int64
	for _, load := range loads {
		total += load
	}
	return float64(slices.Max(loads)) / float64(total)
}

// usefulTasks is how many tasks can share a vertex's work before its hottest shard is the limit.
func (c *candidate) usefulTasks(v int) int {
	if part := c.hottestShard(v); part > 0 {
		return int(math.Ceil(1/part - 2*leastStepGain))
	}
	return math.MaxInt
}

// answerSkew judges each keyed vertex by its busiest task. It moves shards off that if it can, and says so if one
// shard is all that the task does.
func (c *candidate) answerSkew(behind bool) (rebalance *change, notes []Reason) {
	for v := range c.stages {
		s, part := &c.stages[v], c.hottestShard(v)
		var busiest, share float64
		for _, task := range s.sample.Tasks {
			busiest = max(busiest, task.Busy)
		}
		if !behind || part == 0 || busiest < Fill {
			continue
		}
		for _, task := range c.tasks[s.first:s.end] {
			share = max(share, task.share)
		}
		if part >= share*(1-2*leastStepGain) {
			notes = append(notes, because(HotKey, s.Name, Figures{"share": part, "busy": busiest},
				"one shard gets %.0f%% of its tuples, so one key is the limit and more tasks would not help", part*100))
			continue
		}
		if rebalance != nil || c.stays(v) || share*float64(s.end-s.first) < 1+2*leastStepGain {
			continue
		}
		placement := c.layouts.Clone()
		if moved := cool(&placement[v], c.shardLoads(v)); moved > 0 {
			rebalance = &change{candidate: c.replan(placement, func(int, string) bool { return false }),
				Reason: because(Skew, s.Name, Figures{"shards": float64(moved), "share": share, "busy": busiest},
					"move %d shards of %s: its busiest task gets %.0f%% of the tuples", moved, s.Name, share*100)}
		}
	}
	return rebalance, notes
}

// rescale gives the vertices numbers of tasks, except those that the user scaled. It returns nil if none changes.
func (c *candidate) rescale(counts []int, rule Rule, cause string) *change {
	placement, figures := c.layouts.Clone(), Figures{}
	var steps []string
	for v := range placement {
		layout, count := &placement[v], c.bound(v, counts[v])
		if name := c.stages[v].Name; !c.stays(v) && count != len(layout.Tasks) {
			steps, figures[name] = append(steps, fmt.Sprintf("%s from %d to %d", name, len(layout.Tasks), count)), float64(count)
			resize(layout, count, c.shardLoads(v))
		}
	}
	if steps == nil {
		return nil
	}
	return &change{candidate: c.replan(placement, func(int, string) bool { return false }),
		Reason: because(rule, "", figures, "scale %s: %s", strings.Join(steps, ", "), cause)}
}

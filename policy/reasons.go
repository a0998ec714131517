package policy

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// Rule names what a choice, a refusal or a shortfall comes from.
type Rule string

// The rules. A policy's name is one too.
const (
	Parallelism  Rule = "parallelism"
	Pinned       Rule = "pin"
	Ability      Rule = "ability"
	Stays        Rule = "stays"
	HoldsShards  Rule = "holds-shards"
	NodeUnfit    Rule = "node-unfit"
	Avoided      Rule = "avoided"
	Failing      Rule = "predicted-failure"
	CPU          Rule = "cpu"
	Memory       Rule = "memory"
	Bandwidth    Rule = "bandwidth"
	Misfit       Rule = "fits-nowhere"
	Deadline     Rule = "deadline"
	Reliability  Rule = "reliability"
	LocalSearch  Rule = "local-search"
	Critical     Rule = "critical-vertex"
	Consolidated Rule = "consolidation"
	Duplicated   Rule = "duplication"
	ScaleOut     Rule = "scale-out"
	ScaleIn      Rule = "scale-in"
	Skew         Rule = "skew"
	HotKey       Rule = "hot-key"
	Undone       Rule = "undo"
)

// Reason is one choice or shortfall: a sentence for people, and its numbers for programs.
type Reason struct {
	Rule    Rule    `json:"rule"`
	Vertex  string  `json:"vertex,omitempty"`
	Text    string  `json:"text"`
	Figures Figures `json:"figures,omitempty"`
}

// Figures are numbers by name.
type Figures map[string]float64

// Refusal counts the nodes that a rule closed to a vertex.
type Refusal struct {
	Vertex string `json:"vertex"`
	Rule   Rule   `json:"rule"`
	Nodes  int    `json:"nodes"`
}

func because(rule Rule, vertex string, figures Figures, format string, args ...any) Reason {
	return Reason{rule, vertex, fmt.Sprintf(format, args...), figures}
}

// Brief rounds a time to three digits.
func Brief(d time.Duration) time.Duration {
	return d.Round(time.Duration(math.Pow10(max(0, int(math.Log10(float64(max(d, 1))))-2))))
}

func brief(seconds float64) time.Duration { return Brief(duration(seconds)) }

var methods = map[string]string{
	Auto:       "where the path is shortest, with the least traffic between domains",
	FTDG:       "where it finishes first, allowing for failures",
	TdStream:   "with the tasks it talks to most, as near to the home domain as there is room",
	RStorm:     "on the closest fit near the reference node",
	RoundRobin: "dealt to the nodes in turn",
}

// reasons reads the last evaluation, as do shortfalls and refusals.
func (c *candidate) reasons() (reasons []Reason) {
	if c.Goals.Policy == Auto {
		text := "no move improves on the best start, made by the method of %s"
		if c.improved {
			text = "local search improved on a start made by the method of %s"
		} else if c.flatOut {
			text = "a source has no known rate, so the plan of %s was taken for the cores it uses"
		}
		reasons = append(reasons, because(LocalSearch, "", nil, text, c.origin))
	}
	for v := range c.stages {
		if !c.stages[v].quiet {
			reasons = append(reasons, c.whyCount(v), c.whyThere(v))
		}
	}
	return append(reasons, because(Reliability, "", Figures{"copies": float64(c.CopyCount), "reliability": c.Reliability},
		"keeping each shard on %d of the nodes gives a reliability of %.9f", c.CopyCount, c.Reliability))
}

func (c *candidate) whyCount(v int) Reason {
	s := &c.stages[v]
	count, load := s.end-s.first, s.load(s.pool.typical)
	why := fmt.Sprintf("%.6g tuples/s at %v each keep %.3g of a task busy", s.tuples, brief(s.cost+s.wait), load)
	switch {
	case s.Limit == 1 || s.Max == 1 && s.Min == 0:
		why = "it has work for no more"
	case s.Min > 0 && s.Min == s.Max:
		why = "the job file says so"
	case count == len(c.Placement[v].Tasks):
		why = "it has as many now"
	case s.Follows && (s.flatOut || c.origin == RoundRobin) && count == len(c.layouts[s.Inputs[0]].Tasks):
		why = "its input has as many"
	case s.flatOut:
		why = "it is fed flat out, so it gets every core it can use"
	case c.origin == RoundRobin:
		why = "one for each core, within its bounds"
	}
	return because(Parallelism, s.Name, Figures{"tasks": float64(count), "tuples_per_s": s.tuples, "load": load},
		"parallelism %d: %s", count, why)
}

func (c *candidate) whyThere(v int) Reason {
	s := &c.stages[v]
	tasks, finish := c.tasks[s.first:s.end], slices.Max(c.finish[s.first:s.end])
	rule, why := Rule(c.Goals.Policy), methods[c.Goals.Policy]
	switch {
	case s.Node != "":
		rule, why = Pinned, "pinned to node "+s.Node
	case slices.Equal(c.at[s.first:s.end], c.kept[s.first:s.end]):
		rule, why = Stays, "stays where it is"
	case slices.ContainsFunc(tasks, func(t task) bool { return t.holders != nil }):
		rule, why = HoldsShards, "where its shards have copies"
	case s.Domain != "":
		rule, why = Pinned, "pinned to domain "+s.Domain
	case s.flatOut && c.Goals.Policy == Auto:
		why = "spread over the cores, beside its input where it can be"
	}
	return because(rule, s.Name, Figures{"finish_ms": finish * 1000}, "%s; a tuple is through it after %v", why, brief(finish))
}

func (c *candidate) shortfalls() (shortfalls []Reason) {
	if c.overload > leastOverload {
		shortfalls = c.overloads()
	}
	if c.misfits > 0 && !c.flatOut {
		shortfalls = append(shortfalls, because(Misfit, "", Figures{"blocks": float64(c.misfits)},
			"no node has room under %.0f%% for %d of the blocks of tasks, which went where there was most", Fill*100, c.misfits))
	}
	if !c.MeetsDeadline {
		floor, cause := c.floor()
		if floor <= c.Goals.Deadline.Seconds() {
			cause = "this placement's hops and queues make up the rest"
		}
		shortfalls = append(shortfalls, because(Deadline, "",
			Figures{"deadline_ms": c.Goals.Deadline.Seconds() * 1000, "latency_ms": c.Latency.Seconds() * 1000, "floor_ms": floor * 1000},
			"the deadline of %v is not met: p99 is %v, and the floor is %v (%s)", c.Goals.Deadline, Brief(c.Latency), brief(floor), cause))
	}
	if target := cmp.Or(c.Goals.Reliability, cluster.DefaultReliability); !c.MeetsReliability {
		shortfalls = append(shortfalls, because(Reliability, "", Figures{"target": target, "reliability": c.Reliability},
			"the reliability target of %v is not met: it is %.9f; add nodes, or ones that fail less", target, c.Reliability))
	}
	return shortfalls
}

func (c *candidate) overloads() (found []Reason) {
	over := func(rule Rule, vertex, what string, need, has float64, unit string) {
		if need > has && (rule == Memory || !c.flatOut) {
			found = append(found, because(rule, vertex, Figures{"need": need, "capacity": has},
				"%s needs %.3g %s, and has %.3g", what, need, unit, has))
		}
	}
	for _, h := range c.used {
		host, g := &c.hosts[h], &c.gauges[h]
		over(CPU, "", "node "+host.Name, g.load, host.room, "cores")
		over(Memory, "", "node "+host.Name, g.memory/1e6, (host.memory-host.memoryUsed)/1e6, "MB of memory")
		over(Bandwidth, "", "node "+host.Name, g.sent/1e6, host.bandwidth/1e6, "MB/s")
	}
	for v := range c.stages {
		s := &c.stages[v]
		over(CPU, s.Name, "its busiest task, with those that run in its loop,", slices.Max(c.loopLoad[s.first:s.end]), 1, "cores")
	}
	for _, r := range c.flowing {
		over(Bandwidth, "", fmt.Sprintf("the link from %s to %s", c.siteName(r/c.sites), c.siteName(r%c.sites)),
			c.flows[r]/1e6, c.routes[r].bandwidth/1e6, "MB/s")
	}
	return found
}

func (t *terrain) siteName(site int) string {
	if t.sites == len(t.domains) && t.hosts[t.domains[site].hosts[0]].site == site {
		return t.domains[site].name
	}
	return t.hosts[site].Name
}

// floor is a latency that no placement can beat: each vertex in the best domain that its pins allow, with no queue.
func (m *model) floor() (floor float64, cause string) {
	soonest := make([][]float64, len(m.stages))
	var work, commit float64
	for v := range m.stages {
		s := &m.stages[v]
		soonest[v] = slices.Repeat([]float64{math.Inf(1)}, len(m.domains))
		for _, h := range m.poolOf(v, false).hosts {
			d := m.hosts[h].domain
			soonest[v][d] = min(soonest[v][d], s.cost/m.hosts[h].speed+s.wait)
		}
		work = max(work, slices.Min(soonest[v]))
		for d := range m.domains {
			var start float64
			for _, f := range s.feeds {
				arrival := soonest[f.from][d]
				for from, time := range soonest[f.from] {
					arrival = min(arrival, time+m.between(from, d).rtt/2)
				}
				start = max(start, arrival)
			}
			soonest[v][d] += start
		}
		if end := slices.Min(soonest[v]); s.Commits && end+m.commit+shortestInterval > floor {
			floor, commit = end+m.commit+shortestInterval, m.commit+shortestInterval
		} else if end > floor {
			floor, commit = end, 0
		}
	}
	causes := m.farthestPins()
	if commit > 0 {
		causes = append(causes, fmt.Sprintf("an exactly-once sink waits %v for the commit", brief(commit)))
	}
	if len(causes) == 0 || work > floor/10 {
		causes = append(causes, fmt.Sprintf("the slowest vertex takes %v for a tuple", brief(work)))
	}
	return floor + cluster.Waking.Seconds(), strings.Join(causes, "; ")
}

// farthestPins names the two pinned vertices on one path that are farthest apart, if any are in different domains.
func (m *model) farthestPins() (cause []string) {
	var longest float64
	// pins holds, by vertex and domain, a pinned vertex upstream.
	pins := make([][]*stage, len(m.stages))
	for v := range m.stages {
		s := &m.stages[v]
		pins[v] = make([]*stage, len(m.domains))
		for _, f := range s.feeds {
			for d, pin := range pins[f.from] {
				pins[v][d] = cmp.Or(pins[v][d], pin)
			}
		}
		if s.Node == "" && s.Domain == "" {
			continue
		}
		here := m.hosts[s.pool.hosts[0]].domain
		for d, pin := range pins[v] {
			if oneWay := m.between(d, here).rtt / 2; pin != nil && d != here && oneWay > longest {
				longest = oneWay
				cause = []string{fmt.Sprintf("%s in %s, %s in %s: %v one way", pin.Name, m.domains[d].name, s.Name, m.domains[here].name, brief(oneWay))}
			}
		}
		pins[v][here] = s
	}
	return cause
}

// refusals counts, for each vertex, the nodes that it could not have used, by the first rule that closes each.
func (c *candidate) refusals() (refusals []Refusal) {
	rules := []Rule{Pinned, Ability, Avoided, Failing, CPU, Memory}
	for v := range c.stages {
		s, counts, fit := &c.stages[v], make([]int, len(rules)), c.poolOf(v, false)
		wary := c.poolOf(v, c.Goals.Policy == Auto || c.Goals.Policy == FTDG)
		task := &c.tasks[s.first]
		for h := range c.hosts {
			host := &c.hosts[h]
			closed := []bool{!withinPins(s.Demand, host.Node), lacks(s.Demand, host.Node) != "", !fit.has[h], !wary.has[h],
				!c.flatOut && task.cpu > host.room*host.speed, task.memory > host.memory-host.memoryUsed}
			if i := slices.Index(closed, true); i >= 0 {
				counts[i]++
			}
		}
		for i, count := range counts {
			if count > 0 && !s.quiet {
				refusals = append(refusals, Refusal{s.Name, rules[i], count})
			}
		}
	}
	return refusals
}

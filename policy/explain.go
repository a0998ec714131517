package policy

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

// Explain says, in plain sentences, how a running job does, where its time goes, what limits it and what would help.
func Explain(r Request) ([]string, error) {
	c, err := present(r)
	if err != nil {
		return nil, err
	}
	if len(c.Measured.Vertices) == 0 {
		return []string{"Nothing has been measured since the job last started or moved."}, nil
	}
	sentences := slices.Concat(c.summary(), c.whereTimeGoes(), c.bottleneck(), c.slowNodes())
	for _, shortfall := range append(c.plan().Shortfalls, c.hotKeys()...) {
		// The bottleneck and the remedies say more of a task's load and of the deadline.
		told := shortfall.Rule == Deadline || shortfall.Rule == CPU && shortfall.Vertex != ""
		if !told && (shortfall.Rule == Reliability || shortfall.Rule == Memory || c.pressed()) {
			sentences = append(sentences, strings.ToUpper(shortfall.Text[:1])+shortfall.Text[1:]+".")
		}
	}
	if c.pressed() {
		sentences = append(sentences, c.remedies()...)
	}
	return sentences, nil
}

func (c *candidate) summary() []string {
	text := fmt.Sprintf("It reads %.0f tuples/s", c.throughput())
	if c.flatOut {
		text += ", as fast as it can"
	} else if c.behind() && c.inputRate() > c.throughput() {
		text += fmt.Sprintf(" of the %.0f that arrive", c.inputRate())
	}
	sentences := []string{text + "."}
	if c.behind() && c.backlog() > 0 {
		sentences = append(sentences, fmt.Sprintf("%.0f tuples wait to be read, which is %v of input.", c.backlog(), Brief(c.lag())))
	}
	if c.Measured.P99 == 0 {
		return sentences
	}
	text = fmt.Sprintf("Once read, half of the tuples take under %v and 99%% under %v", Brief(c.Measured.P50), Brief(c.Measured.P99))
	if c.overdue() {
		text += fmt.Sprintf("; in all, it misses its deadline of %v", c.Goals.Deadline)
	} else if c.Goals.Deadline > 0 {
		text += fmt.Sprintf("; it meets its deadline of %v", c.Goals.Deadline)
	}
	return append(sentences, text+".")
}

// leg is a stretch of a tuple's way.
type leg struct {
	time time.Duration
	what string
}

// whereTimeGoes follows the path on which markers took longest, and names its longest legs.
func (c *candidate) whereTimeGoes() []string {
	total := func(path []leg) (sum time.Duration) {
		for _, l := range path {
			sum += l.time
		}
		return sum
	}
	// starts holds, for each vertex, the first one of its loop.
	paths, starts := make([][]leg, len(c.stages)), span(0, len(c.stages))
	var slowest []leg
	var end string
	for v := range c.stages {
		s := &c.stages[v]
		for i, edge := range s.sample.Inputs {
			from := s.Inputs[i]
			path := paths[from]
			if edge.Hop > 0 {
				path = append(slices.Clip(path), leg{edge.Hop, fmt.Sprintf("from %s until %s takes it up", c.whereIs(starts[from]), c.whereIs(v))})
			} else if len(s.Inputs) == 1 {
				starts[v] = starts[from]
			}
			if total(path) >= total(paths[v]) {
				paths[v] = path
			}
		}
		last := leg{s.sample.Output, fmt.Sprintf("from %s until the output shows", c.whereIs(starts[v]))}
		if s.Commits {
			last.what += ", which waits for a commit"
		}
		if path := append(slices.Clip(paths[v]), last); last.time > 0 && total(path) > total(slowest) {
			slowest, end = path, s.Name
		}
	}
	if slowest == nil {
		return nil
	}
	mean := total(slowest)
	slices.SortStableFunc(slowest, func(a, b leg) int { return cmp.Compare(b.time, a.time) })
	var parts []string
	for i, l := range slowest {
		if i == 0 || l.time >= mean/10 {
			parts = append(parts, fmt.Sprintf("%v %s", Brief(l.time), l.what))
		}
	}
	return []string{fmt.Sprintf("On the slowest path, to %s, a tuple takes %v on average: %s.", end, Brief(mean), strings.Join(parts, "; "))}
}

// whereIs names a vertex, with its domains if the cluster has several.
func (c *candidate) whereIs(v int) string {
	s, domains := &c.stages[v], map[string]bool{}
	if len(c.domains) == 1 {
		return s.Name
	}
	for _, h := range c.at[s.first:s.end] {
		domains[c.hosts[h].Domain] = true
	}
	return fmt.Sprintf("%s in %s", s.Name, strings.Join(slices.Sorted(maps.Keys(domains)), " and "))
}

// limit is the vertex whose busiest task is busiest, with that task and its load.
func (c *candidate) limit() (vertex, task int, load float64) {
	for v := range c.stages {
		if t, its := c.busiest(v); its > load {
			vertex, task, load = v, t, its
		}
	}
	return vertex, task, load
}

func (c *candidate) bottleneck() []string {
	v, t, load := c.limit()
	s, node := &c.stages[v], c.hosts[c.at[t]].Name
	if c.throughput() == 0 {
		return nil
	}
	cost := fmt.Sprintf("%v a tuple", brief(s.cost+s.wait))
	if s.wait > s.cost {
		cost += ", most of it waiting"
	}
	switch {
	case c.flatOut:
		return []string{fmt.Sprintf("The bottleneck is %s, which takes %s; its busiest task is on %s.", s.Name, cost, node)}
	case c.strain > hot:
		return []string{fmt.Sprintf("The bottleneck is %s, which takes %s: %s on %s needs %.0f%% of what a task can have there.",
			s.Name, cost, c.taskName(t), node, load*100)}
	}
	return []string{fmt.Sprintf("No task or node is near its limit. The busiest task is %s on %s, at %.0f%% and %s.",
		c.taskName(t), node, load*100, cost)}
}

func (c *candidate) slowNodes() (sentences []string) {
	for _, name := range c.layouts.Nodes() {
		host := &c.hosts[c.index[name]]
		if host.speed < 1 {
			sentences = append(sentences, fmt.Sprintf("Node %s runs tasks at %.0f%% of full speed.", name, host.speed*100))
		}
		if host.omen != "" {
			sentences = append(sentences, fmt.Sprintf("Node %s is predicted to fail: %s.", name, host.omen))
		}
	}
	return sentences
}

// remedies says what the user could do for a job that is pressed.
func (c *candidate) remedies() []string {
	sentences := c.missingCores()
	add := func(format string, args ...any) { sentences = append(sentences, fmt.Sprintf(format, args...)) }
	v, _, _ := c.limit()
	s, tasks := &c.stages[v], len(c.layouts[v].Tasks)
	wanted := int(math.Ceil(s.load(s.pool.typical) / Fill))
	limited := c.flatOut || c.strain > hot
	switch _, oneKey := c.skew(v); {
	case !limited:
	case oneKey:
		add("A finer `key` for %s would spread its work.", s.Name)
	case c.layouts[v].Manual:
		add("%s was placed by hand; `thalweg release` lets the planner move and scale it.", s.Name)
	case s.Immovable:
		add("A move would lose something of %s, so only `thalweg migrate` or `thalweg scale` changes it.", s.Name)
	case wanted > tasks && s.Min > 0 && s.Max > 0 && s.Max < min(wanted, s.Limit):
		add("%s needs %d tasks, and its `parallelism` allows %d.", s.Name, min(wanted, s.Limit), s.Max)
	case wanted > tasks && c.bound(v, wanted) == tasks:
		add("%s needs %d tasks, and can have only %d.", s.Name, wanted, tasks)
	}
	if floor, cause := c.floor(); c.overdue() && floor > c.Goals.Deadline.Seconds() {
		add("No placement can meet a deadline under %v (%s).", brief(floor), cause)
		if c.committing >= 0 {
			add("With `delivery: at-least-once`, output would not wait for a commit.")
		}
	}
	if !Adapts(c.Goals.Policy) {
		add("The policy %s moves nothing by itself; `auto` would.", c.Goals.Policy)
	}
	return sentences
}

// missingCores compares what the vertices need with what is free where their pins let them run, and in all.
func (c *candidate) missingCores() (sentences []string) {
	need, room := map[string]float64{}, map[string]float64{}
	places := func(node, domain string) []string {
		return []string{"on node " + node, "in " + domain, "in the cluster"}
	}
	for _, h := range c.hosts {
		for _, place := range places(h.Name, h.Domain) {
			room[place] += h.room * h.speed
		}
	}
	for _, w := range c.works {
		for _, place := range places(w.Node, w.Domain) {
			need[place] += w.tuples * (w.cost + w.upkeep)
		}
	}
	for _, place := range slices.Sorted(maps.Keys(need)) {
		if free, exists := room[place]; exists && !c.flatOut && need[place] > free*hot {
			sentences = append(sentences, fmt.Sprintf("It needs %s %s.", moreCores(need[place]/Fill-free), place))
		}
	}
	return sentences
}

func moreCores(cores float64) string {
	if cores < 1 {
		return fmt.Sprintf("%.2g of a core more", cores)
	}
	return fmt.Sprintf("%.0f more cores", math.Ceil(cores))
}

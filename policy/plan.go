package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/job"
)

// The policies.
const (
	Auto       = "auto"
	FTDG       = "ftdg"
	TdStream   = "td-stream"
	RStorm     = "r-storm"
	RoundRobin = "round-robin"
)

// Policies lists them, the default first.
var Policies = job.Policies

// Request is all that planning one job looks at. Only the nodes and the demands are required.
type Request struct {
	Snapshot
	Samples cluster.Samples
	// Others is the load of the other jobs, by node: the sum of their plans' Usage.
	Others map[string]cluster.Usage

	Demands []cluster.Demand
	Goals   cluster.Goals
	// Placement is where the job is. A vertex without Tasks is yet to be placed; nil stands for a new job.
	Placement cluster.Placement
	Measured  cluster.JobSample
	// Shaken is set while the job keeps having to recover.
	Shaken bool
}

// Plan is where a job should run, how it is predicted to do there, and why.
type Plan struct {
	Policy    string
	Placement cluster.Placement
	// Copies names the nodes that should hold each shard, and Standbys those that keep a task's shards in memory too.
	Copies   cluster.Copies
	Standbys []Task
	Prediction
	CriticalPath []string
	// Usage is the load that the job puts on each of its nodes.
	Usage map[string]cluster.Usage
	// Moves lists the tasks that had a node and get another.
	Moves []Move
	// Reasons explain the choices, and Shortfalls the goals that are not met.
	Reasons, Shortfalls []Reason
	Refusals            []Refusal
}

// Task is one task on one node.
type Task struct {
	Vertex string `json:"vertex"`
	Index  int    `json:"index"`
	Node   string `json:"node"`
}

// Move is a task on its new node. Bytes is the state that it carries.
type Move struct {
	Task
	From  string `json:"from"`
	Bytes int64  `json:"bytes"`
	Rule  Rule   `json:"rule"`
}

// Prediction is what the cost model says of a placement.
type Prediction struct {
	// Latency is the p99 from a source to visible output, and PathLatency the part of it that lies on the critical path.
	Latency, PathLatency time.Duration
	// Interval is the time between barriers that Latency counts on.
	Interval time.Duration
	// Reliability is the probability that no shard loses all its CopyCount copies within an hour.
	Reliability float64
	CopyCount   int
	// GraphReliability is FTDG's r(G), and Interruptions how often a day a node of the job fails.
	GraphReliability, Interruptions float64
	// CrossDomainBytes and NetworkBytes are per second.
	CrossDomainBytes, NetworkBytes  float64
	MeetsDeadline, MeetsReliability bool
	// Overload adds up by what part each CPU, task, memory and link is over its capacity.
	Overload float64
	// Nodes counts those with a task, and Omens those of them that are predicted to fail.
	Nodes, Omens int
	// FlatOut is set if a source has no known rate, so that the figures are for a nominal one.
	// Cores then adds up, over the vertices that it feeds, the cores that each can use.
	FlatOut bool
	Cores   float64
}

// Schedule completes a job's placement by its policy. Tasks stay where they are if their node is still fit for them;
// the others go to the nodes that hold most of their shards, if any do. The only errors are an unknown policy and
// a vertex with no node to run on: a goal that cannot be met is one of the plan's Shortfalls.
func Schedule(r Request) (Plan, error) {
	p, err := newPlanner(r)
	if err != nil {
		return Plan{}, err
	}
	p.placeEach()
	return p.withReserve().plan(), nil
}

// Assess returns what the cost model says of a job where it is.
func Assess(r Request) (Plan, error) {
	c, err := present(r)
	if err != nil {
		return Plan{}, err
	}
	plan := c.plan()
	plan.Shortfalls = append(plan.Shortfalls, c.hotKeys()...)
	return plan, nil
}

// ErrUnplaced says that a task has no node, or one that it has to leave.
var ErrUnplaced = errors.New("the job is yet to be placed")

// present is the candidate that a running job is.
func present(r Request) (*candidate, error) {
	p, err := newPlanner(r)
	if err != nil {
		return nil, err
	}
	m := p.model(p.byLoad(Fill, true), true)
	if slices.Contains(m.kept, unplaced) {
		return nil, ErrUnplaced
	}
	return m.release().propose(p.Goals.Policy, m.kept), nil
}

// AddUsage adds a plan's load to that of others, so that the next job is planned around it.
func AddUsage(others map[string]cluster.Usage, p Plan) {
	for node, u := range p.Usage {
		others[node] = cluster.Usage{Cores: others[node].Cores + u.Cores, Memory: others[node].Memory + u.Memory}
	}
}

// SpansDomains reports whether a job's `survive` asks for copies in two domains, in a cluster that has so many.
func SpansDomains(survive string, domains int) bool {
	return survive == "domain" || survive == "" && domains >= 3
}

// planner holds what all policies share for one request.
type planner struct {
	*Request
	*terrain
	works  []work
	pools  map[poolKey]*pool
	models []*model
	// partial is set if some tasks have a node already, as in a recovery, which must be quick.
	partial, flatOut bool
}

type poolKey struct {
	node, domain, abilities string
	wary                    bool
}

func newPlanner(r Request) (*planner, error) {
	if r.Goals.Policy = cmp.Or(r.Goals.Policy, cluster.DefaultPolicy); !slices.Contains(Policies, r.Goals.Policy) {
		return nil, fmt.Errorf("there is no policy %q; use one of %s", r.Goals.Policy, strings.Join(Policies, ", "))
	}
	for _, d := range r.Demands {
		if !slices.ContainsFunc(r.Nodes, func(n cluster.Node) bool { return allows(d, n) }) {
			_, err := r.eligible(d)
			return nil, err
		}
	}
	r.Placement = slices.Clone(r.Placement)
	for v, d := range r.Demands {
		if v == len(r.Placement) {
			r.Placement = append(r.Placement, cluster.Layout{State: cluster.StateID(v + 1)})
		}
		if len(r.Placement[v].Owners) == 0 {
			r.Placement[v].Owners = make([]uint16, d.Shards)
		}
	}
	p := &planner{Request: &r, terrain: survey(&r), pools: map[poolKey]*pool{}}
	p.works = workload(&r, p.terrain)
	p.flatOut = slices.ContainsFunc(p.works, func(w work) bool { return w.flatOut })
	p.partial = slices.ContainsFunc(r.Placement, func(l cluster.Layout) bool { return len(l.Tasks) > 0 })
	p.choosy = p.canSpareOmens()
	return p, nil
}

// canSpareOmens is false if the sound hosts are too few for the job: a failure that may come costs less than an overload.
func (p *planner) canSpareOmens() bool {
	var load, sound float64
	for _, w := range p.works {
		load += w.tuples * (w.cost + w.upkeep)
	}
	if p.needsReserve() {
		load *= reserveRate
	}
	for _, h := range p.hosts {
		usable := !h.avoided && !h.full && slices.ContainsFunc(p.Demands, func(d cluster.Demand) bool { return allows(d, h.Node) })
		if usable && h.omen == "" {
			sound += h.room * h.speed
		}
	}
	return slices.ContainsFunc(p.hosts, func(h host) bool { return h.omen != "" }) && (p.flatOut || load <= hot*sound)
}

func (p *planner) poolOf(v int, wary bool) *pool {
	wary = wary && p.choosy
	key := poolKey{p.Demands[v].Node, p.Demands[v].Domain, strings.Join(p.Demands[v].Requires, "\n"), wary}
	if p.pools[key] == nil {
		p.pools[key] = p.pool(p.Demands[v], wary)
	}
	return p.pools[key]
}

// model returns the one model for some numbers of tasks. A wary one keeps off nodes that are predicted to fail.
func (p *planner) model(counts []int, wary bool) *model {
	wary = wary && p.choosy
	for _, m := range p.models {
		if m.wary == wary && slices.Equal(m.counts(), counts) {
			return m
		}
	}
	p.models = append(p.models, p.newModel(counts, wary))
	return p.models[len(p.models)-1]
}

func (p *planner) allowance() int {
	if p.partial {
		return recoveryEffort
	}
	return planEffort
}

func (p *planner) by(policy string) *candidate {
	switch policy {
	case FTDG:
		m := p.model(p.byLoad(Fill, true), true)
		at := m.ftdg()
		m.consolidate(at, p.allowance()/10)
		return m.propose(policy, at)
	case TdStream:
		m := p.model(p.byLoad(Fill, false), false)
		at, misfits := m.tdStream(m.partition(m.tupleShares()), 0)
		c := m.propose(policy, at)
		c.misfits = misfits
		return c
	case RStorm:
		m := p.model(p.byLoad(Fill, false), false)
		return m.propose(policy, m.rStorm())
	case RoundRobin:
		m := p.model(p.perCore(false), false)
		return m.propose(policy, m.roundRobin(-1))
	}
	return p.auto()
}

// duration keeps an absurd hint from overflowing.
func duration(seconds float64) time.Duration {
	return time.Duration(min(seconds, 1e9) * float64(time.Second))
}

func (c *candidate) predict() {
	latency, interval := c.visible(c.score)
	c.Prediction = Prediction{
		Latency: duration(latency), PathLatency: duration(c.latency), Interval: duration(interval).Round(time.Millisecond),
		Interruptions: c.failures * secondsPerDay, CrossDomainBytes: c.crossBytes, NetworkBytes: c.netBytes,
		MeetsDeadline: !c.late(c.score), Overload: c.overload, Nodes: c.nodes, Omens: c.omens,
		FlatOut: c.flatOut, Cores: c.cores,
	}
	c.chooseCopies()
}

func (c *candidate) plan() Plan {
	critical := c.criticalPath(c.evaluate(c.at))
	c.GraphReliability = c.graphReliability()
	plan := Plan{Policy: c.Goals.Policy, Placement: c.layouts.Clone(), Copies: c.copies(), Prediction: c.Prediction,
		Usage: make(map[string]cluster.Usage, len(c.used))}
	for _, h := range c.used {
		plan.Usage[c.hosts[h].Name] = cluster.Usage{Cores: c.gauges[h].load, Memory: int64(c.gauges[h].memory)}
	}
	for _, t := range critical {
		plan.CriticalPath = append(plan.CriticalPath, c.tasks[t].stage.Name)
	}
	for t, h := range c.at {
		task := &c.tasks[t]
		i, node := t-task.stage.first, c.hosts[h].Name
		if from := c.layouts[task.vertex].Tasks[i]; from != "" && from != node {
			plan.Moves = append(plan.Moves, Move{Task{task.stage.Name, i, node}, from, int64(task.memory - taskOverhead), NodeUnfit})
		}
		plan.Placement[task.vertex].Tasks[i] = node
	}
	if plan.Policy == Auto || plan.Policy == FTDG {
		plan.Standbys = c.standbys(critical)
	}
	plan.Reasons, plan.Shortfalls, plan.Refusals = c.reasons(), c.shortfalls(), c.refusals()
	return plan
}

package simulate

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/policy"
)

// downtime is the seconds for which a failure that is drawn, not traced, lasts.
const downtime = 300

// world is one run of a scenario under one policy.
type world struct {
	*Scenario
	policy, knowing string
	seed            uint64
	agenda          agenda[func()]
	now, factor     float64
	err             error

	position map[string]int
	// These go by a node's position. down counts the faults that it has at present.
	specs     []cluster.NodeSample
	down      []int
	estimates []policy.FailureRate
	loads     []float64

	running []*running
	history []Moment
}

// running is one job in a world.
type running struct {
	*program
	index    int
	random   *rand.Rand
	turn     uint64
	plan     policy.Plan
	adjuster policy.Adjuster
	// trial is the last change, until it is judged.
	trial *policy.Trial
	// window is nil while the job is down.
	window *window
	// backlog is in tuples. looks counts the calls of the adjuster that are still to come.
	backlog float64
	looks   int
	// since is the time up to which the totals are added up, each weighed by the seconds that it held.
	since, up float64
	totals    Figures
}

func (s *Scenario) newWorld(name, knowing string, run int, jobs []int) *world {
	n := len(s.cluster.Nodes)
	w := &world{Scenario: s, policy: name, knowing: knowing, seed: uint64(s.keys.Seed) + uint64(run), factor: 1,
		position: map[string]int{}, down: make([]int, n), estimates: make([]policy.FailureRate, n), loads: make([]float64, n)}
	for i, node := range s.cluster.Nodes {
		w.position[node.Name], w.specs = i, append(w.specs, s.cluster.Samples.Nodes[node.Name])
		w.estimates[i].Watch(w.clock())
	}
	for _, i := range jobs {
		w.running = append(w.running, &running{program: s.jobs[i], index: i, random: rand.New(rand.NewPCG(w.seed, uint64(i)+1))})
	}
	return w
}

func (w *world) clock() time.Time {
	return time.Unix(0, 0).Add(time.Duration(w.now * float64(time.Second)))
}

func (w *world) run(ctx context.Context) error {
	end := time.Duration(w.keys.Duration).Seconds()
	for _, p := range w.rates {
		w.agenda.add(p.at, func() { w.changeRate(p.factor) })
	}
	for _, j := range w.running {
		w.agenda.add(0, func() { w.submit(j) })
	}
	w.addFaults(end)
	for i := range moments {
		w.agenda.add(end*(float64(i)+0.5)/moments, w.record)
	}
	for w.agenda.Len() > 0 && w.err == nil {
		at, event := w.agenda.next()
		if at >= end {
			break
		}
		w.now, w.err = at, ctx.Err()
		event()
	}
	w.now = end
	for _, j := range w.running {
		w.settle(j)
	}
	return w.err
}

// addFaults deals a trace's nodes to the cluster's at random, so that no policy gains by the order of their names.
func (w *world) addFaults(end float64) {
	random := rand.New(rand.NewPCG(w.seed, 1<<32))
	dealt := random.Perm(len(w.specs))
	for _, f := range w.faults {
		w.agenda.add(f.at, func() { w.fault(dealt[f.node], f.starts) })
	}
	for node := 0; node < len(w.specs) && w.keys.Failures == poisson; node++ {
		gap := secondsPerDay / cmp.Or(w.specs[node].FailuresPerDay, cluster.DefaultFailuresPerDay)
		for at := random.ExpFloat64() * gap; at < end; at += downtime + random.ExpFloat64()*gap {
			w.agenda.add(at, func() { w.fault(node, true) })
			w.agenda.add(at+downtime, func() { w.fault(node, false) })
		}
	}
}

// request is what the leader would know at this moment.
func (w *world) request(j *running) policy.Request {
	r := w.cluster.Request(j.demands, j.goals, j.survive)
	r.Goals.Policy, r.Turn, r.Placement, r.Holders = w.policy, j.turn, j.plan.Placement, j.plan.Copies
	r.Nodes, r.Others = make([]cluster.Node, 0, len(w.specs)), map[string]cluster.Usage{}
	r.Samples.Nodes = make(map[string]cluster.NodeSample, len(w.specs))
	for i, node := range w.cluster.Nodes {
		sample := w.specs[i]
		switch w.knowing {
		case learned:
			w.estimates[i].Watch(w.clock())
			sample.FailuresPerDay, sample.Flapping = w.estimates[i].PerDay(), w.estimates[i].Flapping()
		case ignored:
			sample.FailuresPerDay = 0
		}
		if w.down[i] == 0 {
			r.Nodes, r.Samples.Nodes[node.Name] = append(r.Nodes, node), sample
		}
	}
	for _, other := range w.running {
		if other != j && other.window != nil {
			policy.AddUsage(r.Others, other.plan)
		}
	}
	return r
}

// submit starts a job afresh, and does so again after each lifetime. The jobs' first lifetimes are cut short at random.
func (w *world) submit(j *running) {
	if lifetime := time.Duration(w.keys.Lifetime).Seconds(); lifetime > 0 {
		if w.now == 0 {
			lifetime *= 1 - j.random.Float64()
		}
		w.agenda.add(w.now+lifetime, func() { w.submit(j) })
	}
	w.show(j, false)
	j.plan, j.adjuster, j.turn, j.backlog = policy.Plan{}, policy.Adjuster{}, j.random.Uint64(), 0
	if w.now == 0 && w.seed == uint64(w.keys.Seed) {
		j.turn = policy.TurnOf(j.name) // as on a live cluster; later runs and submissions try where other names would go
	}
	if err := w.place(j); err != nil && w.now == 0 {
		w.err = fmt.Errorf("%s: %w", j.name, err)
	}
}

// place completes a job's placement. The job stays down while a shard has no copy in reach, or a vertex no node.
func (w *world) place(j *running) error {
	for _, holders := range j.plan.Copies.All {
		if !slices.ContainsFunc(holders, func(node string) bool { return w.down[w.position[node]] == 0 }) {
			return nil
		}
	}
	r := w.request(j)
	if j.window != nil {
		r.Measured = w.measure(j)
	}
	plan, err := policy.Schedule(r)
	if err != nil {
		return err
	}
	w.settle(j)
	j.trial = nil
	same := j.window != nil && plan.Placement.Equal(j.plan.Placement)
	if j.plan = plan; !same {
		w.show(j, true)
	}
	return nil
}

// show brings a job's window up to date with its placement and its rate.
func (w *world) show(j *running, up bool) {
	w.settle(j)
	if j.window != nil {
		for node, load := range j.window.loads {
			w.loads[node] -= load
		}
	}
	if j.window = nil; up {
		j.window = w.follow(j)
		for node, load := range j.window.loads {
			w.loads[node] += load
		}
	}
}

func (w *world) fault(node int, starts bool) {
	if !starts {
		w.down[node] = max(0, w.down[node]-1)
	} else if w.down[node]++; w.down[node] == 1 {
		w.estimates[node].Fail(w.clock())
	}
	name := w.cluster.Nodes[node].Name
	for _, j := range w.running {
		_, runsThere := j.plan.Usage[name]
		if starts && runsThere && j.window != nil {
			j.totals.Interruptions++
			w.show(j, false)
		}
		if j.window == nil || starts && j.keepsCopyOn(name) {
			// A job that cannot be placed yet is tried again at the next repair.
			w.agenda.add(w.now+cluster.DefaultRecovery.Seconds(), func() { _ = w.place(j) })
		}
	}
}

func (j *running) keepsCopyOn(node string) bool {
	for _, holders := range j.plan.Copies.All {
		if slices.Contains(holders, node) {
			return true
		}
	}
	return false
}

func (w *world) changeRate(factor float64) {
	for _, j := range w.running {
		w.settle(j)
	}
	w.factor = factor
	for _, j := range w.running {
		if j.window != nil {
			w.show(j, true)
			w.watch(j)
		}
	}
}

// watch has the adjuster look at a job until it has been content for a whole hold. Between events nothing changes,
// so further looks would find nothing.
func (w *world) watch(j *running) {
	if j.looks == 0 {
		w.agenda.add(w.now+1, func() { w.look(j) })
	}
	j.looks = 2
}

func (w *world) look(j *running) {
	pause := policy.Hold
	if j.looks--; j.window != nil {
		w.settle(j)
		if err := w.adjust(j); err != nil {
			w.err = fmt.Errorf("%s: %w", j.name, err)
		}
		if due := j.adjuster.Due(); j.trial != nil {
			pause, j.looks = policy.Probation, 3
		} else if due.After(w.clock()) {
			pause, j.looks = due.Sub(w.clock())+time.Millisecond, max(j.looks, 1)
		}
		if j.backlog > 0 && w.strain(j) < 1 {
			j.looks = 2
		}
	}
	if j.looks > 0 {
		w.agenda.add(w.now+pause.Seconds(), func() { w.look(j) })
	}
}

// adjust judges the job's last change, and makes the next one if that is due.
func (w *world) adjust(j *running) (err error) {
	r := w.request(j)
	r.Measured = w.measure(j)
	var change *policy.Change
	if trial := j.trial; trial != nil {
		verdict, err := policy.Judge(r, *trial)
		if err != nil {
			return err
		}
		j.adjuster.Heed(*trial, verdict, w.clock())
		j.trial, change = nil, verdict.Undo
	}
	if change == nil {
		if change, err = j.adjuster.Adjust(r, w.clock()); err != nil {
			return err
		}
	}
	if change == nil {
		j.plan, err = policy.Assess(r)
		return err
	}
	j.plan, j.trial = change.Plan, &change.Trial
	j.totals.Changes++
	w.show(j, true)
	return nil
}

// strain is the load of a job's fullest loop or node. Above 1, the job falls behind.
func (w *world) strain(j *running) float64 {
	strain := 1e-9
	for _, stations := range j.window.tasks {
		for _, s := range stations {
			strain = max(strain, s.loop.load, w.loads[s.node]/w.specs[s.node].Cores)
		}
	}
	return strain
}

// measure is what a monitor would report of a job.
func (w *world) measure(j *running) cluster.JobSample {
	pace, behind := 1.0, j.backlog > 0 || w.strain(j) > 1
	if behind {
		pace = 1 / w.strain(j)
	}
	sample := cluster.JobSample{Vertices: map[string]cluster.VertexSample{}}
	for v, d := range j.demands {
		var vertex cluster.VertexSample
		for _, s := range j.window.tasks[v] {
			task := cluster.TaskSample{Node: w.cluster.Nodes[s.node].Name, In: s.in * pace, Out: s.out * pace, Busy: s.busy * pace,
				QueueWait: time.Duration(s.waited / max(s.served, 1) * float64(time.Second))}
			if task.Idle = max(0, 1-s.loop.load*pace); len(d.Inputs) == 0 {
				if task.In = 0; behind {
					task.Blocked, task.Idle = task.Idle, 0
				}
				vertex.Offered, vertex.Backlog = d.Hints.Rate*w.factor, int64(j.backlog)
			}
			vertex.Tasks = append(vertex.Tasks, task)
		}
		sample.Vertices[d.Name] = vertex
	}
	return sample
}

// settle lets a job's backlog grow or drain up to the present, and adds the time since to its totals.
func (w *world) settle(j *running) {
	seconds := w.now - j.since
	if j.since = w.now; seconds == 0 {
		return
	}
	if j.window == nil {
		j.totals.DownSeconds += seconds
		return
	}
	capacity := j.window.offered / w.strain(j)
	growth, queued := j.window.offered-capacity, seconds
	if growth < 0 {
		queued = min(seconds, j.backlog/-growth)
	}
	after := max(0, j.backlog+growth*seconds)
	delay := (j.backlog + after) / 2 / capacity
	j.backlog, j.up = after, j.up+seconds

	t, path := &j.totals, j.plan.PathLatency+cluster.Waking
	t.P50 += 1000 * (j.window.p50*seconds + delay*queued)
	t.P99 += 1000 * (j.window.p99*seconds + delay*queued)
	t.Predicted += 1000 * path.Seconds() * seconds
	t.CrossDomainBytes += j.window.crossBytes * seconds
	t.Nodes += float64(j.plan.Nodes) * seconds
	if deadline := (j.goals.Deadline - (j.plan.Latency - path)).Seconds(); j.goals.Deadline > 0 {
		if j.window.p99 > deadline {
			t.LateSeconds += seconds
		} else if j.window.p99+delay > deadline {
			t.LateSeconds += queued
		}
	}
}

func (w *world) record() {
	var m Moment
	for _, j := range w.running {
		if w.settle(j); j.window != nil {
			m.P99 += 1000 * (j.window.p99 + j.backlog*w.strain(j)/j.window.offered)
			m.Nodes += float64(j.plan.Nodes)
		}
		m.Interruptions += j.totals.Interruptions
	}
	w.history = append(w.history, m)
}

package simulate

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// A window follows about this many visits of a tuple to a task, and at least so many for each task.
const windowVisits, visitsPerTask = 8000, 100

// window is what became of a short run of a job's tuples, followed one by one. Tuples arrive as a Poisson process and
// take exponential times, unless their source is evenly paced; each waits for its loop and for a core, and then crosses its link. None of this uses the
// planner's cost model, so it is a check on that.
type window struct {
	// tasks goes by vertex and index, and holds rates as they would be if the job kept up.
	tasks [][]station
	// p50 and p99 are from a source to a sink, in seconds. The rest are per second.
	p50, p99, offered, crossBytes float64
	// loads is the cores asked of each node, by its position.
	loads map[int]float64
}

// station is one task.
type station struct {
	node          int
	loop          *loop
	in, out, busy float64
	// waited is the seconds that its served tuples spent in its queue.
	waited, served float64
}

type loop struct{ freeAt, load float64 }

type visit struct {
	vertex, task, source int
	born                 float64
}

type outlet struct {
	to   int
	feed cluster.Feed
}

// traffic is a window being run.
type traffic struct {
	*window
	world     *world
	job       *running
	random    *rand.Rand
	agenda    agenda[visit]
	outlets   [][]outlet
	latencies []float64
	// cores holds, by node, when each core is free.
	cores map[int][]float64
	links map[[2]int]cluster.LinkSample
}

func (w *world) follow(j *running) *window {
	t := &traffic{
		window: &window{loads: map[int]float64{}}, world: w, job: j, random: rand.New(rand.NewPCG(w.seed, uint64(j.index))),
		outlets: make([][]outlet, len(j.demands)), cores: map[int][]float64{}, links: map[[2]int]cluster.LinkSample{},
	}
	seconds := t.wire()
	for v, d := range j.demands {
		rate := d.Hints.Rate * w.factor
		if len(d.Inputs) > 0 {
			continue
		}
		t.offered += rate
		for at := t.vary(v) / rate; at < seconds; at += t.vary(v) / rate {
			t.agenda.add(at, visit{v, t.byKey(v), v, at})
		}
	}
	for t.agenda.Len() > 0 {
		at, v := t.agenda.next()
		t.serve(at, v, 1/seconds)
	}
	if n := len(t.latencies); n > 0 {
		slices.Sort(t.latencies)
		t.p50, t.p99 = t.latencies[n/2], t.latencies[n*99/100]+cluster.Waking.Seconds()
	}
	return t.window
}

// vary draws by how much a gap or a cost of a source's tuples differs from its mean.
func (t *traffic) vary(source int) float64 {
	if t.job.demands[source].Hints.Even {
		return 1
	}
	return t.random.ExpFloat64()
}

// A quota lets a node run at full speed for its part of this many seconds, which is the kernel's usual period.
const quotaPeriod = 0.1

func selectivity(d cluster.Demand) float64 {
	if len(d.Inputs) == 0 {
		return 1
	}
	return cmp.Or(d.Hints.Selectivity, 1)
}

// wire joins and chains the tasks as the engine does, and returns the length of the window.
func (t *traffic) wire() (seconds float64) {
	demands, placement := t.job.demands, t.job.plan.Placement
	rates := make([]float64, len(demands))
	var visits, tasks float64
	for v, d := range demands {
		rates[v] = d.Hints.Rate * t.world.factor
		for i, from := range d.Inputs {
			if !d.Feeds[i].Rejects {
				t.outlets[from] = append(t.outlets[from], outlet{v, d.Feeds[i]})
				rates[v] += rates[from] * selectivity(demands[from])
			}
		}
		stations := make([]station, len(placement[v].Tasks))
		for i, name := range placement[v].Tasks {
			node := t.world.position[name]
			stations[i] = station{node: node, loop: &loop{}}
			if t.cores[node] == nil {
				t.cores[node] = slices.Repeat([]float64{-quotaPeriod}, t.world.cluster.Nodes[node].Cores)
			}
			if len(d.Inputs) == 1 {
				up := t.tasks[d.Inputs[0]]
				if len(up) == len(stations) && up[i].node == node && (!d.Feeds[0].Shuffled || len(up) == 1) {
					stations[i].loop = up[i].loop
				}
			}
		}
		t.tasks, visits, tasks = append(t.tasks, stations), visits+rates[v], tasks+float64(len(stations))
	}
	t.share()
	return max(windowVisits, visitsPerTask*tasks) / visits
}

func cpuTime(d *cluster.Demand, node cluster.NodeSample) float64 {
	return cmp.Or(d.Hints.Cost, cluster.DefaultCost).Seconds() / node.Speed
}

// share works out each task's rates and load. Counting a window's tuples would make a full node look overloaded.
func (t *traffic) share() {
	for v, stations := range t.tasks {
		d := &t.job.demands[v]
		t.spread(v, d.Hints.Rate*t.world.factor)
		for i := range stations {
			s := &stations[i]
			cpu := s.in * cpuTime(d, t.world.specs[s.node])
			s.out, s.busy = s.in*selectivity(*d), cpu+s.in*d.Hints.Wait.Seconds()
			s.loop.load += s.busy
			t.loads[s.node] += cpu
			for _, o := range t.outlets[v] {
				if o.feed.Shuffled {
					t.spread(o.to, s.out)
					continue
				}
				first, ways := t.receivers(v, i, o)
				for way := range ways {
					t.tasks[o.to][first+way*len(stations)].in += s.out / float64(ways)
				}
			}
		}
	}
}

// spread shares a rate out among a vertex's tasks as byKey does.
func (t *traffic) spread(v int, rate float64) {
	owners, stations := t.job.plan.Placement[v].Owners, t.tasks[v]
	for _, owner := range owners {
		stations[owner].in += rate / float64(len(owners))
	}
	for i := 0; i < len(stations) && len(owners) == 0; i++ {
		stations[i].in += rate / float64(len(stations))
	}
}

func (t *traffic) byKey(v int) int {
	layout := t.job.plan.Placement[v]
	if len(layout.Owners) == 0 {
		return t.random.IntN(len(layout.Tasks))
	}
	return int(layout.Owners[t.random.IntN(len(layout.Owners))])
}

// serve runs one tuple through a task, and sends what comes of it on. weight is the rate that one tuple stands for.
func (t *traffic) serve(at float64, v visit, weight float64) {
	d, s := &t.job.demands[v.vertex], &t.tasks[v.vertex][v.task]
	node := t.world.specs[s.node]
	cpu, wait := cpuTime(d, node), d.Hints.Wait.Seconds()

	// Other jobs, or a quota, leave this one only a part of each core.
	cores := t.cores[s.node]
	part := max(0.05, (node.Cores-t.world.loads[s.node])/float64(len(cores)))
	core := slices.Index(cores, slices.Min(cores))
	start := max(at, s.loop.freeAt)
	for i, free := range cores {
		if free <= start && free > cores[core] {
			core = i // a loop that is behind keeps to one core, and leaves the others free
		}
	}
	var saved float64
	if cpu *= t.vary(v.source); node.Cores < float64(len(cores)) {
		saved = quotaPeriod
	}
	cores[core] = max(start-saved, cores[core]) + cpu/part
	s.waited, s.served = s.waited+start-at, s.served+1
	done := max(start+cpu, cores[core]) + wait
	if s.loop.freeAt = done; len(t.outlets[v.vertex]) == 0 {
		t.latencies = append(t.latencies, done-v.born)
	}

	for outputs := selectivity(*d); len(t.outlets[v.vertex]) > 0 && outputs > t.random.Float64(); outputs-- {
		for _, o := range t.outlets[v.vertex] {
			next := visit{o.to, t.receiver(v, o), v.source, v.born}
			if to := &t.tasks[next.vertex][next.task]; to.loop == s.loop {
				t.serve(done, next, weight)
			} else {
				t.agenda.add(done+t.cross(s.node, to.node, cmp.Or(d.Hints.Bytes, cluster.DefaultTupleBytes), weight), next)
			}
		}
	}
}

func (t *traffic) receiver(v visit, o outlet) int {
	if o.feed.Shuffled {
		return t.byKey(o.to)
	}
	first, ways := t.receivers(v.vertex, v.task, o)
	return first + len(t.tasks[v.vertex])*t.random.IntN(ways)
}

// receivers gives the first task that an unshuffled edge joins a sender to, and how many it does.
func (t *traffic) receivers(vertex, task int, o outlet) (first, ways int) {
	senders, receivers := len(t.tasks[vertex]), len(t.tasks[o.to])
	if o.feed.Single || senders >= receivers {
		return task % receivers, 1
	}
	return task, (receivers-1-task)/senders + 1
}

func (t *traffic) cross(from, to int, size, weight float64) float64 {
	if from == to {
		return 0
	}
	a, b := &t.world.cluster.Nodes[from], &t.world.cluster.Nodes[to]
	link, known := t.links[[2]int{from, to}]
	if !known {
		link = t.world.cluster.link(a, b)
		t.links[[2]int{from, to}] = link
	}
	if a.Domain != b.Domain {
		t.crossBytes += size * weight
	}
	return link.RTT.Seconds()/2 + size/link.Bandwidth
}

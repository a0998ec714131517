package policy

import (
	"cmp"
	"math"
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// work is what one vertex has to do, whatever its number of tasks: as measured, else as hinted, else by default.
type work struct {
	cluster.Demand
	feeds []feed
	// tuples is the rate that it handles, and out the rate that it emits.
	tuples, out, selectivity float64
	// burst is how many tuples reach it at once, when one of a source's has been split.
	burst float64
	// cost is CPU seconds per tuple at speed 1, and wait the seconds without the CPU.
	cost, wait, state float64
	// upkeep is the CPU seconds that a tuple costs its node outside the task.
	upkeep float64
	// flatOut is set at and below a source that reads as fast as it can, whose rate is then only nominal.
	flatOut bool
	// appetite is the part of the cluster's cores that a vertex which is fed flat out has any use for.
	appetite float64
	// quiet vertices get nothing but rejects.
	quiet  bool
	sample cluster.VertexSample
}

type feed struct {
	cluster.Feed
	from int
	// part is how many tuples cross for each that from emits; a combiner makes it less than 1.
	part, size float64
}

// A measurement of fewer tuples a second than this says nothing of their cost.
const leastRate = 0.01

// Rates stop here, so that no chain of hints can overflow.
const absurdRate = 1e18

// A source that is idle for less than this part of the time is reading all it can.
const leastIdle = 0.1

func workload(r *Request, t *terrain) []work {
	works := make([]work, len(r.Demands))
	for v, d := range r.Demands {
		w := &works[v]
		*w = work{
			Demand: d, sample: r.Measured.Vertices[d.Name], selectivity: cmp.Or(d.Hints.Selectivity, 1), burst: 1,
			cost: cmp.Or(d.Hints.Cost, cluster.DefaultCost).Seconds(), wait: d.Hints.Wait.Seconds(), quiet: len(d.Inputs) > 0,
		}
		for i, from := range d.Inputs {
			f := w.feed(i, &works[from])
			if !f.Rejects && !works[from].quiet {
				w.feeds, w.quiet, w.flatOut = append(w.feeds, f), false, w.flatOut || works[from].flatOut
				w.burst = max(w.burst, math.Round(min(works[from].burst*works[from].selectivity*f.part, absurdRate)))
			}
		}
		if len(d.Inputs) == 0 {
			w.pace()
		}
		w.measure(t)
	}
	assumeRates(works, t)
	return works
}

func (w *work) feed(i int, upstream *work) feed {
	f := feed{Shuffled: !w.Follows, from: w.Inputs[i], part: 1,
		size: cmp.Or(upstream.Hints.Bytes, cluster.DefaultTupleBytes)}
	if i < len(w.Feeds) {
		f.Feed = w.Feeds[i]
	}
	if i < len(w.sample.Inputs) && w.sample.Inputs[i].Tuples > leastRate {
		edge := w.sample.Inputs[i]
		f.size, f.Rejects = cmp.Or(edge.Bytes/edge.Tuples, f.size), f.Rejects && w.Limit == 1 && !w.IsSink
		if emitted := sumTasks(upstream.sample).Out; emitted > leastRate {
			f.part = edge.Tuples / heard(w.sample) / (emitted / heard(upstream.sample))
		}
	}
	return f
}

// heard is the part of a vertex's tasks that its sums cover. One is missing if its node took a leader with it.
func heard(s cluster.VertexSample) float64 {
	if tasks := len(reported(s)); tasks > 0 {
		return float64(tasks) / float64(len(s.Tasks))
	}
	return 1
}

func reported(s cluster.VertexSample) []cluster.TaskSample {
	return slices.DeleteFunc(slices.Clone(s.Tasks), func(t cluster.TaskSample) bool { return t.Node == "" })
}

// sumTasks adds up a vertex's tasks. Blocked is the mean, and Idle that of the busiest.
func sumTasks(s cluster.VertexSample) (sum cluster.TaskSample) {
	for i, task := range s.Tasks {
		sum.In += task.In
		sum.Out += task.Out
		sum.Busy += task.Busy
		sum.StateBytes += task.StateBytes
		sum.Upkeep += upkeepOf(task)
		if i == 0 || task.Idle < sum.Idle {
			sum.Idle = task.Idle
		}
		sum.Blocked += task.Blocked / float64(len(s.Tasks))
		sum.QueueWait = max(sum.QueueWait, task.QueueWait)
	}
	return sum
}

// pace sets a source's rate: what is offered to it, else what it reads while it keeps up, else its hint.
func (w *work) pace() {
	seen, part := sumTasks(cluster.VertexSample{Tasks: reported(w.sample)}), heard(w.sample)
	switch {
	case w.sample.Offered > 0:
		w.tuples = w.sample.Offered / part
	case seen.Idle >= leastIdle:
		w.tuples = seen.Out / part
	case w.Hints.Rate > 0:
		w.tuples = max(w.Hints.Rate, seen.Out/part)
	default:
		w.flatOut = true
	}
}

// measure takes the cost from the busy time, which gives DS2's true processing rate.
func (w *work) measure(t *terrain) {
	seen := sumTasks(w.sample)
	w.state = float64(seen.StateBytes)
	handled := seen.In
	if len(w.Inputs) == 0 {
		handled, w.selectivity = seen.Out, 1
	}
	if handled < leastRate {
		return
	}
	var spent, waited float64
	for _, task := range w.sample.Tasks {
		speed := 1.0
		if h, alive := t.index[task.Node]; alive && task.CPU == 0 {
			speed = t.hosts[h].speed
		}
		spent, waited = spent+coresOf(task, w.Demand)*speed, waited+task.Waiting
	}
	w.cost, w.selectivity = cmp.Or(spent/handled, w.cost), seen.Out/handled
	w.wait, w.upkeep = max(w.wait, waited/handled), seen.Upkeep/handled
}

// coresOf is the CPU that a task's own work took: as measured, or else its busy time less the waits that are hinted.
func coresOf(task cluster.TaskSample, d cluster.Demand) float64 {
	return cmp.Or(task.CPU, max(0, task.Busy-task.In*d.Hints.Wait.Seconds()))
}

// Receiving a tuple, waking up for it and sending it on cost a node at most these seconds. Any more upkeep is overhead:
// heartbeats, samples and commits, which do not grow with the rate.
const mostUpkeep = 100e-6

func upkeepOf(task cluster.TaskSample) float64 {
	return min(task.Upkeep, max(task.In, task.Out)*mostUpkeep)
}

// overheads goes by node.
func (r *Request) overheads() map[string]float64 {
	overheads := map[string]float64{}
	for _, d := range r.Demands {
		for _, task := range r.Measured.Vertices[d.Name].Tasks {
			if task.In+task.Out > 0 {
				overheads[task.Node] += task.Upkeep - upkeepOf(task)
			}
		}
	}
	return overheads
}

// scaled returns the works at some times their sources' rates.
func scaled(works []work, factor float64) []work {
	works = slices.Clone(works)
	for v := range works {
		works[v].tuples *= factor
	}
	propagate(works)
	return works
}

func propagate(works []work) {
	for v := range works {
		w := &works[v]
		if len(w.Inputs) > 0 {
			w.tuples = 0
		}
		for _, f := range w.feeds {
			w.tuples = min(w.tuples+works[f.from].out*f.part, absurdRate)
		}
		w.out = w.tuples * w.selectivity
	}
}

// A vertex's part of a job's work may turn out to be this many times what it is thought to be.
const costDoubt = 20

// assumeRates gives the sources that read flat out a rate that half fills the cluster, or less if a vertex with few
// tasks would hold them back.
func assumeRates(works []work, t *terrain) {
	unit := slices.Clone(works)
	for v := range unit {
		if unit[v].tuples = 0; unit[v].flatOut {
			unit[v].tuples = 1
		}
	}
	propagate(unit)
	var total, busy float64
	rate := math.Inf(1)
	for _, w := range unit {
		if w.flatOut && w.tuples > 0 {
			tasks := min(cmp.Or(w.Max, w.Limit), w.Limit, t.pool(w.Demand, false).cores)
			total += w.tuples * (w.cost + w.upkeep)
			busy += w.tuples * (w.cost + w.wait)
			rate = min(rate, 0.5*t.power/total, 0.25*float64(tasks)/(w.tuples*(w.cost+w.wait)))
		}
	}
	for v := range works {
		works[v].appetite = min(1, costDoubt*unit[v].tuples*(unit[v].cost+unit[v].wait)/busy)
		if works[v].flatOut && len(works[v].Inputs) == 0 {
			works[v].tuples = rate
		}
	}
	propagate(works)
}

// ownUsage is what the job itself was measured to use on each node.
func (r *Request) ownUsage() map[string]cluster.Usage {
	own := map[string]cluster.Usage{}
	for _, d := range r.Demands {
		for _, task := range r.Measured.Vertices[d.Name].Tasks {
			u := own[task.Node]
			u.Cores += coresOf(task, d) + upkeepOf(task)
			u.Memory += task.StateBytes
			own[task.Node] = u
		}
	}
	return own
}

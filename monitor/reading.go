package monitor

import (
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// Reading is what one run of a job has done lately. Vertices is empty until something has been measured.
type Reading struct {
	cluster.JobSample
	// Latency, Hops and Outputs cover the whole history, as markers are few.
	Latency cluster.Histogram
	// Hops goes by vertex and input, and Outputs by sink. Along a path, they add up to its mean latency.
	Hops    map[string][]cluster.Mean
	Outputs map[string]cluster.Mean
	// counted holds the sources that can count a backlog. Any other seems to be offered only what it reads.
	counted map[string]bool
}

// Subject names a run, and gives its shape.
type Subject struct {
	Incarnation uint64
	Generation  uint32
	Demands     []cluster.Demand
	Placement   cluster.Placement
}

// Read sums up what the nodes have sent of a run.
func (v *View) Read(run Subject) Reading { return v.read(run, time.Time{}, keptTime, recentTime) }

// Recent is a run's sample over one window, of which no part lies before a time.
func (v *View) Recent(run Subject, since time.Time, window time.Duration) cluster.JobSample {
	return v.read(run, since, window, window).JobSample
}

func (v *View) read(run Subject, since time.Time, markers, rates time.Duration) Reading {
	r := Reading{Latency: cluster.Histogram{}, Hops: map[string][]cluster.Mean{}, Outputs: map[string]cluster.Mean{}}
	histories := v.histories()
	for _, node := range run.Placement.Nodes() {
		moments := histories[node].since(since)
		marked := run.tallies(lasting(moments, markers))
		if len(marked) > 0 && r.Vertices == nil {
			r.lay(run)
		}
		r.addMarkers(marked, run.Demands)
		r.addRates(node, run.tallies(lasting(moments, rates)), run.Demands)
	}
	r.P50, r.P99 = r.Latency.Quantile(0.5), r.Latency.Quantile(0.99)
	for name, vertex := range r.Vertices {
		for i, hop := range r.Hops[name] {
			vertex.Inputs[i].Hop = hop.Value()
		}
		if vertex.Output = r.Outputs[name].Value(); !r.counted[name] || vertex.Stale || vertex.Offered < 0 {
			vertex.Offered = 0
		}
		r.Vertices[name] = vertex
	}
	return r
}

// tally is a run's part of a moment.
type tally struct {
	cluster.RunTally
	// pace turns the time that a task was busy into what it would have taken on a node that is not starved.
	// upkeep is the CPU time that the agent spent besides, for each second that its tasks computed.
	pace, upkeep float64
}

func (s Subject) tallies(moments []cluster.Moment) (tallies []tally) {
	for _, moment := range moments {
		at := slices.IndexFunc(moment.Runs, s.fits)
		if at < 0 {
			continue
		}
		t := tally{RunTally: moment.Runs[at], pace: 1}
		if got := ratio(moment.Process, computing(moment)); got > 0 {
			present := ratio(t.Period.Seconds(), max(t.Period, moment.Period).Seconds())
			t.pace, t.upkeep = min(got, 1), max(got-1, 0)*present
		}
		tallies = append(tallies, t)
	}
	return tallies
}

// fits checks the shape too: a job that was revised at rest keeps its generation.
func (s Subject) fits(t cluster.RunTally) bool {
	return t.Incarnation == s.Incarnation && t.Generation == s.Generation && !slices.ContainsFunc(t.Tasks, func(t cluster.TaskTally) bool {
		return t.Vertex >= len(s.Demands) || t.Index >= len(s.Placement[t.Vertex].Tasks) || len(t.Inputs) != len(s.Demands[t.Vertex].Inputs)
	})
}

func (r *Reading) lay(run Subject) {
	r.Vertices = make(map[string]cluster.VertexSample, len(run.Demands))
	r.counted = map[string]bool{}
	for i, d := range run.Demands {
		r.Hops[d.Name] = make([]cluster.Mean, len(d.Inputs))
		r.Vertices[d.Name] = cluster.VertexSample{
			Tasks: make([]cluster.TaskSample, len(run.Placement[i].Tasks)), Inputs: make([]cluster.EdgeSample, len(d.Inputs)),
		}
	}
}

func (r *Reading) addMarkers(tallies []tally, demands []cluster.Demand) {
	for _, tally := range tallies {
		r.Latency.Add(tally.Latency)
		for _, task := range tally.Tasks {
			name := demands[task.Vertex].Name
			for i, input := range task.Inputs {
				r.Hops[name][i].Add(input.Hop)
			}
			task.Output.Add(r.Outputs[name])
			r.Outputs[name] = task.Output
		}
	}
}

func (r *Reading) addRates(node string, tallies []tally, demands []cluster.Demand) {
	var period time.Duration
	for _, tally := range tallies {
		period += tally.Period
	}
	perSecond := func(count int64) float64 { return float64(count) / period.Seconds() }
	share := func(d time.Duration) float64 { return float64(d) / float64(period) }
	waits := map[*cluster.TaskSample]cluster.Mean{}
	sources := map[*cluster.TaskSample]cluster.TaskTally{}
	for _, tally := range tallies {
		for _, task := range tally.Tasks {
			vertex := r.Vertices[demands[task.Vertex].Name]
			s := &vertex.Tasks[task.Index]
			task.QueueWait.Add(waits[s])
			waits[s] = task.QueueWait
			// A subprocess works beside its task, which is idle meanwhile.
			*s = cluster.TaskSample{
				Node: node, In: s.In + perSecond(task.In), Out: s.Out + perSecond(task.Out),
				Busy: min(1, s.Busy+share(max(task.Busy, task.Subprocess))), Blocked: min(1, s.Blocked+share(task.Blocked)),
				Idle: min(1, s.Idle+share(task.Idle)), QueueWait: task.QueueWait.Value(), StateBytes: task.StateBytes,
				CPU:     s.CPU + share(task.Computing)*tally.pace + share(task.Subprocess),
				Upkeep:  s.Upkeep + share(task.Computing)*tally.upkeep,
				Waiting: s.Waiting + share(max(0, task.Busy-task.Computing-task.Subprocess))*tally.pace,
			}
			for i, input := range task.Inputs {
				vertex.Inputs[i].Tuples += perSecond(input.Tuples)
				vertex.Inputs[i].Bytes += perSecond(input.Bytes)
			}
			if len(demands[task.Vertex].Inputs) == 0 {
				task.Arrived, task.Watched = task.Arrived+sources[s].Arrived, task.Watched+sources[s].Watched
				sources[s] = task
			}
		}
	}
	for _, task := range sources {
		r.addSource(demands[task.Vertex].Name, task, period)
	}
}

// addSource takes a source task's newest tally, with Arrived and Watched added up over a period.
func (r *Reading) addSource(name string, task cluster.TaskTally, period time.Duration) {
	vertex := r.Vertices[name]
	if task.Watched >= period/4 {
		period = task.Watched
	} else if task.Backlog > 0 {
		vertex.Stale = true
	}
	vertex.Offered += float64(task.Arrived) / period.Seconds()
	vertex.Backlog += task.Backlog
	r.Vertices[name], r.counted[name] = vertex, r.counted[name] || task.Counted
}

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
}

// Read sums up what the nodes have sent of a run.
func (v *View) Read(incarnation uint64, generation uint32, demands []cluster.Demand, placement cluster.Placement) Reading {
	r := Reading{Latency: cluster.Histogram{}, Hops: map[string][]cluster.Mean{}, Outputs: map[string]cluster.Mean{}}
	for node, h := range v.histories() {
		var tallies []cluster.RunTally
		for _, moment := range h.moments {
			ours := func(t cluster.RunTally) bool { return t.Incarnation == incarnation && t.Generation == generation }
			if at := slices.IndexFunc(moment.Runs, ours); at >= 0 {
				tallies = append(tallies, moment.Runs[at])
			}
		}
		if len(tallies) > 0 && r.Vertices == nil {
			r.lay(demands, placement)
		}
		// A job that was revised at rest keeps its generation, and so may not fit what was measured.
		tallies = slices.DeleteFunc(tallies, func(t cluster.RunTally) bool { return !fits(t, demands, placement) })
		r.addMarkers(tallies, demands)
		r.addRates(node, newest(tallies, recentMoments), demands)
	}
	return r
}

func fits(tally cluster.RunTally, demands []cluster.Demand, placement cluster.Placement) bool {
	return !slices.ContainsFunc(tally.Tasks, func(t cluster.TaskTally) bool {
		return t.Vertex >= len(demands) || t.Index >= len(placement[t.Vertex].Tasks) || len(t.Inputs) != len(demands[t.Vertex].Inputs)
	})
}

func (r *Reading) lay(demands []cluster.Demand, placement cluster.Placement) {
	r.Vertices = make(map[string]cluster.VertexSample, len(demands))
	for i, d := range demands {
		r.Hops[d.Name] = make([]cluster.Mean, len(d.Inputs))
		r.Vertices[d.Name] = cluster.VertexSample{
			Tasks: make([]cluster.TaskSample, len(placement[i].Tasks)), Inputs: make([]cluster.EdgeSample, len(d.Inputs)),
		}
	}
}

func (r *Reading) addMarkers(tallies []cluster.RunTally, demands []cluster.Demand) {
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

func (r *Reading) addRates(node string, tallies []cluster.RunTally, demands []cluster.Demand) {
	var period time.Duration
	for _, tally := range tallies {
		period += tally.Period
	}
	perSecond := func(count int64) float64 { return float64(count) / period.Seconds() }
	share := func(d time.Duration) float64 { return float64(d) / float64(period) }
	waits := map[*cluster.TaskSample]cluster.Mean{}
	for _, tally := range tallies {
		for _, task := range tally.Tasks {
			vertex := r.Vertices[demands[task.Vertex].Name]
			s := &vertex.Tasks[task.Index]
			task.QueueWait.Add(waits[s])
			waits[s] = task.QueueWait
			*s = cluster.TaskSample{
				Node: node, In: s.In + perSecond(task.In), Out: s.Out + perSecond(task.Out),
				Busy: min(1, s.Busy+share(task.Busy)), Blocked: min(1, s.Blocked+share(task.Blocked)),
				Idle: min(1, s.Idle+share(task.Idle)), QueueWait: task.QueueWait.Value(), StateBytes: task.StateBytes,
			}
			for i, input := range task.Inputs {
				vertex.Inputs[i].Tuples += perSecond(input.Tuples)
				vertex.Inputs[i].Bytes += perSecond(input.Bytes)
			}
		}
	}
}

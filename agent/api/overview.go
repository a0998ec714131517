package api

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/agent/leader"
	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

const trendSpan = 2 * time.Minute

type latencyInput struct {
	OfJob
	Since time.Time `query:"since" doc:"Only the points from this time on."`
}

type session struct {
	Role    string `json:"role" enum:"read,admin"`
	Agent   string `json:"agent"`
	Version string `json:"version"`
}

func (a *API) declareOverview() {
	declare(a, localReader, "get-overview", "GET /overview", "Describe every node and job, and judge each deadline",
		func(context.Context, *Freshness) (*body[client.Overview], error) {
			return &body[client.Overview]{a.overview()}, nil
		})
	declare(a, reader, "get-latency", "GET /jobs/{name}/latency", "List a job's latency over time", a.latency)
	declare(a, admin, "submit-job-file", "POST /job-files", "Create or update a job from the text of its file", a.submitFile)
	declareOwn(a, reader, "get-session", "/v1/session", "Say what the token may do, and which agent answers", a.session)
}

func (a *API) session(_ context.Context, in *Bearer) (*body[session], error) {
	role, err := a.config.Key.Verify(in.token())
	return &body[session]{session{string(role), a.config.Name, a.config.Version}}, err
}

func (a *API) overview() client.Overview {
	all := client.Overview{At: time.Now().UTC(), Nodes: a.measuredNodes(), Jobs: []client.Standing{}}
	records := a.config.Log.State().Jobs
	for _, name := range slices.Sorted(maps.Keys(records)) {
		record, gauges := records[name], a.config.Leader.Gauges(name)
		standing := client.Standing{
			Status: describe(record, a.config.Leader.Progress(name), all.Nodes), Graph: outline(record, gauges),
			DeadlineMS: milliseconds(record.Run.Program.Goals.Deadline), Trend: []float64{},
		}
		addGauges(&standing.Status, record.Run, gauges)
		standing.Read, standing.LagMS = intake(standing.Graph, gauges)
		standing.Verdict, standing.Why = judge(standing)
		for _, point := range a.config.Leader.Latencies(name, all.At.Add(-trendSpan)) {
			standing.Trend = append(standing.Trend, milliseconds(point.P99))
		}
		all.Jobs = append(all.Jobs, standing)
	}
	return all
}

// intake gives the tuples a second that the sources read, and how long the oldest that they have not read has waited.
func intake(graph []client.Outline, gauges leader.Gauges) (read, lagMS float64) {
	for _, v := range graph {
		if sample := gauges.Vertices[v.Name]; len(v.Inputs) == 0 {
			read, lagMS = read+sample.Out(), max(lagMS, milliseconds(sample.Lag()))
		}
	}
	return read, lagMS
}

func outline(record *protocol.Job, gauges leader.Gauges) []client.Outline {
	types := map[string]string{}
	if written, err := job.Decode(record.Run.Program.Spec); err == nil {
		for _, v := range written.Vertices {
			types[v.Name] = v.Type
		}
	}
	graph, demands := []client.Outline{}, record.Run.Program.Demands
	for i, d := range demands {
		if !shown(d.Name) {
			continue
		}
		v := client.Outline{
			Name: d.Name, Type: types[d.Name], Inputs: []string{}, Backlog: gauges.Vertices[d.Name].Backlog,
			Copies: map[string]int{},
		}
		for _, input := range d.Inputs {
			v.Inputs = append(v.Inputs, demands[input].Name)
		}
		if i < len(record.Run.Placement) {
			for _, holders := range record.Held[record.Run.Placement[i].State] {
				for _, node := range holders {
					v.Copies[node]++
				}
			}
		}
		graph = append(graph, v)
	}
	return graph
}

func (a *API) latency(_ context.Context, in *latencyInput) (*body[client.LatencyHistory], error) {
	if a.config.Log.State().Jobs[in.Name] == nil {
		return nil, in.blame(protocol.ErrNoJob)
	}
	history := client.LatencyHistory{StepMS: milliseconds(leader.TraceStep), Points: []client.LatencyPoint{}}
	for _, p := range a.config.Leader.Latencies(in.Name, in.Since) {
		history.Points = append(history.Points,
			client.LatencyPoint{At: p.At.UTC(), P50: milliseconds(p.P50), P99: milliseconds(p.P99)})
	}
	return &body[client.LatencyHistory]{history}, nil
}

// Package metrics words an agent's knowledge as Prometheus metrics. It keeps nothing between scrapes, so it costs
// nothing until it is asked, and a job or a node that is gone leaves no series behind.
package metrics

import (
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/thalweg-io/thalweg/internal/client"
)

// Snapshot is what one scrape reports.
type Snapshot struct {
	Agent, Version     string
	Leading, HasLeader bool
	// Cluster is empty if the leader's figures are not to be had, or not wanted.
	Cluster client.Overview
}

// Handler serves a snapshot, and the figures of this process and its Go runtime.
func Handler(s Snapshot) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { series{out: out}.snapshot(s) }))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// series writes metrics that share some labels.
type series struct {
	out           chan<- prometheus.Metric
	names, values []string
}

func (s series) with(name, value string) series {
	return series{s.out, append([]string{name}, s.names...), append([]string{value}, s.values...)}
}

func (s series) write(kind prometheus.ValueType, name, help string, value float64) {
	desc := prometheus.NewDesc("thalweg_"+name, help, s.names, nil)
	metric, err := prometheus.NewConstMetric(desc, kind, value, s.values...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.out <- metric
}

func (s series) gauge(name, help string, value float64) {
	s.write(prometheus.GaugeValue, name, help, value)
}

func (s series) counter(name, help string, value float64) {
	s.write(prometheus.CounterValue, name, help, value)
}

func (s series) flag(name, help string, set bool) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(name, help, value)
}

// oneOf writes a series for every choice, so that none appears or vanishes when the choice changes.
func (s series) oneOf(name, help, label, chosen string, choices ...string) {
	for _, choice := range choices {
		s.with(label, choice).flag(name, help, choice == chosen)
	}
}

func (s series) snapshot(all Snapshot) {
	own := s.with("node", all.Agent)
	own.with("version", all.Version).gauge("agent_info", "Always 1; the labels describe the agent that answers.", 1)
	own.flag("agent_leading", "Whether this agent is the leader.", all.Leading)
	own.flag("agent_has_leader", "Whether this agent knows a leader.", all.HasLeader)
	for _, n := range all.Cluster.Nodes {
		s.with("node", n.Name).with("domain", n.Domain).node(n)
	}
	for _, j := range all.Cluster.Jobs {
		// Prometheus keeps the label "job" for itself.
		s.with("job_name", j.Name).job(j)
	}
}

func (s series) node(n client.Node) {
	s.oneOf("node_status", "1 for the status that the node has.", "status", n.Status, "alive", "draining", "failed", "left")
	s.flag("node_voter", "Whether the node votes in Raft.", n.Voter)
	s.gauge("node_failures_per_day", "The estimate of how often the node fails.", n.FailuresPerDay)
	if n.Memory == 0 {
		return // It has sent no measurement, and zeros would read as a full disk.
	}
	s.gauge("node_cpu_ratio", "The busy share of the node's cores.", n.CPU)
	s.gauge("node_memory_ratio", "The used share of the node's memory.", n.Memory)
	s.gauge("node_disk_free_bytes", "What is free in the data folder.", float64(n.DiskFree))
	for _, link := range n.Links {
		if link.RoundTripMS > 0 {
			s.with("peer", link.To).gauge("link_round_trip_seconds", "The round trip to a peer.", link.RoundTripMS/1000)
		}
	}
}

func (s series) job(j client.Standing) {
	s.oneOf("job_state", "1 for the state that the job is in.", "state", j.State,
		client.Pending, client.Running, client.Waiting, client.Paused, client.Stopped, client.Finished, client.Failed)
	s.oneOf("job_verdict", "1 for how the job stands to its deadline.", "verdict", j.Verdict,
		client.Holds, client.Misses, client.HeldUp, client.Unmeasured, client.NoDeadline, client.AtRest)
	s.counter("job_epochs_total", "The last epoch that was committed.", float64(j.Epoch))
	s.counter("job_attempts_total", "Starts, resumptions and recoveries.", float64(j.Attempt))
	s.gauge("job_rejects", "The rejects that no vertex consumed.", float64(j.Rejected))
	s.gauge("job_shards_short", "The shards that lack a copy on a live node.", float64(j.Copies.Short))
	s.flag("job_moving", "Whether a move is under way.", j.Move != nil)
	if j.DeadlineMS > 0 {
		s.gauge("job_deadline_seconds", "The deadline in the job file.", j.DeadlineMS/1000)
	}
	for _, v := range j.Vertices {
		if v.Misses > 0 {
			s.with("vertex", v.Name).gauge("join_misses", "The tuples of a first input that had no partner.", float64(v.Misses))
		}
	}
	if j.State != client.Running {
		return
	}
	s.gauge("job_read_tuples_per_second", "What the sources read.", j.Read)
	s.gauge("job_lag_seconds", "How long input waits before a source reads it.", j.LagMS/1000)
	if j.Reliability > 0 {
		s.gauge("job_reliability_ratio", "The chance that no shard loses every copy within an hour.", j.Reliability)
	}
	if j.Latency.Samples > 0 {
		s.gauge("job_latency_p50_seconds", "The median time from a source to visible output.", j.Latency.P50/1000)
		s.gauge("job_latency_p99_seconds", "The time to visible output that 99 tuples in 100 keep to.", j.Latency.P99/1000)
	}
	for _, v := range j.Graph {
		if len(v.Inputs) == 0 {
			s.with("vertex", v.Name).gauge("source_backlog_tuples", "What waits at a source, if it can tell.", float64(v.Backlog))
		}
	}
	for _, t := range j.Tasks {
		if t.Load != nil {
			s.with("vertex", t.Vertex).with("task", strconv.Itoa(t.Index)).with("node", t.Node).task(*t.Load)
		}
	}
	s.edges(j.Edges)
}

func (s series) task(l client.Load) {
	s.gauge("task_in_tuples_per_second", "What the task takes in.", l.In)
	s.gauge("task_out_tuples_per_second", "What the task hands on.", l.Out)
	s.gauge("task_busy_ratio", "The share of the time at work.", l.Busy)
	s.gauge("task_blocked_ratio", "The share of the time waiting for room downstream.", l.Blocked)
	s.gauge("task_queue_wait_seconds", "How long a batch lies in the task's queue.", l.QueueWaitMS/1000)
	s.gauge("task_state_bytes", "What the task's shards take in memory.", float64(l.StateBytes))
}

// edges sums those with the same ends, as when a vertex reads both another's output and its rejects.
func (s series) edges(edges []client.Edge) {
	traffic := map[[2]string]float64{}
	for _, e := range edges {
		traffic[[2]string{e.From, e.To}] += e.Bytes
	}
	for ends, bytes := range traffic {
		s.with("from", ends[0]).with("to", ends[1]).gauge("edge_bytes_per_second", "The traffic between two vertices.", bytes)
	}
}

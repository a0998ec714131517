package api

import (
	"time"

	"github.com/thalweg-io/thalweg/agent/leader"
	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// addGauges completes a status with what was measured.
func addGauges(status *client.Status, run protocol.Run, g leader.Gauges) {
	status.CriticalPath, status.Reliability = append([]string{}, g.CriticalPath...), g.Reliability
	status.Shortfalls = g.Shortfalls
	status.Latency = client.Latency{
		P50: milliseconds(g.Latency.Quantile(0.5)), P99: milliseconds(g.Latency.Quantile(0.99)), Samples: g.Latency.Count(),
	}
	demands, tasks := run.Program.Demands, status.Tasks
	for i, d := range demands {
		sample := g.Vertices[d.Name]
		if !shown(d.Name) || len(sample.Tasks) != len(run.Placement[i].Tasks) || len(sample.Inputs) != len(d.Inputs) {
			return
		}
		for index, task := range sample.Tasks {
			if task.Node != "" {
				tasks[index].Load = loadOf(task, index, run.Placement[i], sample.Shards)
			}
		}
		tasks = tasks[len(sample.Tasks):]
		for input, edge := range sample.Inputs {
			status.Edges = append(status.Edges, client.Edge{
				From: demands[d.Inputs[input]].Name, To: d.Name, Tuples: edge.Tuples, Bytes: edge.Bytes,
				HopMS: milliseconds(g.Hops[d.Name][input].Value()),
			})
		}
		status.Vertices[i].OutputMS = milliseconds(g.Outputs[d.Name].Value())
	}
}

func loadOf(task cluster.TaskSample, index int, layout cluster.Layout, shards []int64) *client.Load {
	load := &client.Load{
		In: task.In, Out: task.Out, Busy: task.Busy, Blocked: task.Blocked, Idle: task.Idle,
		QueueWaitMS: milliseconds(task.QueueWait), StateBytes: task.StateBytes,
	}
	for shard, tuples := range shards {
		if int(layout.Owners[shard]) == index {
			load.ShardTuples = append(load.ShardTuples, tuples)
		}
	}
	return load
}

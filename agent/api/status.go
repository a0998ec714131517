package api

import (
	"cmp"
	"slices"

	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/migrate/protocol"
	"github.com/thalweg-io/thalweg/policy"
)

// shown reports whether a vertex is one of the job file's own.
func shown(vertex string) bool { return vertex != engine.RejectsVertex }

func summarize(j *protocol.Job, progress protocol.Progress) client.Job {
	return client.Job{
		Name: j.Name, State: string(j.Phase), Goal: string(j.Goal), Cause: cmp.Or(j.Cause, progress.Waiting),
		Epoch: j.Committed.Epoch, Attempt: j.Attempt, Rejected: j.Rejected, Started: j.Started.UTC(),
	}
}

func describe(j *protocol.Job, progress protocol.Progress, nodes []client.Node) client.Status {
	status := client.Status{Job: summarize(j, progress), Tasks: []client.Task{}, Copies: copiesOf(j, nodes)}
	for i, layout := range j.Run.Placement {
		name := j.Run.Program.Demands[i].Name
		if !shown(name) {
			continue
		}
		flow := progress.Flows[name]
		status.Vertices = append(status.Vertices, client.Vertex{
			Name: name, In: flow.In, Out: flow.Out, Misses: flow.Misses, Lacking: flow.Lacking(), Manual: layout.Manual,
		})
		shards := map[int]int{}
		for _, task := range layout.Owners {
			shards[int(task)]++
		}
		for task, node := range layout.Tasks {
			status.Tasks = append(status.Tasks, client.Task{Vertex: name, Index: task, Node: node, Shards: shards[task]})
		}
	}
	if move := j.Move; move != nil {
		status.Move = &client.Move{
			ID: uint64(move.Run.Generation), Reason: move.Reason, Copied: progress.Copied, Moving: progress.Moving,
			Phase: "catching-up",
		}
		if j.Switching() {
			status.Move.Phase = "switching"
		} else if progress.Copied < progress.Moving {
			status.Move.Phase = "copying"
		}
	}
	if j.Export != nil {
		status.Savepoint = j.Export.ID
	}
	return status
}

func copiesOf(j *protocol.Job, nodes []client.Node) client.Copies {
	live := map[string]bool{}
	for _, node := range nodes {
		if node.Up() {
			live[node.Name] = true
		}
	}
	copies := client.Copies{Nodes: []string{}}
	for id := range j.Run.Placement.Shards {
		reachable := 0
		for _, node := range j.Held.Of(id) {
			if !slices.Contains(copies.Nodes, node) {
				copies.Nodes = append(copies.Nodes, node)
			}
			if live[node] {
				reachable++
			}
		}
		missing := slices.ContainsFunc(j.Want.Of(id), func(node string) bool { return !j.Held.Has(id, node) })
		copies.Shards++
		if missing || reachable < min(policy.CopyCount, len(live)) {
			copies.Short++
		}
	}
	slices.Sort(copies.Nodes)
	return copies
}

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

// thalweg is a cluster of agents on their defaults, driven through the command line.
type thalweg struct {
	cluster *lab.Cluster
}

func prepareThalweg(_ context.Context, cache string) (launcher, error) {
	if _, err := lab.Binary(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(inputDir(cache), 0o700); err != nil {
		return nil, err
	}
	return func(ctx context.Context, dir string, shape shape) (runner, error) {
		if shape.nodes == nil {
			shape.nodes = make([]lab.NodeConfig, shape.workers)
		}
		ctx, cancel := context.WithTimeout(ctx, lab.Patience)
		defer cancel()
		cluster, err := lab.Start(ctx, lab.Config{
			Dir: dir, Nodes: shape.nodes, Env: shape.env,
			Flags: []string{"--allow-path", inputDir(cache), "--allow-exec"},
		})
		if err != nil {
			return nil, err
		}
		return &thalweg{cluster: cluster}, nil
	}, nil
}

func (t *thalweg) run(ctx context.Context, args ...string) error {
	_, err := t.cluster.Run(ctx, args...)
	return err
}

func (t *thalweg) submit(ctx context.Context, job job) error {
	return t.cluster.Submit(ctx, jobFile(job))
}

func (t *thalweg) wait(ctx context.Context) error { return t.run(ctx, "wait", jobName) }

func (t *thalweg) remove(ctx context.Context) error { return t.run(ctx, "delete", jobName) }

func (t *thalweg) counts(ctx context.Context) (counts, error) {
	var status client.Status
	err := t.cluster.JSON(ctx, &status, "status", jobName)
	var got counts
	for _, vertex := range status.Vertices {
		switch vertex.Name {
		case sourceVertex:
			got.read = vertex.Out
		case sinkVertex:
			got.rows = vertex.In
		}
	}
	return got, err
}

func (t *thalweg) commits(ctx context.Context) (count int64, copied bool, err error) {
	var status client.Status
	err = t.cluster.JSON(ctx, &status, "status", jobName)
	return int64(status.Epoch), status.Copies.Short == 0 && status.Move == nil, err
}

func (t *thalweg) describe(ctx context.Context) string {
	status, err := t.cluster.Status(ctx, jobName)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("epoch %d, attempt %d, tasks %v", status.Epoch, status.Attempt, status.Tasks)
}

// hosts lists the node of each keyed task.
func (t *thalweg) hosts(ctx context.Context) ([]string, error) {
	status, err := t.cluster.Status(ctx, jobName)
	return status.Hosts(keyedVertex), err
}

func (t *thalweg) scale(ctx context.Context, tasks int) error {
	if err := t.run(ctx, "scale", jobName, keyedVertex, strconv.Itoa(tasks)); err != nil {
		return err
	}
	hosts, err := t.hosts(ctx)
	if err == nil && len(hosts) != tasks {
		err = fmt.Errorf("after scaling to %d, the tasks are on %v", tasks, hosts)
	}
	return err
}

// move migrates the first keyed task.
func (t *thalweg) move(ctx context.Context, node string) error {
	if err := t.run(ctx, "migrate", jobName, keyedVertex+"/0", "--to", node); err != nil {
		return err
	}
	hosts, err := t.hosts(ctx)
	if err == nil && !slices.Contains(hosts, node) {
		err = fmt.Errorf("after a move to %s, the tasks are on %v", node, hosts)
	}
	return err
}

// host sees to it that a node runs a keyed task.
func (t *thalweg) host(ctx context.Context, node string) error {
	hosts, err := t.hosts(ctx)
	if err != nil || slices.Contains(hosts, node) {
		return err
	}
	return t.move(ctx, node)
}

// idleNode names a node that runs no keyed task.
func (t *thalweg) idleNode(ctx context.Context) (string, error) {
	hosts, err := t.hosts(ctx)
	if err != nil {
		return "", err
	}
	for _, node := range t.cluster.Nodes {
		if !slices.Contains(hosts, node.Name) {
			return node.Name, nil
		}
	}
	return "", errors.New("every node runs a keyed task")
}

// worker returns an agent that runs a keyed task of some job and does not lead.
func (t *thalweg) worker(ctx context.Context) (*lab.Process, error) {
	leader, err := t.cluster.Leader(ctx)
	if err != nil {
		return nil, err
	}
	jobs, err := t.jobs(ctx)
	if err != nil {
		return nil, err
	}
	for _, job := range jobs {
		status, err := t.cluster.Status(ctx, job.Name)
		if err != nil {
			return nil, err
		}
		for _, host := range status.Hosts(keyedVertex) {
			if host != leader.Name {
				return t.cluster.Node(host).Process, nil
			}
		}
	}
	return nil, fmt.Errorf("every keyed task is on %s, which leads", leader.Name)
}

// busyLeader returns the leader, having moved a keyed task there if it ran none.
func (t *thalweg) busyLeader(ctx context.Context) (*lab.Process, error) {
	leader, err := t.cluster.Leader(ctx)
	if err != nil {
		return nil, err
	}
	return leader.Process, t.host(ctx, leader.Name)
}

func (t *thalweg) processes() []*lab.Process {
	var processes []*lab.Process
	for _, node := range t.cluster.Nodes {
		processes = append(processes, node.Process)
	}
	return processes
}

func (t *thalweg) stateDir() string { return t.cluster.Dir }

func (t *thalweg) close() { t.cluster.Close() }

package agent

import (
	"context"
	"io"
	"runtime"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/compile"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/policy"
)

// RunOptions describes a job that runs in this process alone.
type RunOptions struct {
	Job *job.Job
	// DataDir, if set, keeps the job's epochs, so that the same command resumes it.
	DataDir string
	Secrets connector.Secrets
	Stdin   io.Reader
	Stdout  io.Writer
	Reject  func(engine.Reject)
	// Progress, if set, is shown each vertex's counts a few times a second.
	Progress func(map[string]cluster.Flow)
	// Waiting, if set, is told as often why the job waits for another system, or nothing if it does not.
	Waiting func(cause string)
	// Warn, if set, is told of what is allowed but most likely a mistake, such as a field that no tuple has.
	Warn func(string)
	// Interrupt is closed to end the job early: as if its input had ended or, with DataDir, to be resumed.
	Interrupt <-chan struct{}

	doubts *doubts
}

func (o *RunOptions) report(flows map[string]cluster.Flow, waiting string) {
	o.doubts.review(flows, false)
	if o.Progress != nil {
		o.Progress(flows)
	}
	if o.Waiting != nil {
		o.Waiting(waiting)
	}
}

// RunResult is how a job that ran in this process ended.
type RunResult struct {
	Rejected            int64
	Interrupted, Finite bool
}

const (
	localNode        = "local"
	progressInterval = 200 * time.Millisecond
)

// RunJob runs a job on one in-process node, until it ends.
func RunJob(ctx context.Context, o RunOptions) (RunResult, error) {
	// Every vertex is here, so a job written for a cluster runs as it is.
	local := *o.Job
	local.Vertices, local.Survive = append([]job.Vertex(nil), local.Vertices...), ""
	for i := range local.Vertices {
		local.Vertices[i].Node, local.Vertices[i].Domain = "", ""
	}
	o.Job = &local
	graph, err := compile.Compile(o.Job, connector.OneProcess)
	if err != nil {
		return RunResult{}, err
	}
	o.doubts = newDoubts(graph, o.Warn)
	result := RunResult{Finite: true}
	for _, v := range graph.Vertices {
		result.Finite = result.Finite && (v.Source == nil || v.Source.Out.Finite)
	}
	node := cluster.Node{Name: localNode, Cores: runtime.GOMAXPROCS(0), Status: cluster.Alive}
	host := connector.Host{AllowExec: true, Files: connector.AllowAll(), Secrets: o.Secrets, Stdin: o.Stdin, Stdout: o.Stdout}
	if o.DataDir != "" {
		err = runWithEpochs(ctx, o, node, host, &result)
	} else {
		err = runInMemory(ctx, o, graph, node, host, &result)
	}
	return result, err
}

func runInMemory(
	ctx context.Context, o RunOptions, graph *engine.Graph, node cluster.Node, host connector.Host, result *RunResult,
) error {
	// On one node, round-robin gives each vertex every core.
	plan, err := policy.Schedule(policy.Request{
		Nodes: []cluster.Node{node}, Demands: graph.Demands(), Goals: cluster.Goals{Policy: policy.RoundRobin},
	})
	if err != nil {
		return err
	}
	run := engine.Start(engine.Config{
		Job: o.Job.Name, Graph: graph, Placement: plan.Placement, Node: node.Name, Host: host, Started: time.Now(),
		Cores: engine.NewCores(node.Cores), Rejected: o.Reject, Deadline: time.Duration(o.Job.Deadline),
	})
	defer run.Stop()
	ended := make(chan error, 1)
	go func() { ended <- run.Wait() }()
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for {
		select {
		case err := <-ended:
			status := run.Status()
			if result.Rejected = status.Rejected; err == nil {
				o.doubts.review(status.Flows, true)
			}
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-o.Interrupt:
			o.Interrupt, result.Interrupted = nil, true
			run.EndInput()
		case <-ticker.C:
			status, cause := run.Status(), ""
			if status.Waiting != nil {
				cause = status.Waiting.Error()
			}
			o.report(status.Flows, cause)
		}
	}
}

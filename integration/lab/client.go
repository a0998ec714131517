package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Patience bounds a command or a wait whose context has no deadline.
const Patience = time.Minute

// Member is one row of thalweg nodes.
type Member struct {
	Name, Domain, Status string
	Leader, Voter        bool
}

// Status is the part of thalweg status that most callers need. Cluster.JSON reaches the rest.
type Status struct {
	Name, State              string
	Epoch, Attempt, Rejected int64
	Tasks                    []Task
}

// Task says where one instance of a vertex runs.
type Task struct {
	Vertex string
	Index  int
	Node   string
}

// Hosts lists the node of each task of a vertex.
func (s Status) Hosts(vertex string) []string {
	var hosts []string
	for _, task := range s.Tasks {
		if task.Vertex == vertex {
			hosts = append(hosts, task.Node)
		}
	}
	return hosts
}

// Run runs a client command against this agent and returns its stdout.
// A status other than 0 gives an error that wraps *exec.ExitError and quotes stderr.
func (n *Node) Run(ctx context.Context, args ...string) ([]byte, error) {
	env := []string{"THALWEG_ADDR=" + n.API, "THALWEG_TOKEN=" + n.cluster.Token}
	return output(ctx, env, slices.Concat(n.Prefix, []string{n.cluster.binary}, args))
}

// JSON runs a client command with --json against this agent and decodes what it prints.
func (n *Node) JSON(ctx context.Context, result any, args ...string) error {
	out, err := n.Run(ctx, slices.Concat(args, []string{"--json"})...)
	if err != nil {
		return err
	}
	return json.Unmarshal(out, result)
}

// Run is Node.Run against the longest-running agent that is not frozen.
func (c *Cluster) Run(ctx context.Context, args ...string) ([]byte, error) {
	node, err := c.roster.contact()
	if err != nil {
		return nil, err
	}
	return node.Run(ctx, args...)
}

// JSON is Node.JSON against the longest-running agent that is not frozen.
func (c *Cluster) JSON(ctx context.Context, result any, args ...string) error {
	node, err := c.roster.contact()
	if err != nil {
		return err
	}
	return node.JSON(ctx, result, args...)
}

// Submit writes the text of a job to a file and submits it.
func (c *Cluster) Submit(ctx context.Context, job string, flags ...string) error {
	file, err := os.CreateTemp(c.Dir, "job-*.yaml")
	if err != nil {
		return err
	}
	_, err = file.WriteString(job)
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	_, err = c.Run(ctx, append([]string{"submit", file.Name()}, flags...)...)
	return err
}

// Status describes a job.
func (c *Cluster) Status(ctx context.Context, job string) (Status, error) {
	var status Status
	err := c.JSON(ctx, &status, "status", job)
	return status, err
}

// Members lists the cluster as it sees itself.
func (c *Cluster) Members(ctx context.Context) ([]Member, error) {
	var members []Member
	err := c.JSON(ctx, &members, "nodes")
	return members, err
}

// Leader waits for a leader that is running and not frozen, and returns it.
func (c *Cluster) Leader(ctx context.Context) (*Node, error) {
	var leader *Node
	err := Await(ctx, "a leader", func(ctx context.Context) error {
		members, err := c.Members(ctx)
		if err != nil {
			return err
		}
		for _, node := range c.roster.awake() {
			if slices.ContainsFunc(members, func(m Member) bool { return m.Leader && m.Name == node.Name }) {
				leader = node
				return nil
			}
		}
		return fmt.Errorf("the nodes are %+v", members)
	})
	return leader, err
}

// AwaitReady waits until every agent that is running and not frozen is listed as alive, and one of them leads.
func (c *Cluster) AwaitReady(ctx context.Context) error {
	return Await(ctx, "the agents to join", func(ctx context.Context) error {
		members, err := c.Members(ctx)
		if err != nil {
			return err
		}
		led := false
		for _, node := range c.roster.awake() {
			i := slices.IndexFunc(members, func(m Member) bool { return m.Name == node.Name && m.Status == "alive" })
			if i < 0 {
				return fmt.Errorf("%s is not alive among %+v", node.Name, members)
			}
			led = led || members[i].Leader
		}
		if !led {
			return fmt.Errorf("no leader among %+v", members)
		}
		return nil
	})
}

// AwaitStatus waits until a job's status satisfies ok, and returns it.
func (c *Cluster) AwaitStatus(ctx context.Context, job string, ok func(Status) bool) (Status, error) {
	var status Status
	err := Await(ctx, "job "+job, func(ctx context.Context) (err error) {
		if status, err = c.Status(ctx, job); err == nil && !ok(status) {
			err = fmt.Errorf("its status is %+v", status)
		}
		return err
	})
	return status, err
}

// Await calls check until it returns nil. When time runs out, the error holds check's last complaint.
func Await(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	var last error
	for pause := 20 * time.Millisecond; ; pause = min(pause+pause/4, 200*time.Millisecond) {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil { // a check cut short by the deadline says nothing new
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting for %s: %w", what, last)
		case <-time.After(pause):
		}
	}
}

func bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, Patience)
}

func output(ctx context.Context, env, argv []string) ([]byte, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	runtime.LockOSThread() // see StartCommand
	defer runtime.UnlockOSThread()
	var stderr bytes.Buffer
	cmd := command(ctx, env, argv)
	cmd.Stderr = &stderr
	dieWithParent(cmd, syscall.SIGKILL)
	out, err := cmd.Output()
	if err != nil {
		return out, fmt.Errorf("%s: %w: %s", strings.Join(argv, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}

// roster lets client commands choose an agent while another goroutine kills and restarts them.
type roster struct {
	mu   sync.Mutex
	runs []run // oldest first
}

type run struct {
	node    *Node
	process *Process
}

func (r *roster) enter(node *Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.runs = slices.DeleteFunc(r.runs, func(old run) bool { return old.node == node })
	r.runs = append(r.runs, run{node, node.Process})
}

func (r *roster) awake() []*Node {
	r.mu.Lock()
	defer r.mu.Unlock()
	var nodes []*Node
	for _, run := range r.runs {
		if run.process.Running() && !run.process.Frozen() {
			nodes = append(nodes, run.node)
		}
	}
	return nodes
}

func (r *roster) contact() (*Node, error) {
	nodes := r.awake()
	if len(nodes) == 0 {
		return nil, errors.New("no agent is running")
	}
	return nodes[0], nil
}

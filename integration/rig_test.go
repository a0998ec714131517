package integration

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

const (
	// patience bounds each wait. It is far more than any should take: how fast things are is for bench/ to say.
	patience = 40 * time.Second
	poll     = 15 * time.Millisecond
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them fit than there are cores. The command line overrides this.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// await calls check until it has no complaint.
func await(t *testing.T, what string, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(poll) {
		err := check()
		if err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
	}
}

// awaitStandstill returns a count once it is above zero and has not changed for a second and a half.
func awaitStandstill(t *testing.T, what string, count func() int64) (last int64) {
	t.Helper()
	var since time.Time
	await(t, what+" to stand still", func() error {
		if now := count(); now != last || now == 0 {
			last, since = now, time.Now()
		}
		return unless(time.Since(since) > 1500*time.Millisecond, "it is at %d", last)
	})
	return last
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// readFile takes a file that is not there yet for an empty one.
func readFile(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
	}
	return text
}

func writeJob(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "job.yaml")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func requireMention(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Fatalf("%q does not mention %q", text, word)
		}
	}
}

// requireExit expects a command's error to have an exit status, and words on stderr.
func requireExit(t *testing.T, err error, status int, words ...string) {
	t.Helper()
	var exit *exec.ExitError
	if !errors.As(err, &exit) || exit.ExitCode() != status {
		t.Fatalf("want exit status %d, got: %v", status, err)
	}
	_, stderr, _ := strings.Cut(err.Error(), exit.Error())
	requireMention(t, stderr, words...)
}

// A rig is a cluster that fails its test on any error, and then shows its logs.
type rig struct {
	*lab.Cluster
	t       *testing.T
	clients map[*lab.Node]*client.Client
	// shunned agents are not asked anything, as they are cut off or about to die.
	shunned []*lab.Node
}

func plain(n int) []lab.NodeConfig { return make([]lab.NodeConfig, n) }

func inDomains(domains ...string) (nodes []lab.NodeConfig) {
	for _, domain := range domains {
		nodes = append(nodes, lab.NodeConfig{Flags: []string{"--domain", domain}})
	}
	return nodes
}

// edgeNode can die without costing a vote.
var edgeNode = lab.NodeConfig{Flags: []string{"--domain", "edge", "--no-vote"}}

// newRig starts no agent.
func newRig(t *testing.T, config lab.Config) *rig {
	t.Helper()
	config.Dir = t.TempDir()
	cluster, err := lab.New(t.Context(), config)
	must(t, err)
	r := &rig{Cluster: cluster, t: t, clients: map[*lab.Node]*client.Client{}}
	t.Cleanup(r.close)
	return r
}

func startRig(t *testing.T, nodes []lab.NodeConfig, flags ...string) *rig {
	t.Helper()
	r := newRig(t, lab.Config{Nodes: nodes, Flags: flags})
	r.start(r.Nodes...)
	return r
}

var crash = regexp.MustCompile(`(?m)^(panic|fatal error): (.*\n){1,40}`)

func (r *rig) close() {
	for _, node := range r.Nodes {
		if text, _ := os.ReadFile(node.Log); crash.Match(text) {
			r.t.Errorf("%s crashed:\n%s", node.Name, crash.Find(text))
		}
	}
	if r.t.Failed() {
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
		defer cancel()
		events, _ := r.Run(ctx, "events")
		lines := strings.Split(string(events), "\n")
		r.t.Logf("--- events\n%s\n%s", strings.Join(lines[max(0, len(lines)-20):], "\n"), r.Logs(25))
	}
	r.Close()
}

// run runs a subtest on the same cluster.
func (r *rig) run(name string, test func(t *testing.T, r *rig)) {
	r.t.Run(name, func(t *testing.T) {
		shared := *r
		shared.t = t
		test(t, &shared)
	})
}

// launch starts agents, and does not wait for them.
func (r *rig) launch(nodes ...*lab.Node) {
	r.t.Helper()
	for _, node := range nodes {
		must(r.t, node.Start())
	}
}

func (r *rig) start(nodes ...*lab.Node) {
	r.t.Helper()
	r.launch(nodes...)
	r.awaitAlive()
}

func (r *rig) join(config lab.NodeConfig) *lab.Node {
	r.t.Helper()
	node, err := r.Add(config)
	must(r.t, err)
	r.start(node)
	return node
}

// kill signals them all before it waits for any, so that they die together.
func (r *rig) kill(nodes ...*lab.Node) {
	r.t.Helper()
	for _, node := range nodes {
		if !node.Running() {
			r.t.Fatalf("%s has exited by itself", node.Name)
		}
		must(r.t, node.Signal(syscall.SIGKILL))
	}
	for _, node := range nodes {
		node.Kill()
	}
}

func (r *rig) freeze(nodes ...*lab.Node) (thaw func()) {
	for _, node := range nodes {
		must(r.t, node.Freeze())
	}
	return func() {
		for _, node := range nodes {
			must(r.t, node.Thaw())
		}
	}
}

// awake lists the agents that can answer, but for some.
func (r *rig) awake(but ...*lab.Node) []*lab.Node {
	return slices.DeleteFunc(slices.Clone(r.Nodes), func(n *lab.Node) bool {
		return n.Process == nil || !n.Running() || n.Frozen() || slices.Contains(r.shunned, n) || slices.Contains(but, n)
	})
}

func (r *rig) contact() *lab.Node {
	r.t.Helper()
	awake := r.awake()
	if len(awake) == 0 {
		r.t.Fatal("no agent is running")
	}
	return awake[0]
}

func (r *rig) try(args ...string) error {
	_, err := r.contact().Run(patient(r.t), args...)
	return err
}

func (r *rig) do(args ...string) {
	r.t.Helper()
	must(r.t, r.try(args...))
}

func (r *rig) decode(result any, args ...string) {
	r.t.Helper()
	must(r.t, r.contact().JSON(patient(r.t), result, args...))
}

func (r *rig) api(node *lab.Node) *client.Client {
	if r.clients[node] == nil {
		c, err := client.New(node.API, r.Token)
		must(r.t, err)
		r.clients[node] = c
	}
	return r.clients[node]
}

// look is for polling, where a process for each question would starve the agents. It uses the command line
// only for an agent in a namespace, whose API is out of the test's reach.
func look[T any](r *rig, node *lab.Node, call func(*client.Client, context.Context) (T, error), args ...string) (T, error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), 3*time.Second)
	defer cancel()
	if node.Prefix == nil {
		return call(r.api(node), ctx)
	}
	time.Sleep(5 * poll)
	var result T
	err := node.JSON(ctx, &result, args...)
	return result, err
}

func (r *rig) awaitNodes(what string, holds func(map[string]client.Node) bool) map[string]client.Node {
	r.t.Helper()
	named := map[string]client.Node{}
	await(r.t, what, func() error {
		nodes, err := look(r, r.contact(), (*client.Client).Nodes, "nodes")
		clear(named)
		for _, node := range nodes {
			named[node.Name] = node
		}
		return errors.Join(err, unless(err == nil && holds(named), "the nodes are %+v", nodes))
	})
	return named
}

func (r *rig) awaitAlive() {
	r.t.Helper()
	r.awaitNodes("the agents to be alive", func(nodes map[string]client.Node) bool {
		return !slices.ContainsFunc(r.awake(), func(n *lab.Node) bool {
			return nodes[n.Name].Status != "alive" && nodes[n.Name].Status != "draining"
		})
	})
	r.leader()
}

func (r *rig) leader() (leader *lab.Node) {
	r.t.Helper()
	r.awaitNodes("a leader", func(nodes map[string]client.Node) bool {
		for _, node := range r.awake() {
			if nodes[node.Name].Leader {
				leader = node
			}
		}
		return leader != nil
	})
	return leader
}

func (r *rig) awaitVoters(want int) {
	r.t.Helper()
	r.awaitNodes(fmt.Sprint(want, " live voters and no other"), func(nodes map[string]client.Node) bool {
		voters, live := 0, true
		for _, node := range nodes {
			if node.Voter {
				voters, live = voters+1, live && node.Status == "alive"
			}
		}
		return live && voters == want
	})
}

func (r *rig) awaitStatus(job, what string, holds func(client.Status) bool) (status client.Status) {
	r.t.Helper()
	call := func(c *client.Client, ctx context.Context) (client.Status, error) { return c.Status(ctx, job) }
	await(r.t, job+" "+what, func() (err error) {
		if status, err = look(r, r.contact(), call, "status", job); err != nil {
			return err
		}
		return unless(holds(status), "its status is %+v, with the move %+v", status, status.Move)
	})
	return status
}

func (r *rig) status(job string) client.Status {
	r.t.Helper()
	return r.awaitStatus(job, "to be known", func(client.Status) bool { return true })
}

// awaitState waits for a state whose cause has all these words.
func (r *rig) awaitState(job, state string, words ...string) client.Status {
	r.t.Helper()
	return r.awaitStatus(job, fmt.Sprintf("to be %s %q", state, words), func(s client.Status) bool {
		return s.State == state && !slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(s.Cause, w) })
	})
}

func (r *rig) events(job string, kinds ...string) (events []client.Event) {
	r.t.Helper()
	r.decode(&events, "events", job)
	return slices.DeleteFunc(events, func(e client.Event) bool { return !slices.Contains(kinds, e.Kind) })
}

package api

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/thalweg-io/thalweg/agent/leader"
	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/transport"
	"github.com/thalweg-io/thalweg/migrate/protocol"
	"github.com/thalweg-io/thalweg/monitor"
	"github.com/thalweg-io/thalweg/policy"
)

// fake stands for the log, the membership and the leader of every node at once.
type fake struct {
	key     transport.Key
	state   protocol.State
	meshes  map[string]*transport.Mesh
	urls    map[string]string
	changed monitor.Signal

	mu     sync.Mutex
	leader string
	voters []string
	calls  []string
	err    error
	// frozen, if set, is told of a call, which then never returns.
	frozen chan struct{}
}

// newFake serves the API on two nodes of which a leads. A third has failed, and a fourth is only known as a voter.
func newFake(t *testing.T) *fake {
	f := &fake{key: transport.GenerateKey(), leader: "a", meshes: map[string]*transport.Mesh{}, urls: map[string]string{}}
	f.voters = []string{"a", "b", "d"}
	f.state = protocol.State{
		Index: 40, Drained: map[string]uint64{"b": 0, "c": 0},
		Events: []protocol.Event{{Index: 5, Job: "j"}, {Index: 6, Job: "other"}, {Index: 7, Job: "j", Text: "newest"}},
		Jobs: map[string]*protocol.Job{"j": {
			Name: "j", Phase: protocol.Running, Goal: protocol.Running, Attempt: 2, Committed: cluster.Point{Epoch: 9},
			Run: protocol.Run{
				Program: protocol.Program{Demands: []cluster.Demand{{Name: "counts"}, {Name: engine.RejectsVertex}}},
				Placement: cluster.Placement{
					{State: 1, Tasks: []string{"a", "b"}, Owners: []uint16{0, 1, 1}}, {State: 2, Tasks: []string{"a"}},
				},
			},
			Held: cluster.Copies{1: {{"a", "b"}, {"a", "b"}, {"b", "c"}}},
			Move: &protocol.Move{Reason: "scale", Run: protocol.Run{Generation: 3}},
		}},
	}
	for _, name := range []string{"a", "b"} {
		mesh, err := transport.Listen(transport.Config{Name: name, Bind: "127.0.0.1:0", Key: f.key})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { mesh.Close() })
		f.meshes[name] = mesh
	}
	for name, mesh := range f.meshes {
		server := New(Config{
			Name: name, Key: f.key, Log: f, Members: f, Leader: f, Logger: slog.New(slog.DiscardHandler),
			Leading: func() bool { return f.Leader() == name }, Leaving: func() bool { return false },
			Dial: func(ctx context.Context, node string) (net.Conn, error) {
				return mesh.Dial(ctx, f.meshes[node].Addr(), transport.API)
			},
		}).Server()
		public, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		for _, listener := range []net.Listener{public, mesh.Listener(transport.API)} {
			go func() { _ = server.Serve(listener) }()
		}
		t.Cleanup(func() { server.Close() })
		f.urls[name] = "http://" + public.Addr().String()
	}
	return f
}

func (f *fake) client(t *testing.T, node string) *client.Client {
	c, err := client.New(f.urls[node], f.key.Token(transport.Admin, 0))
	if err != nil {
		t.Fatal(err)
	}
	c.Patience = client.Patience{}
	return c
}

func (f *fake) set(change func()) {
	f.mu.Lock()
	change()
	f.mu.Unlock()
	f.changed.Notify()
}

func (f *fake) record(call ...any) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls = append(f.calls, "["+strings.TrimSpace(fmt.Sprintln(call...))+"]")
	return f.err
}

func (f *fake) recorded() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.calls)
}

func (f *fake) Leader() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.leader
}

func (f *fake) State() protocol.State                       { return f.state }
func (f *fake) Changed() <-chan struct{}                    { return f.changed.Next() }
func (f *fake) Remove(_ context.Context, name string) error { return f.record("remove", name) }

func (f *fake) Voters() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.voters
}

func (f *fake) Members() []cluster.Node {
	return []cluster.Node{
		{Name: "a", Status: cluster.Alive}, {Name: "b", Status: cluster.Alive}, {Name: "c", Status: cluster.Alive},
	}
}

func (f *fake) Peers() map[string]leader.PeerStatus {
	return map[string]leader.PeerStatus{"a": {Up: true}, "b": {Up: true}, "c": {}}
}

func (f *fake) Samples() cluster.Samples {
	return cluster.Samples{Nodes: map[string]cluster.NodeSample{"a": {Cores: 2, CPU: 1, Memory: 1}}}
}

func (f *fake) Explain(name string) ([]string, error) { return []string{name + " is running."}, nil }

func (f *fake) Gauges(string) leader.Gauges { return leader.Gauges{CriticalPath: []string{"counts"}} }

func (f *fake) Plan(_ context.Context, j *job.Job, policies []string) ([]policy.Report, error) {
	return nil, f.record("plan", j.Name, policies)
}

func (f *fake) Forget(name string) error {
	if name < "d" {
		return monitor.ErrNodeAlive
	}
	return monitor.ErrUnknownNode
}

func (f *fake) Submit(_ context.Context, s leader.Submission) (leader.Receipt, error) {
	fates := []protocol.Fate{{Vertex: "counts", Action: "keep"}, {Vertex: engine.RejectsVertex, Action: "keep"}}
	return leader.Receipt{Move: 3, After: 40, Fates: fates}, f.record("submit", s.Job.Name, s.DryRun, s.DropState, s.From, s.Key)
}

func (f *fake) SetGoal(_ context.Context, name string, goal protocol.Phase) error {
	return f.record("goal", name, goal)
}

func (f *fake) Delete(_ context.Context, name string) error { return f.record("delete", name) }

func (f *fake) Migrate(_ context.Context, name, vertex string, task int, to string) (uint64, error) {
	return 3, f.record("migrate", name, vertex, task, to)
}

func (f *fake) Scale(_ context.Context, name, vertex string, tasks int) (uint64, error) {
	return 3, f.record("scale", name, vertex, tasks)
}

func (f *fake) Rebalance(_ context.Context, name, vertex string) (uint64, error) {
	return 3, f.record("rebalance", name, vertex)
}

func (f *fake) Release(ctx context.Context, name, vertex string) error {
	if f.frozen != nil {
		close(f.frozen)
		<-ctx.Done()
	}
	return f.record("release", name, vertex)
}

func (f *fake) Savepoint(_ context.Context, name, url string) (uint64, error) {
	return 8, f.record("savepoint", name, url)
}

func (f *fake) Drain(_ context.Context, d protocol.Drain) error { return f.record("drain", d) }

func (f *fake) DrainStatus(string) (remaining, stuck []string, err error) {
	return nil, []string{"pinned"}, nil
}

func (f *fake) Progress(string) protocol.Progress {
	return protocol.Progress{Waiting: "on a, refused", Flows: map[string]cluster.Flow{"counts": {In: 5, Out: 4}}, Moving: 2}
}

func (f *fake) Sweep(_ context.Context, name string, kind cluster.BarrierKind) (uint64, error) {
	return 9, f.record("sweep", name, kind)
}

func (f *fake) Rejects(context.Context, string) ([]engine.Reject, error) {
	return []engine.Reject{{Raw: "bad"}}, nil
}

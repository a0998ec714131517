package consensus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/transport"
	"github.com/thalweg-io/thalweg/monitor"
)

// story is the state under test: the words applied so far.
type story struct {
	Text    string
	Rewinds int
}

func (s story) Rewound(uint64, time.Time) story { return story{s.Text, s.Rewinds + 1} }

var errEmptyWord = errors.New("empty word")

func (s story) Apply(_ uint64, word string) (story, error) {
	if word == "" {
		return story{Text: "spoiled"}, errEmptyWord
	}
	return story{s.Text + word, s.Rewinds}, nil
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// lab is a cluster in one process, whose membership is told of each start at once. A node's domain is the first
// letter of its name, and every start is on a new port.
type lab struct {
	testing.TB
	dir    string
	key    transport.Key
	shape  *transport.Shape
	expect int
	scale  time.Duration
	agents map[string]*agent

	mu      sync.Mutex
	members []cluster.Node
	changed monitor.Signal
}

type agent struct {
	*Replicated[story, string]
	mesh    *transport.Mesh
	leading atomic.Bool
}

func newLab(t testing.TB, expect int) *lab {
	l := &lab{TB: t, dir: t.TempDir(), key: transport.GenerateKey(), expect: expect, agents: map[string]*agent{}}
	t.Cleanup(func() {
		for name := range l.agents {
			l.kill(name)
		}
	})
	return l
}

func (l *lab) Changed() <-chan struct{} { return l.changed.Next() }

func (l *lab) TryAll(context.Context) {}

func (l *lab) Members() []cluster.Node {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.members)
}

func (l *lab) Member(name string) (cluster.Node, bool) {
	for _, node := range l.Members() {
		if node.Name == name {
			return node, true
		}
	}
	return cluster.Node{}, false
}

func (l *lab) announce(node cluster.Node) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.members = append(slices.DeleteFunc(l.members, func(n cluster.Node) bool { return n.Name == node.Name }), node)
	l.changed.Notify()
}

func (l *lab) dataDir(name string) string { return filepath.Join(l.dir, name) }

func (l *lab) open(name, dataDir string) (*agent, error) {
	mesh := must(transport.Listen(transport.Config{Name: name, Domain: name[:1], Bind: "127.0.0.1:0", Key: l.key, Shape: l.shape}))
	log, err := OpenReplicated[story, string](Config{
		Mesh: mesh, Members: l, DataDir: dataDir, silenceScale: l.scale,
		Logger: slog.New(slog.NewTextHandler(l.Output(), nil)).With("node", name),
		tune:   func(c *raft.Config) { c.TrailingLogs = 2 },
	})
	if err != nil {
		mesh.Close()
	}
	return &agent{Replicated: log, mesh: mesh}, err
}

func (l *lab) start(names ...string) {
	for _, name := range names {
		a := must(l.open(name, l.dataDir(name)))
		l.agents[name] = a
		l.announce(cluster.Node{Name: name, Domain: name[:1], Addr: a.mesh.Addr(), Expect: l.expect, Status: cluster.Alive})
		go a.Lead(context.Background(), func(ctx context.Context) {
			a.leading.Store(true)
			<-ctx.Done()
			a.leading.Store(false)
		})
	}
}

func (l *lab) kill(names ...string) {
	for _, name := range names {
		l.agents[name].mesh.Close()
	}
	for _, name := range names {
		l.agents[name].Close()
		delete(l.agents, name)
	}
}

func (l *lab) eventually(what string, holds func() bool) {
	l.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			for name, a := range l.agents {
				l.Logf("%s: %+v, voters %v, state %v", name, a.replica.Load().status(), a.Voters(), a.State())
			}
			l.Fatal("timed out waiting for " + what)
		}
	}
}

func (l *lab) leader() (leader *agent) {
	l.Helper()
	l.eventually("a leader", func() bool {
		for _, a := range l.agents {
			if leader = a; a.leading.Load() && a.Leader() == a.name {
				return true
			}
		}
		return false
	})
	return leader
}

func (l *lab) followers() (names []string) {
	leader := l.leader()
	for name := range l.agents {
		if name != leader.name {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (l *lab) apply(word string) {
	l.Helper()
	if err := l.leader().Apply(l.Context(), word); err != nil {
		l.Fatal(err)
	}
}

// agree waits until every running node has this state and these voters.
func (l *lab) agree(text, voters string) {
	l.Helper()
	l.eventually(fmt.Sprintf("state %q and voters %s", text, voters), func() bool {
		for _, a := range l.agents {
			if a.State().Text != text || strings.Join(a.Voters(), " ") != voters || a.Leader() == "" {
				return false
			}
		}
		return true
	})
}

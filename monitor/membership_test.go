package monitor

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/serf/serf"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/transport"
)

var testKey = transport.GenerateKey()

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for " + what)
		}
	}
}

func listen(t *testing.T, name, bind string, key transport.Key) *transport.Mesh {
	mesh := must(transport.Listen(transport.Config{Name: name, Domain: "east", Bind: bind, Key: key}))
	t.Cleanup(func() { mesh.Close() })
	return mesh
}

func tryStart(t *testing.T, config Config) (*Membership, error) {
	config.Logger = slog.New(slog.DiscardHandler)
	m, err := Start(config)
	if err == nil {
		t.Cleanup(func() { m.Close() })
	}
	return m, err
}

func start(t *testing.T, name, dataDir string, join ...string) *Membership {
	return must(tryStart(t, Config{Mesh: listen(t, name, "127.0.0.1:0", testKey), DataDir: dataDir, Join: join}))
}

func kill(m *Membership) {
	m.joiner.mesh.Close()
	m.Close()
}

// sees waits until m sees the other exactly as it describes itself, but for the status.
func sees(t *testing.T, m, other *Membership, status cluster.Status) {
	t.Helper()
	want := other.Self()
	want.Status = status
	for timeout := time.After(30 * time.Second); ; {
		changed := m.Changed()
		got, _ := m.Member(want.Name)
		if reflect.DeepEqual(got, want) {
			return
		}
		select {
		case <-changed:
		case <-timeout:
			t.Fatalf("%s sees %+v, want %+v", m.Self().Name, got, want)
		}
	}
}

func TestJoinByNameLeaveAndForget(t *testing.T) {
	t.Parallel()
	a := start(t, "a", "")
	mesh := listen(t, "b", "127.0.0.1:0", testKey)
	b := must(tryStart(t, Config{
		Mesh: mesh,
		Join: []string{mesh.Addr(), strings.Replace(a.Self().Addr, "127.0.0.1", "localhost", 1)},
		Self: cluster.Node{API: "h:1", Labels: map[string]string{"gpu": "yes"}, Cores: 4, Version: "1", NoVote: true, Expect: 3},
	}))
	c := start(t, "c", "", a.Self().Addr)
	sees(t, c, b, cluster.Alive)
	sees(t, a, b, cluster.Alive)
	if alive, unknown := a.Forget("b"), a.Forget("z"); !errors.Is(alive, ErrNodeAlive) || !errors.Is(unknown, ErrUnknownNode) {
		t.Errorf("forgetting: %v; %v", alive, unknown)
	}
	if err := b.Leave(); err != nil {
		t.Fatal(err)
	}
	kill(b)
	sees(t, a, b, cluster.Left)
	sees(t, c, b, cluster.Left)
	if err := a.Forget("b"); err != nil {
		t.Fatal(err)
	}
	eventually(t, "b to be forgotten", func() bool { return len(a.Members()) == 2 && len(c.Members()) == 2 })

	// Were it still taken to be leaving, its crash would show as a planned exit.
	start(t, "b", "", a.Self().Addr)
	eventually(t, "b to be back for good", func() bool {
		return slices.ContainsFunc(a.serf.Members(), func(m serf.Member) bool { return m.Name == "b" && m.Status == serf.StatusAlive })
	})
}

func TestALateForgetHidesNoLiveNode(t *testing.T) {
	t.Parallel()
	a := start(t, "a", "")
	b := start(t, "b", "", a.Self().Addr)
	sees(t, a, b, cluster.Alive)
	// The order returns once b is erased, whether or not anybody was left to tell.
	_ = a.serf.RemoveFailedNodePrune("b")
	a.refresh()
	sees(t, a, b, cluster.Alive)
}

func TestJoinKeepsTryingAndARestartNeedsNoJoin(t *testing.T) {
	t.Parallel()
	late, dir := listen(t, "a", "127.0.0.1:0", testKey), t.TempDir()
	late.Close()
	b := start(t, "b", dir, late.Addr())
	a := must(tryStart(t, Config{Mesh: listen(t, "a", late.Addr(), testKey)}))
	sees(t, b, a, cluster.Alive)
	for _, leave := range []bool{false, true} {
		if leave {
			_ = b.Leave()
			sees(t, a, b, cluster.Left)
		}
		kill(b)
		b = must(tryStart(t, Config{Mesh: listen(t, "b", b.Self().Addr, testKey), DataDir: dir}))
		sees(t, b, a, cluster.Alive)
		sees(t, a, b, cluster.Alive)
	}
}

func TestANodeThatRemembersPeersDoesNotFoundAlone(t *testing.T) {
	t.Parallel()
	config := Config{DataDir: t.TempDir(), Self: cluster.Node{Expect: 1}}
	for round, want := range []int{1, 1, 2} {
		config.Mesh = listen(t, "a", "127.0.0.1:0", testKey)
		a := must(tryStart(t, config))
		if a.Self().Expect != want {
			t.Errorf("at start %d it expects %d", round, a.Self().Expect)
		}
		if round == 1 {
			b := start(t, "b", "", a.Self().Addr)
			sees(t, a, b, cluster.Alive)
			kill(b)
		}
		kill(a)
	}
}

func TestANodeJoinsOneWhoseRaftCallsIt(t *testing.T) {
	t.Parallel()
	a, wiped := start(t, "a", ""), start(t, "wiped", "")
	must(a.joiner.mesh.Dial(t.Context(), wiped.Self().Addr, transport.Raft))
	sees(t, wiped, a, cluster.Alive)
}

func TestANameReturnsOnANewAddress(t *testing.T) {
	t.Parallel()
	a, dir := start(t, "a", ""), t.TempDir()
	b := start(t, "b", dir, a.Self().Addr)
	sees(t, a, b, cluster.Alive)
	kill(b)
	sees(t, a, start(t, "b", dir), cluster.Alive)
}

func TestASecondAgentWithTheSameNameIsRefused(t *testing.T) {
	t.Parallel()
	a := start(t, "a", "")
	b := start(t, "b", "", a.Self().Addr)
	sees(t, a, b, cluster.Alive)
	for _, name := range []string{"a", "b"} {
		_, err := tryStart(t, Config{Mesh: listen(t, name, "127.0.0.1:0", testKey), Join: []string{a.Self().Addr}})
		if !errors.Is(err, ErrNameTaken) {
			t.Errorf("a second %s: %v", name, err)
		}
	}
	sees(t, a, b, cluster.Alive)
	if len(a.Refused())+len(b.Refused()) > 0 {
		t.Error("an incumbent was refused")
	}
}

func TestAWrongKeyDoesNotJoin(t *testing.T) {
	t.Parallel()
	a := start(t, "a", "")
	mesh := listen(t, "b", "127.0.0.1:0", transport.GenerateKey())
	b := must(tryStart(t, Config{Mesh: mesh, Join: []string{a.Self().Addr}}))
	if len(a.Members()) != 1 || len(b.Members()) != 1 {
		t.Errorf("a sees %v and b sees %v", a.Members(), b.Members())
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	t.Parallel()
	newer := t.TempDir()
	if err := os.WriteFile(filepath.Join(newer, "peers.json"), []byte(`{"version": 2}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, config := range map[string]Config{
		"HOST:PORT": {Join: []string{"localhost"}},
		"--label":   {Self: cluster.Node{Labels: map[string]string{"a": strings.Repeat("x", 500)}}},
		"newer":     {DataDir: newer},
	} {
		config.Mesh = listen(t, "a", "127.0.0.1:0", testKey)
		if _, err := tryStart(t, config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a mention of %s", err, want)
		}
	}
}

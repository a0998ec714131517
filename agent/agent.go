// Package agent wires one node together: its data folder, mesh port, membership, consensus, tasks, leadership and
// API. It decides nothing.
package agent

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/thalweg-io/thalweg/agent/api"
	"github.com/thalweg-io/thalweg/agent/leader"
	"github.com/thalweg-io/thalweg/consensus"
	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/transport"
	"github.com/thalweg-io/thalweg/migrate"
	"github.com/thalweg-io/thalweg/monitor"
)

// DefaultUncommittedLimit is the default of Config.UncommittedLimit.
const DefaultUncommittedLimit = 512 << 20

// Config describes an agent.
type Config struct {
	// Name may be empty: it is then the one that DataDir remembers, or the host's.
	Name, Domain, Version string
	DataDir               string
	Key                   transport.Key
	Labels                map[string]string
	Files                 connector.Files
	Secrets               connector.Secrets
	AllowExec             bool

	// Bind, Advertise and Shape are as in transport.Config.
	Bind, Advertise string
	Shape           *transport.Shape
	Join            []string
	Expect          int
	NoVote          bool

	// API is the HOST:PORT of the HTTP API. TLSCert and TLSKey are files, both or neither.
	API, TLSCert, TLSKey string

	// Each of these has a default, for which 0 stands. The limits are in bytes.
	Cores                         int
	MemoryLimit, UncommittedLimit int64
	EpochInterval                 time.Duration

	Logger *slog.Logger
}

// Agent is a running node.
type Agent struct {
	config  Config
	mesh    *transport.Mesh
	members *monitor.Membership
	log     *consensus.Log

	leading, leaving atomic.Bool
	// undo holds what Close does, last first.
	undo []func()
}

// Start brings a node up. It returns once the API listens, without waiting for a leader.
func Start(config Config) (*Agent, error) {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.Cores = cmp.Or(config.Cores, monitor.Cores())
	config.MemoryLimit = cmp.Or(config.MemoryLimit, int64(monitor.MemoryLimit()/10*7))
	config.UncommittedLimit = cmp.Or(config.UncommittedLimit, DefaultUncommittedLimit)
	// Tasks keep at most Cores busy, so Raft, gossip and heartbeats always find a P that is free.
	runtime.GOMAXPROCS(config.Cores + 1)

	a := &Agent{config: config}
	if err := a.start(); err != nil {
		a.Close()
		return nil, err
	}
	self := a.Self()
	config.Logger.Info("agent started", "name", self.Name, "mesh", self.Addr, "api", self.API, "version", self.Version)
	return a, nil
}

func (a *Agent) start() error {
	c := &a.config
	unlock, err := lockDataDir(c.DataDir)
	if err != nil {
		return err
	}
	a.onClose(unlock)
	if c.Name, err = nameFor(c.DataDir, c.Name); err != nil {
		return err
	}

	a.mesh, err = transport.Listen(transport.Config{
		Name: c.Name, Domain: c.Domain, Bind: c.Bind, Advertise: c.Advertise, Key: c.Key, Shape: c.Shape,
		RingFile: filepath.Join(c.DataDir, ringFile), Release: c.Version, Logger: c.Logger,
	})
	if err != nil {
		return err
	}
	a.onClose(func() { a.mesh.Close() })
	a.noteStaleKeyFile()
	public, url, err := listenAPI(*c, a.mesh.Addr(), a.mesh.Keys(), maxAPIConnections)
	if err != nil {
		return err
	}
	a.onClose(func() { public.Close() })

	a.members, err = monitor.Start(monitor.Config{
		Mesh: a.mesh, Join: c.Join, DataDir: c.DataDir, Logger: c.Logger,
		Self: cluster.Node{
			API: url, Labels: c.Labels, Cores: c.Cores, Version: c.Version, NoVote: c.NoVote, Expect: c.Expect,
			Boot: rand.Uint64() | 1,
		},
	})
	if err != nil {
		return err
	}
	a.onClose(a.closeMembership)
	// Only now, so that a name which turns out to be taken does not stick to the folder.
	if err := claim(c.DataDir, c.Name); err != nil {
		return err
	}
	a.log, err = consensus.Open(consensus.Config{Mesh: a.mesh, Members: a.members, DataDir: c.DataDir, Logger: c.Logger})
	if err != nil {
		return err
	}
	a.onClose(func() { a.log.Close() })
	measured, err := monitor.New(a.members, c.DataDir)
	if err != nil {
		return err
	}

	a.runTasks(measured)
	a.serve(a.lead(measured), public)
	return nil
}

func (a *Agent) onClose(do func()) { a.undo = append(a.undo, do) }

// spawn runs loops until Close, which waits for them.
func (a *Agent) spawn(loops ...func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, loop := range loops {
		running.Go(func() { loop(ctx) })
	}
	a.onClose(func() {
		cancel()
		running.Wait()
	})
}

func (a *Agent) runTasks(measured *monitor.Monitor) {
	c := a.config
	node := migrate.NewNode(migrate.Config{
		Name: c.Name, Boot: a.Self().Boot, Dir: filepath.Join(c.DataDir, "jobs"),
		Host:    connector.Host{Node: a.Self(), AllowExec: c.AllowExec, Files: c.Files, Secrets: c.Secrets},
		Setting: connector.Cluster,
		Cores:   c.Cores, MemoryLimit: c.MemoryLimit, UncommittedLimit: c.UncommittedLimit,
		Dial: a.dial, Listen: a.mesh.Listener, History: measured.History,
	})
	a.spawn(node.Run, func(ctx context.Context) { measured.Run(ctx, node.Sample) })
}

func (a *Agent) lead(measured *monitor.Monitor) *leader.Leader {
	l := leader.New(leader.Config{
		Log: a.log, Members: a.members.Members, Setting: connector.Cluster, Files: a.config.Files, Dial: a.dial,
		Name: a.config.Name, EpochInterval: a.config.EpochInterval, Rates: a.members.Rates,
		RoundTrips: measured.RoundTrips,
	})
	term := func(ctx context.Context) {
		a.leading.Store(true)
		defer a.leading.Store(false)
		l.Run(ctx)
	}
	followMembers := func(ctx context.Context) {
		for ctx.Err() == nil {
			changed := a.members.Changed()
			l.MembersChanged()
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}
	a.spawn(func(ctx context.Context) { a.log.Lead(ctx, term) }, followMembers)
	return l
}

func (a *Agent) serve(l *leader.Leader, public net.Listener) {
	c := a.config
	server := api.New(api.Config{
		Name: c.Name, Version: c.Version, Key: a.mesh.Keys(), Log: a.log, Members: a.members, Leader: l, Logger: c.Logger,
		Leading: a.leading.Load, Leaving: a.leaving.Load, Ring: a.mesh.Keys(), ShareKeys: a.shareKeys, DialService: a.dial,
		Dial: func(ctx context.Context, node string) (net.Conn, error) { return a.dial(ctx, node, transport.API) },
	}).Server()
	for _, listener := range []net.Listener{public, a.mesh.Listener(transport.API)} {
		go func() {
			if err := server.Serve(listener); err != http.ErrServerClosed { //nolint:errorlint // Serve returns it bare.
				c.Logger.Error("the API has stopped", "error", err)
			}
		}()
	}
	a.onClose(func() { server.Close() })
}

// dial connects to a service of a node, which may be this one.
func (a *Agent) dial(ctx context.Context, node string, service transport.Service) (net.Conn, error) {
	addr := a.ownAddr()
	if node != a.config.Name {
		member, known := a.members.Member(node)
		if !known {
			return nil, fmt.Errorf("%w: %s", monitor.ErrUnknownNode, node)
		}
		addr = member.Addr
	}
	conn, err := a.mesh.Dial(ctx, addr, service)
	if err != nil {
		return nil, err
	}
	if conn.Peer() != node {
		conn.Close()
		return nil, fmt.Errorf("%s is no longer at %s; %s is", node, addr, conn.Peer())
	}
	return conn, nil
}

// ownAddr is where this node reaches itself. Behind NAT, that may not be where its peers do.
func (a *Agent) ownAddr() string {
	if _, port, _ := net.SplitHostPort(a.config.Bind); port != "0" && port != "" {
		return a.config.Bind
	}
	return a.mesh.Addr()
}

// Self returns this node as its peers see it.
func (a *Agent) Self() cluster.Node { return a.members.Self() }

// Refused delivers the reason, if the cluster turns this node away after Start. The agent must then be closed.
func (a *Agent) Refused() <-chan error { return a.members.Refused() }

// Close stops the node. Unless Leave came first, the cluster takes it for a failure.
func (a *Agent) Close() {
	for _, undo := range slices.Backward(a.undo) {
		undo()
	}
	a.undo = nil
}

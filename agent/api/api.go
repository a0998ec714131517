// Package api serves the HTTP API on every agent. Each operation is declared once, with the role that it needs, and
// the OpenAPI document is made from those declarations. Requests are answered by the leader, wherever they arrive.
package api

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"reflect"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/thalweg-io/thalweg/agent/leader"
	"github.com/thalweg-io/thalweg/consensus"
	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/transport"
	"github.com/thalweg-io/thalweg/migrate/protocol"
	"github.com/thalweg-io/thalweg/policy"
)

// MaxRequest is the largest body, in bytes. An update's Raft command carries the job, and must fit with room to spare.
const MaxRequest = consensus.MaxCommand / 2

// Log is what the API needs of a *consensus.Log.
type Log interface {
	State() protocol.State
	Leader() string
	Voters() []string
	Changed() <-chan struct{}
	Remove(ctx context.Context, name string) error
}

// Members is what the API needs of a *monitor.Membership.
type Members interface {
	Members() []cluster.Node
	Forget(name string) error
}

// Leader is what the API needs of a *leader.Leader.
type Leader interface {
	Submit(ctx context.Context, s leader.Submission) (leader.Receipt, error)
	SetGoal(ctx context.Context, name string, goal protocol.Phase) error
	Delete(ctx context.Context, name string) error
	Migrate(ctx context.Context, name, vertex string, task int, to string) (uint64, error)
	Scale(ctx context.Context, name, vertex string, tasks int) (uint64, error)
	Rebalance(ctx context.Context, name, vertex string) (uint64, error)
	Release(ctx context.Context, name, vertex string) error
	Savepoint(ctx context.Context, name, url string) (uint64, error)
	Drain(ctx context.Context, d protocol.Drain) error
	DrainStatus(node string) (remaining, stuck []string, err error)
	Progress(name string) protocol.Progress
	Rejects(ctx context.Context, name string) ([]engine.Reject, error)
	Sweep(ctx context.Context, name string, kind cluster.BarrierKind) (uint64, error)
	Peers() map[string]leader.PeerStatus
	Samples() cluster.Samples
	Gauges(name string) leader.Gauges
	Explain(name string) ([]string, error)
	Latencies(name string, since time.Time) []leader.LatencyPoint
	Plan(ctx context.Context, j *job.Job, policies []string) ([]policy.Report, error)
}

// Verifier checks tokens: a *transport.Ring, or one transport.Key.
type Verifier interface {
	Verify(token string) (transport.Role, error)
}

// Config ties the API to its node.
type Config struct {
	Name, Version string
	Key           Verifier
	Log           Log
	Members       Members
	Leader        Leader
	// Leading reports whether this node leads, and its state holds all that was committed.
	Leading func() bool
	// Leaving reports whether this node is on its way out.
	Leaving func() bool
	// Ring holds this node's keys, and ShareKeys merges them with another node's.
	Ring      *transport.Ring
	ShareKeys func(ctx context.Context, node string) error
	// DialService connects to any service of a node.
	DialService func(ctx context.Context, node string, s transport.Service) (net.Conn, error)
	// Dial connects to another node's API service on the mesh.
	Dial   func(ctx context.Context, node string) (net.Conn, error)
	Logger *slog.Logger
}

// API is one agent's API.
type API struct {
	config Config
	huma   huma.API
	mux    *routes
	relay  *http.Transport
}

// New declares the operations.
func New(config Config) *API {
	settings := huma.DefaultConfig("Thalweg", config.Version)
	// The documentation page would load scripts from another site, and schema links would clutter each answer.
	settings.DocsPath, settings.SchemasPath, settings.CreateHooks = "", "", nil
	settings.RejectUnknownQueryParameters = true
	settings.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	settings.Components.SecuritySchemes = map[string]*huma.SecurityScheme{
		"token": {Type: "http", Scheme: "bearer", Description: "From `thalweg token`, with the role read or admin."},
	}
	a := &API{config: config, mux: new(routes), relay: newRelay(config.Dial)}
	a.huma = humago.New(a.mux, settings)
	a.declareHealth()
	a.declareJobs()
	a.declareMoves()
	a.declareRejects()
	a.declareTap()
	a.declareKeys()
	a.declareNodes()
	a.declareWatching()
	return a
}

// schemaName keeps the planner's types apart from the client's of the same name.
func schemaName(t reflect.Type, hint string) string {
	name := huma.DefaultSchemaNamer(t, hint)
	if t.PkgPath() == reflect.TypeFor[policy.Report]().PkgPath() {
		return "Plan" + name
	}
	return name
}

// Server returns a server of the API, for any number of listeners, that no slow client can tie up.
func (a *API) Server() *http.Server {
	return &http.Server{
		Handler:           a.mux,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       time.Minute,
		WriteTimeout:      time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    16 << 10,
		ErrorLog:          slog.NewLogLogger(a.config.Logger.Handler(), slog.LevelDebug),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			_, fromMesh := conn.(interface{ Peer() string })
			return context.WithValue(ctx, forwarded{}, fromMesh)
		},
	}
}

const noLeader = "the cluster has no leader; it needs most of its voters running, which `thalweg nodes` lists"

// whyNoLeader tells an agent that has never been in a cluster from one whose cluster has lost its quorum.
func (a *API) whyNoLeader() string {
	if len(a.config.Log.Voters()) == 0 {
		return "this agent is in no cluster yet; a new one forms once N agents that were started with --expect N have met"
	}
	return noLeader
}

// statusOf gives an error its HTTP status. Clients repeat a request after 423 and 503.
func statusOf(err error) error {
	if _, has := errors.AsType[huma.StatusError](err); has {
		return err
	}
	refusal, refused := errors.AsType[leader.Refusal](err)
	switch {
	case errors.Is(err, protocol.ErrNoJob):
		return huma.Error404NotFound(fmt.Sprintf("%v; `thalweg jobs` lists them", err))
	case errors.Is(err, protocol.ErrBusy), errors.Is(err, protocol.ErrStale):
		return huma.NewError(http.StatusLocked, fmt.Sprintf("%v; try again shortly", err))
	case errors.Is(err, leader.ErrNotLeading), errors.Is(err, consensus.ErrNotLeader):
		return huma.Error503ServiceUnavailable(noLeader)
	case refused && refusal.Invalid:
		return huma.Error422UnprocessableEntity(err.Error())
	case refused:
		return huma.Error409Conflict(err.Error())
	}
	return huma.Error500InternalServerError(err.Error())
}

type health struct {
	Status string `json:"status"`
}

func (a *API) declareHealth() {
	open := func(path, summary string, check func() error) {
		operation := huma.Operation{OperationID: path[1:], Method: http.MethodGet, Path: path, Summary: summary}
		huma.Register(a.huma, operation, func(context.Context, *struct{}) (*body[health], error) {
			return &body[health]{health{"ok"}}, check()
		})
	}
	open("/healthz", "Answer if the agent runs", func() error { return nil })
	open("/readyz", "Answer if the agent knows a leader and is not exiting", func() error {
		switch {
		case a.config.Leaving():
			return huma.Error503ServiceUnavailable("the agent is exiting")
		case !a.config.Leading() && a.otherLeader() == "":
			return huma.Error503ServiceUnavailable(a.whyNoLeader())
		}
		return nil
	})
}

package api

import (
	"context"
	"net"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/thalweg-io/thalweg/agent/api/metrics"
	"github.com/thalweg-io/thalweg/internal/client"
)

type scrapeInput struct {
	Bearer
	Relay bool `query:"relay" default:"true" doc:"If false, only the leader reports the nodes and the jobs."`
}

func (a *API) declareMetrics() {
	declareOwn(a, reader, "get-metrics", "/metrics", "Report metrics, in Prometheus's format", a.scrape)
}

func (a *API) scrape(ctx context.Context, in *scrapeInput) (*huma.StreamResponse, error) {
	leading, other := a.config.Leading(), a.otherLeader()
	s := metrics.Snapshot{Agent: a.config.Name, Version: a.config.Version, Leading: leading, HasLeader: leading || other != ""}
	if leading {
		s.Cluster = a.overview()
	} else if in.Relay && other != "" {
		s.Cluster = a.overviewFrom(ctx, other, in.token())
	}
	return &huma.StreamResponse{Body: func(call huma.Context) {
		request, writer := humago.Unwrap(call)
		metrics.Handler(s).ServeHTTP(writer, request)
	}}, nil
}

// overviewFrom is empty if the leader does not answer: this agent's own metrics matter most just then.
func (a *API) overviewFrom(ctx context.Context, leader, token string) client.Overview {
	ctx, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	dial := func(ctx context.Context) (net.Conn, error) { return a.config.Dial(ctx, leader) }
	all, err := client.Over(dial, token, client.Patience{}).Overview(ctx)
	if err != nil {
		a.config.Logger.Debug("the leader gave no metrics", "leader", leader, "error", err)
	}
	return all
}

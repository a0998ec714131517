package api

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/thalweg-io/thalweg/internal/client"
)

// forwarded is the context key that marks a request from another agent. It is never passed on, so none can loop.
type forwarded struct{}

// readPatience is how long a read that this node could answer waits for the leader.
const readPatience = 3 * time.Second

// Freshness is the input of the operations that any node can answer.
type Freshness struct {
	Current bool `query:"current" doc:"Fail with 503, rather than answer from this agent's state, if there is no leader."`
}

func newRelay(dial func(context.Context, string) (net.Conn, error)) *http.Transport {
	return &http.Transport{
		IdleConnTimeout:    30 * time.Second,
		DisableCompression: true,
		DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) {
			node, _, err := net.SplitHostPort(addr)
			if err != nil {
				return nil, err
			}
			return dial(ctx, node)
		},
	}
}

// otherLeader returns the leader's name, unless there is none or it is this node.
func (a *API) otherLeader() string {
	if name := a.config.Log.Leader(); name != a.config.Name {
		return name
	}
	return ""
}

// route has the leader answer a request or, failing that, this node if the operation is local.
func (a *API) route(needs access) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		if a.config.Leading() {
			next(ctx)
			return
		}
		passedOn := ctx.Context().Value(forwarded{}) == true
		current, _ := strconv.ParseBool(ctx.Query("current"))
		switch name := a.otherLeader(); {
		case !passedOn && name != "" && a.forward(ctx, name, needs):
		case !passedOn && needs.local && !current:
			ctx.SetHeader(client.StaleHeader, "true")
			next(ctx)
		default:
			ctx.SetHeader("Retry-After", "1")
			_ = huma.WriteErr(a.huma, ctx, http.StatusServiceUnavailable, a.whyNoLeader())
		}
	}
}

// forward relays a request, with its token, and reports whether the leader answered. If not, nothing was written.
func (a *API) forward(call huma.Context, name string, needs access) (answered bool) {
	request, writer := humago.Unwrap(call)
	ctx, cancel := context.WithCancel(request.Context())
	defer cancel()
	// A frozen leader never answers, so the request ends with its term.
	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	go a.whenDeposed(waiting, name, cancel)
	if needs.local {
		defer time.AfterFunc(readPatience, cancel).Stop()
	}

	answered = true
	proxy := httputil.ReverseProxy{
		Transport: a.relay,
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", name },
		ModifyResponse: func(response *http.Response) error {
			stopWaiting()
			if response.StatusCode == http.StatusServiceUnavailable {
				return errors.New(noLeader)
			}
			if needs.amend != nil && response.StatusCode == http.StatusOK {
				return needs.amend(response)
			}
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			a.config.Logger.Debug("the leader did not answer", "leader", name, "error", err)
			answered = false
		},
	}
	if request.ContentLength > MaxRequest {
		_ = huma.WriteErr(a.huma, call, http.StatusRequestEntityTooLarge,
			fmt.Sprintf("the request's body is too large: the limit is %d bytes", MaxRequest))
		return true
	}
	proxy.ServeHTTP(writer, request.WithContext(ctx))
	return answered
}

func (a *API) whenDeposed(ctx context.Context, name string, do func()) {
	for ctx.Err() == nil {
		changed := a.config.Log.Changed()
		if a.config.Log.Leader() != name {
			do()
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

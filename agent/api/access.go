package api

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/thalweg-io/thalweg/internal/transport"
)

// access says who may call an operation, and who may answer it.
type access struct {
	role transport.Role
	// local operations are answered from this node's state if no leader can be reached.
	local bool
	// amend, if set, changes the leader's answer on its way through this node.
	amend func(*http.Response) error
}

var (
	localReader = access{role: transport.Read, local: true}
	reader      = access{role: transport.Read}
	admin       = access{role: transport.Admin}
)

// body is an answer in JSON.
type body[T any] struct{ Body T }

// declare adds an operation at a route such as "GET /jobs".
func declare[In, Out any](a *API, needs access, id, route, summary string, do func(context.Context, *In) (*Out, error)) {
	method, path, _ := strings.Cut(route, " ")
	operation := huma.Operation{
		OperationID: id, Method: method, Path: "/v1" + path, Summary: summary, MaxBodyBytes: MaxRequest,
		Security:    []map[string][]string{{"token": {string(needs.role)}}},
		Middlewares: huma.Middlewares{a.authorize(needs.role), a.route(needs)},
	}
	huma.Register(a.huma, operation, func(ctx context.Context, in *In) (*Out, error) {
		out, err := do(ctx, in)
		if err != nil {
			return nil, statusOf(err)
		}
		return out, nil
	})
}

// declareOwn adds a GET that the agent which is asked answers, whether or not there is a leader.
func declareOwn[In, Out any](a *API, needs access, id, path, summary string, do func(context.Context, *In) (*Out, error)) {
	huma.Register(a.huma, huma.Operation{
		OperationID: id, Method: http.MethodGet, Path: path, Summary: summary,
		Security:    []map[string][]string{{"token": {string(needs.role)}}},
		Middlewares: huma.Middlewares{a.authorize(needs.role)},
	}, do)
}

func (a *API) authorize(needed transport.Role) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		scheme, token, _ := strings.Cut(ctx.Header("Authorization"), " ")
		role, err := a.config.Key.Verify(token)
		if !strings.EqualFold(scheme, "Bearer") || token == "" {
			err = errors.New("no API token; make one with `thalweg token`, and send it as `Authorization: Bearer TOKEN`")
		}
		switch {
		case err != nil:
			ctx.SetHeader("WWW-Authenticate", "Bearer")
			_ = huma.WriteErr(a.huma, ctx, http.StatusUnauthorized, err.Error())
		case !role.Allows(needed):
			_ = huma.WriteErr(a.huma, ctx, http.StatusForbidden,
				"this token may only read; make another with `thalweg token --role admin`")
		default:
			next(ctx)
		}
	}
}

// Bearer is the input of the operations that use the caller's token, which has been checked by then.
type Bearer struct {
	Authorization string `header:"Authorization" hidden:"true"`
}

func (b Bearer) token() string {
	_, token, _ := strings.Cut(b.Authorization, " ")
	return token
}

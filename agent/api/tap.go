package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"golang.org/x/time/rate"

	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/migrate"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

const (
	// maxTaps bounds the taps that one agent serves, and so what they can cost a job.
	maxTaps = 16
	// tapBeat is how often a tap sends a blank line, and checks that its token is still good.
	tapBeat = time.Second
	// A follower hears of a new job within recordLag, and calls a node that did not answer again after tapRedial.
	recordLag = time.Second
	tapRedial = 200 * time.Millisecond
)

type tapInput struct {
	OfJob
	Bearer
	Vertex string `query:"vertex" required:"true" doc:"Its output is sampled or, if it is a sink, its input."`
	Rate   int    `query:"rate" default:"10" minimum:"1" maximum:"1000" doc:"The most tuples a second."`
	Limit  int    `query:"limit" minimum:"0" doc:"End after this many tuples; 0 is never."`
}

// declareTap leaves the leader out, so that tuples do not pass through it and an election does not end a tap.
func (a *API) declareTap() {
	slots := make(chan struct{}, maxTaps)
	declareOwn(a, admin, "tap", "/v1/jobs/{name}/tap", "Stream a sample of a vertex's tuples, as JSON lines",
		func(ctx context.Context, in *tapInput) (*huma.StreamResponse, error) {
			record, err := a.tappable(ctx, in)
			if err != nil {
				return nil, statusOf(err)
			}
			select {
			case slots <- struct{}{}:
			default:
				return nil, huma.Error429TooManyRequests(fmt.Sprintf("this agent serves %d taps already; end one", maxTaps))
			}
			return &huma.StreamResponse{Body: func(call huma.Context) {
				defer func() { <-slots }()
				_, writer := humago.Unwrap(call)
				a.streamTap(call.Context(), writer, in, record.Incarnation)
			}}, nil
		})
}

// tappable returns the job's record, once it has the vertex.
func (a *API) tappable(ctx context.Context, in *tapInput) (*protocol.Job, error) {
	ctx, cancel := context.WithTimeout(ctx, recordLag)
	defer cancel()
	for {
		changed := a.config.Log.Changed()
		record := a.config.Log.State().Jobs[in.Name]
		err := in.blame(protocol.ErrNoJob)
		if record != nil {
			err = whyNoTap(record, in.Vertex)
		}
		if err == nil || a.config.Leading() || ctx.Err() != nil {
			return record, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func whyNoTap(j *protocol.Job, vertex string) error {
	var names []string
	for _, demand := range j.Run.Program.Demands {
		if shown(demand.Name) {
			names = append(names, demand.Name)
		}
	}
	switch {
	case !slices.Contains(names, vertex):
		return huma.Error404NotFound(fmt.Sprintf("%s has no vertex %q; it has %s", j.Name, vertex, strings.Join(names, ", ")))
	case j.Phase.AtRest() && j.Goal != protocol.Running:
		return huma.Error409Conflict(fmt.Sprintf("%s is %s, so no tuple flows", j.Name, j.Phase))
	}
	return nil
}

func (a *API) streamTap(ctx context.Context, w http.ResponseWriter, in *tapInput, incarnation uint64) {
	ctx, end := context.WithCancelCause(ctx)
	var following sync.WaitGroup
	defer following.Wait()
	defer end(nil)
	tuples := make(chan client.Tapped)
	following.Go(func() { end(a.followTap(ctx, in, incarnation, tuples)) })

	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	control, lines := http.NewResponseController(w), json.NewEncoder(w)
	// The server's own time limits would end the stream after a minute.
	_ = control.SetReadDeadline(time.Time{})
	lines.SetEscapeHTML(false)
	beat := time.NewTicker(tapBeat)
	defer beat.Stop()
	// Each task keeps to its share, but may send one tuple at once, which many tasks would make too many.
	budget := rate.NewLimiter(rate.Limit(in.Rate), in.Rate)
	for sent := 0; control.Flush() == nil && (in.Limit == 0 || sent < in.Limit); {
		_ = control.SetWriteDeadline(time.Now().Add(time.Minute))
		select {
		case tapped := <-tuples:
			if budget.Allow() && lines.Encode(tapped) == nil {
				sent++
			}
		case <-beat.C:
			_, _ = w.Write([]byte("\n")) // Flush reports a failure
			if _, err := a.config.Key.Verify(in.token()); err != nil {
				end(err)
			}
		case <-ctx.Done():
			_ = lines.Encode(map[string]string{"error": context.Cause(ctx).Error()})
			return
		}
	}
}

// followTap keeps a stream open to each node that has a part in the job, and returns why there will be no more tuples.
// A move's target has its part before its tasks start, so its first tuples are not missed.
func (a *API) followTap(ctx context.Context, in *tapInput, incarnation uint64, tuples chan<- client.Tapped) error {
	request := migrate.TapRequest{Incarnation: incarnation, Vertex: in.Vertex, Rate: in.Rate}
	ctx, cancel := context.WithCancel(ctx)
	var streams sync.WaitGroup
	defer streams.Wait()
	defer cancel()
	tapped := map[string]context.CancelFunc{}
	for ctx.Err() == nil {
		changed := a.config.Log.Changed()
		record := a.config.Log.State().Jobs[in.Name]
		if record == nil || record.Incarnation != incarnation {
			return fmt.Errorf("%s was deleted", in.Name)
		} else if err := whyNoTap(record, in.Vertex); err != nil {
			return err
		}
		nodes := record.Nodes()
		for node, stop := range tapped {
			if !slices.Contains(nodes, node) {
				stop()
				delete(tapped, node)
			}
		}
		for _, node := range nodes {
			if tapped[node] == nil {
				ctx, stop := context.WithCancel(ctx)
				tapped[node] = stop
				streams.Go(func() { a.tapNode(ctx, node, request, tuples) })
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (a *API) tapNode(ctx context.Context, node string, request migrate.TapRequest, tuples chan<- client.Tapped) {
	take := func(t engine.Tapped) {
		select {
		case tuples <- client.Tapped{Node: node, Task: t.Task, At: t.At.UTC(), Tuple: t.JSON, OmittedBytes: t.Omitted}:
		case <-ctx.Done():
		}
	}
	for again := true; again; again = migrate.Bell(nil).Wait(ctx, tapRedial) {
		err := migrate.Tap(ctx, a.config.DialService, node, request, take)
		a.config.Logger.Debug("a tap's stream ended", "node", node, "cause", err)
	}
}

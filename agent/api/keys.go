package api

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/transport"
)

// sharePatience is how long an agent has to confirm the keys.
const sharePatience = 5 * time.Second

// OfKey is the input of the operations on one key.
type OfKey struct {
	ID string `path:"id" pattern:"^[0-9a-f]{16}$"`
}

type removeKeyInput struct {
	OfKey
	Force bool `query:"force" doc:"Go ahead even if some agents cannot be told."`
}

// rotation changes the cluster's keys, one change at a time, on the leader.
type rotation struct {
	*API
	changing sync.Mutex
}

func (a *API) declareKeys() {
	r := &rotation{API: a}
	declare(a, admin, "list-keys", "GET /keys", "List the cluster keys that the agents accept",
		func(ctx context.Context, _ *struct{}) (*body[client.Keys], error) {
			return &body[client.Keys]{r.share(ctx)}, nil
		})
	declare(a, admin, "add-key", "POST /keys", "Have the agents accept another key", r.add)
	declare(a, admin, "use-key", "POST /keys/{id}/use", "Have the agents prefer a key", r.use)
	declare(a, admin, "remove-key", "DELETE /keys/{id}", "Refuse a key, with its tokens and connections", r.remove)
}

func (r *rotation) add(ctx context.Context, in *body[client.NewKey]) (*body[client.Keys], error) {
	key, err := transport.ParseKey(in.Body.Key)
	if err != nil {
		return nil, huma.Error422UnprocessableEntity(err.Error())
	}
	return r.change(ctx, "added", key.ID(), func(client.Keys) error { return r.config.Ring.Add(key) })
}

func (r *rotation) use(ctx context.Context, in *OfKey) (*body[client.Keys], error) {
	return r.change(ctx, "put in use", in.ID, func(before client.Keys) error {
		// One that is down catches up when it returns, but one that runs would stop understanding gossip.
		for _, missed := range before.Missed {
			if node, _ := r.node(missed.Node); node.Up() {
				return transport.KeyRefusal(fmt.Sprintf("%s is running but may lack that key (%s); put that right, and try again",
					missed.Node, missed.Why))
			}
		}
		return r.config.Ring.Use(in.ID)
	})
}

func (r *rotation) remove(ctx context.Context, in *removeKeyInput) (*body[client.Keys], error) {
	return r.change(ctx, "removed", in.ID, func(before client.Keys) error {
		if len(before.Missed) == 0 || in.Force {
			return r.config.Ring.Remove(in.ID)
		}
		var names []string
		for _, missed := range before.Missed {
			names = append(names, missed.Node)
		}
		return transport.KeyRefusal(fmt.Sprintf("%s cannot be told, and may have no other key, and so be locked out; "+
			"bring it back, `thalweg forget` it, or use --force", strings.Join(names, ", ")))
	})
}

// change first has the agents pool what they know, as the last leader may have told only some of its last change.
func (r *rotation) change(ctx context.Context, verb, id string, edit func(client.Keys) error) (*body[client.Keys], error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	err := edit(r.share(ctx))
	if _, refused := errors.AsType[transport.KeyRefusal](err); refused {
		return nil, huma.Error409Conflict(err.Error())
	} else if err != nil {
		return nil, err
	}
	r.config.Logger.Info("a cluster key was "+verb, "id", id)
	return &body[client.Keys]{r.share(context.WithoutCancel(ctx))}, nil
}

// share exchanges rings with every agent, and again if that taught this one something that the others must hear.
func (r *rotation) share(ctx context.Context) client.Keys {
	nodes := r.roster()
	failures := make([]error, len(nodes))
	var states []transport.KeyState
	for now := r.config.Ring.States(); !slices.Equal(states, now); now = r.config.Ring.States() {
		states = now
		ctx, cancel := context.WithTimeout(ctx, sharePatience)
		var sharing sync.WaitGroup
		for i, node := range nodes {
			if node.Name != r.config.Name {
				sharing.Go(func() { failures[i] = r.config.ShareKeys(ctx, node.Name) })
			}
		}
		sharing.Wait()
		cancel()
	}
	keys := client.Keys{Missed: []client.Missed{}}
	for i, node := range nodes {
		if failures[i] != nil {
			keys.Missed = append(keys.Missed, client.Missed{Node: node.Name, Why: failures[i].Error()})
		} else {
			keys.Nodes = append(keys.Nodes, node.Name)
		}
	}
	for _, state := range states {
		if !state.Removed {
			keys.Keys = append(keys.Keys, client.Key{ID: state.ID, InUse: state.InUse})
		}
	}
	return keys
}

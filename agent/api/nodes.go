package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/migrate/protocol"
	"github.com/thalweg-io/thalweg/monitor"
)

// OfNode is the input of the operations on one node.
type OfNode struct {
	Name string `path:"name"`
}

type drainInput struct {
	OfNode
	Boot uint64 `query:"boot" doc:"An exiting agent gives its boot id, so that the drain ends with its restart."`
}

func (a *API) declareNodes() {
	listing := overview
	listing.amend = a.ownEstimates
	declare(a, listing, "list-nodes", "GET /nodes", "List the agents", a.nodes)
	declare(a, reader, "get-drain", "GET /nodes/{name}/drain", "Say what a node still holds", a.drainStatus)
	declare(a, admin, "drain", "PUT /nodes/{name}/drain", "Begin to empty a node",
		func(ctx context.Context, in *drainInput) (*struct{}, error) {
			return nil, a.drain(ctx, protocol.Drain{Node: in.Name, Boot: in.Boot})
		})
	declare(a, admin, "undrain", "DELETE /nodes/{name}/drain", "Let a node take work again",
		func(ctx context.Context, in *OfNode) (*struct{}, error) {
			return nil, a.drain(ctx, protocol.Drain{Node: in.Name, Undo: true})
		})
	declare(a, admin, "forget", "DELETE /nodes/{name}", "Remove a node that is gone", a.forget)
}

// roster lists the members, and the voters that gossip has not seen since this agent started.
func (a *API) roster() []client.Node {
	members, voters := a.config.Members.Members(), a.config.Log.Voters()
	for _, name := range voters {
		if !slices.ContainsFunc(members, func(m cluster.Node) bool { return m.Name == name }) {
			members = append(members, cluster.Node{Name: name, Status: cluster.Failed})
		}
	}
	slices.SortFunc(members, func(a, b cluster.Node) int { return cmp.Compare(a.Name, b.Name) })
	state, peers, leading := a.config.Log.State(), a.config.Leader.Peers(), a.config.Leading()
	nodes := make([]client.Node, len(members))
	for i, m := range members {
		peer, watched := peers[m.Name]
		switch {
		case m.Status != cluster.Alive:
		case watched && !peer.Up:
			m.Status = cluster.Failed
		case state.IsDrained(m.Name, m.Boot):
			m.Status = cluster.Draining
		}
		nodes[i] = client.Node{
			Name: m.Name, Domain: m.Domain, Status: string(m.Status), Version: m.Version, Labels: m.Labels,
			Leader: leading && m.Name == a.config.Name, Voter: slices.Contains(voters, m.Name),
			Abilities: peer.Abilities, Cores: m.Cores, Addr: m.Addr, API: m.API,
		}
	}
	return nodes
}

func (a *API) node(name string) (client.Node, error) {
	for _, node := range a.roster() {
		if node.Name == name {
			return node, nil
		}
	}
	return client.Node{}, huma.Error404NotFound(fmt.Sprintf("no node is named %s; `thalweg nodes` lists them", name))
}

func (a *API) drained(name string) bool {
	_, drained := a.config.Log.State().Drained[name]
	return drained
}

func (a *API) drain(ctx context.Context, d protocol.Drain) error {
	if _, err := a.node(d.Node); err != nil && !a.drained(d.Node) {
		return err
	}
	return a.config.Leader.Drain(ctx, d)
}

func (a *API) drainStatus(_ context.Context, in *OfNode) (*body[client.Drain], error) {
	if _, err := a.node(in.Name); err != nil && !a.drained(in.Name) {
		return nil, err
	}
	var boot uint64
	for _, m := range a.config.Members.Members() {
		if m.Name == in.Name {
			boot = m.Boot
		}
	}
	remaining, stuck, err := a.config.Leader.DrainStatus(in.Name)
	return &body[client.Drain]{client.Drain{
		Drained:   a.config.Log.State().IsDrained(in.Name, boot),
		Remaining: append([]string{}, remaining...), Stuck: append([]string{}, stuck...),
	}}, err
}

func (a *API) forget(ctx context.Context, in *OfNode) (*struct{}, error) {
	node, unknown := a.node(in.Name)
	switch err := a.config.Members.Forget(in.Name); {
	case errors.Is(err, monitor.ErrNodeAlive) && node.Status == string(cluster.Failed):
		return nil, huma.NewError(http.StatusLocked, in.Name+" has only just stopped answering; try again shortly")
	case errors.Is(err, monitor.ErrNodeAlive):
		return nil, huma.Error409Conflict(err.Error())
	case errors.Is(err, monitor.ErrUnknownNode):
		if unknown != nil {
			return nil, unknown
		}
	case err != nil:
		return nil, err
	}
	// No agent has the boot id 0, so this finds only a drain that a user asked for.
	if err := a.config.Log.Remove(ctx, in.Name); err != nil || !a.config.Log.State().IsDrained(in.Name, 0) {
		return nil, err
	}
	// Otherwise a new agent of that name would be born drained.
	return nil, a.config.Leader.Drain(ctx, protocol.Drain{Node: in.Name, Undo: true})
}

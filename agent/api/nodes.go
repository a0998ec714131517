package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"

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
	listing := localReader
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

func (a *API) nodes(context.Context, *Freshness) (*body[[]client.Node], error) {
	return &body[[]client.Node]{a.measuredNodes()}, nil
}

func (a *API) measuredNodes() []client.Node {
	nodes, samples := a.roster(), a.config.Leader.Samples()
	for i := range nodes {
		node, sample := &nodes[i], samples.Nodes[nodes[i].Name]
		node.FailuresPerDay, node.DiskFree = sample.FailuresPerDay, sample.DiskFree
		if sample.Cores > 0 && sample.Memory > 0 {
			node.CPU, node.Memory = sample.CPU/sample.Cores, float64(sample.MemoryUsed)/float64(sample.Memory)
		}
		for _, peer := range nodes {
			if k, known := samples.NodeLinks[cluster.Link{From: node.Name, To: peer.Name}]; known {
				node.Links = append(node.Links, client.Link{
					To: peer.Name, RoundTripMS: milliseconds(k.RTT), Bandwidth: k.Bandwidth, FailuresPerDay: k.FailuresPerDay,
				})
			}
		}
	}
	return nodes
}

// ownEstimates puts this agent's failure rates into the leader's list of nodes.
func (a *API) ownEstimates(response *http.Response) error {
	defer response.Body.Close()
	var nodes []client.Node
	if err := json.NewDecoder(response.Body).Decode(&nodes); err != nil {
		return err
	}
	samples := a.config.Leader.Samples()
	for i := range nodes {
		if sample, known := samples.Nodes[nodes[i].Name]; known {
			nodes[i].FailuresPerDay = sample.FailuresPerDay
		}
	}
	text, err := json.Marshal(nodes)
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(text)), int64(len(text))
	response.Header.Set("Content-Length", strconv.Itoa(len(text)))
	return err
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
	if err := a.config.Log.Remove(ctx, in.Name); err != nil || !a.drained(in.Name) {
		return nil, err
	}
	// Otherwise a new agent of that name could be born drained, and the record would stay for ever.
	return nil, a.config.Leader.Drain(ctx, protocol.Drain{Node: in.Name, Undo: true})
}

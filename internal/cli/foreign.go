package cli

import (
	"context"
	"slices"

	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/compile"
	"github.com/thalweg-io/thalweg/internal/connector"
)

// loadForCluster is load for a job that agents will compile. If it names types that they have and this program
// lacks, checking it is left to them, and the result has no graph.
func (c *cli) loadForCluster(ctx context.Context, path string, setting connector.Setting) (checked, error) {
	file, err := load(path, setting)
	if err == nil || file.job == nil {
		return file, err
	}
	foreign := compile.ForeignTypes(file.job)
	hasAll := func(abilities []string) bool {
		return !slices.ContainsFunc(foreign, func(ability string) bool { return !slices.Contains(abilities, ability) })
	}
	if hasAll(compile.Abilities(connector.Host{})) {
		return file, err
	}
	var nodes []client.Node
	// Without an answer, the likeliest cause is still a misspelled type.
	_ = c.call(func(cluster *client.Client) (err error) {
		nodes, err = cluster.Nodes(ctx)
		return err
	})
	if slices.ContainsFunc(nodes, func(n client.Node) bool { return hasAll(n.Abilities) }) {
		return file, nil
	}
	return file, err
}

package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/thalweg-io/thalweg/internal/client"
)

func (c *cli) nodes() *cobra.Command {
	return c.remote("nodes", "List the agents", func(ctx context.Context, cluster *client.Client, _ []string) error {
		nodes, err := cluster.Nodes(ctx)
		if err != nil {
			return err
		}
		return c.print(nodes, func(p *page) {
			p.row("NAME", "DOMAIN", "STATUS", "ROLE", "CORES", "CPU", "MEMORY", "FAILURES/DAY", "ADDRESS", "VERSION")
			for _, n := range nodes {
				role := "worker"
				if n.Leader {
					role = "leader"
				} else if n.Voter {
					role = "voter"
				}
				p.row(n.Name, n.Domain, n.Status, role, n.Cores, percent(n.CPU), percent(n.Memory),
					fmt.Sprintf("%.2f", n.FailuresPerDay), n.Addr, n.Version)
			}
		})
	})
}

func (c *cli) drain() *cobra.Command {
	return c.remote("drain NODE", "Move all tasks and copies off a node, and keep it empty",
		func(ctx context.Context, cluster *client.Client, args []string) error {
			node := args[0]
			if err := cluster.Drain(ctx, node, 0); err != nil {
				return err
			}
			d, err := cluster.AwaitDrain(ctx, node, c.stderr.progress)
			if err != nil {
				return err
			}
			if len(d.Stuck) > 0 {
				return fmt.Errorf("%s takes no new work until `thalweg undrain %[1]s`, but this cannot leave it:\n  %s",
					node, strings.Join(d.Stuck, "\n  "))
			}
			return c.result(d, "%s is drained", node)
		})
}

func (c *cli) undrain() *cobra.Command {
	return c.remote("undrain NODE", "Let a drained node take work again",
		func(ctx context.Context, cluster *client.Client, args []string) error {
			if err := cluster.Undrain(ctx, args[0]); err != nil {
				return err
			}
			return c.result(named(args[0]), "%s takes work again", args[0])
		})
}

func (c *cli) forget() *cobra.Command {
	return c.remote("forget NODE", "Remove a node that has failed or left for good",
		func(ctx context.Context, cluster *client.Client, args []string) error {
			if err := cluster.Forget(ctx, args[0]); err != nil {
				return err
			}
			return c.result(named(args[0]), "%s is forgotten", args[0])
		})
}

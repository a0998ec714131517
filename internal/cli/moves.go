package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/thalweg-io/thalweg/internal/client"
)

// move makes a command that begins a move of the vertex args[1] of the job args[0], and returns when it is done.
func (c *cli) move(use, short, noMove string,
	begin func(context.Context, *client.Client, []string) (client.Ticket, error),
) *cobra.Command {
	return c.remote(use, short, func(ctx context.Context, cluster *client.Client, args []string) error {
		ticket, err := begin(ctx, cluster, args)
		if err != nil {
			return err
		}
		if ticket.ID == 0 {
			event := client.Event{Job: args[0], Kind: "unchanged", Text: args[1] + " " + noMove}
			return c.result(event, "%s", event.Text)
		}
		event, err := cluster.AwaitMove(ctx, args[0], ticket, c.stderr.progress)
		if err != nil {
			return err
		}
		return c.result(event, "%s: done (%s)", event.Text, costOf(event))
	})
}

func (c *cli) migrate() *cobra.Command {
	var m client.Migration
	cmd := c.move("migrate NAME VERTEX[/INDEX]", "Move a running vertex, or one of its tasks, to a node", "is there already",
		func(ctx context.Context, cluster *client.Client, args []string) (client.Ticket, error) {
			if m.To == "" {
				return client.Ticket{}, usage("--to is missing; name one of the nodes that `thalweg nodes` lists")
			}
			vertex, index, oneTask := strings.Cut(args[1], "/")
			if oneTask {
				task, err := strconv.Atoi(index)
				if err != nil || task < 0 {
					return client.Ticket{}, usage("%q is not a task's index; `thalweg status %s` lists the tasks", index, args[0])
				}
				m.Task = &task
			}
			return cluster.Migrate(ctx, args[0], vertex, m)
		})
	cmd.Flags().StringVar(&m.To, "to", "", "the `NODE` to move to")
	return cmd
}

func (c *cli) scale() *cobra.Command {
	return c.move("scale NAME VERTEX N", "Give a running vertex N tasks", "has that many tasks already",
		func(ctx context.Context, cluster *client.Client, args []string) (client.Ticket, error) {
			tasks, err := strconv.Atoi(args[2])
			if err != nil || tasks < 1 {
				return client.Ticket{}, usage("N is a number of tasks, from 1 up, not %q", args[2])
			}
			return cluster.Scale(ctx, args[0], args[1], tasks)
		})
}

func (c *cli) rebalance() *cobra.Command {
	return c.move("rebalance NAME VERTEX", "Move hot shards between a vertex's tasks", "has no shard worth moving",
		func(ctx context.Context, cluster *client.Client, args []string) (client.Ticket, error) {
			return cluster.Rebalance(ctx, args[0], args[1])
		})
}

func (c *cli) release() *cobra.Command {
	return c.remote("release NAME VERTEX", "End the hold that migrate or scale put on a vertex",
		func(ctx context.Context, cluster *client.Client, args []string) error {
			if err := cluster.Release(ctx, args[0], args[1]); err != nil {
				return err
			}
			return c.result(named(args[0]), "%s released", args[1])
		})
}

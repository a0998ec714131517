package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/thalweg-io/thalweg/internal/client"
)

func (c *cli) rejects() *cobra.Command {
	var replay, purge bool
	cmd := c.remote("rejects NAME", "List, replay or purge a job's rejects that no vertex consumed",
		func(ctx context.Context, cluster *client.Client, args []string) error {
			switch {
			case replay && purge:
				return usage("give --replay or --purge, not both")
			case replay:
				return c.replayRejects(ctx, cluster, args[0])
			case purge:
				return c.purgeRejects(ctx, cluster, args[0])
			}
			return c.listRejects(ctx, cluster, args[0])
		})
	cmd.Flags().BoolVar(&replay, "replay", false, "feed each to the vertex that refused it again, exactly once")
	cmd.Flags().BoolVar(&purge, "purge", false, "delete them for good")
	return cmd
}

func (c *cli) listRejects(ctx context.Context, cluster *client.Client, name string) error {
	rejects, err := cluster.Rejects(ctx, name)
	if err != nil {
		return err
	}
	return c.print(rejects, func(p *page) {
		p.row("ID", "VERTEX", "ORIGIN", "CAUSE", "RAW")
		for _, r := range rejects {
			p.row(r.ID, r.Vertex, r.Origin, r.Cause, r.Raw)
		}
	})
}

// sweepResult is what `rejects --replay` and `--purge` print under --json.
type sweepResult struct {
	Rejects int64 `json:"rejects"`
	// Queued says that the replay waits for the job to run again.
	Queued bool                  `json:"queued"`
	Left   []client.Unreplayable `json:"left"`
	Kept   int64                 `json:"kept"`
}

func (c *cli) awaitSweep(ctx context.Context, cluster *client.Client, name string, s client.Sweep, orRest bool) (sweepResult, error) {
	result := sweepResult{Rejects: s.Rejects, Left: s.Left}
	if s.ID == 0 {
		return result, nil
	}
	status, done, err := cluster.AwaitSweep(ctx, name, s.Ticket, orRest, c.stderr.progress)
	result.Queued, result.Kept = !done, status.Rejected
	return result, err
}

func (c *cli) purgeRejects(ctx context.Context, cluster *client.Client, name string) error {
	sweep, err := cluster.PurgeRejects(ctx, name)
	if err != nil {
		return err
	}
	result, err := c.awaitSweep(ctx, cluster, name, sweep, false)
	if err != nil {
		return err
	}
	return c.result(result, "purged %s; %s now keeps %d", count(result.Rejects, "reject"), name, result.Kept)
}

func (c *cli) replayRejects(ctx context.Context, cluster *client.Client, name string) error {
	sweep, err := cluster.ReplayRejects(ctx, name)
	if err != nil {
		return err
	}
	result, err := c.awaitSweep(ctx, cluster, name, sweep, true)
	if err != nil {
		return err
	}
	for _, left := range result.Left {
		c.stderr.say("%s of %s cannot be replayed: %s", count(left.Rejects, "reject"), left.Vertex, left.Why)
	}
	if result.Queued {
		return c.result(result, "%s is not running; its rejects will be replayed, ahead of new input, once it is resumed "+
			"or submitted again", name)
	}
	err = c.result(result, "replayed %s; %s now keeps %d, with any that failed again",
		count(result.Rejects, "reject"), name, result.Kept)
	if err == nil && len(result.Left) > 0 {
		return errors.New("the rejects that cannot be replayed are still kept; save them with `thalweg rejects --json`")
	}
	return err
}

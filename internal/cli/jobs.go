package cli

import (
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/connector"
)

func (c *cli) submit() *cobra.Command {
	var s client.Submission
	cmd := c.command("submit JOB", "Start a job on the cluster, or update the one of that name",
		func(cmd *cobra.Command, args []string) error {
			file, err := c.loadForCluster(cmd.Context(), args[0], connector.Cluster)
			if err != nil {
				return err
			}
			c.warn(args[0], file.warnings)
			if err := file.job.AbsolutePaths(); err != nil {
				return err
			}
			s.Job = file.job.Encode()
			if s.From, err = savepointURL(s.From); err != nil {
				return err
			}
			return c.call(func(cluster *client.Client) error { return c.send(cmd.Context(), cluster, s) })
		})
	cmd.Flags().BoolVar(&s.DryRun, "dry-run", false, "say what would happen to each vertex's state, and change nothing")
	cmd.Flags().StringSliceVar(&s.DropState, "drop-state", nil, "let the update discard the state of this `VERTEX`")
	cmd.Flags().StringVar(&s.From, "from", "", "start from the savepoint at this `URL`")
	return c.withClientFlags(cmd)
}

func (c *cli) send(ctx context.Context, cluster *client.Client, s client.Submission) error {
	r, err := cluster.Submit(ctx, s)
	if err != nil {
		return err
	}
	cost := ""
	if r.Move.ID != 0 {
		event, err := cluster.AwaitMove(ctx, r.Name, r.Move, c.stderr.progress)
		if err != nil {
			return err
		}
		cost = " (" + costOf(event) + ")"
	}
	outcome := "updated" + cost
	if r.Created {
		outcome = "submitted"
	}
	if r.Unchanged {
		outcome = "is unchanged"
	} else if s.DryRun {
		outcome = "would be " + outcome
	}
	return c.print(r, func(p *page) {
		p.line("%s %s", r.Name, outcome)
		if len(r.Fates) > 0 && !r.Unchanged && (s.DryRun || !r.Created || s.From != "") {
			p.row("VERTEX", "STATE", "")
			for _, fate := range r.Fates {
				p.row(fate.Vertex, fate.Action, fate.Why)
			}
		}
	})
}

// savepointURL turns a bare path into a file URL, since an agent has another working directory.
func savepointURL(text string) (string, error) {
	if text == "" || strings.Contains(text, "://") {
		return text, nil
	}
	path, err := filepath.Abs(text)
	return (&url.URL{Scheme: "file", Path: path}).String(), err
}

func (c *cli) savepoint() *cobra.Command {
	return c.remote("savepoint NAME URL", "Write a job's state to file:// or s3://, to start from elsewhere",
		func(ctx context.Context, cluster *client.Client, args []string) error {
			to, err := savepointURL(args[1])
			if err != nil {
				return err
			}
			ticket, err := cluster.Savepoint(ctx, args[0], to)
			if err != nil {
				return err
			}
			event, err := cluster.AwaitSavepoint(ctx, args[0], ticket, c.stderr.progress)
			if err != nil {
				return err
			}
			return c.result(event, "%s (%s)", event.Text, costOf(event))
		})
}

func (c *cli) wait() *cobra.Command {
	var timeout time.Duration
	cmd := c.remote("wait NAME", "Wait until a finite job has finished and its output is published",
		func(ctx context.Context, cluster *client.Client, args []string) error {
			if timeout > 0 {
				var cancel context.CancelFunc
				late := fmt.Errorf("%s has not finished in %s; see `thalweg status %[1]s`", args[0], timeout)
				ctx, cancel = context.WithTimeoutCause(ctx, timeout, late)
				defer cancel()
			}
			s, err := cluster.AwaitEnd(ctx, args[0], c.stderr.progress)
			if err != nil {
				return err
			}
			outcome := s.State
			if s.State == client.Finished {
				outcome = s.Summary() // which names any input that was not read
			}
			if err := c.result(s, "%s %s", s.Name, outcome); err != nil {
				return err
			}
			switch {
			case s.State != client.Finished:
				return fmt.Errorf("%s did not finish; it is %s\nTo go on from its last commit: `thalweg resume %[1]s`",
					s.Name, s.Summary())
			case s.Rejected > 0:
				return exit{exitRejects, fmt.Errorf("%s rejected; see `thalweg rejects %s`", count(s.Rejected, "tuple"), s.Name)}
			}
			return nil
		})
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "give up after this long (default: never)")
	return cmd
}

func (c *cli) pause() *cobra.Command {
	return c.steer(client.Paused, "Commit and publish what a job has read, and hold it there")
}

func (c *cli) resume() *cobra.Command {
	return c.steer(client.Running, "Run a paused, stopped or failed job again from its last epoch")
}

func (c *cli) stop() *cobra.Command { return c.steer(client.Stopped, "End a job, and keep its state") }

func (c *cli) steer(goal, short string) *cobra.Command {
	return c.remote(client.GoalActions[goal]+" NAME", short,
		func(ctx context.Context, cluster *client.Client, args []string) error {
			if err := cluster.SetGoal(ctx, args[0], goal); err != nil {
				return err
			}
			s, err := cluster.AwaitGoal(ctx, args[0], goal, c.stderr.progress)
			if err != nil {
				return err
			}
			if s.State != goal && s.Goal != goal && s.State != client.Finished {
				return fmt.Errorf("%s is not %s but %s", s.Name, goal, s.Summary())
			}
			return c.result(s, "%s is %s", s.Name, s.Summary())
		})
}

func (c *cli) delete() *cobra.Command {
	return c.remote("delete NAME", "Remove a job and its state",
		func(ctx context.Context, cluster *client.Client, args []string) error {
			if err := cluster.Delete(ctx, args[0]); err != nil {
				return err
			}
			return c.result(named(args[0]), "%s deleted", args[0])
		})
}

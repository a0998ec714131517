package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/thalweg-io/thalweg/internal/client"
)

func (c *cli) jobs() *cobra.Command {
	return c.remote("jobs", "List the jobs", func(ctx context.Context, cluster *client.Client, _ []string) error {
		jobs, err := cluster.Jobs(ctx)
		if err != nil {
			return err
		}
		return c.print(jobs, func(p *page) {
			p.row("NAME", "STATE", "EPOCH", "ATTEMPT", "REJECTED", "CAUSE")
			for _, j := range jobs {
				p.row(j.Name, j.State, j.Epoch, j.Attempt, j.Rejected, j.Cause)
			}
		})
	})
}

func (c *cli) status() *cobra.Command {
	return c.remote("status NAME", "Show a job's state, tasks and copies",
		func(ctx context.Context, cluster *client.Client, args []string) error {
			s, err := cluster.Status(ctx, args[0])
			if err != nil {
				return err
			}
			return c.print(s, func(p *page) { describeStatus(p, s) })
		})
}

func describeStatus(p *page, s client.Status) {
	p.row("name", s.Name)
	p.row("state", s.Summary())
	p.row("epoch", s.Epoch)
	p.row("attempt", s.Attempt)
	p.row("rejected", s.Rejected)
	if len(s.Copies.Nodes) > 0 {
		p.row("copies", fmt.Sprintf("%s on %s; %d short of copies",
			count(s.Copies.Shards, "shard"), strings.Join(s.Copies.Nodes, ", "), s.Copies.Short))
	}
	if m := s.Move; m != nil {
		p.row("move", fmt.Sprintf("%s: %d of %d shards copied", m.Reason, m.Copied, m.Moving))
	}
	p.line("")
	p.row("VERTEX", "IN", "OUT", "")
	for _, v := range s.Vertices {
		note := ""
		if v.Manual {
			note = "held until released"
		}
		p.row(v.Name, humanize.Comma(v.In), humanize.Comma(v.Out), note)
	}
	p.line("")
	p.row("TASK", "NODE", "SHARDS")
	for _, t := range s.Tasks {
		p.row(fmt.Sprintf("%s/%d", t.Vertex, t.Index), t.Node, t.Shards)
	}
}

func (c *cli) events() *cobra.Command {
	return c.remote("events [NAME]", "List the newest starts, recoveries, moves and savepoints",
		func(ctx context.Context, cluster *client.Client, args []string) error {
			events, err := cluster.Events(ctx, strings.Join(args, ""), 0)
			if err != nil {
				return err
			}
			return c.print(events, func(p *page) {
				p.row("TIME", "JOB", "KIND", "EVENT")
				for _, e := range events {
					if e.DurationMS > 0 {
						e.Text += " (" + costOf(e) + ")"
					}
					p.row(e.At.Format("2006-01-02T15:04:05.000Z07:00"), e.Job, e.Kind, e.Text)
				}
			})
		})
}

// costOf words what a move or a savepoint took.
func costOf(e client.Event) string {
	took := (time.Duration(e.DurationMS) * time.Millisecond).String()
	text := fmt.Sprintf("%s in %s", humanize.IBytes(uint64(e.Bytes)), took)
	if e.Kind == "moved" {
		text += fmt.Sprintf(", with a pause of %.1fms", e.PauseMS)
	}
	return text
}

func (c *cli) rejects() *cobra.Command {
	return c.remote("rejects NAME", "List a job's rejects that no vertex consumed",
		func(ctx context.Context, cluster *client.Client, args []string) error {
			rejects, err := cluster.Rejects(ctx, args[0])
			if err != nil {
				return err
			}
			return c.print(rejects, func(p *page) {
				p.row("ID", "VERTEX", "ORIGIN", "CAUSE", "RAW")
				for _, r := range rejects {
					p.row(r.ID, r.Vertex, r.Origin, r.Cause, r.Raw)
				}
			})
		})
}

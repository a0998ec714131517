package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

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
	return c.remote("status NAME", "Show a job's state, latency, tasks and copies",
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
		p.row("move", m.Summary())
	}
	if l := s.Latency; l.Samples > 0 {
		p.row("latency", fmt.Sprintf("p50 %v, p99 %v", briefMillis(l.P50), briefMillis(l.P99)))
	}
	if len(s.CriticalPath) > 0 {
		p.row("critical path", strings.Join(s.CriticalPath, " > "))
		p.row("reliability", fmt.Sprintf("%.9f", s.Reliability))
	}
	for _, shortfall := range s.Shortfalls {
		p.row("not met", shortfall)
	}
	p.line("")
	p.row("VERTEX", "IN", "OUT", "(since its last start, recovery or move)")
	for _, v := range s.Vertices {
		var notes []string
		if v.Manual {
			notes = append(notes, "held until released, or its node fails or is drained")
		}
		if v.Misses > 0 {
			notes = append(notes, humanize.Comma(v.Misses)+" without a partner")
		}
		for _, field := range v.Lacking {
			notes = append(notes, fmt.Sprintf("no tuple has had the field %q", field))
		}
		p.row(v.Name, humanize.Comma(v.In), humanize.Comma(v.Out), strings.Join(notes, "; "))
	}
	describeTasks(p, s.Tasks)
	describeEdges(p, s)
}

func describeTasks(p *page, tasks []client.Task) {
	p.line("")
	p.row("TASK", "NODE", "SHARDS", "IN/S", "OUT/S", "BUSY", "BLOCKED", "IDLE", "QUEUE WAIT", "STATE")
	for _, t := range tasks {
		figures := slices.Repeat([]any{"-"}, 7)
		if l := t.Load; l != nil {
			figures = []any{
				perSecond(l.In), perSecond(l.Out), percent(l.Busy), percent(l.Blocked), percent(l.Idle),
				briefMillis(l.QueueWaitMS), humanize.IBytes(uint64(l.StateBytes)),
			}
		}
		p.row(append([]any{fmt.Sprintf("%s/%d", t.Vertex, t.Index), t.Node, t.Shards}, figures...)...)
	}
}

func describeEdges(p *page, s client.Status) {
	if len(s.Edges) == 0 {
		return
	}
	p.line("")
	p.row("HOP", "TUPLES/S", "TRAFFIC", "LATENCY")
	for _, e := range s.Edges {
		p.row(e.From+" > "+e.To, perSecond(e.Tuples), byteRate(e.Bytes), briefMillis(e.HopMS))
	}
	for _, v := range s.Vertices {
		if v.OutputMS > 0 {
			p.row(v.Name+" > (visible)", "", "", briefMillis(v.OutputMS))
		}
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

func (c *cli) explain() *cobra.Command {
	return c.remote("explain NAME", "Say where a job's time goes, what limits it and what would help",
		func(ctx context.Context, cluster *client.Client, args []string) error {
			explanation, err := cluster.Explain(ctx, args[0])
			if err != nil {
				return err
			}
			return c.print(explanation, func(p *page) {
				for _, sentence := range explanation.Sentences {
					p.line("%s", sentence)
				}
			})
		})
}

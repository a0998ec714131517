package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/compile"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/simulate"
	"github.com/thalweg-io/thalweg/policy"
)

const allPolicies = "all"

func (c *cli) plan() *cobra.Command {
	var clusterFile, chosen string
	choices := append(slices.Clone(policy.Policies), allPolicies)
	cmd := c.command("plan JOB", "Say where a job would run, and why", func(cmd *cobra.Command, args []string) error {
		if chosen != "" && !slices.Contains(choices, chosen) {
			return usage("there is no policy %q; %s", chosen, job.Suggest(chosen, choices))
		}
		file, err := load(args[0], connector.Anywhere)
		if err != nil && clusterFile == "" {
			file, err = c.loadForCluster(cmd.Context(), args[0], connector.Anywhere)
		}
		if err != nil {
			return err
		}
		c.warn(args[0], file.warnings)
		policies := []string{cmp.Or(chosen, file.job.Policy)}
		if chosen == allPolicies {
			policies = policy.Policies
		}
		var reports []policy.Report
		if clusterFile == "" {
			reports, err = c.planLive(cmd.Context(), file.job, policies)
		} else {
			reports, err = planFromFile(clusterFile, file, policies)
		}
		if err != nil {
			return err
		}
		if chosen == allPolicies {
			return c.print(reports, func(p *page) { comparePlans(p, reports) })
		}
		return c.print(reports[0], func(p *page) { describePlan(p, reports[0]) })
	})
	cmd.Flags().StringVar(&clusterFile, "cluster", "", "plan for the cluster that this `FILE` describes, not the live one")
	cmd.Flags().StringVar(&chosen, "policy", "", "use `POLICY` in place of the job's: "+strings.Join(choices, ", "))
	return c.withClientFlags(cmd)
}

func (c *cli) planLive(ctx context.Context, j *job.Job, policies []string) (reports []policy.Report, err error) {
	if err := j.AbsolutePaths(); err != nil {
		return nil, err
	}
	err = c.call(func(cluster *client.Client) error {
		reports, err = cluster.Plan(ctx, client.Planning{Job: j.Encode(), Policies: policies})
		return err
	})
	if err != nil && os.Getenv("THALWEG_TOKEN") == "" {
		err = fmt.Errorf("%w\nTo plan without a cluster, describe one with --cluster FILE", err)
	}
	return reports, err
}

func planFromFile(path string, file checked, policies []string) (reports []policy.Report, err error) {
	described, err := simulate.LoadCluster(path)
	if err != nil {
		return nil, badInput(err)
	}
	request := described.Request(file.graph.Demands(), compile.Goals(file.job), file.job.Survive)
	request.Turn = policy.TurnOf(file.job.Name)
	for _, request.Goals.Policy = range policies {
		plan, err := policy.Schedule(request)
		if err != nil {
			return nil, err
		}
		reports = append(reports, plan.Report(request.Demands, request.Goals, engine.RejectsVertex))
	}
	return reports, nil
}

// badInput words the problems of a cluster file or a scenario as those of a job file are.
func badInput(err error) error {
	if file, ok := errors.AsType[simulate.FileError](err); ok {
		err = invalidFile{file.Path, file.Problems}
	}
	return exit{exitUsage, err}
}

func deadlineOf(r policy.Report) string {
	switch {
	case r.Deadline == 0:
		return "none"
	case r.MeetsDeadline:
		return fmt.Sprintf("%v, met", briefMillis(r.Deadline))
	}
	return fmt.Sprintf("%v, not met", briefMillis(r.Deadline))
}

const nominalNote = "A source has no known rate, so latency and traffic are for a nominal one. Give it hints: {rate: N}."

func comparePlans(p *page, reports []policy.Report) {
	p.row("POLICY", "P99", "PATH", "DEADLINE", "CROSS-DOMAIN", "RELIABILITY", "r(G)", "NODES", "TASKS", "SHORT OF")
	for _, r := range reports {
		var short []string
		for _, s := range r.Shortfalls {
			if !slices.Contains(short, string(s.Rule)) {
				short = append(short, string(s.Rule))
			}
		}
		p.row(r.Policy, briefMillis(r.Latency), briefMillis(r.PathLatency), deadlineOf(r), byteRate(r.CrossDomainBytes),
			fmt.Sprintf("%.9f", r.Reliability), fmt.Sprintf("%.9f", r.GraphReliability), r.Nodes, len(r.Tasks), strings.Join(short, ", "))
	}
	if reports[0].NominalRate {
		p.line("")
		p.line(nominalNote)
	}
}

func describePlan(p *page, r policy.Report) {
	p.row("VERTEX", "NODES", "STANDBYS")
	for i, task := range r.Tasks {
		if i == 0 || r.Tasks[i-1].Vertex != task.Vertex {
			p.row(task.Vertex, nodesOfVertex(r.Tasks, task.Vertex), nodesOfVertex(r.Standbys, task.Vertex))
		}
	}
	latency := briefMillis(r.Latency).String()
	if r.Latency > r.PathLatency {
		latency += fmt.Sprintf(" (%v before the commit)", briefMillis(r.PathLatency))
	}
	p.line("")
	p.row("policy", r.Policy)
	p.row("critical path", strings.Join(r.CriticalPath, " > "))
	p.row("latency, p99", latency)
	p.row("deadline", deadlineOf(r))
	p.row("reliability", fmt.Sprintf("%.9f, and r(G) %.9f", r.Reliability, r.GraphReliability))
	p.row("cross-domain", byteRate(r.CrossDomainBytes))
	if r.NominalRate {
		p.line(nominalNote)
	}
	for _, section := range []job.Entry[[]policy.Reason]{{Key: "Why", Value: r.Reasons}, {Key: "Not met", Value: r.Shortfalls}} {
		for i, reason := range section.Value {
			if i == 0 {
				p.line("")
				p.line("%s:", section.Key)
			}
			p.row("  "+cmp.Or(reason.Vertex, "(job)"), reason.Text)
		}
	}
	for i, refusal := range r.Refusals {
		if i == 0 {
			p.line("")
			p.line("Nodes ruled out:")
		}
		p.row("  "+refusal.Vertex, fmt.Sprintf("%s by %s", count(refusal.Nodes, "node"), refusal.Rule))
	}
}

// nodesOfVertex lists a vertex's nodes, each once and with its number of tasks.
func nodesOfVertex(tasks []policy.Task, vertex string) string {
	var nodes []string
	counts := map[string]int{}
	for _, task := range tasks {
		if task.Vertex == vertex {
			if counts[task.Node]++; counts[task.Node] == 1 {
				nodes = append(nodes, task.Node)
			}
		}
	}
	for i, node := range nodes {
		if counts[node] > 1 {
			nodes[i] = fmt.Sprintf("%s (%d)", node, counts[node])
		}
	}
	return strings.Join(nodes, ", ")
}

package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/thalweg-io/thalweg/internal/simulate"
)

func (c *cli) simulate() *cobra.Command {
	var plots string
	cmd := c.command("simulate SCENARIO", "Compare the policies on a simulated cluster", func(cmd *cobra.Command, args []string) error {
		scenario, err := simulate.Load(args[0])
		if err != nil {
			return badInput(err)
		}
		result, err := scenario.Run(cmd.Context(), func(policy string, run int) {
			c.stderr.progress(fmt.Sprintf("%s, run %d", policy, run+1))
		})
		if err != nil {
			return err
		}
		if err := c.print(result, func(p *page) { describeSimulation(p, result) }); err != nil || plots == "" {
			return err
		}
		paths, err := result.Plot(plots)
		if err == nil {
			c.stderr.say("drew %s", strings.Join(paths, ", "))
		}
		return err
	})
	cmd.Flags().StringVar(&plots, "plots", "plots", "draw the SVG plots in this `DIR`, or none if it is empty")
	return c.withJSON(cmd)
}

func describeSimulation(p *page, r *simulate.Result) {
	p.line("%s: the mean of %s over %s, from seed %d", r.Name, count(len(r.Jobs), "job"), count(r.Runs, "run"), r.Seed)
	p.row("POLICY", "P50", "P99", "PREDICTED", "CROSS-DOMAIN", "NODES", "INTERRUPTIONS", "CHANGES", "LATE", "DOWN")
	header := []any{"JOB"}
	for _, o := range r.Outcomes {
		p.row(r.Label(o), briefMillis(o.P50), briefMillis(o.P99), briefMillis(o.Predicted), byteRate(o.CrossDomainBytes),
			fmt.Sprintf("%.1f", o.Nodes), fmt.Sprintf("%.2f", o.Interruptions), fmt.Sprintf("%.1f", o.Changes),
			briefMillis(o.LateSeconds*1000), briefMillis(o.DownSeconds*1000))
		header = append(header, r.Label(o))
	}
	if len(r.Jobs) == 1 || r.Outcomes[0].FailureRates != r.Outcomes[len(r.Outcomes)-1].FailureRates {
		return
	}
	p.line("")
	p.line("P99 and cross-domain traffic, by job")
	p.row(header...)
	for i, name := range r.Jobs {
		cells := []any{name}
		for _, o := range r.Outcomes {
			cells = append(cells, fmt.Sprintf("%v, %s", briefMillis(o.ByJob[i].P99), byteRate(o.ByJob[i].CrossDomainBytes)))
		}
		p.row(cells...)
	}
}

package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/thalweg-io/thalweg/internal/client"
)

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

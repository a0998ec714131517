package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/thalweg-io/thalweg/internal/client"
)

var errEnough = errors.New("the limit is reached")

func (c *cli) tap() *cobra.Command {
	var rate, limit int
	cmd := c.remote("tap NAME VERTEX", "Show a sample of a vertex's tuples as they flow",
		func(ctx context.Context, cluster *client.Client, args []string) error {
			if limit < 0 {
				return usage("--limit cannot be negative")
			}
			ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
			defer stop()
			err := cluster.Tap(ctx, args[0], args[1], rate, func(t client.Tapped) error {
				if err := c.printTapped(t); err != nil {
					return err
				}
				if limit--; limit == 0 {
					return errEnough
				}
				return nil
			})
			if end, ended := errors.AsType[*client.TapEnd](err); ended {
				c.stderr.say("The tap has ended: %s", end.Cause)
			} else if !errors.Is(err, errEnough) && ctx.Err() == nil {
				return err
			}
			return nil
		})
	cmd.Long = cmd.Short + ", one JSON object a line.\n\nIt shows a sink's input, and any other vertex's output, " +
		"with the fields that the job uses from there on.\n--json adds the node, the task and the time."
	cmd.Flags().IntVar(&rate, "rate", 10, "show at most `N` tuples a second, up to 1000")
	cmd.Flags().IntVarP(&limit, "limit", "n", 0, "exit after `N` tuples (default: at Ctrl-C, or when the job comes to rest)")
	return cmd
}

func (c *cli) printTapped(t client.Tapped) (err error) {
	line := []byte(t.Tuple)
	if c.json {
		if line, err = json.Marshal(t); err != nil {
			return err
		}
	} else if t.OmittedBytes > 0 {
		c.stderr.say("(a tuple of %d bytes, which is too large to show)", t.OmittedBytes)
		return nil
	}
	_, err = fmt.Fprintln(c.stdout, escapeInJSON(string(line)))
	return err
}

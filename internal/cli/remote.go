package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/thalweg-io/thalweg/internal/client"
)

const defaultAPI = "127.0.0.1:7420"

// remote makes a command that calls a cluster.
func (c *cli) remote(use, short string, do func(context.Context, *client.Client, []string) error) *cobra.Command {
	return c.withClientFlags(c.command(use, short, func(cmd *cobra.Command, args []string) error {
		return c.call(func(cluster *client.Client) error { return do(cmd.Context(), cluster, args) })
	}))
}

func (c *cli) withClientFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&c.addr, "addr", "",
		"the `URL` of any agent's API, or several with commas (default $THALWEG_ADDR, or http://"+defaultAPI+")")
	return c.withJSON(cmd)
}

// call runs do with a client of the cluster that the environment names.
func (c *cli) call(do func(*client.Client) error) error {
	token := strings.TrimSpace(os.Getenv("THALWEG_TOKEN"))
	if token == "" {
		return errors.New("THALWEG_TOKEN is not set; `thalweg token` makes a token, and `thalweg dev` starts a cluster")
	}
	cluster, err := client.New(cmp.Or(c.addr, os.Getenv("THALWEG_ADDR"), "http://"+defaultAPI), token)
	if err != nil {
		return exit{exitUsage, err}
	}
	cluster.Stale = func() { c.stderr.say("No leader answers; this is what one agent last knew.") }
	switch err := do(cluster); {
	case errors.Is(err, client.ErrUnreachable):
		return fmt.Errorf("%w\nCheck that it runs, or set THALWEG_ADDR to another agent's API", err)
	case client.HasStatus(err, http.StatusUnprocessableEntity), client.HasStatus(err, http.StatusRequestEntityTooLarge):
		return exit{exitUsage, err}
	default:
		return err
	}
}

// named is the JSON result of a command that has no more to say.
func named(name string) any { return map[string]string{"name": name} }

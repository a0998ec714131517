package cli

import (
	"context"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/transport"
)

func (c *cli) keys() *cobra.Command {
	cmd := c.command("keys", "Rotate the cluster key while the cluster runs", func(*cobra.Command, []string) error {
		return usage("say what to do: `thalweg keys add`, use, remove or list")
	})
	cmd.Long = cmd.Short + ".\n\nAdd the new key, use it, make tokens from it, and remove the old one.\n" +
		"KEY is a key's file, - for stdin or, but for add, the id that list shows."
	var force bool
	remove := c.keyCommand("remove KEY", "Refuse a key from now on, with its tokens and connections",
		func(ctx context.Context, cluster *client.Client, arg string) (keys client.Keys, err error) {
			id, err := c.keyID(arg)
			if err == nil {
				keys, err = cluster.RemoveKey(ctx, id, force)
			}
			if err == nil {
				c.stderr.say("Tokens made from %s no longer work. Put the key in use in each agent's --key-file.", id)
			}
			return keys, err
		})
	remove.Flags().BoolVar(&force, "force", false, "do it even if some agents cannot be told, which may lock them out")
	cmd.AddCommand(remove,
		c.keyCommand("list", "List the keys that the agents accept",
			func(ctx context.Context, cluster *client.Client, _ string) (client.Keys, error) {
				return cluster.Keys(ctx)
			}),
		c.keyCommand("add KEY", "Have every agent accept another key, and its tokens",
			func(ctx context.Context, cluster *client.Client, arg string) (client.Keys, error) {
				key, err := c.keyFrom(arg)
				if err != nil {
					return client.Keys{}, err
				}
				return cluster.AddKey(ctx, key.String())
			}),
		c.keyCommand("use KEY", "Have every agent prefer a key that was added",
			func(ctx context.Context, cluster *client.Client, arg string) (client.Keys, error) {
				id, err := c.keyID(arg)
				if err != nil {
					return client.Keys{}, err
				}
				return cluster.UseKey(ctx, id)
			}))
	return cmd
}

func (c *cli) keyCommand(use, short string, do func(context.Context, *client.Client, string) (client.Keys, error)) *cobra.Command {
	return c.remote(use, short, func(ctx context.Context, cluster *client.Client, args []string) error {
		keys, err := do(ctx, cluster, strings.Join(args, ""))
		if err != nil {
			return err
		}
		for _, missed := range keys.Missed {
			c.stderr.say("%s has not confirmed these keys (%s). It catches up by itself if it has one of them; "+
				"if not, start it with the key in use as --key-file.", missed.Node, missed.Why)
		}
		return c.print(keys, func(p *page) {
			p.row("KEY", "STATE", "NODES")
			for _, key := range keys.Keys {
				state := "accepted"
				if key.InUse {
					state = "in use"
				}
				p.row(key.ID, state, strings.Join(keys.Nodes, ","))
			}
		})
	})
}

// keyFrom reads the key that an argument names. A key itself is taken too, so that no error repeats it as a path.
func (c *cli) keyFrom(arg string) (transport.Key, error) {
	switch {
	case arg == "-":
		text, err := io.ReadAll(io.LimitReader(c.stdin, 4096))
		if err != nil {
			return transport.Key{}, err
		}
		return transport.ParseKey(string(text))
	case strings.HasPrefix(arg, transport.KeyPrefix):
		return transport.ParseKey(arg)
	}
	return transport.ReadKeyFile(arg)
}

func (c *cli) keyID(arg string) (string, error) {
	if id, ok := transport.ParseKeyID(arg); ok {
		return id, nil
	}
	key, err := c.keyFrom(arg)
	return key.ID(), err
}

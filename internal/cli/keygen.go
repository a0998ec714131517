package cli

import (
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/thalweg-io/thalweg/internal/transport"
)

const keyFileHelp = "the `FILE` with the cluster key, from thalweg keygen"

func (c *cli) keygen() *cobra.Command {
	return c.command("keygen", "Print a new cluster key", func(*cobra.Command, []string) error {
		return c.result(nil, "%s", transport.GenerateKey())
	})
}

func (c *cli) token() *cobra.Command {
	var keyFile, roleName string
	var ttl time.Duration
	cmd := c.command("token", "Print an API token", func(*cobra.Command, []string) error {
		if roleName == "" {
			return usage("--role is missing; give admin, or read for a token that only looks")
		}
		role, err := transport.ParseRole(roleName)
		if err != nil {
			return usage("--role: %w", err)
		}
		if ttl < 0 {
			return usage("--ttl %s is in the past", ttl)
		}
		key, err := readKey(keyFile)
		if err != nil {
			return err
		}
		return c.result(nil, "%s", key.Token(role, ttl))
	})
	cmd.Flags().StringVar(&keyFile, "key-file", os.Getenv(envName("key-file")), keyFileHelp)
	cmd.Flags().StringVar(&roleName, "role", "", "the token's `ROLE`: admin or read")
	cmd.Flags().DurationVar(&ttl, "ttl", 0, "how long it is valid, such as 24h (default: for good)")
	return cmd
}

func readKey(path string) (transport.Key, error) {
	if path == "" {
		return transport.Key{}, usage("--key-file is missing; make one with `thalweg keygen > FILE`, for all agents to share")
	}
	return transport.ReadKeyFile(path)
}

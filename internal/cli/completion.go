package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/policy"
)

// A shell waits this long for a cluster's names.
const completionPatience = time.Second

// addCompletions has shells complete each argument and flag by the word that stands for it in the help.
func (c *cli) addCompletions(root *cobra.Command) {
	for _, command := range root.Commands() {
		words := strings.Fields(command.Use)[1:]
		command.ValidArgsFunction = func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) >= len(words) {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			word, _, _ := strings.Cut(strings.Trim(words[len(args)], "[]"), "[")
			return c.complete(cmd.Context(), word, args)
		}
		for flag, word := range map[string]string{"to": "NODE", "policy": "POLICY"} {
			// It fails for a command without that flag.
			_ = command.RegisterFlagCompletionFunc(flag,
				func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
					return c.complete(cmd.Context(), word, args)
				})
		}
	}
}

func (c *cli) complete(ctx context.Context, word string, earlier []string) (names []string, _ cobra.ShellCompDirective) {
	switch word {
	case "JOB", "SCENARIO":
		return []string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt
	case "URL":
		return nil, cobra.ShellCompDirectiveDefault
	case "POLICY":
		return append([]string{"all"}, policy.Policies...), cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(ctx, completionPatience)
	defer cancel()
	// Without a cluster there is just nothing to offer.
	_ = c.call(func(cluster *client.Client) (err error) {
		names, err = clusterNames(ctx, cluster, word, earlier)
		return err
	})
	slices.Sort(names)
	return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
}

func clusterNames(ctx context.Context, cluster *client.Client, word string, earlier []string) ([]string, error) {
	switch word {
	case "NAME":
		jobs, err := cluster.Jobs(ctx)
		return namesOf(jobs, func(j client.Job) string { return j.Name }), err
	case "NODE":
		nodes, err := cluster.Nodes(ctx)
		return namesOf(nodes, func(n client.Node) string { return n.Name }), err
	case "VERTEX":
		status, err := cluster.Status(ctx, earlier[0])
		return namesOf(status.Tasks, func(t client.Task) string { return t.Vertex }), err
	}
	return nil, nil
}

func namesOf[T any](things []T, name func(T) string) (names []string) {
	for _, thing := range things {
		names = append(names, name(thing))
	}
	return names
}

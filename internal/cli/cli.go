// Package cli is the command line: flags in, text out. Results go to stdout and all else to stderr.
// Text that came from a job or its input never reaches a terminal with control characters in it.
package cli

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// The exit statuses.
const (
	exitFailed  = 1
	exitUsage   = 2
	exitRejects = 3
)

// exit is an error with its own exit status.
type exit struct {
	status int
	error
}

func (e exit) Unwrap() error { return e.error }

func usage(format string, args ...any) error { return exit{exitUsage, fmt.Errorf(format, args...)} }

// cli is one run of the command line.
type cli struct {
	stdin  io.Reader
	stdout io.Writer
	stderr *console

	json bool
	addr string
	// began is set once a command's flags and arguments have been accepted.
	began bool
}

// Main runs a command, and returns its exit status.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	c := &cli{stdin: stdin, stdout: stdout, stderr: newConsole(stderr)}
	root := c.root()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	root.SetOut(stdout)
	root.SetErr(stderr)
	command, err := root.ExecuteC()
	c.stderr.progress("")
	if err == nil {
		return 0
	}
	c.stderr.say("thalweg: %s", strings.TrimSpace(err.Error()))
	if !c.began {
		c.stderr.say("See `%s --help`.", command.CommandPath())
		return exitUsage
	}
	if e, ok := errors.AsType[exit](err); ok {
		return e.status
	}
	return exitFailed
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use:     "thalweg",
		Short:   "Thalweg runs stream jobs, in one process or across a cluster.",
		Version: version(), SilenceErrors: true, SilenceUsage: true,
	}
	root.SetVersionTemplate("thalweg {{.Version}}\n")
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("On this host", c.demo(), c.run(), c.validate(), c.test(), c.schema(), c.graph(), c.plan(), c.simulate(), c.dev())
	group("Setting up a cluster", c.keygen(), c.token(), c.keys(), c.agent(), c.recover())
	group("Jobs", c.submit(), c.jobs(), c.top(), c.status(), c.wait(), c.pause(), c.resume(), c.stop(), c.delete(),
		c.savepoint(), c.rejects(), c.tap(), c.events(), c.explain())
	group("Moving work", c.migrate(), c.scale(), c.rebalance(), c.release())
	group("Nodes", c.nodes(), c.drain(), c.undrain(), c.forget())
	root.AddCommand(c.version())
	addExamples(root)
	c.addCompletions(root)
	return root
}

// command makes a command whose arguments are the words of use after the first; those in brackets are optional.
func (c *cli) command(use, short string, do func(cmd *cobra.Command, args []string) error) *cobra.Command {
	wanted := strings.Fields(use)[1:]
	required := len(wanted) - strings.Count(use, " [")
	return &cobra.Command{
		Use: use, Short: short,
		Args: func(cmd *cobra.Command, args []string) error {
			form := cmd.Parent().CommandPath() + " " + use
			if len(args) < required {
				return fmt.Errorf("%s is missing; the form is `%s`", wanted[len(args)], form)
			}
			if len(args) > len(wanted) {
				return fmt.Errorf("%q is one argument too many; the form is `%s`", args[len(wanted)], form)
			}
			for i, arg := range args {
				if arg == "" {
					return fmt.Errorf("%s is empty", wanted[i])
				}
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			c.began = true
			return do(cmd, args)
		},
	}
}

func (c *cli) withJSON(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&c.json, "json", false, "print the result as JSON")
	return cmd
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return strings.Trim(info.Main.Version, "()")
	}
	return "devel"
}

func (c *cli) version() *cobra.Command {
	return c.withJSON(c.command("version", "Print the version", func(*cobra.Command, []string) error {
		platform := runtime.GOOS + "/" + runtime.GOARCH
		return c.result(map[string]string{"version": version(), "go": runtime.Version(), "platform": platform},
			"thalweg %s (%s, %s)", version(), runtime.Version(), platform)
	}))
}

package cli

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/thalweg-io/thalweg/agent"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/simulate"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// agentFlags is an agent's configuration as it is typed.
type agentFlags struct {
	agent.Config
	keyFile, rtt, bandwidth, logLevel, logFormat string
	labels, allowPaths                           []string
	drainTimeout                                 time.Duration
	exitWithStdin                                bool
}

func shapeFlags(flags *pflag.FlagSet, rtt, bandwidth *string) {
	flags.StringVar(rtt, "rtt", "", "add this round trip between domains: a `DURATION`, or a CSV file of src,dst,avg_ms")
	flags.StringVar(bandwidth, "bandwidth", "", "limit traffic between domains to this `RATE`, such as 100Mbit")
}

func secretsFlag(flags *pflag.FlagSet, secrets *connector.Secrets) {
	flags.StringVar((*string)(secrets), "secrets-dir", "", "the `DIR` with a file for each {secret: NAME} of a job")
}

func (f *agentFlags) declare(flags *pflag.FlagSet) {
	flags.String("config", "", "a YAML `FILE` with any of these flags as keys")
	flags.StringVar(&f.Name, "name", "", "the node's `NAME` (default: the one that it had before, or the host's name)")
	flags.StringVar(&f.DataDir, "data-dir", "", "the `DIR` for the Raft log and copies of state")
	flags.StringVar(&f.keyFile, "key-file", "", keyFileHelp)
	flags.StringVar(&f.Bind, "bind", "0.0.0.0:7421", "the `HOST:PORT` for other agents, TCP and UDP")
	flags.StringVar(&f.Advertise, "advertise", "", "the `HOST:PORT` at which other agents reach this one, if not --bind")
	flags.StringVar(&f.API, "api", defaultAPI, "the `HOST:PORT` of the HTTP API, which is TLS only off loopback")
	flags.StringVar(&f.TLSCert, "tls-cert", "", "the API's certificate `FILE` (default: one derived from the cluster key)")
	flags.StringVar(&f.TLSKey, "tls-key", "", "the `FILE` with that certificate's key")
	flags.StringSliceVar(&f.Join, "join", nil, "the `HOST:PORT` of another agent; repeat for more")
	flags.IntVar(&f.Expect, "expect", 0, "form a new cluster once `N` agents have met (default: 1, or with --join never)")
	flags.BoolVar(&f.NoVote, "no-vote", false, "never be a voter")
	flags.StringVar(&f.Domain, "domain", "default", "the `NAME` of this node's region, zone or site")
	flags.StringSliceVar(&f.labels, "label", nil, "a `KEY=VALUE` that describes this node; repeat for more")
	flags.StringSliceVar(&f.allowPaths, "allow-path", nil, "a `DIR` in which jobs may read and write; repeat for more")
	flags.BoolVar(&f.AllowExec, "allow-exec", false, "let jobs start programs, with all the rights of this agent's user")
	secretsFlag(flags, &f.Secrets)
	flags.IntVar(&f.Cores, "cores", 0, "let `N` tasks compute at once (default: the host's or cgroup's cores)")
	flags.Var((*byteSize)(&f.MemoryLimit), "memory", "the limit for state (default: 70% of the host's or cgroup's memory)")
	f.UncommittedLimit = agent.DefaultUncommittedLimit
	flags.Var((*byteSize)(&f.UncommittedLimit), "uncommitted-limit", "slow the sources when this much awaits a commit")
	flags.DurationVar(&f.EpochInterval, "epoch-interval", protocol.EpochInterval, "the time between commits, while this agent leads")
	flags.DurationVar(&f.drainTimeout, "drain-timeout", time.Minute, "how long to spend handing work over after SIGTERM")
	shapeFlags(flags, &f.rtt, &f.bandwidth)
	flags.StringVar(&f.logLevel, "log-level", "info", "the least `LEVEL` logged: debug, info, warn or error")
	flags.StringVar(&f.logFormat, "log-format", "text", "the `FORMAT` of the log: text or json")
	// This is how the agents of `dev` notice its death, on any system.
	flags.BoolVar(&f.exitWithStdin, "exit-with-stdin", false, "exit when stdin ends")
	flags.Lookup("exit-with-stdin").Hidden = true
}

// resolve completes Config from the flags, the environment and the files that they name.
func (f *agentFlags) resolve(flags *pflag.FlagSet, log io.Writer) (err error) {
	if err := fillFlags(flags); err != nil {
		return exit{exitUsage, err}
	}
	if !flags.Changed("expect") && len(f.Join) == 0 {
		f.Expect = 1
	}
	var level slog.Level
	switch {
	case f.DataDir == "":
		return usage("--data-dir is missing; name a folder for this agent alone")
	case f.Cores < 0 || f.Cores > 4096:
		return usage("--cores is from 1 to 4096, not %d", f.Cores)
	case f.Expect < 0 || f.drainTimeout < 0:
		return usage("--expect and --drain-timeout cannot be negative")
	case f.EpochInterval <= 0:
		return usage("--epoch-interval must be above zero, such as 1s")
	case level.UnmarshalText([]byte(f.logLevel)) != nil:
		return usage("--log-level is debug, info, warn or error, not %q", f.logLevel)
	case f.logFormat != "text" && f.logFormat != "json":
		return usage("--log-format is text or json, not %q", f.logFormat)
	}
	options := &slog.HandlerOptions{Level: level}
	if f.Logger = slog.New(slog.NewTextHandler(log, options)); f.logFormat == "json" {
		f.Logger = slog.New(slog.NewJSONHandler(log, options))
	}
	f.Version, f.Labels = version(), map[string]string{}
	for _, label := range f.labels {
		key, value, found := strings.Cut(label, "=")
		if !found || key == "" {
			return usage("--label %s: write it as KEY=VALUE", label)
		}
		f.Labels[key] = value
	}
	if f.Shape, err = simulate.ParseShape(f.rtt, f.bandwidth); err != nil {
		return exit{exitUsage, err}
	}
	if f.Files, err = connector.Allow(f.allowPaths...); err != nil {
		return exit{exitUsage, err}
	}
	if err := f.Secrets.Check(); err != nil {
		return exit{exitUsage, err}
	}
	f.Key, err = readKey(f.keyFile)
	return err
}

// startedAgent is what `agent --json` prints once it listens.
type startedAgent struct {
	Name   string `json:"name"`
	Domain string `json:"domain"`
	PID    int    `json:"pid"`
	Addr   string `json:"addr"`
	API    string `json:"api"`
}

func (c *cli) agent() *cobra.Command {
	var f agentFlags
	cmd := c.command("agent", "Run one node of a cluster", func(cmd *cobra.Command, _ []string) error {
		if err := f.resolve(cmd.Flags(), c.stderr.out); err != nil {
			return err
		}
		slog.SetDefault(f.Logger)
		// A log reader that has gone away is no reason to fail.
		signal.Ignore(syscall.SIGPIPE)
		signals := make(chan os.Signal, 2)
		signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
		defer signal.Stop(signals)
		if f.exitWithStdin {
			go func() {
				_, _ = io.Copy(io.Discard, c.stdin)
				signals <- os.Interrupt
			}()
		}

		// All that an agent stores is safe against a crash, so exiting at once needs no clean-up.
		terminate, done := make(chan struct{}), make(chan error, 1)
		go func() { done <- c.serve(f, terminate) }()
		for terminating := false; ; terminating = true {
			select {
			case err := <-done:
				return err
			case received := <-signals:
				if terminating || received == os.Interrupt {
					return nil
				}
				close(terminate)
			}
		}
	})
	cmd.Long = cmd.Short + ".\n\nEach flag may also come from the environment (--data-dir from THALWEG_DATA_DIR, and so on),\n" +
		"or else from --config. SIGTERM hands the node's work to the others first; SIGINT exits at once."
	f.declare(cmd.Flags())
	cmd.Flags().BoolVar(&c.json, "json", false, "print the node's name and addresses as JSON once it listens")
	return cmd
}

// closePatience bounds the wait for tasks to stop, as one may be stuck in a write.
const closePatience = 5 * time.Second

func (c *cli) serve(f agentFlags, terminate <-chan struct{}) error {
	node, err := agent.Start(f.Config)
	if err != nil {
		return err
	}
	self := node.Self()
	err = c.print(startedAgent{self.Name, self.Domain, os.Getpid(), self.Addr, self.API}, func(*page) {})
	if err == nil {
		select {
		case err = <-node.Refused():
		case <-terminate:
			ctx, cancel := context.WithTimeout(context.Background(), f.drainTimeout)
			defer cancel()
			node.Leave(ctx)
		}
	}
	closed := make(chan struct{})
	go func() {
		node.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(closePatience):
		f.Logger.Warn("exiting although a task has not stopped")
	}
	return err
}

func (c *cli) recover() *cobra.Command {
	var dir string
	cmd := c.command("recover", "Make one stopped agent the only voter, when the quorum is gone for good",
		func(*cobra.Command, []string) error {
			if dir == "" {
				return usage("--data-dir is missing; name the folder of a stopped agent")
			}
			name, err := agent.Recover(dir)
			if err != nil {
				return err
			}
			return c.result(named(name), "%s is now the only voter; start it again, and then the other agents", name)
		})
	cmd.Flags().StringVar(&dir, "data-dir", os.Getenv(envName("data-dir")), "the agent's `DIR`")
	return c.withJSON(cmd)
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/thalweg-io/thalweg/agent"
	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/job"
)

var (
	errReaderGone = errors.New("stdout was closed")
	errAborted    = errors.New("interrupted twice, so the output may be incomplete")
)

func (c *cli) run() *cobra.Command {
	var dataDir string
	var secrets connector.Secrets
	cmd := c.command("run JOB", "Run a job in this process", func(cmd *cobra.Command, args []string) error {
		file, err := load(args[0], connector.OneProcess)
		if err != nil {
			return err
		}
		if err := secrets.Check(); err != nil {
			return exit{exitUsage, err}
		}
		if dataDir == "" {
			// What is said of the other vertices is mostly what a crash costs, and this run would keep nothing anyway.
			file.warnings = slices.DeleteFunc(file.warnings, func(p job.Problem) bool { return !strings.HasPrefix(p.Path, "sinks.") })
		}
		c.warn(args[0], file.warnings)
		ctx, abort := context.WithCancelCause(cmd.Context())
		defer abort(nil)
		signal.Ignore(syscall.SIGPIPE) // so that the write fails instead, and temporary files are removed
		options := agent.RunOptions{
			Job: file.job, DataDir: dataDir, Secrets: secrets,
			Stdin: c.stdin, Interrupt: c.interrupts(ctx, abort), Reject: c.showReject,
			Stdout: runOutput{c.stdout, c.stderr, c.stderr.terminal && isTerminal(c.stdout), abort},
		}
		options.Warn = func(doubt string) { c.stderr.say("warning: %s", doubt) }
		// A cause may differ at each try, if only by a port, so an outage is told again only now and then.
		var told time.Time
		options.Waiting = func(cause string) {
			if cause != "" && time.Since(told) > time.Minute {
				told = time.Now()
				c.stderr.say("waiting: %s", cause)
			}
		}
		if c.stderr.terminal {
			options.Progress = func(flows map[string]cluster.Flow) { c.stderr.progress(describeFlows(file.job, flows)) }
		}
		result, err := agent.RunJob(ctx, options)
		return verdict(result, cmp.Or(context.Cause(ctx), err), dataDir)
	})
	cmd.Flags().StringVar(&dataDir, "data-dir", "", "keep the job's state in this `DIR`, and resume from it")
	secretsFlag(cmd.Flags(), &secrets)
	return cmd
}

// interrupts returns a channel that the first signal closes. The second aborts.
func (c *cli) interrupts(ctx context.Context, abort func(error)) <-chan struct{} {
	signals, interrupt := make(chan os.Signal, 2), make(chan struct{})
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		// From then on a signal kills the process, in case a task cannot be stopped.
		defer signal.Stop(signals)
		for _, react := range []func(){func() { close(interrupt) }, func() { abort(errAborted) }} {
			select {
			case <-signals:
				react()
			case <-ctx.Done():
				return
			}
		}
	}()
	return interrupt
}

func verdict(result agent.RunResult, err error, dataDir string) error {
	switch {
	case errors.Is(err, errReaderGone):
		return nil
	case err != nil:
		return err
	case result.Interrupted && result.Finite && dataDir != "":
		return fmt.Errorf("interrupted; run it again with --data-dir %s to resume", dataDir)
	case result.Interrupted && result.Finite:
		return errors.New("interrupted; the results cover only the input that was read so far")
	case result.Rejected > 0:
		return exit{exitRejects, fmt.Errorf("%s rejected; to keep rejects, give a sink the input VERTEX.rejects",
			count(result.Rejected, "tuple"))}
	}
	return nil
}

func (c *cli) showReject(r engine.Reject) {
	where := r.Vertex
	if r.Origin != "" {
		where += " at " + r.Origin
	}
	c.stderr.say("%s", escape(fmt.Sprintf("rejected by %s: %s: %.2000s", where, r.Cause, r.Raw)))
}

func describeFlows(j *job.Job, flows map[string]cluster.Flow) string {
	var parts []string
	for _, v := range j.Vertices {
		tuples := flows[v.Name].Out
		if v.Role == job.Sink {
			tuples = flows[v.Name].In
		}
		parts = append(parts, v.Name+" "+humanize.Comma(tuples))
	}
	return strings.Join(parts, "  ")
}

// runOutput is the stdout of a job.
type runOutput struct {
	out     io.Writer
	console *console
	// shared is set if the line of progress is on the same screen.
	shared bool
	abort  func(error)
}

func (o runOutput) Write(p []byte) (n int, err error) {
	if o.shared {
		o.console.aside(func() { n, err = o.out.Write(p) })
	} else {
		n, err = o.out.Write(p)
	}
	if errors.Is(err, syscall.EPIPE) {
		o.abort(errReaderGone)
	}
	return n, err
}

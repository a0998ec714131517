package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/simulate"
	"github.com/thalweg-io/thalweg/internal/transport"
)

const (
	maxDevNodes = 64
	// formPatience is how long a local cluster may take to elect a leader.
	formPatience = time.Minute
)

// devCluster is a cluster of child processes on loopback.
type devCluster struct {
	size                         int
	domains, rtt, bandwidth, dir string
	secrets                      connector.Secrets
	console                      *console
	children                     sync.WaitGroup
	// quiet says that agents are killed on purpose.
	quiet bool
}

// devReport is what `dev --json` prints.
type devReport struct {
	Addr    string         `json:"addr"`
	Token   string         `json:"token"`
	DataDir string         `json:"data_dir"`
	Nodes   []startedAgent `json:"nodes"`
}

func (c *cli) dev() *cobra.Command {
	d := &devCluster{console: c.stderr}
	cmd := c.command("dev", "Run a cluster of real processes on this host", func(cmd *cobra.Command, _ []string) error {
		domains, err := d.domainNames()
		if err != nil {
			return exit{exitUsage, err}
		}
		return d.host(cmd.Context(), domains, func(ctx context.Context, report devReport) error {
			for _, node := range report.Nodes {
				c.stderr.say("%s  pid %d  domain %s  api %s", node.Name, node.PID, node.Domain, node.API)
			}
			c.stderr.say("The dashboard is at %s/#token=%s", report.Addr, report.Token)
			c.stderr.say("Logs and data are in %s. Ctrl-C ends the cluster. To reach it from another shell:", d.dir)
			err := c.print(report, func(p *page) {
				p.line("export THALWEG_ADDR=%s", report.Addr)
				p.line("export THALWEG_TOKEN=%s", report.Token)
			})
			if err == nil {
				<-ctx.Done()
			}
			return err
		})
	})
	flags := cmd.Flags()
	flags.IntVar(&d.size, "nodes", 3, "start `N` agents")
	flags.StringVar(&d.domains, "domains", "", "deal them out to this many `DOMAINS`, or to these, named with commas")
	flags.StringVar(&d.dir, "data-dir", "", "keep the cluster in this `DIR`, to start again (default: a temporary one)")
	shapeFlags(flags, &d.rtt, &d.bandwidth)
	secretsFlag(flags, &d.secrets)
	return c.withJSON(cmd)
}

// host runs the cluster for as long as use does. A signal ends use's context, and is no error. Nothing is left behind
// but a folder that was asked for.
func (d *devCluster) host(ctx context.Context, domains []string, use func(context.Context, devReport) error) (err error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if d.dir == "" {
		if d.dir, err = os.MkdirTemp("", "thalweg-dev-"); err != nil {
			return err
		}
		defer os.RemoveAll(d.dir)
	}
	defer d.children.Wait()
	ctx, endChildren := context.WithCancel(ctx)
	defer endChildren()

	report, err := d.start(ctx, domains)
	if err == nil {
		err = use(ctx, report)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// domainNames checks the flags, and returns the domains that the nodes are dealt to.
func (d *devCluster) domainNames() ([]string, error) {
	if d.size < 1 || d.size > maxDevNodes {
		return nil, fmt.Errorf("--nodes is from 1 to %d, not %d", maxDevNodes, d.size)
	}
	shape, err := simulate.ParseShape(d.rtt, d.bandwidth)
	if err != nil {
		return nil, err
	}
	var listed []string
	if shape != nil {
		listed = shape.Domains()
	}
	n, notNumber := strconv.Atoi(d.domains)
	switch {
	case d.domains == "" && shape == nil:
		return []string{"default"}, nil
	case d.domains == "" && len(listed) > 0:
		return listed, nil
	case d.domains == "":
		n = d.size // in one domain, nothing would be slowed
	case notNumber != nil:
		names := strings.Split(d.domains, ",")
		for _, name := range names {
			if name == "" || len(listed) > 0 && !slices.Contains(listed, name) {
				return nil, fmt.Errorf("--domains: %q is empty, or not in the file of --rtt", name)
			}
		}
		return names, nil
	case n < 1 || n > d.size:
		return nil, fmt.Errorf("--domains is from 1 to the number of nodes, which is %d", d.size)
	case len(listed) > 0 && n > len(listed):
		return nil, fmt.Errorf("--domains is %d, but %s names only %d", n, d.rtt, len(listed))
	}
	for len(listed) < n {
		listed = append(listed, fmt.Sprintf("d%d", len(listed)+1))
	}
	return listed[:n], nil
}

func (d *devCluster) keyFile() string { return filepath.Join(d.dir, "cluster.key") }

func (d *devCluster) key() (transport.Key, error) {
	if _, err := os.Stat(d.keyFile()); !errors.Is(err, fs.ErrNotExist) {
		return transport.ReadKeyFile(d.keyFile())
	}
	if err := os.MkdirAll(d.dir, 0o700); err != nil {
		return transport.Key{}, err
	}
	key := transport.GenerateKey()
	return key, os.WriteFile(d.keyFile(), []byte(key.String()+"\n"), 0o600)
}

// start returns once the cluster has formed. The agents run until ctx ends.
func (d *devCluster) start(ctx context.Context, domains []string) (devReport, error) {
	key, err := d.key()
	if err != nil {
		return devReport{}, err
	}
	nodes := make([]startedAgent, d.size)
	launch := func(i int, join ...string) (err error) {
		nodes[i], err = d.launch(ctx, fmt.Sprintf("n%d", i+1), append(join, "--domain", domains[i%len(domains)]))
		return err
	}
	// Each agent picks its own free ports, so the first must say where the others can find it.
	if err := launch(0); err != nil {
		return devReport{}, err
	}
	var others errgroup.Group
	for i := 1; i < d.size; i++ {
		others.Go(func() error { return launch(i, "--join", nodes[0].Addr) })
	}
	if err := others.Wait(); err != nil {
		return devReport{}, err
	}
	report := devReport{Addr: nodes[0].API, Token: key.Token(transport.Admin, 0), DataDir: d.dir, Nodes: nodes}
	cluster, err := client.New(report.Addr, report.Token)
	if err != nil {
		return report, err
	}
	late := errors.New("the cluster has elected no leader; with --data-dir, give the --nodes that it had before")
	ctx, cancel := context.WithTimeoutCause(ctx, formPatience, late)
	defer cancel()
	return report, cluster.AwaitNodes(ctx, d.size, d.console.progress)
}

// launch starts an agent, and returns once it listens.
func (d *devCluster) launch(ctx context.Context, name string, args []string) (node startedAgent, err error) {
	program, err := os.Executable()
	if err != nil {
		return node, err
	}
	log, err := os.OpenFile(filepath.Join(d.dir, name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return node, err
	}
	defer log.Close()
	child := exec.CommandContext(ctx, program, append([]string{
		"agent", "--json", "--exit-with-stdin", "--name", name, "--data-dir", filepath.Join(d.dir, name),
		"--key-file", d.keyFile(), "--bind", "127.0.0.1:0", "--api", "127.0.0.1:0", "--expect", strconv.Itoa(d.size),
		"--allow-path", "/", "--allow-exec", "--secrets-dir", string(d.secrets), "--rtt", d.rtt, "--bandwidth", d.bandwidth,
	}, args...)...)
	child.Stderr, child.Env = log, withoutClusterSettings(os.Environ())
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C is for this process alone
	if _, err := child.StdinPipe(); err != nil {
		return node, err
	}
	stdout, err := child.StdoutPipe()
	if err != nil {
		return node, err
	}
	if err := child.Start(); err != nil {
		return node, err
	}
	if json.NewDecoder(stdout).Decode(&node) != nil {
		ended := child.Wait()
		logged, _ := os.ReadFile(log.Name())
		lines := strings.Split(strings.TrimSpace(string(logged)), "\n")
		return node, fmt.Errorf("%s did not start (%w): %s", name, ended, lines[len(lines)-1])
	}
	d.children.Go(func() {
		_ = child.Wait() // ProcessState says how it ended
		if ctx.Err() == nil && !d.quiet {
			d.console.say("%s has ended (%s); the others go on. Its log is %s", name, child.ProcessState, log.Name())
		}
	})
	return node, nil
}

// withoutClusterSettings keeps an environment that is meant for a real agent from tying these to its cluster.
// Settings that only tune an agent pass.
func withoutClusterSettings(environ []string) []string {
	flags := pflag.NewFlagSet("agent", pflag.ContinueOnError)
	new(agentFlags).declare(flags)
	for _, name := range settable(flags) {
		if !slices.Contains([]string{"cores", "memory", "uncommitted-limit", "drain-timeout", "log-level", "log-format"}, name) {
			environ = slices.DeleteFunc(environ, func(entry string) bool { return strings.HasPrefix(entry, envName(name)+"=") })
		}
	}
	return environ
}

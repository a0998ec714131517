package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/job"
)

const (
	demoName      = "clicks"
	demoRate      = 2000
	demoPages     = 100
	demoRoundTrip = 80 * time.Millisecond
	// demoSample is how many results each figure of latency is taken from.
	demoSample = 3 * demoRate
	// demoSettling is how long the planner is waited for, where the story does not depend on it.
	demoSettling = 12 * time.Second
	// demoPatience bounds each step, on a host that is far too busy.
	demoPatience = time.Minute
)

var demoDomains = []string{"us-east", "eu-west", "ap-south"}

// demoJob takes its policy, the rate, the home domain, the number of pages and the sink's address.
const demoJob = `name: ` + demoName + `
policy: %[1]s
deadline: 50ms
sources:
  clicks: {type: generate, rate: %[2]d, domain: %[3]s}
operators:
  pages: {type: map, inputs: [clicks], set: {page: seq %% %[4]d}}
  counts: {type: aggregate, inputs: [pages], key: [page], parallelism: {min: 1, max: 6}, emit: every,
    values: {n: count(), seq: max(seq), due: max(due)}}
sinks:
  screen: {type: tcp, inputs: [counts], address: %[5]q, domain: %[3]s}
`

// demo tells its story with a real cluster, through the API, and measures what it says at the job's sink.
type demo struct {
	out     io.Writer
	console *console
	began   time.Time
	nodes   []startedAgent
	// guide is the agent that is asked, and whose dashboard is shown. It is never the one killed.
	guide   startedAgent
	cluster *client.Client
	screen  *demoScreen
	// heard is the index of the last event that was told of.
	heard  uint64
	result demoResult
}

// demoResult is what `demo --json` prints.
type demoResult struct {
	Dashboard string         `json:"dashboard"`
	Before    client.Latency `json:"before_ms"`
	After     client.Latency `json:"after_ms"`
	Moves     []string       `json:"moves"`
	Killed    string         `json:"killed"`
	PauseMS   float64        `json:"pause_ms"`
	Checked   int64          `json:"checked"`
	Repeated  int64          `json:"repeated"`
}

func (c *cli) demo() *cobra.Command {
	var keep bool
	cmd := c.command("demo", "Watch a local cluster speed a job up and survive a kill", func(cmd *cobra.Command, _ []string) error {
		// A reader that has gone away must not keep the cluster from being cleared up.
		signal.Ignore(syscall.SIGPIPE)
		d := &demo{out: c.stdout, console: c.stderr, began: time.Now()}
		if c.json {
			d.out = c.stderr.out
		}
		local := &devCluster{size: 2 * len(demoDomains), rtt: demoRoundTrip.String(), console: c.stderr, quiet: true}
		d.step("Starting %d agents on this host, in three domains (%s) that are %v apart.",
			local.size, strings.Join(demoDomains, ", "), demoRoundTrip)
		return local.host(cmd.Context(), demoDomains, func(ctx context.Context, report devReport) (err error) {
			if d.screen, err = newDemoScreen(); err != nil {
				return err
			}
			defer d.screen.close()
			if err := d.tell(ctx, report); err != nil {
				return err
			}
			if err := c.print(d.result, func(*page) {}); err != nil || !keep {
				d.say("`thalweg demo --keep` leaves the cluster running, to look around in.")
				return err
			}
			d.step("The cluster runs on until Ctrl-C. To reach it from another shell:")
			d.say("export THALWEG_ADDR=%s THALWEG_TOKEN=%s", d.guide.API, report.Token)
			<-ctx.Done()
			return nil
		})
	})
	cmd.Flags().BoolVar(&keep, "keep", false, "keep the cluster and its job running at the end, until Ctrl-C")
	return c.withJSON(cmd)
}

func (d *demo) write(text string) {
	d.console.aside(func() { fmt.Fprintln(d.out, escapeLines(text)) })
}

func (d *demo) step(format string, args ...any) {
	d.write(fmt.Sprintf("\n%4.0fs  %s", time.Since(d.began).Seconds(), fmt.Sprintf(format, args...)))
}

func (d *demo) say(format string, args ...any) { d.write("       " + fmt.Sprintf(format, args...)) }

func (d *demo) tell(ctx context.Context, report devReport) (err error) {
	d.nodes, d.guide = report.Nodes, report.Nodes[1]
	if d.cluster, err = client.New(d.guide.API, report.Token); err != nil {
		return err
	}
	d.result.Dashboard = d.guide.API + "/#token=" + report.Token
	d.say("Dashboard: %s", d.result.Dashboard)
	for _, act := range []func(context.Context) error{d.runBlindly, d.shortenPath, d.killNode, d.checkCounts} {
		ctx, cancel := context.WithTimeoutCause(ctx, demoPatience, errors.New("that took over a minute; is this host overloaded?"))
		err := act(ctx)
		if cancel(); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) runBlindly(ctx context.Context) (err error) {
	d.step("Running a job that counts %s clicks a second by page, from and for %s.", humanize.Comma(demoRate), demoDomains[0])
	d.say("At first its tasks are dealt out to the nodes in turn (policy: round-robin).")
	if err := d.submit(ctx, "round-robin"); err != nil {
		return err
	}
	d.result.Before, err = d.measure(ctx)
	return err
}

func (d *demo) shortenPath(ctx context.Context) error {
	d.step("Letting the planner shorten the running job's critical path (policy: auto).")
	if err := d.submit(ctx, "auto"); err != nil {
		return err
	}
	err := d.await(ctx, "the planner is measuring the job", func() (bool, error) {
		_, err := d.followPlanner(ctx)
		return len(d.result.Moves) > 0, err
	})
	if err == nil {
		d.result.After, err = d.settle(ctx)
	}
	return err
}

// followPlanner tells of the planner's new moves, and reports whether they have brought every task to the home domain.
func (d *demo) followPlanner(ctx context.Context) (home bool, err error) {
	// The status comes first, so that the events include the move that it shows.
	status, err := d.cluster.Status(ctx, demoName)
	if err != nil {
		return false, err
	}
	events, err := d.cluster.Events(ctx, demoName, d.heard)
	for _, e := range events {
		if d.heard = e.Index; e.Kind == "moved" && e.Text != "update" {
			d.result.Moves = append(d.result.Moves, e.Text)
			d.say("The planner: %s", strings.ReplaceAll(strings.Replace(e.Text, ": ", "; why: ", 1), "; ", "\n         "))
			d.say("It moved %s, and replayed nothing.", costOf(e))
		}
	}
	away := func(t client.Task) bool { return d.node(t.Node).Domain != demoDomains[0] }
	return status.Move == nil && !slices.ContainsFunc(status.Tasks, away), err
}

// settle gives the planner a while to finish, and measures whatever it has come to.
func (d *demo) settle(ctx context.Context) (client.Latency, error) {
	began := time.Now()
	err := d.await(ctx, "the planner is measuring the job", func() (bool, error) {
		home, err := d.followPlanner(ctx)
		return home || time.Since(began) > demoSettling, err
	})
	if err != nil {
		return client.Latency{}, err
	}
	return d.measure(ctx)
}

func (d *demo) killNode(ctx context.Context) error {
	status, err := d.cluster.Status(ctx, demoName)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(status.Tasks, func(t client.Task) bool { return t.Vertex == "counts" && t.Node != d.guide.Name })
	if at < 0 {
		return errors.New("the counts have moved to the one agent that the demo cannot do without; run it again")
	}
	victim := d.node(status.Tasks[at].Node)
	d.step("Killing %s, which is counting, with kill -9 %d.", victim.Name, victim.PID)
	d.result.Killed = victim.Name
	d.screen.restart()
	if err := syscall.Kill(victim.PID, syscall.SIGKILL); err != nil {
		return err
	}
	attempt := status.Attempt
	err = d.await(ctx, "waiting for the job to recover", func() (bool, error) {
		status, err = d.cluster.Status(ctx, demoName)
		return status.Attempt > attempt && d.screen.sampled() >= demoRate, err
	})
	if err != nil {
		return err
	}
	_, pause := d.screen.figures()
	d.result.PauseMS = pause.Seconds() * 1000
	d.say("A standby copy of the counts took over. No new result came for %v.", briefMillis(d.result.PauseMS))
	d.say("Path: %s", d.placement(status))
	_, err = d.settle(ctx)
	return err
}

func (d *demo) checkCounts(ctx context.Context) error {
	end := d.screen.check(0).newest + 1
	d.step("Checking the count after each of the %s clicks so far against what it must be.", humanize.Comma(end))
	var found demoCheck
	err := d.await(ctx, "waiting for the last of them", func() (bool, error) {
		found = d.screen.check(end)
		return found.missing == 0 || found.wrong != "", nil
	})
	if found.wrong != "" {
		return fmt.Errorf("a count is wrong: %s", found.wrong)
	} else if err != nil {
		return fmt.Errorf("%s never came: %w", count(found.missing, "count"), err)
	}
	d.result.Checked, d.result.Repeated = end, found.repeated
	d.say("All %s are right: no click was lost, and none was counted twice.", humanize.Comma(end))
	d.say("(After the kill, %s were sent again unchanged, as a tcp sink is at-least-once.)", humanize.Comma(found.repeated))
	return nil
}

func (d *demo) submit(ctx context.Context, policy string) error {
	text := fmt.Sprintf(demoJob, policy, demoRate, demoDomains[0], demoPages, d.screen.address())
	file, err := job.Parse([]byte(text), func(string) (string, bool) { return "", false })
	if err != nil {
		return err
	}
	receipt, err := d.cluster.Submit(ctx, client.Submission{Job: file.Job.Encode()})
	if err == nil && receipt.Move.ID != 0 {
		_, err = d.cluster.AwaitMove(ctx, demoName, receipt.Move, d.console.progress)
	}
	return err
}

// measure times results at the sink, from when their clicks were due. It lets the job catch up first.
func (d *demo) measure(ctx context.Context) (client.Latency, error) {
	for _, results := range []int{demoRate, demoSample} {
		d.screen.restart()
		if err := d.await(ctx, "measuring", func() (bool, error) { return d.screen.sampled() >= results, nil }); err != nil {
			return client.Latency{}, err
		}
	}
	latency, _ := d.screen.figures()
	status, err := d.cluster.Status(ctx, demoName)
	if err == nil {
		d.say("Path: %s", d.placement(status))
		d.say("Latency from click to count, over %s clicks: p50 %v, p99 %v.",
			humanize.Comma(int64(latency.Samples)), briefMillis(latency.P50), briefMillis(latency.P99))
	}
	return latency, err
}

func (d *demo) await(ctx context.Context, what string, done func() (bool, error)) error {
	d.console.progress("       " + what)
	defer d.console.progress("")
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("%s: %w", what, context.Cause(ctx))
		}
	}
}

func (d *demo) node(name string) startedAgent {
	return d.nodes[slices.IndexFunc(d.nodes, func(n startedAgent) bool { return n.Name == name })]
}

// placement words the way through the job, with the domains that each vertex runs in.
func (d *demo) placement(s client.Status) string {
	var steps []string
	for _, v := range s.Vertices {
		var domains []string
		for _, t := range s.Tasks {
			if domain := d.node(t.Node).Domain; t.Vertex == v.Name && !slices.Contains(domains, domain) {
				domains = append(domains, domain)
			}
		}
		steps = append(steps, fmt.Sprintf("%s (%s)", v.Name, strings.Join(domains, ", ")))
	}
	return strings.Join(steps, " > ")
}

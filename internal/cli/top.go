package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/thalweg-io/thalweg/internal/client"
)

const (
	topInterval = time.Second
	topTasks    = 20

	// The other screen, without a cursor or wrapping; and back.
	enterScreen, leaveScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[?7h\x1b[?25h\x1b[?1049l"
	ctrlC                    = 3
)

func (c *cli) top() *cobra.Command {
	return c.remote("top", "Watch every job's deadline, the nodes and the busiest tasks",
		func(ctx context.Context, cluster *client.Client, _ []string) error {
			all, err := cluster.Overview(ctx)
			if err != nil {
				return err
			}
			if c.json || !isTerminal(c.stdout) || os.Getenv("TERM") == "dumb" {
				return c.print(all, func(p *page) { describeOverview(p, all) })
			}
			return c.watch(ctx, cluster, all)
		})
}

// watch redraws the terminal until the user quits. While no agent answers, it keeps the last frame and says so.
func (c *cli) watch(ctx context.Context, cluster *client.Client, all client.Overview) error {
	ctx, quit := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer quit()
	if keyboard, ok := c.stdin.(*os.File); ok && isTerminal(keyboard) {
		cooked, err := term.MakeRaw(int(keyboard.Fd()))
		if err != nil {
			return err
		}
		defer func() { _ = term.Restore(int(keyboard.Fd()), cooked) }()
		go quitOnKey(keyboard, quit)
	}
	fmt.Fprint(c.stdout, enterScreen)
	defer fmt.Fprint(c.stdout, leaveScreen)

	const live = "q quits"
	note := live
	cluster.Patience, cluster.Stale = client.Patience{}, func() { note = "no leader answers; this is what one agent last knew" }
	for ctx.Err() == nil {
		if err := c.draw(all, note); err != nil {
			return err
		}
		select {
		case <-time.After(topInterval):
		case <-ctx.Done():
		}
		note = live
		if fresh, err := cluster.Overview(ctx); err != nil {
			note = "not live: " + err.Error()
		} else {
			all = fresh
		}
	}
	return nil
}

func quitOnKey(keyboard io.Reader, quit func()) {
	for key := make([]byte, 1); key[0] != 'q' && key[0] != ctrlC; {
		if _, err := keyboard.Read(key); err != nil {
			return
		}
	}
	quit()
}

func (c *cli) draw(all client.Overview, note string) error {
	var text strings.Builder
	frame := cli{stdout: &text, stderr: c.stderr}
	if err := frame.print(nil, func(p *page) {
		p.line("thalweg top at %s; %s", all.At.Local().Format(time.TimeOnly), note)
		describeOverview(p, all)
	}); err != nil {
		return err
	}
	lines := strings.Split(text.String(), "\n")
	if _, height, _ := term.GetSize(int(c.stdout.(*os.File).Fd())); height > 0 {
		lines = lines[:min(len(lines), height)]
	}
	_, err := fmt.Fprint(c.stdout, "\x1b[H\x1b[K", strings.Join(lines, "\r\n\x1b[K"), "\x1b[J")
	return err
}

func describeOverview(p *page, all client.Overview) {
	p.row("JOB", "STATE", "VERDICT", "DEADLINE", "P50", "P99", "LAG", "READ/S", "EPOCH", "REJECTED")
	for _, j := range all.Jobs {
		p.row(j.Name, j.State, j.Verdict, millisOrDash(j.DeadlineMS), millisOrDash(j.Latency.P50),
			millisOrDash(j.Latency.P99), millisOrDash(j.LagMS), perSecond(j.Read), j.Epoch, j.Rejected)
	}
	for _, j := range all.Jobs {
		if j.Why != "" {
			p.line("! %s: %s", j.Name, j.Why)
		}
		if j.Move != nil {
			p.line("> %s is moving: %s", j.Name, j.Move.Reason)
		}
	}

	type jobTask struct {
		job string
		client.Task
	}
	var measured []jobTask
	tasksOn := map[string]int{}
	for _, j := range all.Jobs {
		for _, t := range j.Tasks {
			if j.State == client.Running {
				tasksOn[t.Node]++
			}
			if t.Load != nil {
				measured = append(measured, jobTask{j.Name, t})
			}
		}
	}
	p.line("")
	p.row("NODE", "DOMAIN", "STATUS", "CPU", "MEMORY", "TASKS", "FAILURES/DAY")
	for _, n := range all.Nodes {
		if n.Leader {
			n.Status += ", leader"
		}
		p.row(n.Name, n.Domain, n.Status, percent(n.CPU), percent(n.Memory), tasksOn[n.Name], fmt.Sprintf("%.2f", n.FailuresPerDay))
	}

	slices.SortStableFunc(measured, func(a, b jobTask) int { return cmp.Compare(b.Load.Busy, a.Load.Busy) })
	p.line("")
	p.row("BUSIEST TASKS", "JOB", "NODE", "IN/S", "OUT/S", "BUSY", "BLOCKED")
	for _, t := range measured[:min(len(measured), topTasks)] {
		p.row(fmt.Sprintf("%s/%d", t.Vertex, t.Index), t.job, t.Node, perSecond(t.Load.In), perSecond(t.Load.Out),
			percent(t.Load.Busy), percent(t.Load.Blocked))
	}
}

//go:build e2e

package integration

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

// demoIn runs the demo with one empty folder as its working, home and temporary one.
func demoIn(t *testing.T, dir string, flags ...string) *exec.Cmd {
	binary, err := lab.Binary()
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	demo := exec.CommandContext(ctx, binary, append([]string{"demo"}, flags...)...)
	demo.Dir, demo.Env = dir, []string{"HOME=" + dir, "TMPDIR=" + dir}
	return demo
}

func interruptDemo(t *testing.T, demo *exec.Cmd, dir, dashboard string) {
	t.Helper()
	must(t, demo.Process.Signal(os.Interrupt))
	must(t, demo.Wait())
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 || probe(dashboard) != 0 {
		t.Errorf("the demo left %v (%v), or an agent", left, err)
	}
}

func TestDemo(t *testing.T) {
	dir := t.TempDir()
	demo := demoIn(t, dir, "--json", "--keep")
	var story bytes.Buffer
	demo.Stderr = &story
	stdout, err := demo.StdoutPipe()
	must(t, err)
	must(t, demo.Start())
	var result struct {
		Dashboard, Killed string
		Before            client.Latency `json:"before_ms"`
		After             client.Latency `json:"after_ms"`
		Moves             []string
		Checked           int64
	}
	if err := json.NewDecoder(stdout).Decode(&result); err != nil {
		t.Fatalf("%v\n%s", errors.Join(err, demo.Wait()), &story)
	}
	// The round trip that the demo adds is a floor, however fast the host.
	if result.Before.P99 < 80 || result.After.Samples == 0 || len(result.Moves) == 0 || result.Checked < 10_000 {
		t.Errorf("the demo found %+v", result)
	}
	addr, token, _ := strings.Cut(result.Dashboard, "/#token=")
	cluster, err := client.New(addr, token)
	must(t, err)
	await(t, "the kept cluster to show the kill", func() error {
		nodes, err := cluster.Nodes(patient(t))
		killed := func(n client.Node) bool { return n.Name == result.Killed && n.Status == "failed" }
		return errors.Join(err, unless(slices.ContainsFunc(nodes, killed), "the nodes are %+v", nodes))
	})
	if status := probe(result.Dashboard); status != 200 {
		t.Errorf("the dashboard gave %d", status)
	}
	interruptDemo(t, demo, dir, result.Dashboard)
	requireMention(t, story.String(), "The planner: ", "kill -9", "no click was lost")
	t.Log(&story)
}

func TestDemoEndsCleanlyHalfway(t *testing.T) {
	dir := t.TempDir()
	demo := demoIn(t, dir)
	stdout, err := demo.StdoutPipe()
	must(t, err)
	must(t, demo.Start())
	dashboard := ""
	for lines := bufio.NewScanner(stdout); dashboard == "" && lines.Scan(); {
		dashboard = regexp.MustCompile(`http://\S+`).FindString(lines.Text())
	}
	if probe(dashboard) != 200 {
		t.Errorf("there is no dashboard at %q", dashboard)
	}
	interruptDemo(t, demo, dir, dashboard)
}

//go:build e2e

package integration

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

// startOnSmallDisks puts each data folder on a tmpfs that only its agent sees, and that ends with it.
func startOnSmallDisks(t *testing.T, size string) *rig {
	r := newRig(t, lab.Config{Nodes: plain(3)})
	for _, node := range r.Nodes {
		must(t, os.Mkdir(node.DataDir, 0o700))
		script := `mount -t tmpfs -o size=` + size + ` small "$0" && exec "$@"`
		node.Prefix = []string{"unshare", "--mount", "sh", "-c", script, node.DataDir}
		r.launch(node)
		node.Prefix = nil
	}
	r.awaitAlive()
	return r
}

func (r *rig) requireAllRunning() {
	r.t.Helper()
	if awake := r.awake(); len(awake) < len(r.Nodes) {
		r.t.Fatalf("only %d agents are running", len(awake))
	}
}

func TestOneFullDiskIsWorkedAround(t *testing.T) {
	t.Parallel()
	r := startOnSmallDisks(t, "32m")
	j := r.begin("squeezed", workload{})
	full := r.leader()
	j.move("migrate", "totals-file", "--to", full.Name)
	ballast := fmt.Sprintf("/proc/%d/root%s/ballast", full.PID(), full.DataDir)
	if err := os.WriteFile(ballast, make([]byte, 33<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the disk did not fill: %v", err)
	}
	for range 5 {
		j.awaitCommit()
	}
	r.requireAllRunning()
	must(t, os.Remove(ballast))
	j.end(atLeastOnce)
}

func TestFullDisksPauseOnlyTheJobThatFillsThem(t *testing.T) {
	r := startOnSmallDisks(t, "12m") // of which Raft reserves 8
	j := r.begin("modest", workload{})
	h := r.startHog()
	r.awaitState("hog", client.Paused, "no space left", "free space")
	r.requireAllRunning()
	j.end(atLeastOnce)

	for _, node := range r.Nodes {
		grow := exec.Command("nsenter", "--mount", "--target", fmt.Sprint(node.PID()), "mount", "-o", "remount,size=256m", node.DataDir)
		if out, err := grow.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	h.resumeAndFinish()
}

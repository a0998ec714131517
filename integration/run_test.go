package integration

import (
	"path/filepath"
	"testing"

	"github.com/thalweg-io/thalweg/integration/lab"
)

// runAlone starts thalweg run.
func runAlone(t *testing.T, job string, flags ...string) *lab.Process {
	t.Helper()
	binary, err := lab.Binary()
	must(t, err)
	log := filepath.Join(t.TempDir(), "run.log")
	process, err := lab.StartProcess(log, nil, append([]string{binary, "run", writeJob(t, job)}, flags...)...)
	must(t, err)
	t.Cleanup(func() {
		if process.Kill(); t.Failed() {
			t.Log(lab.Tail(log, 25))
		}
	})
	return process
}

func TestRunResumesAfterKill(t *testing.T) {
	t.Parallel()
	const count = 12 * windowSize
	dir := t.TempDir()
	j := &trial{rig: &rig{t: t}, outputs: newOutputs(t, dir, "alone"), count: count}
	run := func() *lab.Process {
		return runAlone(t, workload{count: count}.text("alone", j.outputs), "--data-dir", filepath.Join(dir, "state"))
	}
	for range 2 {
		before, process := published(j.totals), run()
		await(t, "a commit, and then some uncommitted rows", func() error {
			at, live := published(j.totals), runningTotals.read(j.live.output()).end
			return unless(at > before && live > at+100, "the file is at %d and the tcp sink at %d", at, live)
		})
		process.Kill()
	}
	must(t, run().Wait(patient(t)))
	j.check(atLeastOnce)
	if repeats := j.live.lines.Load() - count; repeats > count/2 {
		t.Errorf("%d rows were sent again, so it started over", repeats)
	}
}

package integration

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/integration/lab"
)

func TestSavepointsInFiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testSavepoints(t, "file://"+dir, lab.Config{Flags: []string{"--allow-path", dir}}, func() int {
		manifests, err := filepath.Glob(dir + "/scheduled/*/manifest.json")
		must(t, err)
		return len(manifests)
	})
}

// testSavepoints saves a running job under a URL, on demand and on a schedule, and goes on from each on another cluster.
func testSavepoints(t *testing.T, url string, config lab.Config, countScheduled func() int) {
	start := func(nodes int) *rig {
		config.Nodes = plain(nodes)
		r := newRig(t, config)
		r.start(r.Nodes...)
		return r
	}
	old := start(3).begin("saved", workload{header: `savepoints: {url: "` + url + `/scheduled", every: 1s, keep: 2}`})
	old.awaitCommit()
	old.do("savepoint", old.name, url+"/asked")
	requireExit(t, old.try("savepoint", old.name, url+"/asked"), 1, "already")
	scheduled := func() (urls []string) {
		for _, event := range old.events(old.name, "savepoint") {
			if at := strings.Index(event.Text, url+"/scheduled/"); at >= 0 {
				urls = append(urls, event.Text[at:])
			}
		}
		return urls
	}
	for rounds := 0; len(scheduled()) < 3; rounds++ {
		if old.awaitCommit(); rounds > 30 {
			t.Fatalf("the schedule has made only %v", scheduled())
		}
	}
	old.endUndisturbed()
	await(t, "the old savepoints to go", func() error { return unless(countScheduled() == 2, "there are %d", countScheduled()) })
	newest := slices.Max(scheduled())
	old.Close()

	r := start(2)
	for name, from := range map[string]string{"asked": url + "/asked", "scheduled": newest} {
		j := r.prepare(name, workload{})
		j.text, j.restored = j.edited("{min: 1, max: 8}", "3", "{min: 1, max: 4}", "1"), true
		j.submit("--from", from).endUndisturbed()
		if tasks := hosts(j.now(), "totals"); len(tasks) != 3 {
			t.Fatalf("totals ran on %v", tasks)
		}
		saved := runningTotals.read(readFile(t, old.totals)).end
		if first := runningTotals.read(readFile(t, j.totals)).first; first == 0 || first > saved {
			t.Fatalf("%s went on from seq %d, and the old job ran to %d", name, first, saved)
		}
	}
}

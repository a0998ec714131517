package engine_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/engine"
)

// liveJob counts the rows of two followed files in windows of ten seconds. Each vertex has a loop of its own.
type liveJob struct {
	*testCluster
	t      *testing.T
	dir    string
	stdout *collector

	mu      sync.Mutex
	rejects []engine.Reject
}

const origin = 1_700_000_000

func startLiveJob(t *testing.T, idle string, stdout *collector) *liveJob {
	j := &liveJob{t: t, dir: t.TempDir(), stdout: stdout}
	source := `{type: file, path: "%s/%s", format: json, follow: true, time: {field: t, format: unix, max_delay: 0s, idle: %s}}`
	graph := compileJob(t, fmt.Sprintf(`{name: live, sources: {a: %s, b: %s},
  operators: {counts: {type: aggregate, inputs: [a, b], window: {size: 10s}, values: {n: count(), first: min(t)}}},
  sinks: {out: {type: stdout, inputs: [counts]}}}`,
		fmt.Sprintf(source, j.dir, "a", idle), fmt.Sprintf(source, j.dir, "b", idle)))
	j.write("a")
	j.write("b")
	j.testCluster = newTestCluster(t, graph)
	j.config.Host.Stdout = stdout
	j.config.Rejected = func(r engine.Reject) {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.rejects = append(j.rejects, r)
	}
	j.restart(alternating(graph))
	t.Cleanup(func() { stop(j.runs) })
	return j
}

// write appends a row for each of some seconds after origin.
func (j *liveJob) write(name string, seconds ...int) {
	var rows strings.Builder
	for _, second := range seconds {
		fmt.Fprintf(&rows, "{\"t\":%d}\n", origin+second)
	}
	file, err := os.OpenFile(filepath.Join(j.dir, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		j.t.Fatal(err)
	}
	defer file.Close()
	if _, err := file.WriteString(rows.String()); err != nil {
		j.t.Fatal(err)
	}
}

func (j *liveJob) awaitWindow(first, count int) {
	j.t.Helper()
	want := fmt.Sprintf(`"n":%d,"first":%d}`, count, origin+first)
	eventually(j.t, want, func() bool { return strings.Contains(j.stdout.String(), want) })
}

// rejected returns every reject so far; a barrier pushes out those on their way.
func (j *liveJob) rejected() []engine.Reject {
	j.cut(cluster.Plain)
	j.commit()
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.rejects
}

func TestWindowsCloseThoughOneInputIsSilentFromTheStart(t *testing.T) {
	j := startLiveJob(t, "50ms", &collector{})
	j.write("a", 1, 2, 3, 11)
	j.awaitWindow(1, 3)
}

func TestAnInputBackFromSilenceHasEachLateRowRejectedAsItWas(t *testing.T) {
	j := startLiveJob(t, "50ms", &collector{})
	j.write("a", 1, 11)
	j.awaitWindow(1, 1)
	j.write("b", 2, 3, 4, 12, 21)
	j.awaitWindow(11, 2)
	rejects := j.rejected()
	if len(rejects) != 3 {
		t.Fatalf("got %+v, want the three late rows", rejects)
	}
	for i, r := range rejects {
		if !strings.HasSuffix(r.Origin, fmt.Sprint("b:", i+1)) || r.Vertex != "counts" {
			t.Errorf("reject %d is %+v", i, r)
		}
	}
}

func TestAnInputHeldBackByItsSinkIsNotTakenForIdle(t *testing.T) {
	const idle = 300 * time.Millisecond
	j := startLiveJob(t, idle.String(), &collector{gate: make(chan struct{})})
	const windows = 30_000
	var seconds []int
	for window := range windows + 1 {
		seconds = append(seconds, window*10)
	}
	// Neither file may fall silent before the other has its rows.
	stop(j.runs)
	j.write("a", seconds...)
	j.write("b", seconds...)
	j.restart(alternating(j.config.Graph))
	j.awaitStandstill(t, "counts")
	blocked := time.Now()
	eventually(t, "the idle timeout to pass", func() bool { return time.Since(blocked) > 2*idle })
	close(j.stdout.gate)
	j.awaitWindow((windows-1)*10, 2)
	if whole := strings.Count(j.stdout.String(), `"n":2,`); whole != windows || len(j.rejected()) > 0 {
		t.Errorf("%d of %d windows have both rows, and %d rows were rejected", whole, windows, len(j.rejected()))
	}
}

func TestARowDatedTomorrowMakesNoOtherLate(t *testing.T) {
	j := startLiveJob(t, "50ms", &collector{})
	j.write("a", 1, 86_400)
	eventually(t, "both rows", func() bool { return j.read("a") == 2 })
	j.rejected()
	j.write("a", 2, 3, 11)
	j.awaitWindow(1, 3)
	if rejects := j.rejected(); len(rejects) > 0 {
		t.Errorf("rejected %+v", rejects)
	}
}

func TestReadersWithoutASplitNeitherHoldNorAdvanceTime(t *testing.T) {
	j := startLiveJob(t, "1h", &collector{})
	placement := alternating(j.config.Graph)
	for _, layout := range []*cluster.Layout{&placement[0], &placement[1]} {
		layout.Tasks = []string{"a", "b", "a", "b"}[:min(4, len(layout.Owners))]
		for shard := range layout.Owners {
			layout.Owners[shard] = uint16(shard % len(layout.Tasks))
		}
	}
	j.restart(placement)
	j.write("a", 1, 25)
	eventually(t, "a's rows", func() bool { return j.read("a") == 2 })
	j.rejected()
	j.write("b", 2, 11)
	j.awaitWindow(1, 2)
}

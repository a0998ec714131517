package integration

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

// The workload's shape. Event time is seq, in seconds.
const (
	rate       = 1000
	keys       = 97
	lanes      = 4
	windowSize = 400
)

// vertices has one of each kind: a source, the middle of a chain, keyed state, windows, and both kinds of sink.
var vertices = []string{"numbers", "keyed", "totals", "windows", "totals-file", "windows-file", "live"}

// A workload is the job that most tests run. Every row of it depends on all the earlier ones of its key, so state
// that is lost or applied twice shows. It is endless by default, so that it cannot finish ahead of a test's faults.
type workload struct {
	count, rate int64
	flatOut     bool
	// source, if set, has the keys of a source that stands in for generate.
	source string
	// header holds more top-level keys. pin is added to every vertex, and pins to those that it names.
	header, pin string
	pins        map[string]string
	listen      func() (net.Listener, error)
}

type outputs struct {
	totals, windows string
	live            *receiver
}

func newOutputs(t *testing.T, dir, name string) outputs {
	path := filepath.Join(dir, name)
	return outputs{path + "-totals.json", path + "-windows.json", newReceiver(t, listenOnLoopback)}
}

func (w workload) text(name string, o outputs) string {
	pace := ""
	if !w.flatOut {
		pace = fmt.Sprintf("rate: %d, ", cmp.Or(w.rate, rate))
	}
	if w.count > 0 {
		pace += fmt.Sprintf("count: %d, ", w.count)
	}
	text := fmt.Sprintf(`name: %s
policy: round-robin
%s
sources:
  numbers: {%stime: {field: seq, format: unix, max_delay: 0s}}
operators:
  keyed: {type: map, inputs: [numbers], set: {key: seq %% %d, lane: seq %% %d}}
  totals: {type: aggregate, inputs: [keyed], key: [key], parallelism: {min: 1, max: 8}, emit: every,
    values: {seq: max(seq), n: count(), total: sum(seq)}}
  windows: {type: aggregate, inputs: [keyed], key: [lane], parallelism: {min: 1, max: 4}, window: {size: %ds},
    values: {seq: max(seq), total: sum(seq), n: count()}}
sinks:
  totals-file: {type: file, inputs: [totals], path: %q, shared: true}
  windows-file: {type: file, inputs: [windows], path: %q, shared: true}
  live: {type: tcp, inputs: [totals], address: %q}
`, name, w.header, cmp.Or(w.source, "type: generate, "+pace), keys, lanes, windowSize, o.totals, o.windows, o.live.address)
	for _, vertex := range vertices {
		if pin := w.pin + w.pins[vertex]; pin != "" {
			text = strings.Replace(text, " "+vertex+": {", " "+vertex+": {"+pin+", ", 1)
		}
	}
	return text
}

// A trial is a workload on a cluster.
type trial struct {
	*rig
	outputs
	name, text  string
	count, rate int64
	started     time.Time
	// earlier holds the files that the totals went to before an update.
	earlier []string
	// restored is set if the job began from a savepoint, and so not with seq 0.
	restored bool
}

func (r *rig) prepare(name string, w workload) *trial {
	j := &trial{rig: r, outputs: newOutputs(r.t, r.Dir, name), name: name, count: w.count, rate: cmp.Or(w.rate, rate)}
	if w.listen != nil {
		j.live = newReceiver(r.t, w.listen)
	}
	j.text = w.text(name, j.outputs)
	return j
}

func (j *trial) submit(flags ...string) *trial {
	j.t.Helper()
	j.do(append([]string{"submit", writeJob(j.t, j.text)}, flags...)...)
	j.started = j.now().Started
	return j
}

// begin returns once the workload has state and output that could be lost.
func (r *rig) begin(name string, w workload) *trial {
	r.t.Helper()
	j := r.prepare(name, w).submit()
	j.awaitWindow()
	return j
}

func (j *trial) awaitWindow() {
	j.t.Helper()
	await(j.t, j.name+" to publish a window", func() error {
		return unless(len(readFile(j.t, j.windows)) > 0, "it has none")
	})
}

func (j *trial) now() client.Status {
	j.t.Helper()
	return j.status(j.name)
}

// due is the seq that the source's schedule has reached.
func (j *trial) due() int64 { return int64(time.Since(j.started).Seconds() * float64(j.rate)) }

// published is one more than the greatest seq near the end of a file of totals.
func published(path string) int64 { return runningTotals.reached(path) }

// reached is one more than the greatest index near the end of a file.
func (ref reference) reached(path string) int64 {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0
	}
	tail := make([]byte, min(info.Size(), 8<<10))
	n, _ := file.ReadAt(tail, info.Size()-int64(len(tail)))
	return ref.read(tail[:n]).end
}

// awaitCommit waits until a tuple that is not due yet has been committed and published.
func (j *trial) awaitCommit() {
	j.t.Helper()
	mark, began := j.due(), time.Now()
	await(j.t, fmt.Sprintf("%s to publish seq %d", j.name, mark), func() error {
		at := published(j.totals)
		if at <= mark && time.Since(began) > patience-time.Second {
			return fmt.Errorf("it is at %d, and its status is %+v", at, j.now())
		}
		return unless(at > mark, "it is at %d", at)
	})
}

// awaitWhole waits until every shard has its copies again.
func (j *trial) awaitWhole() client.Status {
	j.t.Helper()
	return j.awaitCopies(j.name)
}

func (r *rig) awaitCopies(job string) client.Status {
	r.t.Helper()
	return r.awaitStatus(job, "to run with all its copies", func(s client.Status) bool {
		return s.State == client.Running && s.Copies.Short == 0 && s.Move == nil
	})
}

func hosts(s client.Status, vertex string) (nodes []string) {
	for _, task := range s.Tasks {
		if task.Vertex == vertex {
			nodes = append(nodes, task.Node)
		}
	}
	return nodes
}

func (j *trial) host(vertex string) *lab.Node {
	j.t.Helper()
	s := j.awaitStatus(j.name, "to place "+vertex, func(s client.Status) bool { return hosts(s, vertex) != nil })
	return j.Node(hosts(s, vertex)[0])
}

// move runs migrate, scale or rebalance on a vertex, and returns the event that it prints.
func (j *trial) move(command, vertex string, args ...string) (event client.Event) {
	j.t.Helper()
	j.decode(&event, append([]string{command, j.name, vertex}, args...)...)
	return event
}

// end stops an endless job once it has shown that it still commits, or lets a finite one finish, and checks its output.
func (j *trial) end(live delivery) {
	j.t.Helper()
	if j.count > 0 {
		j.do("wait", j.name)
	} else {
		j.awaitCommit()
		j.awaitWindow()
		j.do("stop", j.name)
	}
	if s := j.now(); s.Rejected > 0 {
		j.t.Fatalf("%d tuples were rejected", s.Rejected)
	}
	j.check(live)
}

// check is for a job at rest, all of whose sinks must have got equally far.
func (j *trial) check(live delivery) {
	j.t.Helper()
	var text []byte
	for _, path := range append(slices.Clone(j.earlier), j.totals) {
		text = append(text, readFile(j.t, path)...)
	}
	totals, windows := runningTotals.read(text), windowTotals.read(readFile(j.t, j.windows))
	first, firstWindow, end, endWindow := int64(0), int64(0), j.count, j.count/windowSize*lanes
	if j.restored {
		first, firstWindow = totals.first, min(totals.first/windowSize*lanes, windows.first)
	}
	if j.count == 0 {
		// A window that ends just where the source stopped may be open still.
		end = totals.end
		endWindow = max((end-2)/windowSize*lanes, min(windows.end, end/windowSize*lanes))
	}
	totals.require(j.t, "the file of totals", exactlyOnce, first, end)
	windows.require(j.t, "the file of windows", exactlyOnce, firstWindow, endWindow)
	j.live.history(j.t, runningTotals, first, end).require(j.t, "the tcp sink", live, first, end)
}

// endUndisturbed also expects that nothing was ever replayed.
func (j *trial) endUndisturbed() {
	j.t.Helper()
	j.end(exactlyOnce)
	if s := j.now(); s.Attempt != 1 {
		j.t.Fatalf("the job is at attempt %d: %+v", s.Attempt, j.events(j.name, "recovered"))
	}
}

// A hog is a job with a million keys, whose one row says whether it counted each once.
type hog struct {
	*rig
	path string
}

func (r *rig) startHog() hog {
	r.t.Helper()
	h := hog{r, filepath.Join(r.Dir, "hog.json")}
	r.do("submit", writeJob(r.t, fmt.Sprintf(`name: hog
policy: round-robin
sources:
  numbers: {type: generate, count: 1000000, rate: 250000}
operators:
  each: {type: aggregate, inputs: [numbers], key: [seq], values: {times: count()}, emit: final}
  all: {type: aggregate, inputs: [each], values: {n: count(), total: sum(times)}, emit: final}
sinks:
  out: {type: file, inputs: [all], path: %q, shared: true}
`, h.path)))
	return h
}

func (h hog) resumeAndFinish() {
	h.t.Helper()
	h.do("resume", "hog")
	h.do("wait", "hog")
	if got := bytes.TrimSpace(readFile(h.t, h.path)); string(got) != `{"n":1000000,"total":1000000}` {
		h.t.Fatalf("the hog wrote %s", got)
	}
}

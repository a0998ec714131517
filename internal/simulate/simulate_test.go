package simulate

import (
	"encoding/xml"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/policy"
)

const (
	oneNode = "nodes: [{name: a, cores: 2}]"
	oneJob  = "name: j\nsources: {s: {type: generate, rate: 500}}\noperators: {w: {type: work, inputs: s, cpu: 1ms}}\n" +
		"sinks: {o: {type: discard, inputs: w}}"
	head = "name: t\ncluster: cluster.yaml\n"
)

// folder writes files, given as names and texts, and returns the path of the first.
func folder(t *testing.T, files ...string) string {
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		if err := os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, files[0])
}

func simulated(t *testing.T, path string) *Result {
	t.Helper()
	s, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	result, err := s.Run(t.Context(), func(string, int) {})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestOneQueueBehavesAsTheoryHasIt(t *testing.T) {
	outcome := func(job string) Outcome {
		return simulated(t, folder(t, "s.yaml", head+"jobs: job.yaml\npolicies: auto\nruns: 10", "cluster.yaml", oneNode, "job.yaml", job)).Outcomes[0]
	}
	waking := 1000 * cluster.Waking.Seconds()
	if even := outcome(oneJob); math.Abs(even.P99-1-waking) > 0.01 {
		t.Errorf("evenly paced tuples never queue, but their p99 is %v", even.P99)
	}
	o := outcome(strings.NewReplacer("rate: 500", "hints: {rate: 500}", "1ms", "1ms, parallelism: 1").Replace(oneJob))
	// At half load, the time in an M/M/1 queue is exponential with a mean of two services.
	if p50, p99 := 2*math.Ln2, 2*math.Log(100)+waking; math.Abs(o.P50/p50-1) > 0.1 || math.Abs(o.P99/p99-1) > 0.15 {
		t.Errorf("p50 is %v and p99 %v, want %v and %v", o.P50, o.P99, p50, p99)
	}
}

func TestLearnedRatesKeepJobsOffANodeThatKeepsFailing(t *testing.T) {
	var events []string
	for day := range 60 {
		events = append(events, fmt.Sprintf(`{"node_id": "x", "event_time": %d.5, "event_type": "fault_start"},
			{"node_id": "x", "event_time": %[1]d.6, "event_type": "fault_end"}`, day))
	}
	outcomes := simulated(t, folder(t,
		"s.yaml", head+"jobs: job.yaml\npolicies: auto\nduration: 60d\nlifetime: 1d\nfailures: f.json\nfailure_rates: [ignored, learned]",
		"cluster.yaml", "nodes: [{name: n, count: 3}]", "job.yaml", oneJob, "f.json", "["+strings.Join(events, ",")+"]")).Outcomes
	if blind, wise := outcomes[0], outcomes[1]; blind.Interruptions < 10 || wise.Interruptions > 1 || blind.DownSeconds != blind.Interruptions {
		t.Errorf("ignoring the rates: %+v; learning them: %+v", blind.Figures, wise.Figures)
	}
}

func TestTheExampleIsRepeatableAndDrawsValidPlots(t *testing.T) {
	const path = "../../examples/scenarios/day.yaml"
	result := simulated(t, path)
	if !reflect.DeepEqual(result, simulated(t, path)) {
		t.Error("a second run differs")
	}
	if auto, dealt := result.Outcomes[0], result.Outcomes[4]; auto.Changes == 0 || auto.P99 >= dealt.P99 || auto.CrossDomainBytes >= dealt.CrossDomainBytes {
		t.Errorf("auto: %+v; round-robin: %+v", auto.Figures, dealt.Figures)
	}
	result.Jobs[0] = "<script>&"
	plots, err := result.Plot(t.TempDir())
	if err != nil || len(plots) == 0 {
		t.Fatal(plots, err)
	}
	for _, plot := range plots {
		text, _ := os.ReadFile(plot)
		if err := xml.Unmarshal(text, new(struct{})); err != nil || !strings.Contains(string(text), "td-stream") {
			t.Errorf("%s: %v", plot, err)
		}
	}
}

func TestGraphsAndRoundTripsComeFromFiles(t *testing.T) {
	o := simulated(t, folder(t, "s.yaml", head+"policies: round-robin\ngraphs: {path: g.json, rate: 100, cost: 1us, parallelism: 1}",
		"cluster.yaml", "round_trips: rtt.csv\nnodes: [{name: n, domain: '*'}]", "rtt.csv", "src,dst,avg_ms\nx,y,80\ny,x,80\n",
		"g.json", `{"g": {"operators": [{"name": "a"}, {"name": "b"}], "edges": [{"from": "a", "to": "b", "grouping": "fields"}]}}`)).Outcomes[0]
	if math.Abs(o.P50-40) > 0.1 || math.Abs(o.CrossDomainBytes/10_000-1) > 0.1 {
		t.Errorf("one hop of 40 ms with 10 kB/s gave %+v", o.Figures)
	}
}

func TestAClusterFileIsRead(t *testing.T) {
	c, err := LoadCluster(folder(t, "c.yaml", `
nodes: [{name: b, domain: y, cores: 2, memory: 2GiB, speed: 1.5, failures_per_day: 0.1}, {name: a, domain: x}]
links: [{from: x, to: y, rtt: 68ms, bandwidth: 8Mbit}]`))
	want := cluster.NodeSample{Cores: 2, Memory: 2 << 30, Speed: 1.5, FailuresPerDay: 0.1}
	if err != nil || c.Home != "y" || c.Samples.Nodes["b"] != want ||
		c.link(&c.Nodes[1], &c.Nodes[0]) != (cluster.LinkSample{RTT: 68 * time.Millisecond, Bandwidth: 1e6}) {
		t.Errorf("%+v, %v", c, err)
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	const runnable = head + "jobs: job.yaml\n"
	for _, c := range []struct{ file, text, want string }{
		{"cluster.yaml", "nodes: [{name: a, coers: 2}]", "cores"},
		{"cluster.yaml", "nodes: []", "empty"},
		{"cluster.yaml", "nodes: [{name: a}, {name: a}]", "already"},
		{"cluster.yaml", "nodes: [{name: a, memory: lots}]", "2GiB"},
		{"cluster.yaml", "nodes: [{name: a, count: 99999999999}]", "at most"},
		{"cluster.yaml", "nodes: [{name: a, speed: 0}]", "speed"},
		{"cluster.yaml", oneNode + "\nlinks: [{from: default, to: mars, rtt: 1s}]", "mars"},
		{"job.yaml", strings.Replace(oneJob, ", rate: 500", "", 1), "needs a rate"},
		{"s.yaml", head, "no jobs"},
		{"s.yaml", runnable + "policies: [best]", "unknown value"},
		{"s.yaml", runnable + "rates: job.yaml", "timestamp and value"},
		{"s.yaml", runnable + "failures: job.yaml", "job.yaml"},
		{"s.yaml", runnable + "lifetime: 1ns", "limit"},
	} {
		_, err := Load(folder(t, "s.yaml", runnable, "cluster.yaml", oneNode, "job.yaml", oneJob, c.file, c.text))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.text, err, c.want)
		}
	}
}

func TestAJobStartsWhereALiveClusterWouldPutIt(t *testing.T) {
	const nodes = "nodes: [{name: a, speed: 1}, {name: b, speed: 2}, {name: c, speed: 4}]"
	job := strings.NewReplacer("rate: 500", "rate: 100", "1ms", "4ms, parallelism: 1").Replace(oneJob)
	for _, name := range []string{"j", "k", "l", "m"} {
		o := simulated(t, folder(t, "s.yaml", head+"jobs: job.yaml\npolicies: round-robin", "cluster.yaml", nodes,
			"job.yaml", strings.Replace(job, "name: j", "name: "+name, 1))).Outcomes[0]
		if want := []float64{4, 2, 1}[policy.TurnOf(name)%3]; math.Abs(o.P50-want) > 0.1 {
			t.Errorf("%s takes %v ms, and would take %v on the node whose turn it is", name, o.P50, want)
		}
	}
}

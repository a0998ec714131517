package integration

import (
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/client"
)

var fullCPUFor = flag.Duration("for", 4*time.Second, "how long TestFullCPU keeps the agents saturated")

// flood is an endless job that runs flat out, through a shuffle that no combiner can shrink.
func flood(sink string) string {
	return fmt.Sprintf(`name: flood
policy: round-robin
sources:
  numbers: {type: generate}
operators:
  keyed: {type: map, inputs: [numbers], set: {key: seq %% 10007}}
  counts: {type: aggregate, inputs: [keyed], key: [key], values: {n: count()}, emit: every}
sinks:
  out: {inputs: [counts], %s}
`, sink)
}

func emitted(s client.Status, vertex string) int64 {
	for _, v := range s.Vertices {
		if v.Name == vertex {
			return v.Out
		}
	}
	return 0
}

func (r *rig) usage() (cpu time.Duration, rss int64) {
	r.t.Helper()
	for _, node := range r.Nodes {
		usage, err := node.Usage()
		must(r.t, err)
		cpu, rss = cpu+usage.CPU, rss+int64(usage.RSS)
	}
	return cpu, rss
}

func TestFullCPU(t *testing.T) {
	if deadline, limited := t.Deadline(); limited && time.Until(deadline) < *fullCPUFor+patience {
		t.Fatal("-for needs a longer -timeout")
	}
	// Both clusters form before either is loaded.
	rigs := map[string]*rig{
		"OneDomain": startRig(t, plain(3)), "RoundTripsOf200ms": startRig(t, inDomains("a", "b", "c"), "--rtt", "200ms"),
	}
	var both sync.WaitGroup
	for name, r := range rigs {
		r.awaitVoters(3)
		both.Go(func() { r.run(name, testNoFalseFailover) })
	}
	both.Wait()
}

func testNoFalseFailover(t *testing.T, r *rig) {
	leader := r.leader()
	r.do("submit", writeJob(t, flood("type: discard")))
	began, first := time.Now(), r.awaitStatus("flood", "to commit", func(s client.Status) bool { return s.Epoch > 0 })
	last := first
	for end := time.Now().Add(*fullCPUFor); time.Now().Before(end) || last.Epoch == first.Epoch; {
		time.Sleep(100 * time.Millisecond)
		if now := r.leader(); now != leader {
			t.Fatalf("after %s the leader is %s, not %s", time.Since(began), now.Name, leader.Name)
		}
		if last = r.status("flood"); last.Attempt != 1 || time.Since(end) > patience {
			t.Fatalf("after %s: %+v", time.Since(began), last)
		}
	}
	cpu, _ := r.usage()
	t.Logf("%d tuples and %d epochs in %s, with %s of CPU", emitted(last, "numbers"), last.Epoch, time.Since(began), cpu)
}

func TestStalledSinkLeavesMemoryFlat(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(3))
	sink := newReceiver(t, listenOnLoopback)
	resume := sink.stall(t)
	r.do("submit", writeJob(t, flood(fmt.Sprintf("type: tcp, address: %q", sink.address))))
	await(t, "the sink to connect", func() error { return unless(sink.connections.Load() > 0, "it has not") })
	read := func() int64 { return emitted(r.status("flood"), "numbers") }
	stalledAt := awaitStandstill(t, "the source", read)

	_, before := r.usage()
	now := awaitStandstill(t, "the source", read)
	if _, after := r.usage(); after > before+16<<20 || after > 600<<20 {
		t.Fatalf("the agents went from %d to %d MiB, and the source from %d to %d", before>>20, after>>20, stalledAt, now)
	}
	resume()
	await(t, "flow to resume", func() error { return unless(read() > now, "the source is at %d", now) })
}

func TestReceiverRestartsWhileItsQueueIsFull(t *testing.T) {
	t.Parallel()
	const count = 750 * windowSize
	r := startRig(t, plain(3))
	pins := map[string]string{"numbers": "node: n1", "live": "node: n3, parallelism: 1"}
	j := r.prepare("jammed", workload{count: count, flatOut: true, pins: pins})
	resume := j.live.stall(t)
	j.submit()
	if read := awaitStandstill(t, "the source", func() int64 { return emitted(j.now(), "numbers") }); read >= count {
		t.Fatal("the whole input fits in the queues, so they are not full")
	}
	r.kill(r.Node("n3"))
	r.start(r.Node("n3"))
	resume()
	j.end(atLeastOnce)
}

func TestStateThatOutgrowsMemoryPausesOnlyItsJob(t *testing.T) {
	r := startRig(t, plain(3), "--memory", "8MiB")
	j := r.begin("modest", workload{})
	h := r.startHog()
	r.awaitState("hog", client.Paused, "memory", "--memory")
	j.endUndisturbed()

	r.kill(r.Nodes...)
	for _, node := range r.Nodes {
		node.Flags = []string{"--memory", "1GiB"}
	}
	r.start(r.Nodes...)
	h.resumeAndFinish()
}

// The source is endless and flat out, so a rescale that waited for the backlog would never happen.
func TestRescaleWhileSaturated(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(3))
	sink := newReceiver(t, listenOnLoopback)
	r.do("submit", writeJob(t, fmt.Sprintf(`name: slow
policy: round-robin
sources:
  numbers: {type: generate, parallelism: 1}
operators:
  slow: {type: work, inputs: [numbers], wait: 2ms, parallelism: {min: 1, max: 6}}
sinks:
  out: {type: tcp, inputs: [slow], address: %q}
`, sink.address)))
	for _, tasks := range []int{1, 6, 2} {
		from := sink.lines.Load()
		await(t, "the queues to fill", func() error { return unless(sink.lines.Load() > from+300, "few rows have come") })
		var event client.Event
		r.decode(&event, "scale", "slow", "slow", fmt.Sprint(tasks))
		// Tuples, not time: even six tasks need over three seconds for this many.
		if passed := sink.lines.Load() - from; passed > 10000 || len(hosts(r.status("slow"), "slow")) != tasks {
			t.Fatalf("%d tuples passed during %+v; now %+v", passed, event, r.status("slow"))
		}
		t.Logf("to %d tasks in %.0f ms", tasks, event.DurationMS)
	}
	r.do("stop", "slow")
	awaitStandstill(t, "the tcp sink", sink.lines.Load)
	h := multiples(1).read(sink.output())
	h.require(t, "the tcp sink", exactlyOnce, 0, h.end)
	if s := r.status("slow"); s.Attempt != 1 {
		t.Fatalf("it was restarted: %+v", s)
	}
}

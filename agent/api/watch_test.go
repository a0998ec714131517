package api

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/agent/api/dashboard"
	"github.com/thalweg-io/thalweg/agent/leader"
	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/transport"
)

func (f *fake) Latencies(_ string, since time.Time) (points []leader.LatencyPoint) {
	if at := time.Unix(100, 0); !at.Before(since) {
		points = append(points, leader.LatencyPoint{At: at, P50: time.Millisecond, P99: 3 * time.Millisecond})
	}
	return points
}

func TestEveryRouteIsInTheOpenAPIDocument(t *testing.T) {
	a := New(Config{Leader: new(fake), Logger: slog.New(slog.DiscardHandler)})
	served := httptest.NewRecorder()
	a.mux.ServeHTTP(served, httptest.NewRequest(http.MethodGet, "/openapi.json", nil))
	var document struct {
		Paths map[string]map[string]struct{ Summary string }
	}
	if err := json.Unmarshal(served.Body.Bytes(), &document); err != nil || !slices.Contains(a.mux.patterns, "GET /v1/jobs") {
		t.Fatal(a.mux.patterns, err)
	}
	for _, pattern := range a.mux.patterns {
		method, path, _ := strings.Cut(pattern, " ")
		isAPI := !slices.Contains(dashboard.Patterns, pattern) && !strings.HasPrefix(path, "/openapi")
		if isAPI && document.Paths[path][strings.ToLower(method)].Summary == "" {
			t.Errorf("%s is served, but not described", pattern)
		}
	}
}

func TestWatchingThroughAFollower(t *testing.T) {
	f := newFake(t)
	const ofCluster = `thalweg_job_epochs_total{job_name="j"} 9`
	for _, c := range []struct {
		node, path, text string
		absent           bool
	}{
		{node: "b", path: "/", text: "<title>Thalweg</title>"},
		{node: "b", path: "/v1/session", text: `"role":"read","agent":"b"`},
		{node: "b", path: "/v1/overview", text: `"verdict":"held-up","why":"on a, refused"`},
		{node: "b", path: "/v1/overview", text: `"copies":{"a":2,"b":3,"c":1}`},
		{node: "b", path: "/v1/jobs/j/latency", text: `"p99_ms":3`},
		{node: "b", path: "/v1/jobs/j/latency?since=1970-01-01T00:01:41.000Z", text: `"points":[]`},
		{node: "b", path: "/metrics", text: `thalweg_agent_leading{node="b"} 0`},
		{node: "b", path: "/metrics", text: ofCluster},
		{node: "b", path: "/metrics?relay=false", text: ofCluster, absent: true},
		{node: "a", path: "/metrics?relay=false", text: ofCluster},
	} {
		status, answer := request(t, "GET", f.urls[c.node]+c.path, f.key.Token(transport.Read, 0), "")
		if status != http.StatusOK || strings.Contains(string(answer), c.text) == c.absent {
			t.Errorf("%+v: %d, %s", c, status, answer)
		}
	}
}

func TestMetricsAndProfilesNeedNoLeader(t *testing.T) {
	f := newFake(t)
	f.set(func() { f.leader = "" })
	const gzipped = "\x1f\x8b"
	for path, text := range map[string]string{
		"/metrics": `thalweg_agent_has_leader{node="b"} 0`, "/debug/pprof/goroutine?debug=1": "takeProfile",
		"/debug/pprof/heap": gzipped, "/debug/pprof/profile?seconds=1": gzipped,
	} {
		status, answer := request(t, "GET", f.urls["b"]+path, f.key.Token(transport.Admin, 0), "")
		if status != http.StatusOK || !strings.Contains(string(answer), text) {
			t.Errorf("%s: %d, %.200q", path, status, answer)
		}
	}
}

func TestAJobFileTakesOnlyTheVariablesThatComeWithIt(t *testing.T) {
	t.Setenv("NAME", "the-agents")
	f := newFake(t)
	const sink = "\nsinks: {out: {type: discard, inputs: [in]}}"
	const named = "name: ${NAME}\nsources: {in: {type: generate}}" + sink
	mine := map[string]string{"NAME": "mine"}
	for _, c := range []struct {
		file   client.JobFile
		status int
		text   string
	}{
		{client.JobFile{Text: named}, 422, "NAME"},
		{client.JobFile{Text: "name: j\nsources: {in: {type: file, path: in.csv, node: a}}" + sink}, 422, "relative path"},
		{client.JobFile{Text: named + "\noperators: {x: {type: exec, inputs: [in], files: [x.py]}}", Variables: mine}, 422, "thalweg submit"},
		{client.JobFile{Text: "name: j\nsources: {in: {type: generat}}" + sink}, 422, "line 2"},
		{client.JobFile{Text: named, Variables: mine, DryRun: true}, 200, `"name":"mine"`},
	} {
		sent, _ := json.Marshal(c.file)
		status, answer := request(t, "POST", f.urls["b"]+"/v1/job-files", f.key.Token(transport.Admin, 0), string(sent))
		if status != c.status || !strings.Contains(string(answer), c.text) {
			t.Errorf("%s: %d, %s", sent, status, answer)
		}
	}
	if calls := f.recorded(); len(calls) != 1 || !strings.HasPrefix(calls[0], "[submit mine true") {
		t.Errorf("the leader was asked %v", calls)
	}
}

func TestVerdicts(t *testing.T) {
	running := func(p50, p99 float64, load client.Load) client.Status {
		return client.Status{
			State: client.Running, Latency: client.Latency{P50: p50, P99: p99, Samples: int(p99)},
			Tasks:    []client.Task{{Vertex: "v", Node: "a", Load: &load}, {Vertex: "unmeasured"}},
			Edges:    []client.Edge{{From: "in", To: "v", HopMS: 40}},
			Vertices: []client.Vertex{{Name: "out", OutputMS: 3}},
		}
	}
	for _, c := range []struct {
		status       client.Status
		deadline     float64
		verdict, why string
	}{
		{running(50, 100, client.Load{Busy: 0.9}), 100, client.Holds, ""},
		{running(50, 101, client.Load{Busy: 0.9}), 100, client.Misses, "v/0 on a cannot keep up"},
		{running(50, 101, client.Load{}), 100, client.Misses, "only the slowest tuples are late; the longest wait is from in to v"},
		{running(50, 101, client.Load{}), 10, client.Misses, "most tuples are late"},
		{running(50, 101, client.Load{}), 0, client.NoDeadline, ""},
		{running(0, 0, client.Load{}), 100, client.Unmeasured, ""},
		{running(0, 0, client.Load{Blocked: 1}), 100, client.HeldUp, "v/0 on a is blocked"},
		{client.Status{State: client.Paused}, 100, client.AtRest, ""},
		{client.Status{State: client.Paused, Cause: "the disk is full"}, 0, client.HeldUp, "the disk is full"},
	} {
		verdict, why := judge(client.Standing{Status: c.status, DeadlineMS: c.deadline})
		if verdict != c.verdict || !strings.Contains(why, c.why) || (why == "") != (c.why == "") {
			t.Errorf("%+v: %s, %q", c, verdict, why)
		}
	}
	behind := client.Standing{Status: running(5, 10, client.Load{Busy: 1}), DeadlineMS: 100, LagMS: 95}
	if verdict, why := judge(behind); verdict != client.Misses || !strings.Contains(why, "waits 95ms before it is read; v/0") {
		t.Errorf("a job that is quick but behind: %s, %q", verdict, why)
	}
}

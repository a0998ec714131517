package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/agent/leader"
	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/transport"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

func request(t *testing.T, method, url, token, body string) (int, []byte) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	r.Header.Set("Authorization", "Bearer "+token)
	r.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultTransport.RoundTrip(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return response.StatusCode, answer
}

func TestEveryDeclaredOperationIsGuarded(t *testing.T) {
	f := newFake(t)
	_, text := request(t, "GET", f.urls["a"]+"/openapi.json", "", "")
	var document struct{ Paths map[string]map[string]any }
	if err := json.Unmarshal(text, &document); err != nil || len(document.Paths) < 15 {
		t.Fatal(len(document.Paths), err)
	}
	foreign, read := transport.GenerateKey().Token(transport.Admin, 0), f.key.Token(transport.Read, 0)
	for path, methods := range document.Paths {
		for method := range methods {
			want := map[string]int{"": 401, foreign: 401, read: 403}
			if path == "/healthz" || path == "/readyz" {
				want = map[string]int{"": 200}
			} else if strings.HasPrefix(path, "/debug/") {
				want[read] = 403
			} else if method == "get" && !strings.HasSuffix(path, "/rejects") && !strings.HasSuffix(path, "/tap") && path != "/v1/keys" {
				want[read] = 200
			}
			name := "j"
			if strings.Contains(path, "/nodes/") {
				name = "b"
			}
			for _, url := range f.urls {
				url += strings.NewReplacer("{name}", name, "{vertex}", "counts").Replace(path)
				for token, status := range want {
					if got, body := request(t, strings.ToUpper(method), url, token, ""); got != status {
						t.Errorf("%s %s: %d, not %d: %s", method, path, got, status, body)
					}
				}
			}
		}
	}
	if calls := f.recorded(); len(calls) > 0 {
		t.Errorf("refused requests reached the leader: %v", calls)
	}
}

func TestChangesReachTheLeaderThroughAFollower(t *testing.T) {
	f, ctx := newFake(t), t.Context()
	c := f.client(t, "b")
	spec := (&job.Job{Name: "j", Vertices: []job.Vertex{
		{Name: "in", Role: job.Source, Type: "generate"},
		{Name: "out", Role: job.Sink, Type: "discard", Inputs: []string{"in"}},
	}}).Encode()
	receipt, err := c.Submit(ctx, client.Submission{Job: spec, DryRun: true, DropState: []string{"x"}, From: "file:///s", Key: "k"})
	if err != nil || receipt.Move != (client.Ticket{ID: 3, After: 40}) || len(receipt.Fates) != 1 {
		t.Fatal(receipt, err)
	}
	only := func(_ client.Ticket, err error) error { return err }
	err = errors.Join(
		only(c.Migrate(ctx, "j", "a b", client.Migration{To: "b"})),
		only(c.Migrate(ctx, "j", "v", client.Migration{To: "b", Task: new(0)})),
		only(c.Scale(ctx, "j", "v", 4)), only(c.Rebalance(ctx, "j", "v")), c.Release(ctx, "j", "v"),
		only(c.Savepoint(ctx, "j", "file:///s")), c.SetGoal(ctx, "j", client.Stopped), c.Delete(ctx, "j"),
		c.Drain(ctx, "b", math.MaxUint64), c.Undrain(ctx, "b"), c.Forget(ctx, "d"),
	)
	want := []string{
		"[submit j true [x] file:///s k]", "[migrate j a b -1 b]", "[migrate j v 0 b]", "[scale j v 4]", "[rebalance j v]",
		"[release j v]", "[savepoint j file:///s]", "[goal j stopped]", "[delete j]",
		"[drain {b 18446744073709551615 false}]", "[drain {b 0 true}]", "[remove d]",
	}
	if got := f.recorded(); err != nil || !slices.Equal(got, want) {
		t.Fatal(got, err)
	}
}

func TestStatus(t *testing.T) {
	got, err := newFake(t).client(t, "b").Status(t.Context(), "j")
	want := client.Status{
		Name: "j", State: "running", Goal: "running", Cause: "on a, refused", Epoch: 9, Attempt: 2,
		CriticalPath: []string{"counts"},
		Tasks:        []client.Task{{Vertex: "counts", Node: "a", Shards: 1}, {Vertex: "counts", Index: 1, Node: "b", Shards: 2}},
		Vertices:     []client.Vertex{{Name: "counts", In: 5, Out: 4}},
		Copies:       client.Copies{Nodes: []string{"a", "b", "c"}, Shards: 3, Short: 1},
		Move:         &client.Move{ID: 3, Reason: "scale", Phase: "copying", Moving: 2},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("%+v, %v", got, err)
	}
}

func TestNodesAndEvents(t *testing.T) {
	c := newFake(t).client(t, "b")
	nodes, err := c.Nodes(t.Context())
	got := ""
	for _, n := range nodes {
		got += fmt.Sprintln(n.Name, n.Status, n.Leader, n.Voter, n.CPU)
	}
	if got != "a alive true true 0.5\nb draining false true 0\nc failed false false 0\nd failed false true 0\n" {
		t.Error(got, err)
	}
	if events, err := c.Events(t.Context(), "j", 5); len(events) != 1 || events[0].Text != "newest" {
		t.Error(events, err)
	}
}

func TestErrorsKeepTheirMeaning(t *testing.T) {
	f, ctx := newFake(t), t.Context()
	c := f.client(t, "b")
	for status, cause := range map[int]error{
		404: protocol.ErrNoJob, 423: protocol.ErrBusy, 503: leader.ErrNotLeading, 500: io.ErrUnexpectedEOF,
		409: leader.Refusal{Cause: errors.New("no")}, 422: leader.Refusal{Cause: errors.New("no"), Invalid: true},
	} {
		f.set(func() { f.err = cause })
		if err := c.Delete(ctx, "j"); !client.HasStatus(err, status) {
			t.Errorf("want %d, got %#v", status, err)
		}
	}
	for node, status := range map[string]int{"b": 409, "c": 423, "typo": 404} {
		if err := c.Forget(ctx, node); !client.HasStatus(err, status) {
			t.Errorf("forget %s: want %d, got %#v", node, status, err)
		}
	}
	if err := c.Drain(ctx, "typo", 0); !client.HasStatus(err, 404) {
		t.Error(err)
	}
}

func TestWithoutALeaderOnlyOverviewsAreAnswered(t *testing.T) {
	f, ctx := newFake(t), t.Context()
	f.meshes["a"].Close()
	for _, believed := range []string{"a", ""} {
		f.set(func() { f.leader = believed })
		c, stale := f.client(t, "b"), false
		c.Stale = func() { stale = true }
		if s, err := c.Status(ctx, "j"); err != nil || s.Epoch != 9 || !stale {
			t.Error(s, stale, err)
		}
		_, unknown := c.Status(ctx, "newer")
		if err := c.Delete(ctx, "j"); !client.HasStatus(err, 503) || !client.HasStatus(unknown, 503) {
			t.Error(err, unknown)
		}
	}
	for _, path := range []string{"/readyz", "/v1/jobs/j?current=true"} {
		if status, _ := request(t, "GET", f.urls["b"]+path, f.key.Token(transport.Read, 0), ""); status != 503 {
			t.Error(path, status)
		}
	}
}

func TestAnAgentInNoClusterSaysHowOneForms(t *testing.T) {
	f := newFake(t)
	f.set(func() { f.leader, f.voters = "", nil })
	if err := f.client(t, "b").Delete(t.Context(), "j"); !client.HasStatus(err, 503) || !strings.Contains(err.Error(), "--expect") {
		t.Fatal(err)
	}
}

func TestForwardingEndsWithTheLeadersTerm(t *testing.T) {
	f := newFake(t)
	f.set(func() { f.frozen = make(chan struct{}) })
	go func() {
		<-f.frozen
		f.set(func() { f.leader = "" })
	}()
	if err := f.client(t, "b").Release(t.Context(), "j", "v"); !client.HasStatus(err, 503) {
		t.Fatal(err)
	}
}

func TestBadBodiesAreRefused(t *testing.T) {
	f := newFake(t)
	for _, url := range f.urls {
		for body, want := range map[string]int{"{": 400, `{"job": 7}`: 422, strings.Repeat(" ", MaxRequest+1): 413} {
			if status, text := request(t, "POST", url+"/v1/jobs", f.key.Token(transport.Admin, 0), body); status != want {
				t.Errorf("want %d, got %d: %s", want, status, text)
			}
		}
	}
}

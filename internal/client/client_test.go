package client

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

// scripted gives its answers in turn, and then the last one again. An int is a refusal with that status.
func scripted(t *testing.T, answers ...any) (*httptest.Server, *atomic.Int32) {
	var asked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		answer := answers[min(int(asked.Add(1)), len(answers))-1]
		if status, refused := answer.(int); refused {
			w.WriteHeader(status)
			answer = map[string]string{"detail": "scripted refusal"}
		}
		if err := json.NewEncoder(w).Encode(answer); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	return server, &asked
}

func clientOf(t *testing.T, answers ...any) (*Client, *atomic.Int32) {
	server, asked := scripted(t, answers...)
	c, err := New(server.URL, "token")
	if err != nil {
		t.Fatal(err)
	}
	return c, asked
}

func quiet(string) {}

func TestCallOutlastsAnElectionAndABusyJob(t *testing.T) {
	c, _ := clientOf(t, 503, 423, 503, Ticket{ID: 7})
	if ticket, err := c.Scale(t.Context(), "j", "v", 2); err != nil || ticket.ID != 7 {
		t.Fatal(ticket, err)
	}
}

func TestRefusalIsNotRepeated(t *testing.T) {
	c, asked := clientOf(t, 409)
	if err := c.Delete(t.Context(), "j"); !HasStatus(err, 409) || err.Error() != "scripted refusal" || asked.Load() != 1 {
		t.Fatal(err, asked.Load())
	}
}

func TestTurnsToTheNextAgent(t *testing.T) {
	broken := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer broken.Close()
	sound, _ := scripted(t, []Job{{Name: "j"}})
	c, _ := New(broken.URL+", "+sound.URL, "token")
	if jobs, err := c.Jobs(t.Context()); err != nil || len(jobs) != 1 {
		t.Fatal(jobs, err)
	}
	c, _ = New(broken.URL, "token")
	c.Patience = Patience{}
	if _, err := c.Jobs(t.Context()); !errors.Is(err, ErrUnreachable) {
		t.Fatal(err)
	}
}

func TestBadAddressesAreRefusedBeforeAnyRequest(t *testing.T) {
	for addr, want := range map[string]string{"http://agent.invalid:7420": "TLS only", "127.0.0.1:7420": "write it like"} {
		if _, err := New(addr, "token"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", addr, err)
		}
	}
}

func TestAwaitMove(t *testing.T) {
	moving, still := Status{Move: &Move{ID: 4}}, Status{}
	other := Event{Kind: "savepoint", Subject: 4}
	for want, events := range map[string][]Event{
		"":               {other, {Kind: "moved", Subject: 3}, {Kind: "moved", Subject: 4, Bytes: 9}},
		"because n2":     {{Kind: "move-undone", Subject: 4, Text: "undone, because n2 failed"}},
		"deleted":        {{Kind: "deleted"}, {Kind: "moved", Subject: 4}},
		"no longer says": {other},
	} {
		c, _ := clientOf(t, moving, 503, moving, still, 503, still, events)
		event, err := c.AwaitMove(t.Context(), "j", Ticket{ID: 4}, quiet)
		if want == "" && (err != nil || event.Bytes != 9) || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("want %q, got %+v, %v", want, event, err)
		}
	}
}

func TestAwaitEndWaitsThroughPausesAndResumes(t *testing.T) {
	c, _ := clientOf(t, Job{State: Paused, Goal: Paused}, Job{State: Failed, Goal: Running, Cause: "x"}, 503,
		Job{State: Waiting, Goal: Running}, Job{State: Paused, Goal: Paused, Cause: "disk full"})
	if s, err := c.AwaitEnd(t.Context(), "j", quiet); err != nil || s.Cause != "disk full" {
		t.Fatal(s, err)
	}
}

func TestARepeatedSubmissionKeepsItsKey(t *testing.T) {
	keys := make(chan string, 3)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var s Submission
		if err := json.NewDecoder(r.Body).Decode(&s); err != nil {
			t.Error(err)
		}
		if keys <- s.Key; len(keys) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = w.Write([]byte("{}"))
	}))
	defer server.Close()
	c, _ := New(server.URL, "token")
	for range 2 {
		if _, err := c.Submit(t.Context(), Submission{}); err != nil {
			t.Fatal(err)
		}
	}
	if first, repeat, next := <-keys, <-keys, <-keys; first == "" || repeat != first || next == first {
		t.Error(first, repeat, next)
	}
}

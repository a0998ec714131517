package cli

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/client"
)

func TestTopPrintsOneFrameIntoAPipe(t *testing.T) {
	all := client.Overview{
		Nodes: []client.Node{{Name: "a", Domain: "\x1b[2J", Status: "alive", Leader: true}},
		Jobs: []client.Standing{{
			Verdict: client.Misses, Why: "bad \x1b]0;title\a\nrow", DeadlineMS: 100,
			Name: "j", State: client.Running, Tasks: []client.Task{
				{Vertex: "light", Node: "a", Load: &client.Load{Busy: 0.1}}, {Vertex: "heavy", Node: "a", Load: &client.Load{Busy: 0.9}},
			},
		}},
	}
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(all) }))
	defer agent.Close()
	t.Setenv("THALWEG_TOKEN", "any")
	top := func(flags ...string) string {
		var out strings.Builder
		if status := Main(append([]string{"top", "--addr", agent.URL}, flags...), nil, &out, io.Discard); status != 0 {
			t.Fatalf("exit status %d", status)
		}
		return out.String()
	}

	frame := strings.Join(strings.Fields(top()), " ")
	for _, want := range []string{
		"j running misses 100ms", `! j: bad \x1b]0;title\a\nrow`, `a \x1b[2J alive, leader 0% 0% 2`, "90% 0% light/0",
	} {
		if !strings.Contains(frame, want) {
			t.Errorf("%q lacks %q", frame, want)
		}
	}
	var printed client.Overview
	if err := json.Unmarshal([]byte(top("--json")), &printed); err != nil || printed.Jobs[0].Why != all.Jobs[0].Why {
		t.Errorf("%+v, %v", printed, err)
	}
}

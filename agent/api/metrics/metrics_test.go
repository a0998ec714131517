package metrics

import (
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/client"
)

// scrape reports a cluster that has one of everything.
func scrape(t *testing.T) string {
	t.Helper()
	all := client.Overview{
		Nodes: []client.Node{
			{Name: "a", Domain: "say \"hi\"\n", Status: "alive", Memory: 0.5, Links: []client.Link{{To: "b", RoundTripMS: 40}}},
			{Name: "b", Status: "failed"},
		},
		Jobs: []client.Standing{{
			DeadlineMS: 250, Verdict: client.Holds, Graph: []client.Outline{{Name: "in"}},
			Name: "j", State: client.Running, Latency: client.Latency{P99: 125, Samples: 1}, Reliability: 1,
			Tasks:    []client.Task{{Vertex: "in", Node: "a", Load: &client.Load{Busy: 0.25}}, {Vertex: "in", Index: 1}},
			Edges:    []client.Edge{{From: "in", To: "out", Bytes: 1}, {From: "in", To: "out", Bytes: 2}},
			Vertices: []client.Vertex{{Name: "out", Misses: 1}},
		}},
	}
	served := httptest.NewRecorder()
	Handler(Snapshot{Agent: "a", Cluster: all}).ServeHTTP(served, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if served.Code != http.StatusOK {
		t.Fatal(served.Body)
	}
	return served.Body.String()
}

func TestValuesAreInBaseUnitsAndNothingUnmeasuredIsZero(t *testing.T) {
	text := scrape(t)
	for line, wanted := range map[string]bool{
		`thalweg_job_latency_p99_seconds{job_name="j"} 0.125`:                           true,
		`thalweg_job_deadline_seconds{job_name="j"} 0.25`:                               true,
		`thalweg_job_verdict{job_name="j",verdict="holds"} 1`:                           true,
		`thalweg_job_verdict{job_name="j",verdict="misses"} 0`:                          true,
		`thalweg_edge_bytes_per_second{from="in",job_name="j",to="out"} 3`:              true,
		`thalweg_task_busy_ratio{job_name="j",node="a",task="0",vertex="in"} 0.25`:      true,
		`thalweg_link_round_trip_seconds{domain="say \"hi\"\n",node="a",peer="b"} 0.04`: true,
		`thalweg_node_disk_free_bytes{domain="",node="b"}`:                              false,
		`task="1"`: false,
	} {
		if strings.Contains(text, line) != wanted {
			t.Errorf("%s should be there: %v", line, wanted)
		}
	}
}

func TestPanelsRulesAndTheManualNameRealMetrics(t *testing.T) {
	metric, served := regexp.MustCompile(`\bthalweg_[a-z0-9_]+`), scrape(t)
	read := func(path string) string {
		text, err := os.ReadFile("../../../" + path)
		if err != nil || !metric.Match(text) {
			t.Fatalf("%s names no metric: %v", path, err)
		}
		return string(text)
	}
	for _, path := range []string{
		"deploy/grafana/thalweg.json", "deploy/prometheus/rules.yml", "deploy/prometheus/rules_test.yml", "docs/metrics.md",
	} {
		for _, name := range metric.FindAllString(read(path), -1) {
			if !strings.Contains(served, "\n"+name+"{") {
				t.Errorf("%s names %s, which is not served", path, name)
			}
		}
	}
	manual := read("docs/metrics.md")
	for _, name := range metric.FindAllString(served, -1) {
		if !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("the manual lacks %s", name)
		}
	}
}

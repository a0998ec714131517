//go:build e2e

package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"
)

func promtool(t *testing.T, input []byte, args ...string) {
	t.Helper()
	command := exec.CommandContext(patient(t), "promtool", args...)
	command.Dir, command.Stdin = "../deploy/prometheus", bytes.NewReader(input)
	if out, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, out)
	}
}

func TestPromtoolAcceptsTheLiveMetrics(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(3))
	r.do("submit", writeJob(t, `{name: timed, deadline: 1m, sources: {in: {type: generate, rate: 200}},
  sinks: {out: {type: discard, inputs: [in]}}}`))
	token := r.readToken()
	for _, node := range r.Nodes {
		var scraped []byte
		await(t, node.Name+" to report the job", func() error {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, node.API+"/metrics", nil)
			must(t, err)
			request.Header.Set("Authorization", "Bearer "+token)
			response, err := http.DefaultClient.Do(request)
			must(t, err)
			defer response.Body.Close()
			scraped, err = io.ReadAll(response.Body)
			return unless(bytes.Contains(scraped, []byte(`thalweg_job_verdict{job_name="timed",verdict="holds"} 1`)) &&
				bytes.Contains(scraped, []byte("thalweg_link_round_trip_seconds")), "it has %s (%v)", scraped, err)
		})
		promtool(t, scraped, "check", "metrics")
	}
}

func TestPromtoolAcceptsTheRulesAndGrafanasQueries(t *testing.T) {
	t.Parallel()
	promtool(t, nil, "check", "config", "--syntax-only", "prometheus.yml")
	promtool(t, nil, "check", "rules", "rules.yml")
	promtool(t, nil, "test", "rules", "rules_test.yml")

	var grafana struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal(readFile(t, "../deploy/grafana/thalweg.json"), &grafana))
	var rules []string
	for _, panel := range grafana.Panels {
		for _, target := range panel.Targets {
			rules = append(rules, fmt.Sprintf("{record: query%d, expr: %q}", len(rules), target.Expr))
		}
	}
	if len(rules) == 0 {
		t.Fatal("the panels have no queries")
	}
	promtool(t, nil, "check", "rules", writeJob(t, "groups: [{name: panels, rules: ["+strings.Join(rules, ", ")+"]}]"))
}

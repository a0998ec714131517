package cli

import (
	"encoding/json"
	"testing"
)

func TestPlanPlacesExplainsAndCompares(t *testing.T) {
	const plan = "plan ../../examples/scenarios/clicks-job.yaml"
	const onFile = plan + " --cluster ../../examples/clusters/three-regions.yaml"
	var report struct {
		Tasks         []struct{ Vertex, Node string }
		Latency       float64 `json:"predicted_latency_ms"`
		MeetsDeadline bool    `json:"meets_deadline"`
	}
	if err := json.Unmarshal([]byte(expect(t, onFile+" --json", "", 0, "critical_path")), &report); err != nil {
		t.Fatal(err)
	}
	if last := report.Tasks[len(report.Tasks)-1]; !report.MeetsDeadline || report.Latency < 34 || last.Vertex != "out" || last.Node[0] != 'a' {
		t.Errorf("the plan is %+v", report)
	}
	expect(t, onFile, "", 0, "pinned to domain eu-west-1")
	expect(t, onFile+" --policy all", "", 0, "r-storm")
	expect(t, onFile+" --policy ftgd", "", exitUsage, "ftdg")
	expect(t, plan+" --cluster "+writeFile(t, "c.yaml", "nodes:\n- {name: a, core: 1}"), "", exitUsage, "c.yaml:2")
	expect(t, plan+" --cluster "+writeFile(t, "c.yaml", "nodes: [{name: a}]"), "", exitFailed, "eu-west-1")
	expect(t, "simulate ../../examples/scenarios/day.yaml --plots "+t.TempDir(), "", 0, "day-latency.svg")
}

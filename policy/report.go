package policy

import (
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// Report is a plan as `plan --json` prints it.
type Report struct {
	Policy       string   `json:"policy"`
	Tasks        []Task   `json:"tasks"`
	CriticalPath []string `json:"critical_path"`
	// Latency includes waking up and the commit of an exactly-once sink, and PathLatency does not.
	Latency          float64 `json:"predicted_latency_ms"`
	PathLatency      float64 `json:"path_latency_ms"`
	Deadline         float64 `json:"deadline_ms,omitempty"`
	MeetsDeadline    bool    `json:"meets_deadline"`
	Reliability      float64 `json:"reliability"`
	GraphReliability float64 `json:"graph_reliability"`
	// SystemReliability also counts the other jobs of a live cluster.
	SystemReliability float64 `json:"system_reliability"`
	Interruptions     float64 `json:"interruptions_per_day"`
	CrossDomainBytes  float64 `json:"cross_domain_bytes_per_s"`
	Nodes             int     `json:"nodes"`
	Copies            int     `json:"copies"`
	Standbys          []Task  `json:"standbys"`
	// NominalRate is set if a source has no known rate.
	NominalRate bool      `json:"nominal_rate"`
	Reasons     []Reason  `json:"reasons"`
	Shortfalls  []Reason  `json:"shortfalls"`
	Refusals    []Refusal `json:"refusals"`
}

// Report lists the tasks of the plan, except those of a vertex that is the engine's own.
func (p Plan) Report(demands []cluster.Demand, goals cluster.Goals, hidden string) Report {
	r := Report{
		Policy: p.Policy, CriticalPath: p.CriticalPath, Latency: p.Latency.Seconds() * 1000, PathLatency: p.PathLatency.Seconds() * 1000,
		Deadline: goals.Deadline.Seconds() * 1000, MeetsDeadline: p.MeetsDeadline,
		Reliability: p.Reliability, GraphReliability: p.GraphReliability, Interruptions: p.Interruptions,
		SystemReliability: p.GraphReliability,
		CrossDomainBytes:  p.CrossDomainBytes, Nodes: p.Nodes, Copies: p.CopyCount, NominalRate: p.FlatOut,
		Standbys: append([]Task{}, p.Standbys...), Reasons: p.Reasons,
		Shortfalls: append([]Reason{}, p.Shortfalls...), Refusals: append([]Refusal{}, p.Refusals...),
	}
	for v, layout := range p.Placement {
		for i, node := range layout.Tasks {
			r.Tasks = append(r.Tasks, Task{demands[v].Name, i, node})
		}
	}
	r.Tasks = slices.DeleteFunc(r.Tasks, func(t Task) bool { return t.Vertex == hidden })
	return r
}

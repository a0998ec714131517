package simulate

import (
	"context"
	"time"
)

// moments is how many points in time a run records.
const moments = 96

// Result compares the policies on a scenario.
type Result struct {
	Name     string        `json:"name"`
	Seed     int64         `json:"seed"`
	Runs     int           `json:"runs"`
	Duration time.Duration `json:"duration_ns"`
	Jobs     []string      `json:"jobs"`
	Outcomes []Outcome     `json:"outcomes"`
}

// Outcome is how one policy did, knowing what FailureRates says of those. Its Figures are means over the jobs.
type Outcome struct {
	Policy       string `json:"policy"`
	FailureRates string `json:"failure_rates"`
	Figures
	// ByJob goes with Result.Jobs. ByRun holds the interruptions per job of each run.
	ByJob   []Figures `json:"by_job"`
	ByRun   []float64 `json:"interruptions_by_run"`
	History []Moment  `json:"-"`
}

// Figures describe one job. Latencies end at the sink, before any commit; they, the bytes and the nodes are means
// over the time that the job was up. The rest are totals for a run.
type Figures struct {
	P50              float64 `json:"p50_ms"`
	P99              float64 `json:"p99_ms"`
	Predicted        float64 `json:"predicted_ms"`
	CrossDomainBytes float64 `json:"cross_domain_bytes_per_s"`
	Nodes            float64 `json:"nodes"`
	Interruptions    float64 `json:"interruptions"`
	Changes          float64 `json:"changes"`
	LateSeconds      float64 `json:"late_s"`
	DownSeconds      float64 `json:"down_s"`
}

// Moment is the mean job at one point in time. Interruptions are those so far.
type Moment struct{ P99, Nodes, Interruptions float64 }

// add weighs the means of more by one factor, and its totals by another.
func (f *Figures) add(more Figures, means, totals float64) {
	f.P50 += more.P50 * means
	f.P99 += more.P99 * means
	f.Predicted += more.Predicted * means
	f.CrossDomainBytes += more.CrossDomainBytes * means
	f.Nodes += more.Nodes * means
	f.Interruptions += more.Interruptions * totals
	f.Changes += more.Changes * totals
	f.LateSeconds += more.LateSeconds * totals
	f.DownSeconds += more.DownSeconds * totals
}

// Run simulates the scenario under each of its policies, which all meet the same failures, rates and tuples.
func (s *Scenario) Run(ctx context.Context, progress func(policy string, run int)) (*Result, error) {
	result := &Result{Name: s.keys.Name, Seed: s.keys.Seed, Runs: s.keys.Runs, Duration: time.Duration(s.keys.Duration)}
	var groups [][]int
	for i, j := range s.jobs {
		if result.Jobs = append(result.Jobs, j.name); s.keys.Alone || i == 0 {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], i)
	}
	for _, policy := range s.keys.Policies {
		for _, knowing := range s.keys.Knowing {
			o := Outcome{Policy: policy, FailureRates: knowing,
				ByJob: make([]Figures, len(s.jobs)), ByRun: make([]float64, s.keys.Runs), History: make([]Moment, moments)}
			for run := range s.keys.Runs {
				progress(policy, run)
				for _, jobs := range groups {
					w := s.newWorld(policy, knowing, run, jobs)
					if err := w.run(ctx); err != nil {
						return nil, err
					}
					o.add(w, run)
				}
			}
			result.Outcomes = append(result.Outcomes, o)
		}
	}
	return result, nil
}

func (o *Outcome) add(w *world, run int) {
	perRun, perJob := 1/float64(len(o.ByRun)), 1/float64(len(o.ByJob))
	for _, j := range w.running {
		perSecond := 1 / max(j.up, 1e-9)
		o.ByJob[j.index].add(j.totals, perRun*perSecond, perRun)
		o.Figures.add(j.totals, perJob*perRun*perSecond, perJob*perRun)
		o.ByRun[run] += j.totals.Interruptions * perJob
	}
	for i, m := range w.history {
		o.History[i].P99 += m.P99 * perJob * perRun
		o.History[i].Nodes += m.Nodes * perJob * perRun
		o.History[i].Interruptions += m.Interruptions * perJob * perRun
	}
}

// Label names an outcome among the others of a result.
func (r *Result) Label(o Outcome) string {
	if o.FailureRates == stated && r.Outcomes[0].FailureRates == r.Outcomes[len(r.Outcomes)-1].FailureRates {
		return o.Policy
	}
	return o.Policy + " (" + o.FailureRates + ")"
}

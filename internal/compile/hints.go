package compile

import (
	"cmp"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/connector/generate"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator"
)

// Goals is what a job asks of the planner. Its home domain is the caller's to fill in.
func Goals(j *job.Job) cluster.Goals {
	return cluster.Goals{Policy: j.Policy, Deadline: time.Duration(j.Deadline), Reliability: j.Reliability}
}

// highestRate keeps an absurd rate from overflowing the cost model.
const highestRate = 1e9

// hints completes the job file's hints with what the vertex's own keys give away.
func (v *vertex) hints() cluster.Hints {
	h := cluster.Hints{Rate: v.Hints.Rate, Cost: time.Duration(v.Hints.Cost), Selectivity: v.Hints.Selectivity, Bytes: v.Hints.Bytes}
	switch config := v.config.(type) {
	case *generate.Source:
		opening := config.Phase
		if len(config.Phases) > 0 {
			opening = config.Phases[0]
		}
		if opening.Rate != nil {
			h.Rate, h.Even = cmp.Or(h.Rate, min(*opening.Rate, highestRate)), true
		}
	case *operator.Work:
		h.Cost, h.Wait = cmp.Or(h.Cost, time.Duration(config.CPU)), time.Duration(config.Wait)
	}
	return h
}

package job

import (
	"fmt"
	"slices"
)

// Policies names the ways to place a job, the default first.
var Policies = []string{"auto", "ftdg", "td-stream", "r-storm", "round-robin"}

// Hints tell the planner about a vertex that has not been measured yet. Zero is unknown.
type Hints struct {
	Rate        float64  `json:"rate,omitempty" key:"rate" doc:"Tuples a second, at a source."`
	Cost        Duration `json:"cost,omitempty" key:"cost" doc:"CPU time for a tuple."`
	Selectivity float64  `json:"selectivity,omitempty" key:"selectivity" doc:"Outputs for each input."`
	Bytes       float64  `json:"bytes,omitempty" key:"bytes" doc:"The size of an output tuple."`
}

const maxHint, maxTries = 1e9, 100

// given takes the value of a key for which zero stands for absent, and so cannot be written.
func given[T int | float64 | Duration](target, written *T) error {
	if written == nil {
		return nil
	}
	if *target = *written; *written <= 0 {
		return &KeyError{Cause: "must be more than 0", Fix: "leave it out for the default"}
	}
	return nil
}

func (j *Job) checkGoals(problems *Problems) {
	if j.Policy != "" && !slices.Contains(Policies, j.Policy) {
		problems.Note("policy", fmt.Sprintf("unknown policy %q", j.Policy), Suggest(j.Policy, Policies))
	}
	if j.Deadline < 0 {
		problems.Note("deadline", "must be more than 0", "")
	}
	if j.Reliability < 0 || j.Reliability >= 1 {
		problems.Note("reliability", "must be more than 0 and less than 1", "write it like 0.9999")
	}
}

func (v *Vertex) checkHints() error {
	h := v.Hints
	for _, hint := range []Entry[float64]{{"rate", h.Rate}, {"selectivity", h.Selectivity}, {"bytes", h.Bytes}} {
		if hint.Value < 0 || hint.Value > maxHint {
			return &KeyError{Key: "hints." + hint.Key, Cause: fmt.Sprintf("must be from 0 to %.0f", maxHint)}
		}
	}
	switch {
	case h.Cost < 0:
		return &KeyError{Key: "hints.cost", Cause: "must not be negative"}
	case h.Rate > 0 && v.Role != Source:
		return &KeyError{Key: "hints.rate", Cause: "only a source has a rate", Fix: "give its inputs a selectivity instead"}
	case v.Tries < 0 || v.Tries > maxTries:
		return &KeyError{Key: "tries", Cause: fmt.Sprintf("must be from 1 to %d", maxTries)}
	}
	return nil
}

package protocol

import (
	"fmt"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/policy"
)

// explainedMoves is how many of a job's newest moves Explain tells of.
const explainedMoves = 5

// Explain says in plain sentences how a job does and why, and what of the log's events moved it.
func (l *Leader) Explain(v View, events []Event) []string {
	j := v.Job
	state := fmt.Sprintf("%s is %s", j.Name, j.Phase)
	if waiting := l.Progress(v).Waiting; j.Cause != "" {
		state += ": " + j.Cause
	} else if waiting != "" {
		state += ", but waits: " + waiting
	}
	sentences := []string{state + "."}
	if j.Phase == Running {
		explained, err := policy.Explain(l.asItIs(v))
		if sentences = append(sentences, explained...); err != nil {
			sentences = append(sentences, "A node with some of its tasks does not answer.")
		}
	}
	return append(sentences, v.moves(events)...)
}

// moves tells of the job's newest moves, oldest first. One that was judged is told of by its verdict.
func (v View) moves(events []Event) (sentences []string) {
	var judged uint64
	for _, e := range slices.Backward(events) {
		if e.Job != v.Job.Name {
			continue
		}
		if e.Kind == Deleted || len(sentences) == explainedMoves {
			break
		}
		if e.Kind == Judged {
			judged = e.Subject
		}
		if e.Kind == Judged || e.Kind == MoveUndone || e.Kind == Moved && e.Subject != judged {
			sentences = append(sentences, fmt.Sprintf("%v ago: %s.", max(0, v.Now.Sub(e.At)).Round(time.Second), e.Text))
		}
	}
	if slices.Reverse(sentences); v.Job.Move != nil {
		return append(sentences, fmt.Sprintf("Under way: %s.", v.Job.Move.Reason))
	}
	if len(sentences) == 0 {
		return []string{"The log has no move of it."}
	}
	return sentences
}

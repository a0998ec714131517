package protocol

import (
	"fmt"
	"slices"

	"github.com/thalweg-io/thalweg/policy"
)

// Judge ends the trial of the last automatic move.
type Judge struct {
	// Text gives the predicted gain and the measured one.
	Text string
	// Undo, if set, is the move that goes back.
	Undo *Move
}

func (j *Job) admitsVerdict(verdict *Judge) bool {
	return j.Trial != nil && (verdict.Undo == nil || j.admits(Command{Move: verdict.Undo}))
}

// An undo may cost a recovery each time that it fails, so a trial is opened again only this often.
const mostRetrials = 2

// followTrial begins or ends a trial, after a command has changed the record from old.
func (j *Job) followTrial(old *Job, c Command) []Event {
	switch ended := old.Move != nil && j.Move == nil; {
	case ended && c.Commit != nil:
		j.Trial, j.Retrials = old.Move.Trial, 0
	case ended && old.Move.Undoes != nil && old.Retrials < mostRetrials:
		j.Retrials++
		j.keepTrial(*old.Move.Undoes, old)
	case old.Trial == nil:
	case c.Judge != nil:
		if j.Trial = nil; c.Judge.Undo != nil {
			j.change(Command{Move: c.Judge.Undo})
		}
		return []Event{{Kind: Judged, Text: c.Judge.Text, Subject: uint64(old.Run.Generation)}}
	case old.Retrials > 0 && (c.Start != nil || c.Rest != nil || c.Discard):
		j.keepTrial(*old.Trial, old)
	case c.Start != nil:
		return j.dropTrial(old, "the job recovered")
	case c.Rest != nil:
		return j.dropTrial(old, "the job came to rest")
	case c.Move != nil, c.Release != nil, c.Revise != nil:
		return j.dropTrial(old, "the placement changed again")
	}
	return nil
}

// dropTrial ends a trial unjudged, so that an undo never takes back more than its own move.
func (j *Job) dropTrial(old *Job, why string) []Event {
	j.Trial = nil
	text := fmt.Sprintf("%s; predicted: %s; not measured, as %s first", old.Trial.Action, old.Trial.Predicted, why)
	return []Event{{Kind: Judged, Text: text, Subject: uint64(old.Run.Generation)}}
}

// keepTrial has a move that was found harmful judged again, unless a recovery has taken it back already. Vertices that
// the move left alone, that labels place or that have a new state are to stay wherever they have got to since.
func (j *Job) keepTrial(trial policy.Trial, old *Job) {
	trial.Before = slices.Clone(trial.Before)
	for i, layout := range j.Run.Placement {
		untouched := trial.Before[i : i+1].Equal(old.Run.Placement[i : i+1])
		if untouched || j.Run.Program.Demands[i].Each != nil || trial.Before[i].State != layout.State {
			trial.Before[i] = layout
		}
	}
	if j.Trial = &trial; trial.Before.Equal(j.Run.Placement) {
		j.Trial = nil
	}
}

package protocol

import "fmt"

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

// followTrial begins or ends a trial, after a command has changed the record from old. Whatever else changes the
// placement ends it unjudged, so that an undo never takes back more than its own move.
func (j *Job) followTrial(old *Job, c Command) []Event {
	if c.Commit != nil && old.Switching() {
		j.Trial = old.Move.Trial
	}
	var why string
	switch {
	case old.Trial == nil:
		return nil
	case c.Judge != nil:
	case c.Start != nil:
		why = "the job recovered"
	case c.Rest != nil:
		why = "the job came to rest"
	case c.Move != nil, c.Release != nil:
		why = "the placement changed again"
	default:
		return nil
	}
	j.Trial = nil
	event := Event{Kind: Judged, Subject: uint64(old.Run.Generation)}
	if c.Judge == nil {
		event.Text = fmt.Sprintf("%s; predicted: %s; not measured, as %s first", old.Trial.Action, old.Trial.Predicted, why)
	} else if event.Text = c.Judge.Text; c.Judge.Undo != nil {
		j.change(Command{Move: c.Judge.Undo})
	}
	return []Event{event}
}

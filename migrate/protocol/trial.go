package protocol

// Judge ends the trial of the last automatic move.
type Judge struct {
	// Text gives the predicted gain and the measured one.
	Text string
	// Undo, if set, is the move that goes back.
	Undo *Move
}

package protocol

import "fmt"

// stalled says why no update can take over. That needs a barrier, which a sink that cannot write holds up for as long
// as that lasts, and the update may be the very cure, such as the right password.
func (l *Leader) stalled(v View) error {
	if v.Job.Barrier == nil || !l.reached(v, l.due.Add(EpochInterval)) {
		return nil
	}
	if cause := l.Progress(v).Waiting; cause != "" {
		return fmt.Errorf("%s cannot commit (%s); to update it now, `thalweg pause` it and submit again", v.Job.Name, cause)
	}
	return nil
}

// undoStalledUpdate calls off an update that was taken before the job was seen to be stalled.
func (l *Leader) undoStalledUpdate(v View) *Command {
	if j := v.Job; j.Move != nil && j.Move.Reason == "update" && !j.Switching() {
		if err := l.stalled(v); err != nil {
			return &Command{Undo: &Undo{err.Error()}}
		}
	}
	return nil
}

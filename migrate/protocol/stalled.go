package protocol

import "fmt"

// undoStalledUpdate calls off an update whose barriers cannot pass a sink that waits for its destination.
// The update may be the very cure, such as the right password, so it must not wait for the outage to end.
func (l *Leader) undoStalledUpdate(v View) *Command {
	j := v.Job
	if j.Move == nil || j.Move.Reason != "update" || j.Barrier == nil || j.Switching() {
		return nil
	}
	waiting := l.Progress(v).Waiting
	if waiting == "" || !l.reached(v, l.due.Add(haltPatience)) {
		return nil
	}
	return &Command{Undo: &Undo{fmt.Sprintf("no epoch can commit (%s); run `thalweg pause %s`, and submit again", waiting, j.Name)}}
}

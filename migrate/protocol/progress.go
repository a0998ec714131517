package protocol

import (
	"fmt"
	"strings"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// Progress is what the reports say of a job, for people.
type Progress struct {
	// Waiting is what holds a running job up, if anything does.
	Waiting string
	Flows   map[string]cluster.Flow
	// Copied counts the shards that the move's targets have ready, out of Moving.
	Copied, Moving int
}

// Progress sums the reports up.
func (l *Leader) Progress(v View) Progress {
	p := Progress{Flows: cluster.SumFlows(nil, l.retired)}
	for _, r := range l.reports {
		if r.Attempt == v.Job.Attempt {
			p.Flows = cluster.SumFlows(p.Flows, r.Flows)
		}
	}
	if v.Job.Phase == Running {
		p.Waiting = strings.Join(append(l.outages(v), v.homeless()...), "; ")
	}
	if v.Job.Move != nil {
		p.Copied, p.Moving = l.copied(v)
	}
	return p
}

// outages says what the job's sources and sinks are waiting for.
func (l *Leader) outages(v View) (causes []string) {
	for node, r := range l.runReports(v, v.Job.Run) {
		if r.Waiting != "" {
			causes = append(causes, fmt.Sprintf("on %s, %s", node, r.Waiting))
		}
	}
	return causes
}

// The ways round a stall. A job that is started anew needs no barrier.
const (
	toUpdateNow = "to update it now, `thalweg pause` it and submit again"
	toMoveNow   = "to take it off a node now, `thalweg drain` the node, then pause and resume the job"
	toLeaveNow  = "to move it now, `thalweg pause` and resume it"
)

// stalled says why no move can take over, and the way round. That needs a barrier, which a sink that cannot write holds
// up for as long as that lasts, and the move may be the very cure, such as an update with the right password.
func (l *Leader) stalled(v View, wayRound string) error {
	if v.Job.Barrier == nil || !l.reached(v, l.due.Add(EpochInterval)) {
		return nil
	}
	if causes := l.outages(v); causes != nil {
		return fmt.Errorf("%s cannot commit (%s); %s", v.Job.Name, strings.Join(causes, "; "), wayRound)
	}
	return nil
}

// undoStalledUpdate calls off an update that was taken before the job was seen to be stalled. Any other move waits,
// since a short outage should not cost it what it has copied.
func (l *Leader) undoStalledUpdate(v View) *Command {
	if j := v.Job; j.Move != nil && j.Move.Reason == updateReason && !j.Switching() {
		if err := l.stalled(v, toUpdateNow); err != nil {
			return &Command{Undo: &Undo{err.Error()}}
		}
	}
	return nil
}

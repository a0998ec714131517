package protocol

import (
	"cmp"
	"math"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// epoch asks for a barrier when one is due, and commits it when it is safe.
func (l *Leader) epoch(v View) *Command {
	j := v.Job
	switch {
	case j.Barrier != nil:
		return l.commit(v)
	case j.Phase != Running || j.Closing != "":
		return nil
	case !l.all(v, j.Run, func(r RunReport) bool { return r.Running }):
		return nil
	case j.Goal != Running:
		return j.ask(cluster.Halt)
	case j.Move != nil && (!l.current(v, j.Run) || !l.current(v, j.Move.Run)) && !l.reached(v, l.idleAt.Add(answerPatience)):
		// A move goes on only between epochs, so epochs that outlast the interval must leave it a gap.
		return nil
	}
	hurried := !l.all(v, j.Run, func(r RunReport) bool { return !r.Hurry })
	if l.wantsEpoch || hurried && l.current(v, j.Run) || l.reached(v, l.due) {
		return j.ask(cluster.Plain)
	}
	return nil
}

func (j *Job) ask(kind cluster.BarrierKind) *Command {
	return &Command{Ask: &Barrier{Point: j.nextPoint(), Kind: kind}}
}

// current reports whether a run's nodes have all answered the present record.
func (l *Leader) current(v View, run Run) bool {
	for node := range run.Boots {
		if l.report(v, node).Version != v.Job.Version {
			return false
		}
	}
	return true
}

func (l *Leader) commit(v View) *Command {
	j := v.Job
	commit := &Commit{Point: j.Barrier.Point, Ended: true}
	for _, r := range l.runReports(v, j.Run) {
		if r.Cut != commit.Point {
			return nil
		}
		commit.Ended = commit.Ended && r.Ended
		commit.Rejected += r.Rejected
	}
	if l.cutAt.IsZero() {
		l.cutAt = v.Now
	}
	if j.Switching() {
		// Until the new run has opened every task, the old one must remain what a recovery goes back to.
		for _, r := range l.runReports(v, j.Move.Run) {
			if !r.Running {
				return nil
			}
			commit.Bytes += r.Received
			commit.Pause = max(commit.Pause, r.Pause)
		}
	}
	held, safe := l.durable(v)
	if !safe {
		return nil
	}
	if !held.Equal(j.Held) {
		commit.Held = held
	}
	return &Command{Commit: commit}
}

// A commit is taken to cost at least this.
const leastCommit = 10 * time.Millisecond

// epochInterval is the time between barriers: the usual one, unless the job's deadline needs less.
func (l *Leader) epochInterval(v View) time.Duration {
	j, f, interval := v.Job, &l.following, l.interval
	if planned := j.Run.Budget.Interval; planned > 0 {
		interval = min(interval, cmp.Or(f.adjuster.Interval, planned))
	}
	if j.Run.Program.Goals.Deadline > 0 && !j.Recovered.IsZero() {
		// New tuples are late while a recovery replays the last epoch, and failures come in clusters. This is Young's
		// best time between checkpoints, with the time since the last failure for that until the next.
		cost, quiet := max(l.timings.commit, leastCommit), max(v.since(j.Recovered), time.Second)
		interval = min(interval, time.Duration(math.Sqrt(2*float64(cost)*float64(quiet))))
	}
	return interval
}

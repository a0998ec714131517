package protocol

import (
	"bytes"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/policy"
)

const (
	// A new leader, or a new attempt, changes nothing for calmTime: what it sees first is a job catching up.
	calmTime = time.Second
	// A job is looked at every lookInterval, over lookWindow. One with a deadline is looked at four times as often,
	// over a quarter of the time.
	lookInterval, lookWindow = time.Second, 2 * time.Second
	// A window in which the sources read fewer than fewTuples is too much a matter of chance, and is widened, up to wideWindow.
	fewTuples  = 25
	wideWindow = 5 * time.Second
	// Looks are this much further apart for each task and node, so that they take only a small part of a core.
	lookPause = 200 * time.Microsecond
)

// following is what the leader remembers to adjust a running job.
type following struct {
	adjuster policy.Adjuster
	// since is when the run was first seen to be the job's, and next when it is looked at again.
	since, next time.Time
	// heeded is the generation that was last judged. A verdict is given again if its command was refused.
	heeded uint32
	// outage is set if a connector was waiting for the other side at the last decision.
	outage bool
	shards shardWindow
	// known is the job's sample at the last look that came after the run's replay.
	known cluster.JobSample
}

// startOver has nothing that was seen or measured until now count towards a change.
func (f *following) startOver(now time.Time) {
	f.since, f.next = now, now.Add(calmTime)
	f.adjuster.Restart()
}

// follow notes a change of the record from old.
func (f *following) follow(v View, old *Job) {
	j := v.Job
	switch {
	case old == nil || old.Attempt != j.Attempt:
		f.startOver(v.Now)
	case old.Run.Generation != j.Run.Generation:
		f.since = v.Now
	case j.Retrials > old.Retrials:
		f.startOver(v.Now)
	case old.Move != nil && j.Move == nil && old.Move.Trial != nil:
		f.adjuster.Abandon(*old.Move.Trial, v.Now)
	}
	if old != nil && old.Run.Generation != j.Run.Generation {
		f.shards.restart()
	}
	if old != nil && !bytes.Equal(old.Run.Program.Spec, j.Run.Program.Spec) {
		f.adjuster, f.shards, f.known = policy.Adjuster{}, shardWindow{}, cluster.JobSample{}
	}
}

// A job is shaken while it has recovered twice within shakenTime, counting a recovery that is being planned.
const shakenTime = time.Minute

// adjust has the job's policy look at it, and starts the move that it asks for or judges the last one.
func (l *Leader) adjust(v View) *Command {
	j, f := v.Job, &l.following
	goals := j.Run.Program.Goals
	// A sink that waits looks like one with too few tasks, and a source that waits like a fall of the input.
	outage := l.outages(v) != nil
	if outage || f.outage {
		f.startOver(v.Now)
	}
	f.outage = outage
	followed := v.Recent != nil && (policy.Adapts(goals.Policy) || j.Run.Budget.Interval > 0)
	if !followed || !j.steady() || !l.reached(v, f.next) {
		return nil
	}
	interval, window := lookInterval, lookWindow
	if goals.Deadline > 0 {
		interval, window = interval/4, window/4
	}
	f.next = v.Now.Add(interval + time.Duration(len(v.Peers)+tasksOf(j.Run.Placement))*lookPause)
	l.reached(v, f.next)
	r, measured := l.look(v, window)
	if !measured {
		return nil
	}
	if f.known.Vertices == nil || v.Now.Sub(f.since) >= calmTime+lookWindow {
		f.known = r.Measured
	}
	// The only error is that a task has to leave its node, which is for a drain or a recovery to see to.
	change, _ := f.adjuster.Adjust(r, v.Now)
	if j.Trial != nil {
		return l.judge(v, change != nil)
	}
	if change == nil {
		return nil
	}
	return &Command{Move: v.automatic(change)}
}

func tasksOf(p cluster.Placement) (tasks int) {
	for _, layout := range p {
		tasks += len(layout.Tasks)
	}
	return tasks
}

// look gathers what the policy needs. It reports false unless the run is sound and each of its tasks was measured.
func (l *Leader) look(v View, window time.Duration) (policy.Request, bool) {
	run, f := v.Job.Run, &l.following
	if v.unsure() || l.runFailure(v, run) != "" || l.all(v, run, func(r RunReport) bool { return r.Ended }) {
		return policy.Request{}, false
	}
	m := v.Recent(f.since, window)
	var read float64
	for _, d := range run.Program.Demands {
		tasks := m.Job.Vertices[d.Name].Tasks
		unheard := slices.ContainsFunc(tasks, func(t cluster.TaskSample) bool { return t.Node == "" })
		if len(tasks) == 0 || unheard || m.Job.Vertices[d.Name].Stale {
			return policy.Request{}, false
		}
		if len(d.Inputs) == 0 {
			read += m.Job.Vertices[d.Name].Out() * window.Seconds()
		}
	}
	// Waiting input is no matter of chance, however little of it a starved job gets through.
	if read < fewTuples && window < wideWindow && backlogOf(m.Job) < fewTuples {
		m = v.Recent(f.since, min(wideWindow, time.Duration(float64(window)*fewTuples/max(read, 1))))
	}
	return l.request(v, m), true
}

func backlogOf(sample cluster.JobSample) (backlog int64) {
	for _, vertex := range sample.Vertices {
		backlog += vertex.Backlog
	}
	return backlog
}

// request describes the job where it runs.
func (l *Leader) request(v View, m Measurements) policy.Request {
	run, s := v.Job.Run, l.snapshot(v)
	s.Holders, s.Loads = l.holders(v), l.following.shards.lately(v.Now, l.loads(v))
	m.Job.Recovery, m.Job.Commit = l.timings.recovery, l.timings.commit
	return policy.Request{
		Snapshot: s, Samples: m.Samples, Others: m.Others, Measured: m.Job,
		Demands: run.Program.Demands, Goals: run.Program.Goals, Placement: run.Placement,
		Shaken: v.since(v.Job.RecoveredBefore) < shakenTime,
	}
}

func (v View) automatic(change *policy.Change) *Move {
	program, trial := v.Job.Run.Program, change.Trial
	move := v.move(program, change.Placement, program.budget(change.Plan), trial.Action+"; predicted: "+trial.Predicted).Move
	move.Trial = &trial
	return move
}

// judge gives the verdict on the last automatic move once its probation is over, or sooner if another is waiting.
// Relief that seems futile gets its full time, since a moment's stall would make it seem so.
func (l *Leader) judge(v View, waiting bool) *Command {
	f, trial := &l.following, *v.Job.Trial
	over := v.Now.Sub(f.since) >= policy.Probation
	if !over && !waiting {
		return nil
	}
	r, measured := l.look(v, policy.Probation)
	if !measured {
		return nil
	}
	if v.Job.Retrials > 0 {
		// What calls an undo off is most often the failure of a node that it goes back to. Another then stands in.
		if back, err := l.plan(v, l.cluster, v.Job.Run.Program, trial.Before); err == nil && !back.Placement.Equal(r.Placement) {
			trial.Before = back.Placement
		}
	}
	verdict, err := policy.Judge(r, trial)
	if err != nil || !over && verdict.Futile && trial.Relief {
		return nil
	}
	if generation := v.Job.Run.Generation; f.heeded != generation {
		f.heeded = generation
		f.adjuster.Heed(trial, verdict, v.Now)
	}
	judge := &Judge{Text: verdict.Text}
	if f.next = v.Now; verdict.Undo != nil {
		judge.Undo = v.automatic(verdict.Undo)
		judge.Undo.Undoes = &trial
	}
	return &Command{Judge: judge}
}

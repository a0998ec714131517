package protocol

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/policy"
)

// Measurements is what the planner is told beyond the record. None of it is replicated.
type Measurements struct {
	Samples cluster.Samples
	// Others is the load of the other jobs, and Job what this one's run has done.
	Others map[string]cluster.Usage
	Job    cluster.JobSample
}

// Budget is what a run's plan allowed for.
type Budget struct {
	// Copies is how many nodes should hold each shard. A commit needs no more than policy.CopyCount of them.
	Copies int
	// Usage stands for the job's load until that is measured.
	Usage map[string]cluster.Usage
	// Interval is the time between barriers that a deadline needs, or 0 if the usual one will do.
	Interval time.Duration
}

func (p Program) budget(plan policy.Plan) Budget {
	budget := Budget{Copies: plan.CopyCount, Usage: plan.Usage}
	if p.Goals.Deadline > 0 && slices.ContainsFunc(p.Demands, func(d cluster.Demand) bool { return d.Commits }) {
		budget.Interval = plan.Interval
	}
	return budget
}

func (v View) measure() Measurements {
	if v.Measure == nil {
		return Measurements{}
	}
	return v.Measure()
}

// Complete adds what the protocol knows to a sample of the job: its shards' loads, and its times to commit and recover.
func (l *Leader) Complete(v View, sample cluster.JobSample) cluster.JobSample {
	sample.Recovery, sample.Commit = l.timings.recovery, l.timings.commit
	run, loads := v.Job.Run, l.loads(v)
	for i, layout := range run.Placement {
		if vertex, measured := sample.Vertices[run.Program.Demands[i].Name]; measured {
			vertex.Shards = loads[layout.State]
			sample.Vertices[run.Program.Demands[i].Name] = vertex
		}
	}
	return sample
}

// plan completes a placement by the program's policy. No task moves that may stay.
func (l *Leader) plan(v View, s policy.Snapshot, program Program, placement cluster.Placement) (policy.Plan, error) {
	m := v.measure()
	if f := &l.following; f.known.Vertices != nil && v.Now.Sub(f.since) < calmTime+wideWindow {
		m.Job = f.known // a young run's own sample is of its replay, and lacks the nodes that have yet to report
	}
	s.Holders = l.holders(v)
	return policy.Schedule(policy.Request{
		Snapshot: s, Samples: m.Samples, Others: m.Others, Measured: l.Complete(v, m.Job),
		Demands: program.Demands, Goals: program.Goals, Placement: policy.Sharded(program.Demands, placement),
		Shaken: v.since(v.Job.Recovered) < shakenTime && l.failure(v) != "",
	})
}

// Preview plans a program from scratch, as the view's job would be if it were new.
func (l *Leader) Preview(v View, program Program) (policy.Plan, error) {
	heir, err := new(Job).Inherit(program.Demands, nil)
	if err != nil {
		return policy.Plan{}, err
	}
	v.Job = &Job{Name: v.Job.Name, Phase: Running, Run: Run{Program: program}}
	return l.plan(v, l.snapshot(v), program, heir.Placement)
}

// Assess returns what the cost model says of a running job, where it is.
func (l *Leader) Assess(v View) (policy.Plan, error) {
	return policy.Assess(l.asItIs(v))
}

// asItIs describes the job where it runs, even on nodes that it is about to leave.
func (l *Leader) asItIs(v View) policy.Request {
	r := l.request(v, v.measure())
	r.Avoid, r.Full, r.CopyLimit = nil, nil, v.Job.Run.Budget.Copies
	return r
}

// chooseCopies keeps the wanted copies that are still good, and takes those of a new vertex from its plan.
func (v View) chooseCopies(s policy.Snapshot, placements []cluster.Placement, planned cluster.Copies) cluster.Copies {
	wanted := cluster.Copies{}
	maps.Copy(wanted, planned)
	maps.Copy(wanted, v.Job.Want)
	s.Failing = map[string]bool{}
	for node, sample := range v.measure().Samples.Nodes {
		s.Failing[node] = policy.Omen(sample) != ""
	}
	return policy.Copies(s, placements, v.Job.Held, wanted)
}

// timings is how long the job's commits and its last recovery took, as far as this leader has seen.
type timings struct {
	commit, recovery time.Duration
	// asked is when the barrier in flight was, and failed the last sign of life before the attempt that is starting.
	asked, failed time.Time
}

// time follows a change of the record from old.
func (l *Leader) time(v View, old *Job) {
	j, t := v.Job, &l.timings
	if old != nil && old.Committed != j.Committed && !t.asked.IsZero() {
		took := v.Now.Sub(t.asked)
		t.commit, t.asked = (3*cmp.Or(t.commit, took)+took)/4, time.Time{}
	}
	if old != nil && old.Phase == Running && old.Attempt != j.Attempt {
		t.failed = v.Now
		for node := range old.Run.Boots {
			if answered := v.Peers[node].Answered; !answered.IsZero() && answered.Before(t.failed) {
				t.failed = answered
			}
		}
	}
	switch {
	case j.Phase != Running:
		t.asked, t.failed = time.Time{}, time.Time{}
	case j.Barrier == nil:
		t.asked = time.Time{}
	case t.asked.IsZero():
		t.asked = v.Now
	}
	if !t.failed.IsZero() && l.all(v, j.Run, func(r RunReport) bool { return r.Running }) {
		t.recovery, t.failed = v.Now.Sub(t.failed), time.Time{}
	}
}

package protocol

import (
	"maps"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/policy"
)

// Health is what the leader's heartbeats say of a node.
type Health int

// A new leader knows nothing of a node until it answers or fails to.
const (
	Unknown Health = iota
	Up
	Down
)

// Peer is a node as the leader sees it. Its Status is Draining if it is to be left empty.
type Peer struct {
	cluster.Node
	Health Health
	// Answered is when the newest heartbeat that it has answered was sent.
	Answered time.Time
}

// View is what the leader decides on.
type View struct {
	Now   time.Time
	Job   *Job
	Peers map[string]Peer
	// Measure, if set, is called only when there is something to plan.
	Measure func() Measurements
	// Recent, if set, is Measure with the job's sample taken over a window, of which no part lies before a time.
	// Without it, no job is adjusted.
	Recent func(since time.Time, window time.Duration) Measurements
}

// since is how far off a time in the record is. An earlier leader's clock may have put it in the future.
func (v View) since(t time.Time) time.Duration { return v.Now.Sub(t).Abs() }

func (v View) up(node string) bool { return v.Peers[node].Health == Up }

// unknown reports whether a node may yet turn out to be up. One that is not in the cluster is down.
func (v View) unknown(node string) bool {
	peer, exists := v.Peers[node]
	return exists && peer.Health == Unknown
}

// counting reports whether any node is still unknown.
func (v View) counting() bool {
	for _, peer := range v.Peers {
		if peer.Health == Unknown {
			return true
		}
	}
	return false
}

// unsure reports whether a node that the job involves is still unknown.
func (v View) unsure() bool { return v.counting() && slices.ContainsFunc(v.Job.Nodes(), v.unknown) }

// Timing of the leader's decisions.
const (
	// EpochInterval is the default time between barriers.
	EpochInterval = time.Second
	// An attempt's first barrier comes early, so that exactly-once output appears soon after a start.
	firstEpoch = 50 * time.Millisecond
	// A job that cannot reach a last barrier in this time is stopped without one.
	haltPatience = 5 * time.Second
	// A commit waits this long for an in-sync copy, if it has enough without it.
	slowCopy = 2 * time.Second
	// A copy that holds up a commit for this long is replaced.
	stuckCopy = 10 * time.Second
	// Two breaks of a link within this time keep one of its ends out of the job for as long.
	shunTime = time.Minute
	// During a move, the next epoch waits this long for the nodes to answer the last commit.
	answerPatience = 500 * time.Millisecond
	// A move's run must have opened this long after the old one has ended.
	switchPatience = 30 * time.Second
	// A move for a drain or for labels is tried again this long after one was undone.
	retryPause = 3 * time.Second
)

// Leader decides the changes of one job's record. All that it remembers may be lost: a new one only takes longer.
type Leader struct {
	interval time.Duration
	reports  map[string]Report
	// retired holds what nodes counted in this attempt, and no longer report.
	retired map[string]cluster.Flow
	// Probe is when a link was reported broken. The nodes must be sent a heartbeat after that, at once.
	Probe time.Time

	// seen is the record that the times below belong to.
	seen *Job
	// due is when the next barrier is, cutAt when the last was passed everywhere, and idleAt when it committed.
	due, cutAt, idleAt time.Time
	// halting is when the user asked for a rest, and next when to decide again.
	halting, next time.Time
	// retryAt is when a move may follow one that was undone, and drainAt when a drain is next planned.
	retryAt, drainAt time.Time
	// rounds counts the epochs since the move's targets caught up.
	rounds     int
	wantsEpoch bool

	breaks map[[2]string]time.Time
	// shunned and full say until when a node is avoided, and until when its last disk error is believed.
	shunned, full map[string]time.Time

	// cluster is the snapshot of the decision under way, and planned what the copies were last found right for.
	cluster   policy.Snapshot
	planned   copyPlan
	timings   timings
	following following
}

// NewLeader returns a leader that has heard nothing yet, and asks for a barrier at each interval.
func NewLeader(interval time.Duration) *Leader {
	return &Leader{
		interval: interval, reports: map[string]Report{},
		breaks: map[[2]string]time.Time{}, shunned: map[string]time.Time{}, full: map[string]time.Time{},
	}
}

// Hear takes a node's report.
func (l *Leader) Hear(node string, r Report) {
	if old := l.reports[node]; old.Boot != r.Boot || old.Version <= r.Version {
		if old.Attempt == r.Attempt && restarted(old.Flows, r.Flows) {
			l.retired = cluster.SumFlows(l.retired, old.Flows)
		}
		l.reports[node] = r
	}
}

// restarted reports whether a node counts from nothing again, as it does when it has left a job and comes back.
func restarted(old, flows map[string]cluster.Flow) bool {
	for vertex, flow := range old {
		if flows[vertex].In < flow.In || flows[vertex].Out < flow.Out {
			return true
		}
	}
	return false
}

// Hurry has the next epoch begin at once.
func (l *Leader) Hurry() { l.wantsEpoch = true }

// report is a node's last report, if the node is up and has not restarted since.
func (l *Leader) report(v View, node string) Report {
	if r := l.reports[node]; v.up(node) && r.Boot == v.Peers[node].Boot {
		return r
	}
	return Report{}
}

// runReports yields what each node of a run says of it, in the order of their names.
func (l *Leader) runReports(v View, run Run) func(func(string, RunReport) bool) {
	return func(yield func(string, RunReport) bool) {
		for _, node := range slices.Sorted(maps.Keys(run.Boots)) {
			if !yield(node, l.report(v, node).run(run.Generation)) {
				return
			}
		}
	}
}

func (l *Leader) all(v View, run Run, holds func(RunReport) bool) bool {
	for node := range run.Boots {
		if !holds(l.report(v, node).run(run.Generation)) {
			return false
		}
	}
	return true
}

// Decide returns the record's next change, if one is due. Otherwise it returns the time by which it must be
// called again; it must also be called whenever a report, a node's health or the record changes.
func (l *Leader) Decide(v View) (*Command, time.Time) {
	l.notice(v)
	l.next, l.cluster = v.Now.Add(EpochInterval), l.snapshot(v)
	steps := []func(View) *Command{l.steer, l.export, l.copy, l.handOff, l.drain, l.followLabels, l.adjust, l.epoch}
	for _, step := range steps {
		if c := step(v); c != nil {
			return v.Job.Stamp(*c, v.Now), v.Now
		}
	}
	return nil, l.next
}

// Stamp addresses a command to this version of the job.
func (j *Job) Stamp(c Command, now time.Time) *Command {
	c.Job, c.Base, c.At = j.Name, j.Version, now
	return &c
}

// reached reports whether a time has come, and otherwise has Decide called again by then.
func (l *Leader) reached(v View, t time.Time) bool {
	if t.After(v.Now) && t.Before(l.next) {
		l.next = t
	}
	return !t.After(v.Now)
}

// notice restarts the clocks that a change of the record has made void.
func (l *Leader) notice(v View) {
	j, old := v.Job, l.seen
	l.seen = j
	l.time(v, old)
	l.following.follow(v, old)
	if old == nil || old.Attempt != j.Attempt {
		l.due, l.Probe = v.Now.Add(firstEpoch), time.Time{}
		l.retired = nil
	}
	if old == nil || old.Committed != j.Committed {
		l.idleAt = v.Now
	}
	// A copy that has just been chosen gets its own time to answer.
	if j.Barrier == nil || old != nil && old.Recopies != j.Recopies {
		l.cutAt = time.Time{}
	}
	if j.Barrier != nil && (old == nil || old.Barrier == nil || old.Barrier.Point != j.Barrier.Point) {
		l.due, l.cutAt, l.wantsEpoch = v.Now.Add(l.epochInterval(v)), time.Time{}, false
		l.rounds++
	}
	if old != nil && old.Move != nil && j.Move == nil && j.Run.Generation != old.Move.Run.Generation {
		l.retryAt = v.Now.Add(retryPause)
	}
	if j.Goal == Running || j.Phase != Running {
		l.halting = time.Time{}
	} else if l.halting.IsZero() {
		l.halting = v.Now
	}
	for node, r := range l.reports {
		if _, known := l.full[node]; r.DiskError == "" {
			delete(l.full, node)
		} else if !known || r.Version == j.Version {
			l.full[node] = v.Now.Add(shunTime)
		}
	}
	maps.DeleteFunc(l.shunned, func(_ string, until time.Time) bool { return until.Before(v.Now) })
}

// diskError is why a node cannot write copies. A node that has lost its part in the job reports no more, so its last
// word counts only for a while, and only in that attempt: a user who has freed space and resumed must be believed.
func (l *Leader) diskError(v View, node string) string {
	if r := l.report(v, node); r.Attempt == v.Job.Attempt && v.Now.Before(l.full[node]) {
		return r.DiskError
	}
	return ""
}

// snapshot is the cluster as the planner should see it for this job.
func (l *Leader) snapshot(v View) policy.Snapshot {
	s := policy.Snapshot{Avoid: map[string]bool{}, Full: map[string]bool{}, Turn: policy.TurnOf(v.Job.Name)}
	s.Nodes = make([]cluster.Node, 0, len(v.Peers))
	domains := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(v.Peers)) {
		peer := v.Peers[name]
		domains[peer.Domain] = true
		if peer.Health == Up {
			s.Nodes = append(s.Nodes, peer.Node)
			if _, shunned := l.shunned[name]; shunned || peer.Status == cluster.Draining {
				s.Avoid[name] = true
			}
			if l.diskError(v, name) != "" {
				s.Full[name] = true
			}
		}
	}
	s.Resting, s.CopyTarget = v.Job.Phase != Running, v.Job.Run.Budget.Copies
	s.SpanDomains = policy.SpansDomains(v.Job.Run.Program.Survive, len(domains))
	return s
}

func (v View) boots(p cluster.Placement) map[string]uint64 {
	boots := map[string]uint64{}
	for _, node := range p.Nodes() {
		boots[node] = v.Peers[node].Boot
	}
	return boots
}

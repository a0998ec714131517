package protocol

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// steer starts, restarts and ends the job's tasks. As the first step, it also puts a sweep ahead of every other epoch.
func (l *Leader) steer(v View) *Command {
	j := v.Job
	if c := j.sweepAtRest(); c != nil {
		return c
	}
	if j.Phase != Running {
		switch {
		case j.Goal == Running && j.Phase != Finished:
			return l.start(v, "")
		case j.Goal != j.Phase && j.Phase != Finished:
			return rest(j.Goal, "")
		}
		return nil
	}
	if c := l.close(v); c != nil {
		return c
	}
	if !l.halting.IsZero() && l.reached(v, l.halting.Add(haltPatience)) {
		return rest(j.Goal, "")
	}
	for _, node := range l.cluster.Nodes {
		if r := l.report(v, node.Name); r.Problem != "" && r.Version == j.Version {
			return rest(Paused, fmt.Sprintf("on %s, %s", node.Name, r.Problem))
		}
	}
	if problem, fatal := l.problem(v, j.Run); problem != "" {
		if fatal {
			return rest(Failed, problem)
		}
		return rest(Paused, problem)
	}
	if cause := l.failure(v); cause != "" {
		return cmp.Or(l.recover(v, cause), l.sweep(v))
	}
	if c := l.undoStalledUpdate(v); c != nil {
		return c
	}
	return cmp.Or(l.checkCopies(v), l.sweep(v))
}

func rest(phase Phase, cause string) *Command {
	return &Command{Rest: &Rest{Phase: phase, Cause: cause}}
}

// close ends a run once its last epoch is published.
func (l *Leader) close(v View) *Command {
	j := v.Job
	published := func(r RunReport) bool { return r.Published >= j.Committed.Epoch }
	switch {
	case j.Closing == "" || j.Barrier != nil || !l.all(v, j.Run, published):
		return nil
	case j.Closing == Paused && j.Goal != Running:
		return &Command{Rest: &Rest{Phase: j.Goal, Settled: true}}
	case j.Closing == Paused && j.Move != nil && j.Move.Flush:
		return j.ask(cluster.Switch)
	case j.Closing == Paused:
		return &Command{Rest: &Rest{Phase: Paused, Settled: true}}
	}
	return &Command{Rest: &Rest{Phase: Finished, Cause: strings.Join(v.homeless(), "; "), Settled: true}}
}

func (l *Leader) problem(v View, run Run) (problem string, fatal bool) {
	for node, r := range l.runReports(v, run) {
		if r.Problem != "" {
			return fmt.Sprintf("on %s, %s", node, r.Problem), r.Fatal
		}
	}
	return "", false
}

// failure says why the attempt cannot go on, if it cannot. Past its barrier, the move's run counts too.
func (l *Leader) failure(v View) string {
	if cause := l.runFailure(v, v.Job.Run); cause != "" || !v.Job.Switching() {
		return cause
	}
	// No data link joins an old owner to a new one, so nothing else would notice that the last delta is cut off.
	opened := l.all(v, v.Job.Move.Run, func(r RunReport) bool { return r.Running })
	if !opened && !l.cutAt.IsZero() && l.reached(v, l.cutAt.Add(switchPatience)) {
		return fmt.Sprintf("the move's tasks did not take over within %s", switchPatience)
	}
	return l.moveFailure(v)
}

func (l *Leader) runFailure(v View, run Run) string {
	for node := range l.runReports(v, run) {
		switch {
		case v.unknown(node):
		case !v.up(node):
			return node + " failed"
		case v.Peers[node].Boot != run.Boots[node]:
			return node + " restarted"
		}
	}
	if from, to := l.brokenLink(v, run); from != "" {
		return fmt.Sprintf("the link between %s and %s broke", from, to)
	}
	return ""
}

func (l *Leader) brokenLink(v View, run Run) (from, to string) {
	for node, r := range l.runReports(v, run) {
		if r.Broken != "" {
			return min(node, r.Broken), max(node, r.Broken)
		}
	}
	return "", ""
}

// recover raises the attempt. After a broken link it first learns whether both ends are alive,
// since a new attempt on a dead node would only fail again.
func (l *Leader) recover(v View, cause string) *Command {
	if from, to := l.brokenLink(v, v.Job.Run); from != "" && v.up(from) && v.up(to) {
		if l.Probe.IsZero() {
			l.Probe = v.Now
		}
		if v.Peers[from].Answered.Before(l.Probe) || v.Peers[to].Answered.Before(l.Probe) {
			return nil
		}
		l.noteBreak(v, from, to)
	}
	l.shunFailedJoiners(v)
	return l.start(v, cause)
}

// noteBreak shuns one end of a link that keeps breaking: the one with more bad links, else the one with less pinned.
func (l *Leader) noteBreak(v View, from, to string) {
	link := [2]string{from, to}
	last, again := l.breaks[link]
	if last.Equal(l.Probe) {
		return
	}
	l.breaks[link] = l.Probe
	maps.DeleteFunc(l.breaks, func(_ [2]string, at time.Time) bool { return v.Now.Sub(at) > shunTime })
	if !again || v.Now.Sub(last) > shunTime {
		return
	}
	blame := map[string]int{}
	for broken := range l.breaks {
		blame[broken[0]]++
		blame[broken[1]]++
	}
	for _, demand := range v.Job.Run.Program.Demands {
		blame[demand.Node] = -1
	}
	if blame[from] > blame[to] {
		to = from
	}
	l.shunned[to] = v.Now.Add(shunTime)
}

// start begins a new attempt, or says what the job is waiting for.
func (l *Leader) start(v View, cause string) *Command {
	j := v.Job
	if v.unsure() || j.Attempt == 0 && v.counting() {
		return nil
	}
	if c, stuck := l.missingCopies(v); stuck {
		return c
	}
	snapshot := l.snapshot(v)
	if snapshot.Resting = false; j.Phase.AtRest() {
		// Whoever resumes a job may have freed space.
		snapshot.Full = nil
	}
	if c, stuck := l.missingDomain(v); stuck {
		return c
	}
	if c, stuck := v.missingInputs(); stuck {
		return c
	}
	plan, err := l.plan(v, snapshot, j.Run.Program, j.Run.Placement)
	if err != nil && v.counting() {
		// The node that the plan lacks may be one that a new leader has yet to hear from.
		return nil
	} else if err != nil {
		return j.waitFor(err.Error())
	}
	if cause == "" && j.Phase == Waiting && j.Attempt > 0 {
		cause = "the wait is over"
	}
	snapshot.CopyTarget = plan.CopyCount
	return &Command{Start: &Start{
		Placement: plan.Placement, Boots: v.boots(plan.Placement), Budget: j.Run.Program.budget(plan), Cause: cause,
		Want: v.chooseCopies(snapshot, []cluster.Placement{plan.Placement}, plan.Copies),
	}}
}

func (j *Job) waitFor(cause string) *Command {
	if j.Phase == Waiting && j.Cause == cause {
		return nil
	}
	return rest(Waiting, cause)
}

func (l *Leader) missingDomain(v View) (c *Command, stuck bool) {
	if v.Job.Run.Program.Survive != "domain" || l.cluster.Domains() >= 2 || v.counting() {
		return nil, false
	}
	return v.Job.waitFor("survive: domain needs a live node in a second domain"), true
}

// missingCopies stops a job that has a shard with no intact copy in reach. It never starts such a shard empty.
func (l *Leader) missingCopies(v View) (c *Command, stuck bool) {
	needed := map[string]bool{}
	for i, layout := range v.Job.Run.Placement {
		for shard := range layout.Owners {
			id := cluster.ShardID{State: layout.State, Index: uint16(shard)}
			held := v.Job.Held.Of(id)
			mayHold := func(node string) bool { return l.holds(v, id, node) || v.unknown(node) }
			if len(held) == 0 || slices.ContainsFunc(held, mayHold) || slices.ContainsFunc(v.Job.Want.Of(id), mayHold) {
				continue
			}
			// Only an answer to the present record is final.
			if slices.ContainsFunc(v.Job.Recipients(id), func(node string) bool {
				return v.up(node) && l.report(v, node).Version != v.Job.Version
			}) {
				return nil, true
			}
			away := slices.DeleteFunc(slices.Clone(held), v.up)
			if len(away) == 0 {
				return rest(Paused, fmt.Sprintf("every copy of shard %d of %s (on %s) is damaged or gone; "+
					"put the data folder back from a backup, restart that agent and resume, "+
					"or delete the job and submit it from a savepoint",
					shard, v.Job.Run.Program.Demands[i].Name, strings.Join(held, " and "))), true
			}
			needed[strings.Join(away, " or ")] = true
		}
	}
	if len(needed) == 0 {
		return nil, false
	}
	return v.Job.waitFor("part of the state is only on nodes that are down; it needs " +
		strings.Join(slices.Sorted(maps.Keys(needed)), ", and ")), true
}

// checkCopies stops a running job that can no longer commit.
func (l *Leader) checkCopies(v View) *Command {
	if c, stuck := l.missingCopies(v); stuck {
		return c
	}
	if c, stuck := l.missingDomain(v); stuck || len(l.cluster.Full) == 0 || v.counting() {
		return c
	}
	return l.checkDisks(v)
}

// checkDisks acts if full disks leave too few copies, or keep a task from fetching its shards.
func (l *Leader) checkDisks(v View) *Command {
	var writable, causes []string
	for _, node := range l.cluster.Nodes {
		if cause := l.diskError(v, node.Name); cause != "" {
			causes = append(causes, fmt.Sprintf("%s cannot write copies (%s)", node.Name, cause))
		} else {
			writable = append(writable, node.Name)
		}
	}
	cause := strings.Join(causes, "; ")
	pause := rest(Paused, cause+"; free space in the data folder or add a node, then resume")
	if !l.cluster.Enough(writable) {
		return pause
	}
	for id, owner := range v.Job.Run.Placement.Shards {
		opened := l.report(v, owner).run(v.Job.Run.Generation).Running
		if opened || !l.cluster.Full[owner] || !l.filling(v, id, owner) {
			continue
		}
		// A disk error is forgotten with its attempt, and the next must not come back to this node.
		l.shunned[owner] = v.Now.Add(shunTime)
		c := l.start(v, cause)
		if c != nil && c.Start != nil && c.Start.Placement.Equal(v.Job.Run.Placement) {
			return pause
		}
		return c
	}
	return nil
}

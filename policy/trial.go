package policy

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// Probation is how long a job runs after a change before that is judged, unless the next change cannot wait.
const Probation = 3 * time.Second

// Trial is a change that is yet to be judged. It is plain data, so that another leader can judge it.
type Trial struct {
	Rule Rule
	// Relief is set if the change answers trouble.
	Relief bool
	// Action says what was done and why, and Predicted what that was to gain.
	Action, Predicted string
	// Before is where the job was, and Was how it did there.
	Before cluster.Placement
	Was    Standing
}

// Standing is how a job does. What is unknown is 0.
type Standing struct {
	P50, P99 time.Duration
	// Offered and Throughput are tuples a second at the sources.
	Offered, Throughput float64
	// Strain is the load of the fullest task or node, at the offered rate.
	Strain, CrossDomainBytes float64
	Tasks, Nodes             int
	Behind, Overdue, Tight   bool
}

// predicted is what the cost model says of a candidate.
func (c *candidate) predicted() Standing {
	s := Standing{Nodes: c.nodes}
	for v := range c.stages {
		if !c.stages[v].quiet {
			s.Tasks += len(c.layouts[v].Tasks)
		}
	}
	if !c.flatOut {
		s.Offered, s.Strain, s.CrossDomainBytes = c.inputRate(), c.strain, c.crossBytes
		if s.Throughput = s.Offered / max(1, c.strain); c.strain < 1 {
			s.P99 = c.Latency
		}
	}
	return s
}

// standing is what is measured of the present candidate.
func (c *candidate) standing() Standing {
	s := c.predicted()
	s.P50, s.P99, s.Throughput = c.Measured.P50, c.seenLatency(), c.throughput()
	s.Behind, s.Overdue, s.Tight = c.behind(), c.overdue(), c.tight()
	return s
}

func (c *candidate) trialOf(next *change) Trial {
	t := Trial{Rule: next.Rule, Relief: next.relief, Action: next.Text, Before: c.Placement, Was: c.standing()}
	if t.Predicted = gain(c.predicted(), next.predicted()); c.flatOut {
		t.Predicted = fmt.Sprintf("%.3g to %.3g cores in use over its vertices, %s", c.cores, next.cores, t.Predicted)
	}
	return t
}

// gain words the figures that differ between two standings.
func gain(was, is Standing) string {
	var parts []string
	add := func(shown bool, format string, args ...any) {
		if shown {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	add(was.P99 > 0 && is.P99 > 0, "p99 %v to %v", Brief(was.P99), Brief(is.P99))
	add(was.P99 == 0 && is.P99 > 0, "p99 %v", Brief(is.P99))
	add(differ(was.Throughput, is.Throughput, 0.02) || was.Behind, "%.0f to %.0f tuples/s", was.Throughput, is.Throughput)
	add(max(was.Strain, is.Strain) > Fill/2, "peak load %.0f%% to %.0f%%", was.Strain*100, is.Strain*100)
	add(math.Abs(was.CrossDomainBytes-is.CrossDomainBytes) > max(leastRelief*was.CrossDomainBytes, leastTraffic),
		"%.2f to %.2f MB/s between domains", was.CrossDomainBytes/1e6, is.CrossDomainBytes/1e6)
	add(was.Tasks != is.Tasks, "%d to %d tasks", was.Tasks, is.Tasks)
	add(was.Nodes != is.Nodes || parts == nil, "%d to %d nodes", was.Nodes, is.Nodes)
	return strings.Join(parts, ", ")
}

// Verdict is what a change turned out to gain.
type Verdict struct {
	// Text has the action, its predicted gain and its measured one.
	Text string
	// Futile is set if it gained too little to be tried again as things stand.
	Futile bool
	// Undo is the way back, if the job is better off there.
	Undo *Change
}

// Judge compares a job with how it did before a change. The measurements must all be from after that.
func Judge(r Request, t Trial) (Verdict, error) {
	c, err := present(r)
	if err != nil {
		return Verdict{}, err
	}
	is := c.standing()
	futile, harm := t.weigh(is)
	v := Verdict{Text: fmt.Sprintf("%s; predicted: %s; measured: %s", t.Action, t.Predicted, gain(t.Was, is)), Futile: futile}
	if r.Placement = t.Before; harm != "" {
		// A node that the job has left may have gone since, or have come to be shunned.
		if back, err := present(r); err == nil && back.omens <= c.omens {
			action, _, _ := strings.Cut(t.Action, ": ")
			undo := &change{candidate: back, Reason: because(Undone, "", nil, "undo %q: %s", action, harm)}
			v.Undo = &Change{back.plan(), c.trialOf(undo)}
			v.Undo.Trial.Predicted = gain(is, t.Was)
		}
	}
	return v, nil
}

// A change has slowed a job if its median latency has grown by this part, and by leastLatencyGain.
// The p99 of a few seconds is too much a matter of chance to undo anything for.
const leastHarm = 0.25

// weigh says whether a change was futile and, if it is to be undone, why.
func (t Trial) weigh(is Standing) (futile bool, harm string) {
	was := t.Was
	// More input would have been trouble where the job was, too.
	risen := is.Offered > was.Offered*(1+leastStepGain)
	failing := is.Behind && (is.Offered == 0 || is.Throughput < is.Offered*(1-equalLatency))
	timed := was.P50 > 0 && is.P50 > 0
	slower := timed && is.P50.Seconds() > was.P50.Seconds()*(1+leastHarm)+leastLatencyGain
	added := is.Tasks > was.Tasks
	switch {
	case t.Rule == Failing, t.Rule == Undone:
		return false, ""
	case t.Relief && (was.Behind || failing):
		futile = failing && is.Throughput < was.Throughput*(1+leastStepGain)
		if futile && (added || is.Throughput < was.Throughput*(1-leastStepGain)) {
			harm = fmt.Sprintf("it took the throughput from %.0f to %.0f tuples/s", was.Throughput, is.Throughput)
		}
		return futile, harm
	case t.Relief && was.Tight:
		futile = is.Strain*was.Offered > was.Strain*is.Offered*(1-equalLatency)
		if futile && (added || slower) {
			harm = "it left no more to spare"
		}
		return futile, harm
	case risen:
		return false, ""
	case failing:
		return true, "the job fell behind"
	case slower && (t.Rule != ScaleIn || is.Overdue && !was.Overdue):
		return true, fmt.Sprintf("it took the median latency from %v to %v", Brief(was.P50), Brief(is.P50))
	}
	quicker := !timed || is.P50.Seconds() < was.P50.Seconds()*(1-equalLatency) || was.Overdue && !is.Overdue
	leaner := is.Tasks < was.Tasks || is.Nodes < was.Nodes || is.CrossDomainBytes < was.CrossDomainBytes*(1-equalLatency)
	return !quicker && !leaner && t.Rule != TdStream, ""
}

// A kind of change is barred for futileBar after one that was futile, for failedBar after one that could not be made,
// and for four times as long after each repeat, up to longestBar.
const futileBar, failedBar, longestBar = 10 * time.Minute, 5 * time.Second, 6 * time.Hour

type barred struct {
	rule   Rule
	relief bool
}

// bar holds until a time, or until the job's input, its load or the cluster is no longer as it was.
type bar struct {
	until  time.Time
	length time.Duration
	was    Standing
	// hosts is how many the cluster had when the bar was first asked about.
	hosts int
}

func (a *Adjuster) bar(t Trial, length time.Duration, now time.Time) {
	if a.bars == nil {
		a.bars = map[barred]bar{}
	}
	kind := barred{t.Rule, t.Relief}
	if last := a.bars[kind]; now.Before(last.until.Add(last.length)) {
		length = max(length, min(4*last.length, longestBar))
	}
	a.bars[kind], a.watches = bar{until: now.Add(length), length: length, was: t.Was}, watches{}
}

func (a *Adjuster) forbids(kind barred, c *candidate, now time.Time) bool {
	b := a.bars[kind]
	if !now.Before(b.until) {
		return false
	}
	if b.hosts == 0 {
		b.hosts = len(c.hosts)
		a.bars[kind] = b
	}
	is := c.predicted()
	return !differ(is.Offered, b.was.Offered, rateChange) && is.Strain <= max(hot, 1.5*b.was.Strain) && len(c.hosts) <= b.hosts
}

// Heed takes in the verdict on a change, so that a futile one is not repeated.
func (a *Adjuster) Heed(t Trial, v Verdict, now time.Time) {
	if t.Rule == Critical || t.Rule == Consolidated || t.Rule == Duplicated {
		a.rate = t.Was.Offered
	}
	switch {
	case v.Futile:
		a.bar(t, futileBar, now)
	case t.Rule == Failing:
		// If it is the job's own state that fills a node, it must not run from one to the next.
		a.bar(t, failedBar, now)
	case t.Rule == ScaleIn:
		a.shrunk, a.shrunkAt = t, now
	case t.Rule == ScaleOut && now.Sub(a.shrunkAt) < time.Minute && t.Was.Offered < a.shrunk.Was.Offered*(1+leastStepGain):
		// The tasks were needed again at no more input: the work comes in bursts, as when windows close.
		a.bar(a.shrunk, futileBar, now)
	}
}

// Abandon notes that a change could not be made.
func (a *Adjuster) Abandon(t Trial, now time.Time) { a.bar(t, failedBar, now) }

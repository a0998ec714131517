package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// How long the cause of a change must last before anything moves.
const (
	// Hold is for a job that meets its goals. It gives tasks back, or leaves a node that is filling up, after half.
	Hold = 10 * time.Second
	// A job in trouble waits for reliefHold or, if it has a deadline, for quickHold.
	reliefHold = 2 * time.Second
	quickHold  = 400 * time.Millisecond
)

// Adjuster follows one running job, and says when its placement should change. It remembers only enough to let a gain
// prove itself and not to repeat what failed, so a new leader starts with a new one. The zero value is ready for use.
type Adjuster struct {
	// Interval is the time between barriers that the job's deadline needed when it last kept up, if it has.
	Interval time.Duration

	// placement is the one that the watches are of, and placed when it was first seen.
	placed    sighting
	placement cluster.Placement
	watches   watches
	// left is the placement before that.
	left cluster.Placement
	// fewest holds the most tasks that each vertex has needed since it was first seen to need fewer.
	fewest []int
	// rate is the input rate that FTDG's steps were last tried for.
	rate  float64
	trend trend
	// shrunk is the last scale-in, which was judged at shrunkAt.
	shrunk   Trial
	shrunkAt time.Time
	bars     map[barred]bar
}

// watches has one for each kind of change, the most pressing first.
type watches struct{ flight, relief, thrift, polish watch }

// watch lets a change prove itself.
type watch struct {
	// ripe is when the change that has been found at each look will be made, and next the soonest that it is looked for.
	ripe, next time.Time
}

// look returns a change once it has been found for as long as its hold. It rests between searches, which are dear.
func (w *watch) look(now time.Time, rest time.Duration, find func() *change) *change {
	if now.Before(w.next) {
		return nil
	}
	c := find()
	if c == nil {
		*w = watch{next: now.Add(rest)}
		return nil
	}
	if w.ripe.IsZero() {
		w.ripe = now.Add(c.hold)
	}
	if now.Before(w.ripe) {
		w.next = now.Add(min(rest, w.ripe.Sub(now)))
		return nil
	}
	return c
}

// change is a new placement that a rule asks for.
type change struct {
	*candidate
	Reason
	hold time.Duration
	// relief is set if it answers trouble, rather than improving on what will do.
	relief bool
}

// Change is a placement that a running job should move to. The first of its Reasons says why.
type Change struct {
	Plan
	// Trial is to be judged once the job has run there for a while.
	Trial Trial
}

// Adjust looks at a job with fresh measurements, and is meant to be called every second or more often. It returns nil
// if the job should stay as it is, as it always should under the baselines. It goes on asking for a change until
// that is made, or Abandon is called.
func (a *Adjuster) Adjust(r Request, now time.Time) (*Change, error) {
	c, err := present(r)
	if err != nil {
		return nil, err
	}
	if !a.placement.Equal(r.Placement) {
		a.left, a.placement = a.placement, r.Placement
		a.placed, a.watches = sighting{now, c.inputRate()}, watches{}
	}
	if !c.behind() && c.overload == 0 {
		a.Interval = c.Interval
	}
	if !c.flatOut {
		c.ahead = a.trend.ahead(now, c.inputRate())
	}
	if c.needsReserve() {
		c.ahead = max(c.ahead, reserveRate)
	}
	next := a.consider(c, now)
	if next == nil {
		return nil, nil
	}
	plan := next.plan()
	plan.Reasons = append([]Reason{next.Reason}, plan.Reasons...)
	for i := range plan.Moves {
		plan.Moves[i].Rule = next.Rule
	}
	return &Change{plan, c.trialOf(next)}, nil
}

// Restart has each wait start over, after a break in the job's running. What has been learnt of its changes stays.
func (a *Adjuster) Restart() { a.watches, a.trend = watches{}, nil }

// A job that is neither behind nor late does not move back to where it was less than this long ago.
const returnHold = time.Minute

// returns reports whether a change would only take back the last one, for a gain that the job can wait for. An agent's
// own work is put down to whichever tasks it runs, so the node that they have just left tends to look the better one.
func (a *Adjuster) returns(c *candidate, next *change, now time.Time) bool {
	if len(a.left) != len(next.stages) || now.Sub(a.placed.at) >= returnHold || c.behind() || c.overdue() ||
		next.Rule == Failing || !slices.Equal(c.counts(), next.counts()) || slices.Equal(c.at, next.at) {
		return false
	}
	for v, s := range next.stages {
		if !slices.EqualFunc(a.left[v].Tasks, next.at[s.first:s.end], func(node string, h int) bool { return next.hosts[h].Name == node }) {
			return false
		}
	}
	return true
}

// Adapts reports whether a policy ever changes a job that is running.
func Adapts(policy string) bool { return policy != RoundRobin && policy != RStorm }

// Due is when the change that is proving itself will be made, or zero if none is.
func (a *Adjuster) Due() time.Time {
	w := a.watches
	return cmp.Or(w.flight.ripe, w.relief.ripe, w.thrift.ripe, w.polish.ripe)
}

// remedy is one way to change a job, and the policies that have it.
type remedy struct {
	auto, ftdg, tdStream bool
	find                 func() *change
}

// firstOf returns the first change that the job's policy has a remedy for, and that is not barred.
func (a *Adjuster) firstOf(c *candidate, now time.Time, relief bool, remedies ...remedy) *change {
	for _, r := range remedies {
		if p := c.Goals.Policy; p == Auto && r.auto || p == FTDG && r.ftdg || p == TdStream && r.tdStream {
			if next := r.find(); next != nil && !a.forbids(barred{next.Rule, relief}, c, now) && !a.returns(c, next, now) {
				next.relief = relief
				return next
			}
		}
	}
	return nil
}

func (a *Adjuster) consider(c *candidate, now time.Time) *change {
	w := &a.watches
	if next := w.flight.look(now, time.Second, func() *change {
		return a.firstOf(c, now, false, remedy{auto: true, ftdg: true, find: c.flee})
	}); next != nil || len(c.Measured.Vertices) == 0 {
		return next
	}
	if !c.pressed() {
		w.relief = watch{}
	} else if next := w.relief.look(now, c.reliefHold()/2, func() *change { return a.relieve(c, now) }); next != nil {
		return next
	}
	if c.needsReserve() && !c.pressed() {
		w.thrift = watch{}
		return w.polish.look(now, quickHold, func() *change {
			return lasting(quickHold, a.firstOf(c, now, false, remedy{auto: true, find: c.huddle}))
		})
	}
	if c.flatOut || c.ahead > 1 {
		w.thrift, w.polish = watch{}, watch{}
		return nil
	}
	if next := a.thrift(c, now); next != nil || c.behind() {
		return next
	}
	return w.polish.look(now, Hold/4, func() *change {
		return lasting(Hold, a.firstOf(c, now, false,
			remedy{auto: true, find: c.polish},
			remedy{tdStream: true, find: c.repartition},
			remedy{auto: true, ftdg: true, find: func() *change { return a.followRate(c) }}))
	})
}

func lasting(hold time.Duration, c *change) *change {
	if c != nil {
		c.hold = hold
	}
	return c
}

func (c *candidate) reliefHold() time.Duration {
	switch timed := c.Goals.Deadline > 0; {
	case c.flatOut && !timed: // it is always behind, and no worse off for that
		return Hold
	case c.flatOut || !timed:
		return reliefHold
	}
	return quickHold
}

// relieve answers a job that is behind, late or near its limit.
func (a *Adjuster) relieve(c *candidate, now time.Time) *change {
	return lasting(c.reliefHold(), a.firstOf(c, now, true,
		remedy{auto: true, tdStream: true, find: c.scaleOut},
		remedy{auto: true, tdStream: true, find: c.answerSkew},
		remedy{auto: true, find: c.relocate},
		remedy{auto: true, find: c.widen},
		remedy{tdStream: true, find: c.unload},
		remedy{ftdg: true, find: c.shortenPath}))
}

// thrift gives back the tasks that the job has not needed at any look during the hold. The first second's looks do not
// count, as the fall of the input may lie within them. A look that needs more puts it off, as a rise may have begun.
func (a *Adjuster) thrift(c *candidate, now time.Time) *change {
	const hold, blur = Hold / 2, time.Second
	fill := cold
	if now.Sub(a.placed.at) > Hold && c.inputRate() > a.placed.rate*(1-leastRelief) {
		// The job has settled. If it is near the threshold, chance alone would take it across some day.
		fill *= 1 - 2*leastRelief
	}
	w, needed := &a.watches.thrift, c.size(fill, true, c.bound)
	if w.ripe.IsZero() {
		w.ripe, w.next = now.Add(hold), now.Add(blur)
	}
	if now.Before(w.next) {
		a.fewest = needed
	}
	spare := false
	for v, count := range needed {
		if count > a.fewest[v] && w.ripe.Sub(now) < blur {
			w.ripe = now.Add(blur)
		}
		a.fewest[v] = max(a.fewest[v], count)
		spare = spare || a.fewest[v] < len(c.layouts[v].Tasks) && !c.stays(v)
	}
	if spare && (now.Before(w.ripe) || c.behind()) {
		return nil
	}
	next := a.firstOf(c, now, false, remedy{auto: true, tdStream: true, find: func() *change { return c.scaleIn(a.fewest) }})
	if next == nil {
		*w = watch{}
	}
	return next
}

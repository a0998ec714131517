package policy

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	// A vertex scales out if its tasks would be busier than hot, and in if fewer would be less busy than cold.
	// It is sized for Fill on the way out and for cold on the way in, so one step never provokes the other.
	hot, cold = 0.85, 0.6
	// Input that waits this long, or a source that is blocked for this part of the time, shows a job falling behind.
	longQueue   = 10 * time.Millisecond
	longBlocked = 0.1
	// A backlog counts once it is this much input, or half of the deadline.
	longBacklog = 100 * time.Millisecond
	// Fewer tuples a second than this are a handful. How busy they keep a task is chance, so only a queue counts.
	handful = 20
)

// behind reports whether input is waiting anywhere. A task that is busy while none does needs no help.
func (c *candidate) behind() bool {
	return c.lag() > min(longBacklog, cmp.Or(c.Goals.Deadline/2, longBacklog)) || slices.ContainsFunc(c.works, func(w work) bool {
		seen := sumTasks(w.sample)
		if len(w.Inputs) > 0 {
			// A wait of a tuple or two is chance, not a queue.
			return seen.QueueWait > max(longQueue, duration(5*(w.cost+w.wait)))
		}
		return seen.Blocked > longBlocked ||
			len(w.sample.Tasks) > 0 && seen.Idle < leastIdle && (w.flatOut || seen.Out < w.tuples*(1-equalLatency))
	})
}

// lag is how long the oldest unread tuple has waited at any source.
func (c *candidate) lag() (lag time.Duration) {
	for _, w := range c.works {
		lag = max(lag, w.sample.Lag())
	}
	return lag
}

// seenLatency is the measured p99, with the wait before a source reads a tuple.
func (c *candidate) seenLatency() time.Duration { return c.Measured.P99 + c.lag() }

// overdue reports whether the job is seen to miss its deadline.
func (c *candidate) overdue() bool { return c.Goals.Deadline > 0 && c.seenLatency() > c.Goals.Deadline }

// tight reports whether the job keeps up with little to spare, or not at all.
func (c *candidate) tight() bool {
	return !c.flatOut && c.strain*c.ahead > hot && (c.inputRate() >= handful || c.behind() || c.queues())
}

func (c *candidate) pressed() bool { return c.behind() || c.overdue() || c.tight() }

// trouble words why the job is pressed.
func (c *candidate) trouble() string {
	switch {
	case c.flatOut:
		return "it reads as fast as it can"
	case c.behind():
		return fmt.Sprintf("input waits at %.0f tuples/s", c.inputRate())
	case c.overdue():
		return fmt.Sprintf("p99 is %v, over the deadline of %v", Brief(c.seenLatency()), c.Goals.Deadline)
	case c.needsReserve():
		return "nodes keep failing, so it needs room to replay"
	case c.ahead > 1:
		return fmt.Sprintf("input is at %.0f tuples/s and rising", c.inputRate())
	}
	return fmt.Sprintf("%.0f tuples/s leave little to spare", c.inputRate())
}

// queues reports whether tuples wait for several others, as they do before a task that only just keeps up.
func (c *candidate) queues() bool {
	var service float64
	var wait time.Duration
	for _, w := range c.works {
		service, wait = max(service, w.cost+w.wait), max(wait, sumTasks(w.sample).QueueWait)
	}
	return wait.Seconds() > 3*service
}

func (c *candidate) overSources(of func(work) float64) (sum float64) {
	for _, w := range c.works {
		if len(w.Inputs) == 0 {
			sum += of(w)
		}
	}
	return sum
}

// inputRate is what the sources are offered, throughput what they read, and backlog what waits there.
func (c *candidate) inputRate() float64 {
	return c.overSources(func(w work) float64 { return w.tuples })
}

func (c *candidate) throughput() float64 {
	return c.overSources(func(w work) float64 { return w.sample.Out() })
}

func (c *candidate) backlog() float64 {
	return c.overSources(func(w work) float64 { return float64(w.sample.Backlog) })
}

// A backlog is to be worked off within slowCatchUp. A job with a deadline aims for quickCatchUp, as far as twice its
// input rate allows.
const slowCatchUp, quickCatchUp = 30 * time.Second, time.Second

// catchUp is how many times its input rate the job must handle to be rid of its backlog in time, or to meet a rise.
func (c *candidate) catchUp() float64 {
	if c.flatOut || c.inputRate() == 0 {
		return 1
	}
	seconds := c.backlog() / c.inputRate()
	if c.Goals.Deadline == 0 {
		return max(c.ahead, 1+seconds/slowCatchUp.Seconds())
	}
	return max(c.ahead, 1+seconds/slowCatchUp.Seconds(), 1+min(seconds/quickCatchUp.Seconds(), 1))
}

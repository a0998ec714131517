package policy

import (
	"math"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// risk is the probability of a Poisson failure at some rate within some time (FTDG, eq. 22 and 23).
func risk(rate, seconds float64) float64 {
	x := rate * seconds
	if x < 1e-5 {
		return x - x*x/2 // as exact as Expm1 here, and the planner's inner loop
	}
	return -math.Expm1(-x)
}

// failureAware is FTDG's failure-aware running time (eq. 5 and 6). A tuple is exposed until the recovery is over.
func failureAware(cost, rate, recovery float64) float64 {
	return cost + risk(rate, cost+recovery)*(cost+recovery)
}

// VertexReliability is the probability that one of some instances, given by their reliabilities, succeeds within
// a number of tries (FTDG, eq. 24 to 37).
func VertexReliability(instances []float64, tries int) float64 {
	allFail := 1.0
	for _, r := range instances {
		allFail *= 1 - r
	}
	return 1 - math.Pow(allFail, float64(tries))
}

// SystemReliability is FTDG's R(sys) (eq. 40), from the r(G) of each job that shares a cluster.
func SystemReliability(graphs ...float64) float64 {
	product := 1.0
	for _, r := range graphs {
		product *= r
	}
	return product
}

const (
	// The prior of a failure rate weighs as much as this many days of watching.
	priorDays = 7
	// What was seen counts half after rateHalfLife towards the rate, and after flapHalfLife towards flapping.
	rateHalfLife = 30 * 24 * time.Hour
	flapHalfLife = time.Hour
	flapFailures = 2.5
)

// FailureRate estimates λ for a node or a link, from a prior and from failures that count less as they age.
// It is plain data, to be stored and gossiped. The zero value has seen nothing.
type FailureRate struct {
	// Failures in Days of watching, both decayed, as of At. Recent decays much faster.
	Failures, Days, Recent float64
	At                     time.Time
}

// Watch notes that the subject has been watched until now.
func (f *FailureRate) Watch(now time.Time) {
	if f.At.IsZero() {
		f.At = now
	}
	elapsed := float64(now.Sub(f.At))
	if elapsed <= 0 {
		return
	}
	kept := math.Exp2(-elapsed / float64(rateHalfLife))
	f.Failures *= kept
	f.Days = f.Days*kept + (1-kept)*rateHalfLife.Hours()/24/math.Ln2
	f.Recent *= math.Exp2(-elapsed / float64(flapHalfLife))
	f.At = now
}

// Fail notes a failure. A planned restart is none.
func (f *FailureRate) Fail(now time.Time) {
	f.Watch(now)
	f.Failures++
	f.Recent++
}

// PerDay is the estimate as of the last call to Watch or Fail.
func (f FailureRate) PerDay() float64 {
	return (f.Failures + priorDays*cluster.DefaultFailuresPerDay) / (f.Days + priorDays)
}

// Flapping reports about three failures within the last half hour.
func (f FailureRate) Flapping() bool { return f.Recent >= flapFailures }

// A node is predicted to fail if it has less than this part of its memory or disk left, or will have none this soon.
const (
	leastFree   = 0.03
	leastNotice = 5 * time.Minute
)

// Omen says why a node is predicted to fail (FTDG, section 1.1), or is empty.
func Omen(s cluster.NodeSample) string {
	runsOut := func(free, size int64, growth float64) bool {
		return size > 0 && float64(free) < max(leastFree*float64(size), growth*leastNotice.Seconds())
	}
	switch {
	case s.Flapping:
		return "it keeps failing"
	case runsOut(s.Memory-s.MemoryUsed, s.Memory, s.MemoryGrowth):
		return "its memory is running out"
	case runsOut(s.DiskFree, min(s.Disk, 10<<30), s.DiskGrowth): // a large disk is not short with gigabytes left
		return "its disk is running out"
	}
	return ""
}

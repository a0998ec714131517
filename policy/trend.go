package policy

import (
	"math"
	"slices"
	"time"
)

const (
	// Input is rising if it grew by leastRise in each of the last two trendSteps, and by more than chance would explain.
	trendStep = time.Second
	leastRise = 0.1
	// A job is then sized for what it will get after lead, which covers a hold and a handoff, up to mostAhead times its input.
	lead      = 1500 * time.Millisecond
	mostAhead = 1.5
)

// trend holds a job's input rate at its last looks.
type trend []sighting

type sighting struct {
	at   time.Time
	rate float64
}

// ahead notes the present rate, and returns how many times that is to be expected shortly: 1, unless input is rising.
func (t *trend) ahead(now time.Time, rate float64) float64 {
	*t = append(slices.DeleteFunc(*t, func(s sighting) bool { return now.Sub(s.at) > 4*trendStep }), sighting{now, rate})
	before := func(d time.Duration) float64 {
		for _, s := range slices.Backward(*t) {
			if now.Sub(s.at) >= d {
				return s.rate
			}
		}
		return math.Inf(1)
	}
	last, first := before(trendStep), before(2*trendStep)
	// That is three standard deviations of the difference between two rates of random arrivals, each over half a second.
	if chance := 6 * math.Sqrt(rate); rate < last*(1+leastRise) || last < first*(1+leastRise) || rate-first <= chance {
		return 1
	}
	return min(mostAhead, 1+(rate-last)/rate*lead.Seconds()/trendStep.Seconds())
}

package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/bench/harness"
)

const (
	// scheduleSlack is how far rounding may move a due time: a microsecond for each phase.
	scheduleSlack = 200 * time.Microsecond
	// furthestAhead bounds how far an output may be beyond the newest so far, and so the ledger's memory.
	furthestAhead = 10_000_000
)

// ledger checks every output of a job, and notes when each first arrived.
type ledger struct {
	job      job
	origin   int64           // when the first tuple was due, in Unix microseconds; zero until an output arrives
	arrivals []int64         // by the output's number, in Unix microseconds; zero has not arrived
	complete int64           // every output below it has arrived
	ranking  [ranks]int64    // the seq that each rank showed last
	numbers  map[tally]int64 // the output that had each count
	repeats  int64
	ended    int64 // when the job was told to stop
	err      error // the first wrong output
}

// tally is a key's count.
type tally struct{ key, n int64 }

func newLedger(j job) *ledger { return &ledger{job: j, numbers: map[tally]int64{}} }

func (l *ledger) take(line []byte, arrived int64) {
	if err := l.enter(line, arrived); err != nil && l.err == nil {
		l.err = fmt.Errorf("wrong output %s: %w", line, err)
	}
}

func (l *ledger) enter(line []byte, arrived int64) error {
	key, n := harness.Field(line, l.job.keyField), harness.Field(line, `"n":`)
	seq, due := harness.Field(line, `"seq":`), harness.Field(line, `"due":`)
	if min(key, seq, due) < 0 || seq > int64(len(l.arrivals))+furthestAhead {
		return errors.New("it needs a key, a due time and a seq near the others")
	}
	number, err := l.identify(seq, tally{key, n})
	if err != nil {
		return err
	}
	if err := l.checkDue(seq, due); err != nil {
		return err
	}
	for int64(len(l.arrivals)) <= number {
		l.arrivals = append(l.arrivals, 0)
	}
	switch rank := harness.Field(line, `"rank":`); {
	case l.job.ranked && (rank < 1 || rank > ranks):
		return fmt.Errorf("its rank should be from 1 to %d", ranks)
	case l.job.ranked:
		// Changes that come together make one ranking, which answers the earlier tuples too.
		l.ranking[rank-1] = seq
		for earlier := l.complete; earlier <= number; earlier++ {
			l.arrivals[earlier] = arrived
		}
	case l.arrivals[number] != 0:
		l.repeats++
	default:
		l.arrivals[number] = arrived
	}
	for l.complete < int64(len(l.arrivals)) && l.arrivals[l.complete] != 0 {
		l.complete++
	}
	return nil
}

// identify gives an output's number. Parallel sources may bring a key's tuples in any order, so a count can belong to
// any of them, but only to one.
func (l *ledger) identify(seq int64, count tally) (int64, error) {
	if number, seen := l.numbers[count]; seen && number/l.job.fan == seq {
		return number, nil
	} else if seen || count.n < 1 || l.job.ranked && count.n != seq/keyCount+1 {
		return 0, errors.New("its count is not its tuple's")
	}
	for number := seq * l.job.fan; number < (seq+1)*l.job.fan; number++ {
		if l.job.keyOf(number) == count.key && (l.job.ranked || number >= int64(len(l.arrivals)) || l.arrivals[number] == 0) {
			l.numbers[count] = number
			return number, nil
		}
	}
	return 0, errors.New("its tuple does not have that key, or not so often")
}

// checkDue refuses a source that moved its schedule after a stall, which would hide the stall.
func (l *ledger) checkDue(seq, due int64) error {
	paced := len(l.job.phases) > 0
	if paced {
		due -= l.job.phases.due(seq).Microseconds()
	}
	if l.origin == 0 {
		l.origin = due
	}
	if moved := time.Duration(due-l.origin) * time.Microsecond; paced && moved.Abs() > scheduleSlack {
		return fmt.Errorf("its due time is %v off the schedule", moved)
	}
	return nil
}

// audit checks the whole output of a stopped job. Unless it drained, the outputs that were on their way may be missing.
func (l *ledger) audit(replayed, drained bool) error {
	switch outputs := int64(len(l.arrivals)); {
	case l.err != nil:
		return l.err
	case !replayed && l.repeats > 0:
		return fmt.Errorf("%d outputs came twice, with no replay", l.repeats)
	case !drained:
		return nil
	case outputs == 0 || l.complete < outputs || outputs%l.job.fan != 0:
		return fmt.Errorf("output %d never arrived", l.complete)
	}
	for count := range l.numbers {
		if _, follows := l.numbers[tally{count.key, count.n - 1}]; !follows && count.n > 1 && !l.job.ranked {
			return fmt.Errorf("key %d was counted to %d, but never to %d", count.key, count.n, count.n-1)
		}
	}
	for i, seq := range l.ranking {
		if want := l.complete - 1 - int64(i); l.job.ranked && seq != want {
			return fmt.Errorf("rank %d ends with tuple %d, and should with %d", i+1, seq, want)
		}
	}
	return nil
}

func (l *ledger) since(unixMicro int64) time.Duration {
	return time.Duration(unixMicro-l.origin) * time.Microsecond
}

// delays are those of the outputs that were due in a span. One that the job never got to counts as arriving at its end.
func (l *ledger) delays(s span) (all delays) {
	phases, fan := l.job.phases, l.job.fan
	for number, end := phases.before(s.from)*fan, phases.before(s.to)*fan; number < end; number++ {
		arrived := l.ended
		if number < l.complete {
			arrived = l.arrivals[number]
		}
		all = append(all, l.since(arrived)-phases.due(number/fan))
	}
	slices.Sort(all)
	return all
}

// throughput is the outputs a second that arrived in a span.
func (l *ledger) throughput(s span) float64 {
	count := 0
	for _, arrived := range l.arrivals {
		if s.has(l.since(arrived)) {
			count++
		}
	}
	return float64(count) / s.length().Seconds()
}

// recovery is the seconds from the start of a span until the deadline holds for 99% of the rest of it.
func (l *ledger) recovery(s span) float64 {
	const step, proof = 100 * time.Millisecond, 3 * time.Second
	for from := s.from; from+proof <= s.to; from += step {
		if l.delays(span{from, s.to}).late(l.job.deadline) <= 1 {
			return (from - s.from).Seconds()
		}
	}
	return never
}

// delays are sorted, and never empty. Their statistics are in milliseconds.
type delays []time.Duration

func (d delays) p50() float64 { return harness.Milliseconds(harness.Quantile(d, 0.5)) }
func (d delays) p99() float64 { return harness.Milliseconds(harness.Quantile(d, 0.99)) }

func (d delays) mean() float64 {
	var sum time.Duration
	for _, delay := range d {
		sum += delay
	}
	return harness.Milliseconds(sum) / float64(len(d))
}

// late is the percentage that missed a deadline.
func (d delays) late(deadline time.Duration) float64 {
	inTime, _ := slices.BinarySearch(d, deadline+1)
	return 100 * float64(len(d)-inTime) / float64(len(d))
}

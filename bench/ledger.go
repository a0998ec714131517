package main

import (
	"fmt"
	"time"

	"github.com/thalweg-io/thalweg/bench/harness"
)

const (
	// scheduleSlack is how far, in microseconds, rounding may move a tuple's due time.
	scheduleSlack = 5
	// furthestAhead bounds how far a tuple may be beyond the first missing one, and so the ledger's memory.
	furthestAhead = 50_000_000
)

// ledger checks every output of a paced job, and notes how late each tuple first arrived.
type ledger struct {
	keys, load, rate int64

	// delays holds, by seq, one more than the microseconds from due to first arrival; zero has not arrived.
	// The tuples of the load have no schedule, and count as on time.
	delays     []int32
	complete   int64 // every seq below it has arrived
	origin     int64 // when the first paced tuple was due, in Unix microseconds; zero until one arrives
	first      time.Time
	duplicates int64
	err        error // the first wrong output
}

func newLedger(job job) *ledger {
	// Room for two minutes, so that the slice is not copied during a measurement.
	return &ledger{keys: job.keys, load: job.load, rate: job.rate, delays: make([]int32, 0, job.load+120*job.rate)}
}

func (l *ledger) take(line []byte, arrived int64) {
	if err := l.enter(line, arrived); err != nil && l.err == nil {
		l.err = fmt.Errorf("wrong output %s: %w", line, err)
	}
}

func (l *ledger) enter(line []byte, arrived int64) error {
	key, n, seq, due := harness.Field(line, `"key":`), harness.Field(line, `"n":`), harness.Field(line, `"seq":`), harness.Field(line, `"due":`)
	if seq < 0 || due < 0 || seq > l.complete+furthestAhead {
		return fmt.Errorf("it needs a due time and a seq near %d", l.complete)
	}
	if key != seq%l.keys || n != seq/l.keys+1 {
		return fmt.Errorf("its key should be %d and its count %d", seq%l.keys, seq/l.keys+1)
	}
	delay := int64(0)
	if seq >= l.load {
		origin := due - (seq-l.load)*1e6/l.rate
		if l.origin == 0 {
			l.origin = origin
		}
		// A source that moved its schedule after a stall would hide the stall.
		if moved := origin - l.origin; max(moved, -moved) > scheduleSlack {
			return fmt.Errorf("its due time is %d µs off the schedule", moved)
		}
		delay = max(0, arrived-due)
	}
	if l.first.IsZero() {
		l.first = time.UnixMicro(arrived)
	}
	for int64(len(l.delays)) <= seq {
		l.delays = append(l.delays, 0)
	}
	if l.delays[seq] != 0 {
		l.duplicates++
		return nil
	}
	l.delays[seq] = int32(delay + 1)
	for l.complete < int64(len(l.delays)) && l.delays[l.complete] != 0 {
		l.complete++
	}
	return nil
}

// seqAt is the first paced tuple that is not due before t.
func (l *ledger) seqAt(t time.Time) int64 { return l.load + max(0, t.UnixMicro()-l.origin)*l.rate/1e6 }

// missing says which tuple due before t has not arrived, if any.
func (l *ledger) missing(t time.Time) error {
	if l.origin == 0 || l.complete < l.seqAt(t) {
		return fmt.Errorf("tuple %d has not arrived", l.complete)
	}
	return nil
}

// between gives the delays of the tuples due from one time to another, none of which may be missing.
func (l *ledger) between(from, to time.Time) []time.Duration {
	stored := l.delays[l.seqAt(from):l.seqAt(to)]
	delays := make([]time.Duration, len(stored))
	for i, delay := range stored {
		delays[i] = time.Duration(delay-1) * time.Microsecond
	}
	return delays
}

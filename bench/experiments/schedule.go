package main

import (
	"fmt"
	"strings"
	"time"
)

// schedule is the rates of a source, one after another. The last goes on for ever.
type schedule []phase

// phase lasts whole seconds, so that it has a whole number of tuples.
type phase struct {
	rate   int64
	length time.Duration
}

func constant(rate int64) schedule { return schedule{{rate: rate}} }

func (p phase) count() int64 { return p.rate * int64(p.length/time.Second) }

// span is a stretch of a run. Time counts from when the first tuple was due.
type span struct{ from, to time.Duration }

func (s span) length() time.Duration { return s.to - s.from }

func (s span) has(at time.Duration) bool { return at >= s.from && at < s.to }

// due is when the source should emit a tuple.
func (s schedule) due(seq int64) (at time.Duration) {
	for ; len(s) > 1 && seq >= s[0].count(); s = s[1:] {
		seq, at = seq-s[0].count(), at+s[0].length
	}
	return at + time.Duration(seq)*time.Second/time.Duration(s[0].rate)
}

// before is how many tuples are due before a time.
func (s schedule) before(at time.Duration) (count int64) {
	for ; len(s) > 1 && at >= s[0].length; s = s[1:] {
		count, at = count+s[0].count(), at-s[0].length
	}
	return count + int64((at*time.Duration(s[0].rate)+time.Second-1)/time.Second)
}

// keys are those of a generate source. The hint gives the planner the first rate, and no sight of the later ones.
func (s schedule) keys() string {
	if len(s) == 0 {
		return ""
	}
	var phases strings.Builder
	for _, p := range s[:len(s)-1] {
		fmt.Fprintf(&phases, "{count: %d, rate: %d}, ", p.count(), p.rate)
	}
	return fmt.Sprintf(", phases: [%s{rate: %d}], hints: {rate: %d}", &phases, s[len(s)-1].rate, s[0].rate)
}

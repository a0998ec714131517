package protocol

import (
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// After a rewind, each job's counters leap by between these two, and the index by indexLeaps times as much.
const leastLeap, mostLeap, indexLeaps = 1_000_000, 10_000_000, 1000

const rewoundCause = "the cluster was recovered from one node's log"

// Rewound returns the state to go on from, when this one is taken from a log that may lack the last commands.
// What those numbered may live on: deltas on disks, markers at destinations, records in agents that were left running.
// So every counter leaps past them, by a random length, in case another log is recovered from too.
func (s State) Rewound(random uint64, now time.Time) State {
	leap := uint32(leastLeap + random%(mostLeap-leastLeap))
	s.Skipped += indexLeaps * uint64(leap)
	s.Index += indexLeaps * uint64(leap)
	jobs := make(map[string]*Job, len(s.Jobs))
	for name, old := range s.Jobs {
		j, events := old.interrupted(now)
		j.Version, j.Rewound = s.Index, true
		j.Attempt += leap
		j.Generations += leap
		j.States += cluster.StateID(leap)
		jobs[name] = &j
		s = s.logged(s.Index, Command{Job: name, At: now}, events...)
	}
	s.Jobs = jobs
	return s
}

// interrupted returns the record with no tasks and no savepoint under way, as nobody knows how far they have got.
func (j *Job) interrupted(now time.Time) (next Job, events []Event) {
	if next = *j; j.Export != nil {
		events = next.endExport(Command{At: now, Report: &Outcome{Error: rewoundCause}})
	}
	if j.Phase == Running {
		c := *rest(Waiting, rewoundCause)
		events = append(events, next.rest(c)...)
		events = append(events, next.followTrial(j, c)...)
	}
	return next, events
}

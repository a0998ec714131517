package leader

import (
	"sync"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/migrate/protocol"
	"github.com/thalweg-io/thalweg/policy"
)

// Jobs are looked at several times a second. They share what was summed up of the cluster for this long.
const surroundingsLife = 200 * time.Millisecond

// A job's load on its nodes is the mean over usageWindow.
const usageWindow = 3 * time.Second

// surroundings is the nodes and links, and the load on them of each run that has been measured.
type surroundings struct {
	samples cluster.Samples
	usage   map[runID]map[string]cluster.Usage
}

type runID struct {
	incarnation uint64
	generation  uint32
}

type surroundingsCache struct {
	mu sync.Mutex
	surroundings
	at time.Time
}

// surroundings sums up every job, so doing that for each plan would take time by the square of their number.
func (t *term) surroundings(state protocol.State) surroundings {
	c := &t.lately
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.at) <= surroundingsLife {
		return c.surroundings
	}
	c.surroundings = surroundings{t.Samples(), map[runID]map[string]cluster.Usage{}}
	for _, j := range state.Jobs {
		if j.Phase != protocol.Running {
			continue
		}
		if sample := t.measured.Recent(subject(j), time.Time{}, usageWindow); len(sample.Vertices) > 0 {
			c.usage[runID{j.Incarnation, j.Run.Generation}] = policy.MeasuredUsage(j.Run.Program.Demands, sample)
		}
	}
	c.at = time.Now()
	return c.surroundings
}

// around is what a job has to share the cluster with.
func (s surroundings) around(state protocol.State, j *protocol.Job, sample cluster.JobSample) protocol.Measurements {
	m := protocol.Measurements{Samples: s.samples, Others: map[string]cluster.Usage{}, Job: sample}
	for name, other := range state.Jobs {
		usage, measured := s.usage[runID{other.Incarnation, other.Run.Generation}]
		switch {
		case name == j.Name || other.Phase != protocol.Running:
			continue
		case other.Move != nil && other.Move.Trial != nil: // or two jobs in trouble would both move to the one node that is free
			usage = other.Move.Run.Budget.Usage
		case !measured:
			usage = other.Run.Budget.Usage
		}
		policy.AddUsage(m.Others, policy.Plan{Usage: usage})
	}
	return m
}

// measure serves protocol.View.Measure.
func (t *term) measure(state protocol.State, j *protocol.Job) protocol.Measurements {
	return t.surroundings(state).around(state, j, t.read(j).JobSample)
}

// recent serves protocol.View.Recent.
func (t *term) recent(state protocol.State, j *protocol.Job) func(time.Time, time.Duration) protocol.Measurements {
	return func(since time.Time, window time.Duration) protocol.Measurements {
		return t.surroundings(state).around(state, j, t.measured.Recent(subject(j), since, window))
	}
}

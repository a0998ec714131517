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

// surroundings is the nodes and links, and each running job's load on them.
type surroundings struct {
	samples cluster.Samples
	usage   map[string]map[string]cluster.Usage
}

type surroundingsCache struct {
	mu sync.Mutex
	surroundings
	at time.Time
}

func (t *term) surroundings(state protocol.State) surroundings {
	s := surroundings{t.Samples(), map[string]map[string]cluster.Usage{}}
	for name, j := range state.Jobs {
		if j.Phase != protocol.Running {
			continue
		}
		s.usage[name] = j.Run.Budget.Usage
		if sample := t.measured.Recent(subject(j), time.Time{}, usageWindow); len(sample.Vertices) > 0 {
			s.usage[name] = policy.MeasuredUsage(j.Run.Program.Demands, sample)
		}
	}
	return s
}

// around is what a job has to share the cluster with.
func (s surroundings) around(state protocol.State, j *protocol.Job, sample cluster.JobSample) protocol.Measurements {
	m := protocol.Measurements{Samples: s.samples, Others: map[string]cluster.Usage{}, Job: sample}
	for name, other := range state.Jobs {
		usage := s.usage[name]
		// Or two jobs in trouble would both move to the one node that is free.
		if other.Move != nil && other.Move.Trial != nil {
			usage = other.Move.Run.Budget.Usage
		}
		if name != j.Name {
			policy.AddUsage(m.Others, policy.Plan{Usage: usage})
		}
	}
	return m
}

// measure is called only to plan, as it sums up every job.
func (t *term) measure(state protocol.State, j *protocol.Job) protocol.Measurements {
	return t.surroundings(state).around(state, j, t.read(j).JobSample)
}

// recent serves protocol.View.Recent.
func (t *term) recent(state protocol.State, j *protocol.Job) func(time.Time, time.Duration) protocol.Measurements {
	return func(since time.Time, window time.Duration) protocol.Measurements {
		c := &t.lately
		c.mu.Lock()
		defer c.mu.Unlock()
		if time.Since(c.at) > surroundingsLife {
			c.surroundings, c.at = t.surroundings(state), time.Now()
		}
		return c.around(state, j, t.measured.Recent(subject(j), since, window))
	}
}

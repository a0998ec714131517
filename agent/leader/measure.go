package leader

import (
	"context"
	"sync"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/compile"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/migrate/protocol"
	"github.com/thalweg-io/thalweg/monitor"
	"github.com/thalweg-io/thalweg/policy"
)

// Samples is what is known of the nodes and links: outside a term, only this agent's own failure rates.
func (l *Leader) Samples() cluster.Samples {
	view, rates := new(monitor.View), monitor.Rates{}
	if t := l.term.Load(); t != nil {
		view = &t.measured
	}
	if l.Rates != nil {
		rates = l.Rates()
	}
	return view.Samples(rates)
}

func subject(j *protocol.Job) monitor.Subject {
	return monitor.Subject{
		Incarnation: j.Incarnation, Generation: j.Run.Generation, Demands: j.Run.Program.Demands, Placement: j.Run.Placement,
	}
}

func (t *term) read(j *protocol.Job) monitor.Reading { return t.measured.Read(subject(j)) }

// program compiles a job, and refuses one that this cluster could never run.
func (l *Leader) program(j *job.Job) (protocol.Program, error) {
	graph, err := compile.Compile(j, l.Setting)
	if err != nil {
		return protocol.Program{}, Refusal{Cause: l.explainForeign(j, err), Invalid: true}
	}
	program := protocol.Program{
		Spec: j.Encode(), Demands: graph.Demands(), Survive: j.Survive, Savepoints: j.Savepoints, Goals: compile.Goals(j),
	}
	if l.Setting == connector.OneProcess {
		// There is nowhere else to be, and this gives each vertex every core.
		program.Goals.Policy = policy.RoundRobin
	}
	for _, node := range l.Members() {
		if node.Name == l.Name {
			program.Goals.Home = node.Domain
		}
	}
	if err := l.check(program); err != nil {
		return program, Refusal{Cause: err}
	}
	return program, nil
}

// Plan says where each of some policies would put a job now. A job of that name gives up its load for it,
// and lends its measurements.
func (l *Leader) Plan(_ context.Context, j *job.Job, policies []string) (reports []policy.Report, err error) {
	t := l.term.Load()
	if t == nil {
		return nil, ErrNotLeading
	}
	program, err := l.program(j)
	if err != nil {
		return nil, err
	}
	state := l.Log.State()
	record := state.Jobs[j.Name]
	if record == nil {
		record = &protocol.Job{Name: j.Name}
	}
	var others []float64
	for name := range state.Jobs {
		if r := l.Gauges(name).GraphReliability; name != j.Name && r > 0 {
			others = append(others, r)
		}
	}
	for _, program.Goals.Policy = range policies {
		plan, err := protocol.NewLeader(l.EpochInterval).Preview(t.viewOf(state, record), program)
		if err != nil {
			return nil, Refusal{Cause: err}
		}
		report := plan.Report(program.Demands, program.Goals, engine.RejectsVertex)
		report.SystemReliability = policy.SystemReliability(append(others, plan.GraphReliability)...)
		reports = append(reports, report)
	}
	return reports, nil
}

// Gauges is what a running job has done lately, and what the cost model says of it.
type Gauges struct {
	monitor.Reading
	CriticalPath                  []string
	Reliability, GraphReliability float64
	// Shortfalls says which of the job's goals cannot be met where it is, and why.
	Shortfalls []string
}

// gaugeCache keeps a job's gauges for a moment, so that polling its status costs the leader little.
type gaugeCache struct {
	mu         sync.Mutex
	gauges     Gauges
	generation uint32
	at         time.Time
}

const gaugeLife = 500 * time.Millisecond

// Gauges is empty outside a term, and for a job that is not running.
func (l *Leader) Gauges(name string) Gauges {
	t, d, err := l.find(name)
	if err != nil {
		return Gauges{}
	}
	view, exists := t.view(d)
	if !exists || view.Job.Phase != protocol.Running {
		return Gauges{}
	}
	c := &d.gauges
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.generation == view.Job.Run.Generation && time.Since(c.at) < gaugeLife {
		return c.gauges
	}
	c.gauges, c.generation, c.at = Gauges{Reading: t.read(view.Job)}, view.Job.Run.Generation, time.Now()
	d.mu.Lock()
	defer d.mu.Unlock()
	c.gauges.JobSample = d.protocol.Complete(view, c.gauges.JobSample)
	if plan, err := d.protocol.Assess(view); err == nil {
		c.gauges.CriticalPath, c.gauges.Reliability = plan.CriticalPath, plan.Reliability
		c.gauges.GraphReliability = plan.GraphReliability
		for _, shortfall := range plan.Shortfalls {
			c.gauges.Shortfalls = append(c.gauges.Shortfalls, shortfall.Text)
		}
	}
	return c.gauges
}

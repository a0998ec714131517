package leader

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/state/savepoint"
	"github.com/thalweg-io/thalweg/migrate"
	"github.com/thalweg-io/thalweg/migrate/protocol"
	"github.com/thalweg-io/thalweg/policy"
)

// Refusal is the answer to a request that is wrong, and would be again.
type Refusal struct {
	Cause error
	// Invalid is set if the job itself is at fault.
	Invalid bool
}

func (r Refusal) Error() string { return r.Cause.Error() }
func (r Refusal) Unwrap() error { return r.Cause }

// A request waits this long for a job that is busy, before it tells the client to try again.
const busyPatience = 2 * time.Second

func (l *Leader) find(name string) (*term, *driver, error) {
	t := l.term.Load()
	if t == nil {
		return nil, nil, ErrNotLeading
	}
	job := l.Log.State().Jobs[name]
	if job == nil {
		return nil, nil, protocol.ErrNoJob
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t, t.drive(job), nil
}

type question func(*protocol.Leader, protocol.View) (*protocol.Command, error)

// consult puts a question to a job's protocol, and applies the command that comes back, if any.
func (l *Leader) consult(ctx context.Context, name string, ask question) (*protocol.Command, error) {
	for until := time.Now().Add(busyPatience); ; {
		t, d, err := l.find(name)
		if err != nil {
			return nil, err
		}
		command, err := t.consult(ctx, d, ask)
		if !errors.Is(err, protocol.ErrBusy) || time.Now().After(until) || !migrate.Bell(nil).Wait(ctx, 5*time.Millisecond) {
			return command, err
		}
	}
}

func (t *term) consult(ctx context.Context, d *driver, ask question) (*protocol.Command, error) {
	d.deciding.Lock()
	defer d.deciding.Unlock()
	view, exists := t.view(d)
	if !exists {
		return nil, protocol.ErrNoJob
	}
	d.mu.Lock()
	command, err := ask(d.protocol, view)
	d.mu.Unlock()
	if err != nil && !errors.Is(err, protocol.ErrBusy) {
		return nil, Refusal{Cause: err}
	}
	if err != nil || command == nil {
		return nil, err
	}
	defer d.bell.Ring()
	if err = t.apply(ctx, *command); errors.Is(err, protocol.ErrStale) {
		err = protocol.ErrBusy
	}
	return command, err
}

// observe shows a function a job as the protocol sees it.
func (l *Leader) observe(name string, look func(*protocol.Leader, protocol.View)) error {
	t, d, err := l.find(name)
	if err != nil {
		return err
	}
	view, exists := t.view(d)
	if !exists {
		return protocol.ErrNoJob
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	look(d.protocol, view)
	return nil
}

// SetGoal has a job run, pause or stop.
func (l *Leader) SetGoal(ctx context.Context, name string, goal protocol.Phase) error {
	_, err := l.consult(ctx, name, func(_ *protocol.Leader, v protocol.View) (*protocol.Command, error) {
		switch {
		case v.Job.Phase == protocol.Finished && goal != protocol.Stopped:
			return nil, fmt.Errorf("%s has finished; to run it again, delete it first", name)
		case v.Job.Goal == goal || v.Job.Phase == protocol.Finished:
			return nil, nil
		}
		return v.Job.Stamp(protocol.Command{Goal: goal}, v.Now), nil
	})
	return err
}

// Delete removes a job and its state.
func (l *Leader) Delete(ctx context.Context, name string) error {
	_, err := l.consult(ctx, name, func(_ *protocol.Leader, v protocol.View) (*protocol.Command, error) {
		return v.Job.Stamp(protocol.Command{Delete: true}, v.Now), nil
	})
	return err
}

func vertexIndex(run protocol.Run, vertex string) (int, error) {
	var names []string
	for i, demand := range run.Program.Demands {
		if demand.Name == engine.RejectsVertex {
			continue
		}
		if names = append(names, demand.Name); demand.Name == vertex {
			return i, nil
		}
	}
	return 0, fmt.Errorf("the job has no vertex %q; it has %s", vertex, strings.Join(names, ", "))
}

// change alters one vertex of a placement, and returns the reason for the log.
type change func(s policy.Snapshot, d cluster.Demand, p cluster.Placement, vertex int) (string, error)

// move starts a move of one vertex, and returns its generation: 0 if there is nothing to move.
func (l *Leader) move(ctx context.Context, name, vertex string, alter change) (uint64, error) {
	command, err := l.consult(ctx, name, func(p *protocol.Leader, v protocol.View) (*protocol.Command, error) {
		return p.Move(v, func(s policy.Snapshot, run protocol.Run) (cluster.Placement, string, error) {
			at, err := vertexIndex(run, vertex)
			if err != nil {
				return nil, "", err
			}
			placement := run.Placement.Clone()
			reason, err := alter(s, run.Program.Demands[at], placement, at)
			return placement, reason, err
		})
	})
	return generation(command), err
}

func generation(c *protocol.Command) uint64 {
	if c == nil || c.Move == nil {
		return 0
	}
	return uint64(c.Move.Run.Generation)
}

// Migrate moves one task of a vertex, or policy.AllTasks, to a node.
func (l *Leader) Migrate(ctx context.Context, name, vertex string, task int, to string) (uint64, error) {
	return l.move(ctx, name, vertex, func(s policy.Snapshot, d cluster.Demand, p cluster.Placement, at int) (string, error) {
		what := vertex
		if task != policy.AllTasks {
			what = fmt.Sprintf("%s/%d", vertex, task)
		}
		return fmt.Sprintf("migrate %s to %s, as asked", what, to), policy.Migrate(s, d, &p[at], task, to)
	})
}

// Scale gives a vertex a number of tasks.
func (l *Leader) Scale(ctx context.Context, name, vertex string, tasks int) (uint64, error) {
	return l.move(ctx, name, vertex, func(s policy.Snapshot, d cluster.Demand, p cluster.Placement, at int) (string, error) {
		reason := fmt.Sprintf("scale %s from %d to %d tasks, as asked", vertex, len(p[at].Tasks), tasks)
		return reason, policy.Scale(s, d, p, at, tasks)
	})
}

// Rebalance moves a vertex's hot shards to its cooler tasks.
func (l *Leader) Rebalance(ctx context.Context, name, vertex string) (uint64, error) {
	return l.move(ctx, name, vertex, func(s policy.Snapshot, d cluster.Demand, p cluster.Placement, at int) (string, error) {
		moved, err := policy.Rebalance(s, d, &p[at])
		return fmt.Sprintf("rebalance %s by %d shards, as asked", vertex, moved), err
	})
}

// Release ends the hold of a manual move or rescale.
func (l *Leader) Release(ctx context.Context, name, vertex string) error {
	_, err := l.consult(ctx, name, func(_ *protocol.Leader, v protocol.View) (*protocol.Command, error) {
		if v.Job.Move != nil {
			return nil, protocol.ErrBusy
		}
		at, err := vertexIndex(v.Job.Run, vertex)
		return v.Job.Stamp(protocol.Command{Release: &protocol.Release{Vertex: at}}, v.Now), err
	})
	return err
}

// Savepoint has a job's state written to a URL, as of a barrier that follows this call if the job is running.
func (l *Leader) Savepoint(ctx context.Context, name, url string) (uint64, error) {
	if _, err := savepoint.Open(url, l.Files); err != nil {
		return 0, Refusal{Cause: err}
	}
	var fresh uint64
	began := time.Now()
	command, err := l.consult(ctx, name, func(p *protocol.Leader, v protocol.View) (*protocol.Command, error) {
		if fresh == 0 {
			if fresh = v.Job.Committed.Epoch + 1; v.Job.Barrier != nil {
				fresh++
			}
		}
		// A job that cannot commit at present is saved as of its last commit.
		if v.Job.Phase == protocol.Running && v.Job.Committed.Epoch < fresh && time.Since(began) < busyPatience/2 {
			p.Hurry()
			l.rouse(v.Job)
			return nil, protocol.ErrBusy
		}
		return p.Export(v, url)
	})
	if err != nil {
		return 0, err
	}
	return command.Export.ID, nil
}

func (l *Leader) rouse(job *protocol.Job) {
	if _, d, err := l.find(job.Name); err == nil {
		d.bell.Ring()
	}
}

// Drain has a node emptied, or lets it take work again.
func (l *Leader) Drain(ctx context.Context, drain protocol.Drain) error {
	t := l.term.Load()
	if t == nil {
		return ErrNotLeading
	}
	_, drained := l.Log.State().Drained[drain.Node]
	if !drained && !l.isMember(func(n cluster.Node) bool { return n.Name == drain.Node }) {
		return Refusal{Cause: fmt.Errorf("the cluster has no node %q; `thalweg nodes` lists them", drain.Node)}
	}
	err := t.apply(ctx, protocol.Command{At: time.Now(), Drain: &drain})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rouse()
	return err
}

func (l *Leader) isMember(matches func(cluster.Node) bool) bool {
	return slices.ContainsFunc(l.Members(), matches)
}

// DrainStatus lists what has yet to leave a draining node, and what cannot.
func (l *Leader) DrainStatus(node string) (remaining, stuck []string, err error) {
	if l.term.Load() == nil {
		return nil, nil, ErrNotLeading
	}
	for _, name := range slices.Sorted(maps.Keys(l.Log.State().Jobs)) {
		err := l.observe(name, func(p *protocol.Leader, v protocol.View) {
			more, stays := p.Draining(v, node)
			remaining, stuck = append(remaining, more...), append(stuck, stays...)
		})
		if errors.Is(err, ErrNotLeading) {
			return nil, nil, err
		}
	}
	return remaining, stuck, nil
}

// Progress is what the nodes last reported of a job. It is empty outside a term.
func (l *Leader) Progress(name string) (progress protocol.Progress) {
	_ = l.observe(name, func(p *protocol.Leader, v protocol.View) { progress = p.Progress(v) })
	return progress
}

// Explain says in plain sentences where a job's time goes, what limits it, what was moved and what would help.
func (l *Leader) Explain(name string) (sentences []string, err error) {
	err = l.observe(name, func(p *protocol.Leader, v protocol.View) { sentences = p.Explain(v, l.Log.State().Events) })
	return sentences, err
}

package engine

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/operator"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func (t *task) openOperator() (err error) {
	plan := t.vertex.Operator
	if !plan.Resident {
		t.operator, err = plan.Open(operatorEnv(t.loop.owner.ctx, func() *task { return t }))
		return err
	}
	e, err := t.takeEndpoint()
	if err != nil {
		return err
	}
	if e.Closer == nil {
		opened, err := plan.Open(operatorEnv(e.ctx, e.task.Load))
		if err != nil {
			return err
		}
		e.Closer = opened.(io.Closer)
	}
	t.operator = e.Closer.(operator.Operator)
	return nil
}

// operatorEnv asks for the task at each call, since a resident operator outlives the one that opened it.
func operatorEnv(ctx context.Context, current func() *task) operator.Env {
	t := current()
	run := t.loop.owner
	outage := &connector.Outage{Context: ctx, Waiting: func(cause error) { current().loop.announceWaiting(cause) }}
	return operator.Env{
		Job: run.Job, Vertex: t.vertex.Name, Input: run.Graph.Vertices[t.vertex.Edges[0].From].Name,
		Task: t.index, Tasks: len(t.layout.Tasks), Tries: cmp.Or(t.vertex.Tries, cluster.DefaultTries),
		AllowExec: run.Host.AllowExec, Secret: run.Host.Secrets.Read, Context: ctx, Shards: t.shards, Conceal: t.vertex.Conceal,
		Emit:   func(b *tuple.Batch) { current().emit(b) },
		Reject: func(r tuple.Reject) { current().reject(r) },
		Wait:   func(block func()) { current().wait(block) },
		Wake:   func() { current().loop.rouse() },
		Fail:   func(err error) { current().fail(err) },
		Persist: func(step func() error) (err error) {
			current().wait(func() { err = outage.Persist(step) })
			return err
		},
	}
}

func (l *loop) rouse() {
	if !l.roused.Swap(true) {
		l.inbox.signal()
	}
}

// poll lets an operator act by itself, and returns when it next wants to.
func (t *task) poll() time.Time {
	poller, acts := t.operator.(operator.Poller)
	if !acts || t.loop.halted || t.watermark == tuple.EndOfTime {
		return never
	}
	caller := t.loop.meter.charge(&t.meter.busy)
	next := poller.Poll()
	t.loop.meter.charge(caller)
	if t.passWatermark(); next.IsZero() {
		return never
	}
	return next
}

func (t *task) working() bool {
	drainer, lags := t.operator.(operator.Drainer)
	return lags && drainer.Working()
}

func (t *task) occupied() bool {
	drainer, lags := t.operator.(operator.Drainer)
	return lags && drainer.Occupied()
}

// drain settles every tuple that the task has taken, so that a reject is in the same epoch as its tuple.
func (t *task) drain() {
	drainer, lags := t.operator.(operator.Drainer)
	if !lags && t.sink == nil {
		return
	}
	caller := t.loop.meter.charge(&t.meter.busy)
	if lags {
		drainer.Drain()
	} else if t.sink.publisher == nil && len(t.sink.encoded) > 0 {
		t.loop.wait(t.sink.write)
	}
	t.loop.meter.charge(caller)
	// The end is passed on by advance, after what the outlets still hold.
	if t.watermark != tuple.EndOfTime {
		t.passWatermark()
	}
}

// hasEndpoint reports whether the vertex's tasks hold something open that a move may hand on.
func (v *Vertex) hasEndpoint() bool {
	return v.Source != nil || v.Sink != nil || v.Operator != nil && v.Operator.Resident
}

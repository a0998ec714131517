package engine

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/operator"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// task is one running instance of a vertex.
type task struct {
	loop   *loop
	vertex *Vertex
	layout cluster.Layout
	index  int
	shards []*state.Shard

	// operator takes the input of every task but a source's. For a sink it is also sink.
	operator    operator.Operator
	sink        *delivery
	endpoint    *endpoint
	predecessor *task

	outputs []*output
	outlets []*outlet
	rejects rejecting
	// watermark is the input's, and passed the output's.
	watermark, passed int64
	in, out           atomic.Int64
	meter             taskMeter
	delegator         atomic.Pointer[operator.Delegator]
}

// receiver is what an edge leads to: the next task of the loop, or an outlet to other loops.
type receiver interface {
	process(*tuple.Batch)
	advance(watermark int64)
	setIdle(bool)
}

// retimer is an operator that gives tuples a new event time, and so needs a watermark of its own.
type retimer interface {
	Watermark(input int64) int64
}

// output is one edge out of a task. It lines the task's columns up with those that the receiver expects.
type output struct {
	receiver
	columns []int
	view    tuple.Batch
	nulls   tuple.Column
}

func (o *output) emit(b *tuple.Batch) {
	o.view.Len = b.Len
	for i, from := range o.columns {
		if from >= 0 {
			o.view.Columns[i] = b.Columns[from]
			continue
		}
		if o.nulls.Len() != b.Len {
			o.nulls.Reset()
			o.nulls.Repeat(tuple.Value{}, b.Len)
		}
		o.view.Columns[i] = o.nulls
	}
	o.process(&o.view)
}

func (t *task) addOutput(edge *Edge, to receiver) {
	out := &output{receiver: to, columns: edge.Columns, view: *tuple.NewBatch(len(edge.Columns))}
	if edge.Rejects {
		t.rejects.add(out)
	} else {
		t.outputs = append(t.outputs, out)
	}
	if o, leaves := to.(*outlet); leaves {
		t.outlets = append(t.outlets, o)
	}
}

func (t *task) ownShards(yield func(cluster.ShardID, *state.Shard) bool) {
	for i, shard := range t.shards {
		if shard != nil && !yield(cluster.ShardID{State: t.layout.State, Index: uint16(i)}, shard) {
			return
		}
	}
}

func (t *task) open() (err error) {
	run := t.loop.owner
	t.shards = make([]*state.Shard, len(t.layout.Owners))
	for i, owner := range t.layout.Owners {
		switch {
		case int(owner) != t.index:
		case run.Keeper == nil:
			t.shards[i] = state.NewShard()
		default:
			if t.shards[i], err = run.Keeper.Borrow(run.ctx, cluster.ShardID{State: t.layout.State, Index: uint16(i)}); err != nil {
				return err
			}
		}
	}
	switch {
	case t.vertex.Source != nil:
		err = t.openSource()
	case t.vertex.Sink != nil:
		err = t.openSink()
	case t.vertex.Operator != nil:
		err = t.openOperator()
	default:
		t.operator = newRejectStore(t)
	}
	if err == nil && t.endpoint != nil {
		if delegator, has := t.endpoint.Closer.(operator.Delegator); has {
			t.delegator.Store(&delegator)
		}
	}
	return err
}

// takeSubprocessCPU returns what the task's subprocess, if it has one, has used since the last call.
func (t *task) takeSubprocessCPU() time.Duration {
	if delegator := t.delegator.Load(); delegator != nil {
		return (*delegator).TakeCPU()
	}
	return 0
}

func (t *task) close(intact bool) {
	t.endpoint.release(t.loop.over && t.loop.owner.Keeper != nil)
	if keeper := t.loop.owner.Keeper; keeper != nil {
		for id := range t.ownShards {
			keeper.Return(id, intact)
		}
	}
}

func (t *task) fail(err error) {
	if err != nil {
		t.loop.owner.fail(fmt.Errorf("%s: %w", t.vertex.Name, err))
	}
}

// wait is how an operator blocks: what it has emitted so far must not wait with it.
func (t *task) wait(block func()) {
	t.loop.wait(func() {
		t.loop.send()
		block()
	})
}

func (t *task) process(b *tuple.Batch) {
	t.in.Add(int64(b.Len))
	caller := t.enter(b)
	t.operator.Process(b)
	t.loop.meter.charge(caller)
	if _, retimes := t.operator.(retimer); retimes {
		t.passWatermark()
	}
}

func (t *task) emit(b *tuple.Batch) {
	if b.Len == 0 {
		return
	}
	t.out.Add(int64(b.Len))
	t.offer(b)
	for _, out := range t.outputs {
		out.emit(b)
	}
}

func (t *task) reject(r tuple.Reject) {
	if t.vertex.Conceal != nil {
		r.Cause = t.vertex.Conceal(r.Cause)
	}
	t.rejects.append(t.vertex.Name, r)
}

func (t *task) advance(watermark int64) {
	if watermark <= t.watermark {
		return
	}
	t.watermark = watermark
	if advancer, acts := t.operator.(operator.Advancer); acts {
		caller := t.loop.meter.charge(&t.meter.busy)
		advancer.Advance(watermark)
		t.loop.meter.charge(caller)
		for _, shard := range t.ownShards {
			shard.Watermark = max(shard.Watermark, watermark)
		}
	}
	if watermark == tuple.EndOfTime {
		t.flush(true)
		if !t.sink.owesRejects() {
			t.rejects.end()
		}
	}
	t.passWatermark()
}

func (t *task) passWatermark() {
	watermark := t.watermark
	if r, retimes := t.operator.(retimer); retimes {
		watermark = r.Watermark(watermark)
	}
	if watermark > t.passed {
		t.passed = watermark
		for _, out := range t.outputs {
			out.advance(watermark)
		}
	}
}

// floor is the highest watermark that any of the task's shards has acted on.
func (t *task) floor() int64 {
	floor := t.watermark
	for _, shard := range t.ownShards {
		floor = max(floor, shard.Watermark)
	}
	return floor
}

func (t *task) setIdle(idle bool) {
	if idle {
		t.drain()
	}
	for _, out := range t.outputs {
		out.setIdle(idle)
	}
}

// flush passes on what the task holds back: all of it, or only what should not wait for a barrier.
// It returns when the task next has something to do by itself.
func (t *task) flush(all bool) time.Time {
	next := never
	if all {
		t.drain()
	} else {
		next = t.poll()
	}
	if flusher, holds := t.operator.(operator.Flusher); holds {
		flusher.Flush()
	}
	next = earlier(next, t.rejects.flush(t.loop.halted))
	for _, out := range t.outlets {
		out.flush(all)
	}
	return next
}

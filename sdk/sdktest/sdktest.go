// Package sdktest runs a custom operator in a test, with no cluster and no goroutine. It uses the code that agents
// do, so state is stored and read back for each tuple, and a failure is tried three times. Both clocks stand still
// until the test moves them.
package sdktest

import (
	"io"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/format/typed"
	runtime "github.com/thalweg-io/thalweg/internal/operator"
	"github.com/thalweg-io/thalweg/internal/operator/custom"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
	"github.com/thalweg-io/thalweg/sdk/operator"
)

// Task is one running operator. Each method returns what was emitted during it.
type Task[In, Out any] struct {
	// Rejects holds the cause of each reject so far.
	Rejects []string

	t       testing.TB
	plan    *runtime.Plan
	running runtime.Operator
	shards  []*state.Shard
	in      *typed.Writer[In]
	out     typed.Reader[Out]
	emitted []Out
	wall    time.Time
	// watermark is where Send puts tuples in time.
	watermark time.Time
}

// Stateless starts an operator, whose keys are as they are in the value given.
func Stateless[In, Out any](t testing.TB, code operator.Stateless[In, Out]) *Task[In, Out] {
	t.Helper()
	task := &Task[In, Out]{t: t}
	config, err := custom.ConfigureStateless(code)
	task.start(config, err)
	return task
}

// Keyed starts an operator that is keyed by the named fields of In.
func Keyed[In, State, Out any](t testing.TB, code operator.Keyed[In, State, Out], key ...string) *Task[In, Out] {
	t.Helper()
	task := &Task[In, Out]{t: t, wall: time.Now()}
	config, err := custom.ConfigureKeyed(code, key, func() time.Time { return task.wall })
	task.start(config, err)
	return task
}

func (k *Task[In, Out]) must(err error) {
	k.t.Helper()
	if err != nil {
		k.t.Fatal(err)
	}
}

func (k *Task[In, Out]) start(config runtime.Config, err error) {
	k.t.Helper()
	k.must(err)
	in, _ := typed.ShapeOf[In]()
	out, _ := typed.ShapeOf[Out]()
	k.plan, err = config.Bind(in.Stream(true), tuple.Needs{tuple.Record: true})
	k.must(err)
	k.out, err = out.Reader(k.plan.Out)
	k.must(err)
	k.in, k.shards, k.watermark = in.Writer(true), []*state.Shard{state.NewShard()}, time.Unix(0, 0)
	k.open()
	k.t.Cleanup(func() { k.must(k.running.(io.Closer).Close()) })
}

func (k *Task[In, Out]) open() {
	k.t.Helper()
	running, err := k.plan.Open(runtime.Env{
		Job: "test", Vertex: "test", Tries: cluster.DefaultTries, Context: k.t.Context(), Shards: k.shards, Fail: k.must,
		Emit:   func(b *tuple.Batch) { k.emitted = append(k.emitted, k.out.Read(b)...) },
		Reject: func(r tuple.Reject) { k.Rejects = append(k.Rejects, r.Cause) },
		Persist: func(step func() error) (err error) {
			for range outageTries {
				if err = step(); err == nil {
					return nil
				}
			}
			k.t.Fatalf("the outage has not ended after %d calls: %v", outageTries, err)
			return err
		},
	})
	k.must(err)
	k.running = running
}

const outageTries = 100

// Send processes tuples whose event time is the last that was given to AdvanceTo, or else the Unix epoch.
func (k *Task[In, Out]) Send(tuples ...In) []Out {
	k.t.Helper()
	return k.SendAt(k.watermark, tuples...)
}

// SendAt processes tuples of an event time. It does not move the watermark.
func (k *Task[In, Out]) SendAt(eventTime time.Time, tuples ...In) []Out {
	k.t.Helper()
	for _, in := range tuples {
		k.must(k.in.Append(in, eventTime.UnixMicro()))
	}
	k.in.Flush(k.running.Process)
	return k.collect()
}

// AdvanceTo moves the watermark, which fires the timers of event time up to it.
func (k *Task[In, Out]) AdvanceTo(watermark time.Time) []Out {
	k.watermark = watermark
	k.advance(watermark.UnixMicro())
	return k.collect()
}

// Sleep moves the wall clock on, which fires its timers, and does not wait.
func (k *Task[In, Out]) Sleep(d time.Duration) []Out {
	k.wall = k.wall.Add(d)
	return k.collect()
}

// End ends the input, which fires every timer.
func (k *Task[In, Out]) End() []Out {
	k.advance(tuple.EndOfTime)
	return k.collect()
}

// Restart closes the operator and opens a fresh copy, as a move or a recovery does. Only state and timers remain.
func (k *Task[In, Out]) Restart() {
	k.t.Helper()
	k.must(k.running.(io.Closer).Close())
	k.open()
}

func (k *Task[In, Out]) advance(watermark int64) {
	if advancer, keyed := k.running.(runtime.Advancer); keyed {
		advancer.Advance(watermark)
		k.shards[0].Watermark = max(k.shards[0].Watermark, watermark)
	}
}

func (k *Task[In, Out]) collect() (emitted []Out) {
	for poller, keyed := k.running.(runtime.Poller); keyed; {
		if next := poller.Poll(); next.IsZero() || next.After(k.wall) {
			break
		}
	}
	emitted, k.emitted = k.emitted, nil
	return emitted
}

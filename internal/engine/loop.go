package engine

import (
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// turn is how long a busy loop works before it sends its output on and lets other loops have the core.
const turn = 2 * time.Millisecond

// Cores caps how many loops compute at once, over all of a node's jobs, so that they never starve its heartbeats.
type Cores chan struct{}

// NewCores returns a cap of n.
func NewCores(n int) Cores { return make(Cores, max(n, 1)) }

// loop is one goroutine, running a chain of tasks. The first task is a source, or reads the loop's inbox.
type loop struct {
	owner *Run
	// tasks come after the task that feeds them.
	tasks  []*task
	source *reading
	intake *intake
	inbox  inbox
	// outboxes gathers, for each link, what the next flush writes to it.
	outboxes map[*link]*outbox
	alarm    *alarm
	pace     pace
	meter    loopMeter

	// halted is set after a Halt barrier, when nothing more may be emitted, and over when the loop is to end.
	computing, halted, over bool
	cut, committed          cluster.Point
	ended                   chan struct{}
	// untidy lists the shards to tidy, one between turns.
	untidy                []*state.Shard
	nextTidy, nextMeasure time.Time
	uncommitted           int64
	memory                atomic.Int64
	milestones            milestones
	// roused is set when an operator asks to be polled.
	roused atomic.Bool
}

func newLoop(r *Run, isSource bool) *loop {
	l := &loop{owner: r, outboxes: map[*link]*outbox{}, ended: make(chan struct{})}
	l.inbox.wake = make(chan struct{}, 1)
	if isSource {
		l.source = &reading{loop: l, watermark: tuple.StartOfTime}
	} else {
		l.intake = &intake{loop: l}
	}
	return l
}

func (l *loop) run() {
	intact := false
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("a task panicked", "cause", cause, "stack", string(debug.Stack()))
			l.owner.fail(fmt.Errorf("%s: %v", l.tasks[0].vertex.Name, cause))
		}
		l.rest()
		l.meter.charge(nil)
		for _, t := range l.tasks {
			t.close(intact)
		}
		l.alarm.close()
		close(l.ended)
	}()
	if l.open() {
		l.work()
	}
	intact = true
}

func (l *loop) open() bool {
	// Sinks first, so that a destination that is refused is known before any input is consumed.
	for _, t := range slices.Backward(l.tasks) {
		if err := t.open(); err != nil {
			t.fail(err)
			return false
		}
	}
	l.tasks[0].setIdle(false)
	l.announce(func(m *milestones) { m.running = true })
	return true
}

func (l *loop) work() {
	for !l.over && l.owner.ctx.Err() == nil {
		l.noticeCommit()
		l.compute()
		began := time.Now()
		l.beginTurn(began)
		var next time.Time
		if l.source != nil {
			next = l.source.read(began)
		} else {
			next = l.intake.read(began)
		}
		if l.over {
			return
		}
		l.roused.Store(false)
		for _, t := range l.tasks {
			next = earlier(next, t.flush(false))
		}
		next = earlier(next, l.tidy())
		l.rest()
		l.send()
		now := time.Now()
		// A marker is not parked while its tuple is with a subprocess, since that time is part of its latency.
		lags := l.meter.marked && slices.ContainsFunc(l.tasks, (*task).working)
		l.meter.marked = l.meter.marked && !lags
		l.endTurn(now)
		l.meter.marked = lags
		if l.pace.spend(now.Sub(began)); l.intake != nil {
			l.intake.grant()
			l.deliver()
		}
		l.measure(now)
		l.noticeEnd()
		if !l.over && next.After(now) {
			l.sleep(next.Sub(now))
		}
	}
}

// never is a time that a loop need not be woken for; the zero time is at once.
var never = time.Now().Add(100 * 365 * 24 * time.Hour)

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (l *loop) sleep(d time.Duration) {
	// A wake-up may have been used up while the loop waited for credit.
	if l.hasNews() {
		return
	}
	if d < 24*time.Hour {
		if l.alarm == nil {
			var err error
			if l.alarm, err = newAlarm(l.inbox.signal); err != nil {
				l.owner.fail(err)
				return
			}
		}
		l.alarm.set(d)
	}
	// A subprocess's work is its task's. Otherwise a slow one would look idle, and be given seconds of credit.
	if at := slices.IndexFunc(l.tasks, (*task).occupied); at >= 0 {
		l.meter.charge(&l.tasks[at].meter.busy)
		defer func(began time.Time) { l.pace.spent += time.Since(began) }(time.Now())
	} else {
		l.beginSleep()
	}
	<-l.inbox.wake
}

func (l *loop) hasNews() bool {
	if l.roused.Load() || l.owner.ctx.Err() != nil || *l.owner.committed.Load() != l.committed {
		return true
	}
	if l.source != nil {
		return l.source.hasNews()
	}
	return !l.inbox.empty()
}

func (l *loop) compute() {
	l.awaitCore()
	l.computing = true
}

func (l *loop) rest() {
	if l.computing {
		l.computing = false
		l.meter.holdCore(false)
		<-l.owner.Cores
	}
}

// wait runs something that blocks. Output that is ready leaves first, and the core is lent out meanwhile.
func (l *loop) wait(block func()) {
	was := l.computing
	l.rest()
	l.deliver()
	block()
	if was {
		l.compute()
	}
}

// send writes all output that is ready: to other loops, to other nodes and to sinks.
func (l *loop) send() {
	l.deliver()
	for _, t := range l.tasks {
		if t.sink != nil {
			before := l.meter.charge(&t.meter.busy)
			t.sink.write()
			l.meter.charge(before)
			// What the destination refused is passed on in the next turn.
			if t.rejects.batch.Len > 0 {
				l.roused.Store(true)
			}
		}
	}
}

func (l *loop) deliver() {
	for _, t := range l.tasks {
		for _, out := range t.outlets {
			out.deliver()
		}
	}
	for _, box := range l.outboxes {
		box.write()
	}
}

func (l *loop) outbox(to *link) *outbox {
	if l.outboxes[to] == nil {
		l.outboxes[to] = &outbox{link: to, meter: &l.meter}
	}
	return l.outboxes[to]
}

// noticeEnd reports the end of the input. A run without epochs has nothing to stay for after it.
func (l *loop) noticeEnd() {
	if l.milestones.ended || l.tasks[0].watermark != tuple.EndOfTime {
		return
	}
	var rejected int64
	if l.owner.Keeper == nil {
		l.syncSinks()()
		l.over, rejected = true, l.rejected()
	}
	l.announce(func(m *milestones) { m.ended, m.rejected = true, max(m.rejected, rejected) })
}

func (l *loop) rejected() (count int64) {
	for _, t := range l.tasks {
		if store, keeps := t.operator.(*rejectStore); keeps {
			count += store.count()
		}
	}
	return count
}

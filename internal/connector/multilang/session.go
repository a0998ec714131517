package multilang

import (
	"fmt"
	"strconv"
	"time"
)

const (
	beatInterval = time.Second
	// A bolt that holds tuples up gets ticks at once, and then ever further apart up to this.
	longestNudge = 50 * time.Millisecond
	// The window is steered so that a heartbeat waits about this long behind the tuples in it.
	windowTime              = 20 * time.Millisecond
	leastWindow, mostWindow = 4, 4096
	// gatherFrom is how many tuples must be unread for the answers to be read in gulps.
	gatherFrom = 128
)

// session is the conversation with one subprocess of a bolt. This file holds what is said to it.
type session struct {
	process *process
	greeted bool
	// started is set by its first sync. proven is too, but is unset by each failure: pystorm fails a tuple and
	// then exits, and a tuple that was sent in between would be blamed for that.
	started, proven bool
	// excused is set from a failure until it is proven again, when an exit needs no other tuple to explain it.
	excused bool
	// trying is the size of the trial under way, or 0.
	trying      int
	trialFailed bool
	window      int
	// stalled is set while the task waits for room, and asksIDs once the bolt has waited for an answer to an emit.
	stalled, asksIDs bool

	beat heartbeat
	// ticks counts those sent, and unsynced says that something has been since the last heartbeat.
	ticks    uint64
	unsynced bool
	// ticked is set from a tick until the heartbeat that follows each is answered.
	ticked   bool
	lastTick time.Time
	nudge    time.Duration
	// heard is when it last said anything, and ignoredFor how long it has been nudged without answering a tuple.
	heard      time.Time
	ignoredFor time.Duration
	afterError bool
	pending    []byte
	// abandoned holds the ids of tries that were given up, and which it may yet answer.
	abandoned map[uint64]bool
}

// heartbeat is the last one sent.
type heartbeat struct {
	out bool
	at  time.Time
	// lastID is that of the last tuple before it. full is set if the window was well used.
	lastID uint64
	full   bool
	// stale is set if a tuple has failed since.
	stale bool
}

func (s *session) syncedAll() bool { return !s.unsynced && !s.beat.out }

// act sends what is due, and returns when something next will be.
func (b *bolt) act() time.Time {
	now := time.Now()
	b.checkLife(now)
	if b.process == nil && !b.spawn(now) {
		return time.Time{}
	}
	if !b.greeted {
		return b.answerDue()
	}
	b.dispatch()
	next := b.keepTime(now)
	if len(b.pending) > 0 {
		b.process.out.send(b.pending)
		b.pending = b.pending[:0]
	}
	b.process.in.gathers.Store(min(b.inFlight, b.unread()) >= gatherFrom && !b.asksIDs)
	return next
}

func (b *bolt) spawn(now time.Time) bool {
	if b.input.fields == nil || b.env.Context.Err() != nil {
		return false
	}
	process, err := b.start(b.who, b.boltHandshake(b.who, b.env.Input, b.input.fields), func() {
		b.news.ring()
		b.env.Wake()
	})
	if err != nil {
		b.env.Fail(err)
		return false
	}
	b.follow(process)
	b.session = session{process: process, window: leastWindow, heard: now, lastTick: now}
	return true
}

// answerDue is when a bolt that owes an answer has been silent for too long.
func (b *bolt) answerDue() time.Time {
	if b.heard.After(b.beat.at) {
		return b.heard.Add(b.timeout())
	}
	return b.beat.at.Add(b.timeout())
}

func (b *bolt) checkLife(now time.Time) {
	if b.process == nil {
		return
	}
	switch owes := !b.greeted || b.beat.out; {
	case owes && !now.Before(b.answerDue()):
		b.crashed(fmt.Errorf("it said nothing for %s; if it needs longer, raise timeout", b.timeout()))
	case b.holding() && b.ignoredFor >= b.timeout():
		b.neglected()
	}
}

// dispatch sends tuples: those that are to be tried again in trials, each of which has the bolt to itself.
func (b *bolt) dispatch() {
	if b.inFlight == 0 {
		if b.trying > 0 && !b.trialFailed {
			b.trial = 2 * b.trying
		}
		b.trying, b.trialFailed = 0, false
	}
	switch {
	case !b.proven:
	case len(b.again) > 0 && b.inFlight == 0:
		b.trying = min(max(b.trial, 1), len(b.again))
		for _, t := range b.again[:b.trying] {
			b.send(t)
		}
		b.again = b.again[b.trying:]
	case len(b.again) == 0 && b.trying == 0:
		for b.ready.len() > 0 {
			b.send(b.ready.pop())
		}
	}
}

func (b *bolt) send(t *tracked) {
	b.launch(t)
	text := strconv.AppendUint(append(b.pending, `{"id":"`...), t.id, 10)
	text = append(append(text, b.head...), t.values...)
	if b.keepsState() {
		text = append(append(append(text, `,"key":`...), t.keyValues...), `,"state":`...)
		if stored := b.statesOf(t).Get(t.hash, t.key); stored != nil {
			text = append(text, stored...)
		} else {
			text = append(text, "null"...)
		}
	}
	b.pending, b.unsynced = append(text, "}"+terminator...), true
}

// keepTime sends ticks and heartbeats. Neither counts against the window, and at most one heartbeat is out.
func (b *bolt) keepTime(now time.Time) (next time.Time) {
	if b.beat.out {
		return b.answerDue()
	}
	// Whoever must wait for tuples that the bolt holds cannot wait for its next tick.
	waitsForAll := b.pressed || b.isCrowded() || len(b.again) > 0 || b.trying > 0 || b.stalled && b.lastOfKey != nil
	interval, ticks := b.tickInterval(), b.Tick > 0 && b.started
	if b.holding() && b.syncedID == b.lastID && waitsForAll {
		interval, ticks = min(interval, b.nudge), true
	}
	next = b.beat.at.Add(beatInterval)
	if ticks = ticks || b.holding(); ticks && now.Sub(b.lastTick) >= interval {
		if waitsForAll && b.holding() {
			// Only time in which it was being asked counts, and not that in which the task was held up.
			b.ignoredFor += min(now.Sub(b.lastTick), 2*longestNudge)
		}
		b.tick(now)
		b.nudge = min(2*b.nudge+100*time.Microsecond, longestNudge)
	}
	if !b.proven || b.ticked || !now.Before(next) || b.unsynced && (waitsForAll || b.stalled) {
		b.sendBeat(now)
		return now.Add(b.timeout())
	}
	if nextTick := b.lastTick.Add(interval); ticks && nextTick.Before(next) {
		return nextTick
	}
	return next
}

func (b *bolt) tickInterval() time.Duration {
	if b.Tick > 0 {
		return time.Duration(b.Tick)
	}
	return beatInterval
}

func (b *bolt) tick(now time.Time) {
	b.ticks++
	b.lastTick, b.unsynced, b.ticked, b.heldID = now, true, true, b.lastID
	b.pending = fmt.Appendf(b.pending, `{"id":"tick-%d","comp":"__system","stream":"__tick","task":-1,"tuple":[%g]}%s`,
		b.ticks, b.tickInterval().Seconds(), terminator)
}

func (b *bolt) sendBeat(now time.Time) {
	b.beat, b.unsynced = heartbeat{out: true, at: now, lastID: b.lastID, full: b.inFlight >= b.window/2}, false
	b.pending = append(b.pending, `{"id":"heartbeat","comp":"__system","stream":"__heartbeat","task":-1,"tuple":[]}`+terminator...)
}

// synced takes the answer to a heartbeat, which shows that the bolt has read all before it.
func (b *bolt) synced(now time.Time) {
	if b.passLoose(); !b.beat.out {
		return
	}
	switch took := now.Sub(b.beat.at); {
	case took > 2*windowTime:
		b.window = max(b.window/2, leastWindow)
	case took < windowTime/2 && b.beat.full:
		b.window = min(2*b.window, mostWindow)
	}
	b.syncedID, b.readID, b.heldID = b.beat.lastID, max(b.readID, b.beat.lastID), max(b.heldID, b.beat.lastID)
	b.beat.out, b.started, b.proven, b.failedStarts = false, true, !b.beat.stale, 0
	b.excused, b.ticked = b.excused && !b.proven, false
}

package multilang

import (
	"cmp"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// listen takes what the bolt has said, and passes on the output that this releases.
func (b *bolt) listen() {
	if b.process == nil {
		return
	}
	b.process.in.take()
	now, heard := time.Now(), false
	var m message
	for {
		found, err := b.process.in.next(&m)
		if found {
			heard, err = true, b.handle(&m, now)
		}
		if err != nil {
			b.crashed(err)
		}
		if err != nil || !found {
			break
		}
	}
	b.settleLoose()
	// Emitting may wait for a long time, which is not the bolt's silence.
	if b.flush(); heard {
		b.heard = time.Now()
	}
}

func (b *bolt) handle(m *message, now time.Time) error {
	if !b.greeted {
		b.greeted = true
		return b.checkGreeting(m)
	}
	afterError := b.afterError
	b.afterError = false
	switch string(m.command) {
	case `"emit"`:
		return b.emitted(m)
	case `"ack"`, `"fail"`:
		if t := b.find(idOf(format.ValueOf(m.id, &b.scratch))); t != nil {
			b.ignoredFor, b.nudge = 0, 0
			b.answer(t, m)
			b.acceptDeferred()
		}
	case `"sync"`:
		// pystorm follows an error with a sync that answers nothing. In case this one does, another is asked for.
		if afterError {
			b.beat.out, b.unsynced, b.proven = false, true, false
		} else {
			b.synced(now)
		}
	default:
		b.afterError = string(m.command) == `"error"`
		b.process.log.note(m)
	}
	return nil
}

// idOf returns 0, which no tuple has, for the id of anything else.
func idOf(id tuple.Value) uint64 {
	if id.Kind == tuple.String {
		id, _ = tuple.ParseNumber(id.Bytes)
	}
	if id.Kind != tuple.Int {
		return 0
	}
	return id.Word
}

func (b *bolt) answer(t *tracked, m *message) {
	// A tuple that was held for a batch may have failed for another's fault.
	shared := b.trying != 1 && t.id <= b.heldID
	if string(m.command) == `"fail"` {
		cause := "the subprocess failed it"
		if reported := b.process.log.takeReported(); reported != "" {
			cause += ": " + reported
		}
		b.failed(t, cause, !shared)
		return
	}
	if t.fault != nil {
		b.failed(t, "the subprocess failed: "+t.fault.Error(), !shared)
		return
	}
	b.everAcked, b.readID, b.lastTime = true, max(b.readID, t.id), t.eventTime
	b.claimLoose(true)
	if b.land(t); b.countAnswer(t) {
		t.state, b.deferred = slices.Clone(m.state), append(b.deferred, t)
	} else {
		b.accept(t, m.state)
	}
}

// accept makes an ack count: the tuple's output leaves, together with the change of its state.
func (b *bolt) accept(t *tracked, state []byte) {
	if b.keepsState() && string(state) == "null" {
		b.statesOf(t).Delete(t.hash, t.key)
	} else if b.keepsState() && state != nil {
		b.statesOf(t).Put(t.hash, t.key, state)
	}
	b.release(t)
	b.settle(t)
}

// failed ends a try. A tuple that is not surely to blame is charged for one try at most, and never rejected.
func (b *bolt) failed(t *tracked, cause string, surely bool) {
	b.claimLoose(false)
	b.land(t)
	b.countAnswer(t)
	b.forget(t)
	// The answer to a heartbeat that is out already would not show that the bolt has survived this.
	b.proven, b.beat.stale, b.trialFailed, b.excused = false, true, true, true
	if surely {
		t.failures, b.trial = t.failures+1, 1
	} else {
		t.failures, b.trial = max(t.failures, 1), cmp.Or(b.trying, len(b.again)+1)/2
	}
	if !surely || t.failures < b.env.Tries {
		b.retry(t)
		return
	}
	b.env.Reject(b.input.rejectOf(t, cause))
	b.settle(t)
}

// crashed ends a subprocess that has exited, hung or broken the protocol. A bolt works in order, so the oldest
// tuple in flight is the suspect; but its answers may have died in a buffer, so only one that was alone is blamed.
func (b *bolt) crashed(cause error) {
	b.env.Wait(func() { cause = b.process.end(cause) })
	if !b.started {
		if b.failedStarts++; b.failedStarts >= b.env.Tries {
			b.env.Fail(cause)
		}
	}
	flying := b.flying()
	if b.retryDeferred(); len(flying) > 0 {
		b.claimLoose(false)
	}
	if b.started && b.env.Context.Err() == nil {
		slog.Warn("a subprocess is restarted", "job", b.who.job, "vertex", b.who.vertex, "cause", cause)
	}
	if len(flying) > 0 && !b.excused {
		held := flying[0].id <= b.heldID
		if b.failed(flying[0], cause.Error(), len(flying) == 1); held {
			b.trial = len(flying) / 2
		} else {
			b.trial = 1
		}
		flying = flying[1:]
	}
	for _, t := range flying {
		b.land(t)
		b.forget(t)
		b.retry(t)
	}
	b.session, b.halfAnswered = session{}, 0
}

// neglected deals with tuples that the bolt has read and, for all the ticks that it had, never answers.
func (b *bolt) neglected() {
	cause := "the subprocess neither acked nor failed it for " + b.timeout().String()
	if !b.everAcked {
		b.env.Fail(errors.New("the subprocess has acked no tuple for " + b.timeout().String() +
			"; a bolt must ack or fail each, so have it do that, or raise timeout"))
		return
	}
	if b.abandoned == nil || len(b.abandoned) > 4*mostOpen {
		b.abandoned = map[uint64]bool{}
	}
	for _, t := range b.flying() {
		if t.id <= b.syncedID {
			b.abandoned[t.id] = true
			b.failed(t, cause, true)
		}
	}
	b.acceptDeferred()
	b.flush()
	b.trial, b.ignoredFor = len(b.again), 0
}

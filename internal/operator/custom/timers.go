package custom

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
	api "github.com/thalweg-io/thalweg/sdk/operator"
)

// firesPerPoll bounds the timers of one Poll, so that a backlog of them does not hold a barrier up.
const firesPerPoll = 1024

// timing is the part of a keyed task that concerns timers. Its arrays have a place for each clock.
type timing[State, Out any] struct {
	timed   api.Timed[State, Out]
	now     func() time.Time
	agendas [2]*agenda
	// changes wait for the call under way to succeed.
	changes [2]change
	// firing is the timer of the call under way, if it has one.
	firing *api.Timer
	// latest is the event time of the last tuple.
	watermark, latest int64
}

// change sets a timer, or stops it.
type change struct {
	made, stops bool
	at          int64
}

func (k *keyedTask[In, State, Out]) Now() time.Time { return k.now() }

func (k *keyedTask[In, State, Out]) SetTimer(clock api.Clock, at time.Time) {
	switch micros := at.UnixMicro(); {
	case k.timed == nil:
		k.misuse = errors.New("it sets a timer, and has no method OnTimer")
	case at.Year() < 0 || at.Year() > 9999:
		k.misuse = fmt.Errorf("it sets a timer in the year %d", at.Year())
	case k.firing != nil && k.firing.Final:
	case k.firing != nil && k.firing.Clock == clock && micros <= k.firing.At.UnixMicro():
		k.misuse = errors.New("it sets a timer that is no later than the one that fired, which would never end")
	default:
		k.changes[clock] = change{made: true, at: micros}
	}
}

func (k *keyedTask[In, State, Out]) StopTimer(clock api.Clock) {
	k.changes[clock] = change{made: true, stops: true}
}

func (k *keyedTask[In, State, Out]) applyChanges(hash uint64) {
	for clock, c := range k.changes {
		if c.stops {
			k.agendas[clock].stop(hash, k.key)
		} else if c.made {
			k.agendas[clock].set(hash, k.key, c.at)
		}
	}
	k.changes = [2]change{}
}

// Advance implements operator.Advancer.
func (k *keyedTask[In, State, Out]) Advance(watermark int64) {
	k.fireDue(api.EventTime, watermark, math.MaxInt)
	if watermark == tuple.EndOfTime {
		k.fireDue(api.WallClock, watermark, math.MaxInt)
	}
	k.watermark = max(k.watermark, watermark)
}

// Poll implements operator.Poller.
func (k *keyedTask[In, State, Out]) Poll() time.Time {
	if k.timed == nil || k.watermark == tuple.EndOfTime {
		return time.Time{}
	}
	now := k.now()
	k.fireDue(api.WallClock, now.UnixMicro(), firesPerPoll)
	// These were set for a moment that the watermark had passed.
	k.fireDue(api.EventTime, k.watermark, firesPerPoll)
	if k.agendas[api.EventTime].next() <= k.watermark {
		return now
	}
	if next := k.agendas[api.WallClock].next(); next != never {
		return time.UnixMicro(next)
	}
	return time.Time{}
}

func (k *keyedTask[In, State, Out]) fireDue(clock api.Clock, now int64, most int) {
	for ; most > 0 && k.timed != nil && k.env.Context.Err() == nil; most-- {
		key, at, due := k.agendas[clock].take(now)
		if !due {
			break
		}
		k.key = key
		k.fire(api.Timer{Clock: clock, At: time.UnixMicro(at).UTC(), Final: now == tuple.EndOfTime})
	}
	k.flush()
}

func (k *keyedTask[In, State, Out]) fire(timer api.Timer) {
	// Output is never older than the watermark, or windows downstream would reject it as late.
	k.eventTime = max(k.watermark, timer.At.UnixMicro())
	if known := max(k.watermark, k.latest); timer.Clock == api.WallClock && known != tuple.StartOfTime {
		k.eventTime = known
	}
	hash := tuple.Hash(k.key)
	table := k.env.Shards[tuple.ShardOf(hash, len(k.env.Shards))].Table(states)
	call := func() error {
		k.changes = [2]change{}
		stored, writable := table.Peek(state.NoGuess, hash, k.key)
		if err := k.codec.Read(stored, &k.value); err != nil {
			return k.unreadable(err)
		}
		if err := cmp.Or(k.timed.OnTimer(k.context, timer, &k.value), k.misuse); err != nil {
			return err
		}
		k.applyChanges(hash)
		k.store(table, hash, stored, writable)
		k.kept = k.writer.Len
		return nil
	}
	k.firing = &timer
	if cause := k.attempt(call, call); cause != "" {
		k.env.Reject(tuple.Reject{
			Cause: cause, Origin: "timer at " + timer.At.Format(time.RFC3339Nano), Raw: fmt.Appendf(nil, "key %q", k.Key()),
		})
	}
	if k.firing = nil; k.writer.Full() {
		k.flush()
	}
}

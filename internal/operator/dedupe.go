package operator

import (
	"encoding/binary"
	"fmt"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator/pairing"
	"github.com/thalweg-io/thalweg/internal/operator/window"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Dedupe drops the repeats of a tuple.
type Dedupe struct {
	Key    []string      `key:"key" doc:"The fields that a repeat has in common with its original." required:"true"`
	Within *job.Duration `key:"within" doc:"A repeat is less than this far in time from a tuple that passed; without it, keys are kept for ever."`
}

// Needs implements Config.
func (d *Dedupe) Needs(later tuple.Needs) (tuple.Needs, error) {
	if len(d.Key) == 0 {
		return nil, &job.KeyError{Key: "key", Cause: "it is empty", Fix: "name the fields that identify a tuple"}
	}
	if d.Within != nil {
		later = later.With(tuple.EventTime, tuple.Origin, tuple.Line)
	}
	return later.With(d.Key...), nil
}

// Bind implements Config.
func (d *Dedupe) Bind(in tuple.Stream, later tuple.Needs) (*Plan, error) {
	within, err := spanMicros("within", d.Within)
	if err != nil {
		return nil, err
	}
	s, plan, err := newSieve(in, later, d.Key, within > 0)
	if err != nil {
		return nil, err
	}
	plan.Signature = fmt.Sprintf("dedupe 1 key=%q within=%d", d.Key, within)
	plan.Open = func(env Env) (Operator, error) {
		task := &deduping{sieve: s, within: within, expired: tuple.StartOfTime}
		task.env = env.keyed()
		return task, nil
	}
	return plan, nil
}

// deduping has a table for each period as long as within. A key passes at most once in a period, so its entry is
// that one time, and tuples may come in any order.
type deduping struct {
	sieve
	within int64
	// expired is the start of the oldest period that is kept.
	expired int64
}

func (d *deduping) Process(b *tuple.Batch) {
	d.begin(b)
	for row, hash := range d.keys.Hashes {
		if row%rowsWarmed == 0 {
			d.warm(row, d.tableOf(b, row))
		}
		shard, passes := d.env.Shard(hash), true
		switch {
		case pairing.Keyless(b, d.key, row):
		case d.within == 0:
			table := shard.Table(sieveTable)
			if passes = table.Get(hash, d.keys.Key(row)) == nil; passes {
				table.Put(hash, d.keys.Key(row), nil)
			}
		default:
			passes = d.isFirst(shard, b, row)
		}
		if passes {
			d.rows = append(d.rows, int32(row))
		}
	}
	d.emit(b)
}

func (d *deduping) tableOf(b *tuple.Batch, row int) state.TableID {
	if d.within == 0 {
		return sieveTable
	}
	return state.TableID{Part: sieveTable.Part, Time: window.Floor(d.timeOf(b, row), d.within)}
}

func (d *deduping) isFirst(shard *state.Shard, b *tuple.Batch, row int) bool {
	hash, key, at := d.keys.Hashes[row], d.keys.Key(row), d.timeOf(b, row)
	if at+d.within < shard.Watermark {
		if d.in.Timed {
			d.env.Reject(format.RejectOf(d.in.Schema, b, row,
				"late: the tuples that it may repeat are forgotten; raise within, or the source's time.max_delay"))
			return false
		}
		at = min(shard.Watermark, window.Horizon)
	}
	own := state.TableID{Part: sieveTable.Part, Time: window.Floor(at, d.within)}
	for _, period := range [...]int64{own.Time, own.Time - d.within, own.Time + d.within} {
		if table := shard.Lookup(state.TableID{Part: own.Part, Time: period}); table != nil {
			if passed := table.Get(hash, key); passed != nil {
				if apart := int64(binary.LittleEndian.Uint64(passed)) - at; max(apart, -apart) < d.within {
					return false
				}
			}
		}
	}
	passed, _ := shard.Table(own).Update(hash, key, 8)
	binary.LittleEndian.PutUint64(passed, uint64(at))
	return true
}

// Advance keeps what is needed to judge a tuple that is up to within behind the watermark.
func (d *deduping) Advance(watermark int64) {
	expired := d.expired
	if watermark == tuple.EndOfTime {
		expired = watermark
	} else if d.within > 0 {
		expired = window.Floor(window.Clamp(watermark), d.within) - 2*d.within
	}
	if expired > d.expired {
		d.expired = expired
		d.dropBefore(expired)
	}
}

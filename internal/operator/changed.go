package operator

import (
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator/window"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Changed passes a tuple only when a field differs from what it was in its key's previous tuple.
type Changed struct {
	Key     []string      `key:"key" doc:"The fields that say what is watched; without any, all tuples are one series."`
	Field   string        `key:"field" doc:"The field whose changes pass." required:"true"`
	Initial any           `key:"initial" doc:"What the field is taken to be before a key's first tuple; without it, that tuple passes."`
	TTL     *job.Duration `key:"ttl" doc:"Forgets a key that has had no tuple for this long."`
}

// Needs implements Config.
func (c *Changed) Needs(later tuple.Needs) (tuple.Needs, error) {
	if c.TTL != nil {
		later = later.With(tuple.EventTime)
	}
	return later.With(c.Key...).With(c.Field), nil
}

// Bind implements Config.
func (c *Changed) Bind(in tuple.Stream, later tuple.Needs) (*Plan, error) {
	ttl, err := spanMicros("ttl", c.TTL)
	if err != nil {
		return nil, err
	}
	field, err := namedColumns(in, "field", []string{c.Field})
	if err != nil {
		return nil, err
	}
	initial, err := c.initial()
	if err != nil {
		return nil, err
	}
	s, plan, err := newSieve(in, later, c.Key, ttl > 0)
	if err != nil {
		return nil, err
	}
	plan.Signature = fmt.Sprintf("changed 1 key=%q field=%q ttl=%t", c.Key, c.Field, ttl > 0)
	plan.Open = func(env Env) (Operator, error) {
		task := &watching{sieve: s, field: field[0], initial: initial, ttl: ttl, swept: tuple.StartOfTime}
		task.env = env.keyed()
		return task, nil
	}
	return plan, nil
}

// initial is the stored form of Initial, or nil.
func (c *Changed) initial() ([]byte, error) {
	switch v := c.Initial.(type) {
	case nil:
		return nil, nil
	case string:
		return tuple.AppendValue(nil, tuple.OfString(v)), nil
	case bool, json.Number:
		return tuple.AppendValue(nil, tuple.Canonical(format.ValueOf(fmt.Append(nil, v), new([]byte)))), nil
	}
	return nil, &job.KeyError{Key: "initial", Cause: "it is a list or a mapping", Fix: "write text, a number, true or false"}
}

// watching stores each key's value, after the time of its latest tuple if there is a ttl.
// A key that has the initial value is not stored.
type watching struct {
	sieve
	field   int
	initial []byte
	ttl     int64
	// swept is the time before which keys have been forgotten.
	swept   int64
	entry   []byte
	expired tuple.Column
}

func (w *watching) Process(b *tuple.Batch) {
	w.begin(b)
	for row, hash := range w.keys.Hashes {
		if row%rowsWarmed == 0 {
			w.warm(row, sieveTable)
		}
		table, key := w.env.Shard(hash).Table(sieveTable), w.keys.Key(row)
		stored := table.Get(hash, key)
		before := stored
		if w.entry = w.entry[:0]; w.ttl > 0 {
			before = w.stamp(stored, w.timeOf(b, row))
		}
		if before == nil {
			before = w.initial
		}
		stamped := len(w.entry)
		w.entry = tuple.AppendValue(w.entry, tuple.Canonical(b.Columns[w.field].Value(row)))
		value := w.entry[stamped:]
		if string(value) != string(before) {
			w.rows = append(w.rows, int32(row))
		}
		if string(value) == string(w.initial) {
			table.Delete(hash, key)
		} else if string(w.entry) != string(stored) {
			table.Put(hash, key, w.entry)
		}
	}
	w.emit(b)
}

// stamp starts the new entry with its time, and returns the stored value unless that has expired.
func (w *watching) stamp(stored []byte, at int64) (value []byte) {
	if stored != nil {
		if latest := int64(binary.LittleEndian.Uint64(stored)); at-latest < w.ttl {
			at, value = max(at, latest), stored[8:]
		}
	}
	w.entry = binary.LittleEndian.AppendUint64(w.entry, uint64(at))
	return value
}

// Advance frees expired keys once in each ttl. Process does not rely on that.
func (w *watching) Advance(watermark int64) {
	if watermark == tuple.EndOfTime {
		w.dropBefore(watermark)
	}
	if w.ttl == 0 {
		return
	}
	before := window.Floor(window.Clamp(watermark), w.ttl) - w.ttl
	if before <= w.swept {
		return
	}
	w.swept = before
	for shard := range w.env.Owned {
		table := shard.Lookup(sieveTable)
		if table == nil {
			continue
		}
		w.expired.Reset()
		for key, stored := range table.All {
			if int64(binary.LittleEndian.Uint64(stored)) < before {
				w.expired.AppendBytes(tuple.String, key)
			}
		}
		for i := range w.expired.Len() {
			table.Delete(tuple.Hash(w.expired.Bytes(i)), w.expired.Bytes(i))
		}
	}
}

package custom

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/state/packed"
	"github.com/thalweg-io/thalweg/internal/tuple"
	api "github.com/thalweg-io/thalweg/sdk/operator"
)

// layoutVersion is in the signature, so that no other layout of the shards is taken for this one.
const layoutVersion = 1

// states holds each key's state as MessagePack. The parts after it are the agendas'.
var states = state.TableID{Part: 1}

// lookAhead is how many rows have their state fetched into the cache together.
const lookAhead = 128

// Keyed returns what configures the vertices of a keyed operator.
func Keyed[In, State, Out any](defaults api.Keyed[In, State, Out]) (func(*job.Vertex) (any, error), error) {
	blank, err := newKeyedConfig(defaults, time.Now)
	return func(v *job.Vertex) (config any, err error) {
		c := blank
		c.code, err = Configure(v, defaults, &c, "key")
		return &c, err
	}, err
}

func newKeyedConfig[In, State, Out any](
	code api.Keyed[In, State, Out], now func() time.Time,
) (c keyedConfig[In, State, Out], err error) {
	c.code, c.now = code, now
	if c.shapes, err = shapesOf[In, Out](code, "key"); err != nil {
		return c, err
	}
	if c.codec, err = packed.For[State](); err != nil {
		return c, fmt.Errorf("its state: %w", err)
	}
	_, timed := code.(api.Timed[State, Out])
	if _, named := reflect.TypeOf(code).MethodByName("OnTimer"); named && !timed {
		return c, errors.New("its OnTimer is not that of operator.Timed, with the types that Process has")
	}
	return c, nil
}

type keyedConfig[In, State, Out any] struct {
	Key []string `key:"key" doc:"The fields whose values each have a state; [] for one state in all." required:"true"`

	shapes[In, Out]
	code  api.Keyed[In, State, Out]
	codec packed.Codec[State]
	now   func() time.Time
}

// Needs implements operator.Config.
func (c *keyedConfig[In, State, Out]) Needs(later tuple.Needs) (tuple.Needs, error) {
	needs, err := c.shapes.Needs(later)
	return needs.With(c.Key...), err
}

// Bind implements operator.Config.
func (c *keyedConfig[In, State, Out]) Bind(in tuple.Stream, later tuple.Needs) (*operator.Plan, error) {
	key, keyErr := operator.KeyColumns(in, c.Key)
	plan, err := c.bind(in, later, c.code, func(t *task[In, Out]) operator.Operator {
		k := &keyedTask[In, State, Out]{
			task: t, code: t.code.(api.Keyed[In, State, Out]), codec: c.codec, keyColumns: key,
			zero: c.codec.Append(nil, new(State)), tables: make([]*state.Table, len(t.env.Shards)),
		}
		k.now, k.watermark, k.latest = c.now, tuple.EndOfTime, tuple.StartOfTime
		for _, shard := range t.env.Shards {
			if shard != nil {
				k.watermark = min(k.watermark, shard.Watermark)
			}
		}
		k.timed, _ = t.code.(api.Timed[State, Out])
		for clock := range k.agendas {
			k.agendas[clock] = newAgenda(t.env.Shards, states.Part+1+2*uint16(clock))
		}
		k.context, t.calls = k, k.processRows
		return k
	})
	plan.Keyed, plan.Key, plan.Ordered = true, key, true
	plan.Signature = fmt.Sprintf("%d key=%q", layoutVersion, c.Key)
	return plan, cmp.Or(keyErr, err)
}

type place struct {
	shard int32
	guess uint32
}

// keyedTask adds state and timers to a task. It is also the api.Context that the code is given.
type keyedTask[In, State, Out any] struct {
	*task[In, Out]
	code       api.Keyed[In, State, Out]
	context    api.Context[Out]
	codec      packed.Codec[State]
	keyColumns []int
	keys       tuple.Keys
	// ahead holds where the state of each row most likely is, as far as that has been looked up.
	ahead  []place
	tables []*state.Table
	// zero is the state that is not stored.
	zero []byte
	timing[State, Out]

	// These belong to the call under way.
	key     []byte
	value   State
	encoded []byte
}

func (k *keyedTask[In, State, Out]) Key() []string {
	columns, texts := make([]tuple.Column, len(k.keyColumns)), make([]string, len(k.keyColumns))
	tuple.AppendKeyFields(columns, k.key)
	for i := range columns {
		texts[i] = string(tuple.AppendText(nil, columns[i].Value(0)))
	}
	return texts
}

func (k *keyedTask[In, State, Out]) Process(b *tuple.Batch) {
	k.keys.Fill(b, k.keyColumns)
	k.ahead = slices.Grow(k.ahead[:0], b.Len)
	// A table that is still empty does not outlive a move of the task's neighbours.
	clear(k.tables)
	k.task.Process(b)
	if b.Len > 0 {
		k.latest = int64(k.times[b.Len-1])
	}
}

// fetchAhead finds the tables of the next rows, and touches their entries so that the cache misses overlap.
func (k *keyedTask[In, State, Out]) fetchAhead() {
	from := len(k.ahead)
	hashes := k.keys.Hashes[from:min(from+lookAhead, len(k.keys.Hashes))]
	k.ahead = k.ahead[:from+len(hashes)]
	places, tables, size := k.ahead[from:], k.tables, len(k.zero)
	for i, hash := range hashes {
		shard := tuple.ShardOf(hash, len(tables))
		if places[i].shard = int32(shard); tables[shard] == nil {
			tables[shard] = k.env.Shards[shard].Table(states)
		}
	}
	for i, hash := range hashes {
		places[i].guess = tables[places[i].shard].Guess(hash)
	}
	var touched byte
	for _, p := range places {
		touched += tables[p.shard].Touch(p.guess, size)
	}
	runtime.KeepAlive(touched)
}

func (k *keyedTask[In, State, Out]) processRows(until int) error {
	t := k.task
	k.changes = [2]change{}
	for t.row < until {
		row := t.row
		for row >= len(k.ahead) {
			k.fetchAhead()
		}
		at := k.ahead[row]
		table, hash, key := k.tables[at.shard], k.keys.Hashes[row], k.keys.Key(row)
		k.key, t.eventTime = key, int64(t.times[row])
		stored, writable := table.Peek(at.guess, hash, key)
		isNumber := k.codec.ReadNumber(stored, &k.value)
		if !isNumber {
			if err := k.codec.Read(stored, &k.value); err != nil {
				return k.unreadable(err)
			}
		}
		if err := k.code.Process(k.context, t.rows[row], &k.value); err != nil || t.misuse != nil {
			return cmp.Or(err, t.misuse)
		}
		if k.changes[api.EventTime].made || k.changes[api.WallClock].made {
			k.applyChanges(hash)
		}
		done := isNumber && writable && packed.OverwriteNumber(stored, &k.value)
		if moved := !done && k.store(table, hash, stored, writable); moved {
			for i := row + 1; i < len(k.ahead); i++ {
				if k.ahead[i].shard == at.shard {
					k.ahead[i].guess = state.NoGuess
				}
			}
		}
		if t.row, t.kept = row+1, t.writer.Len; t.writer.Full() {
			break
		}
	}
	return nil
}

// unreadable pauses the job, since a type that has changed is no tuple's fault.
func (k *keyedTask[In, State, Out]) unreadable(err error) error {
	err = fmt.Errorf("its stored state does not fit %T (%w); run the earlier build, or give the changed field "+
		"a new name", k.value, err)
	k.env.Fail(err)
	return err
}

// store keeps what a call that succeeded did to its key's state, and reports whether entries may have moved.
func (k *keyedTask[In, State, Out]) store(table *state.Table, hash uint64, stored []byte, writable bool) (moved bool) {
	if writable && k.codec.Overwrite(stored, &k.value) {
		return false
	}
	encoded := k.codec.Append(k.encoded[:0], &k.value)
	if cap(encoded) > cap(k.encoded) {
		k.encoded = encoded
	}
	switch {
	case len(encoded) == len(k.zero) && (string(encoded) == string(k.zero) || k.codec.IsHollow(&k.value)):
		if moved = stored != nil; moved {
			table.Delete(hash, k.key)
		}
	case writable && len(encoded) == len(stored):
		copy(stored, encoded)
	case string(encoded) != string(stored):
		table.Put(hash, k.key, encoded)
		moved = true
	}
	return moved
}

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
const lookAhead = 64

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
	if c.shapes, err = shapesOf[In, Out](code); err != nil {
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
		k := &keyed[In, State, Out]{
			task: t, code: t.code.(api.Keyed[In, State, Out]), codec: c.codec, keyColumns: key,
			zero: c.codec.Append(nil, new(State)),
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

// keyed adds state and timers to a task. It is also the api.Context that the code is given.
type keyed[In, State, Out any] struct {
	*task[In, Out]
	code       api.Keyed[In, State, Out]
	context    api.Context[Out]
	codec      packed.Codec[State]
	keyColumns []int
	keys       tuple.Keys
	// tables holds the table of each row that has been looked ahead to, and zero a state that is not stored.
	tables []*state.Table
	zero   []byte
	timing[State, Out]

	// These belong to the call under way.
	key     []byte
	value   State
	encoded []byte
}

func (k *keyed[In, State, Out]) Key() []string {
	columns, texts := make([]tuple.Column, len(k.keyColumns)), make([]string, len(k.keyColumns))
	tuple.AppendKeyFields(columns, k.key)
	for i := range columns {
		texts[i] = string(tuple.AppendText(nil, columns[i].Value(0)))
	}
	return texts
}

func (k *keyed[In, State, Out]) Process(b *tuple.Batch) {
	k.keys.Fill(b, k.keyColumns)
	k.tables = slices.Grow(k.tables[:0], b.Len)
	k.task.Process(b)
	if b.Len > 0 {
		k.latest = int64(k.times[b.Len-1])
	}
}

// fetchAhead finds the tables of the next rows, and touches their entries so that the cache misses overlap.
func (k *keyed[In, State, Out]) fetchAhead() {
	from := len(k.tables)
	hashes := k.keys.Hashes[from:min(from+lookAhead, len(k.keys.Hashes))]
	k.tables = k.tables[:from+len(hashes)]
	tables, shards := k.tables[from:], k.env.Shards
	var guesses [lookAhead]uint32
	for i, hash := range hashes {
		tables[i] = shards[tuple.ShardOf(hash, len(shards))].Table(states)
		guesses[i] = tables[i].Guess(hash)
	}
	var touched byte
	for i, table := range tables {
		touched += table.Touch(guesses[i], len(k.zero))
	}
	runtime.KeepAlive(touched)
}

func (k *keyed[In, State, Out]) processRows(until int) error {
	t := k.task
	k.changes = [2]change{}
	for t.row < until {
		row := t.row
		for row >= len(k.tables) {
			k.fetchAhead()
		}
		table, hash, key := k.tables[row], k.keys.Hashes[row], k.keys.Key(row)
		k.key, t.eventTime = key, int64(t.times[row])
		stored, writable := table.Peek(hash, key)
		if err := k.codec.Read(stored, &k.value); err != nil {
			return k.unreadable(err)
		}
		if err := k.code.Process(k.context, t.rows[row], &k.value); err != nil || t.misuse != nil {
			return cmp.Or(err, t.misuse)
		}
		k.store(table, hash, stored, writable)
		if t.row, t.kept = row+1, t.writer.Len; t.writer.Full() {
			break
		}
	}
	return nil
}

// unreadable pauses the job, since a type that has changed is no tuple's fault.
func (k *keyed[In, State, Out]) unreadable(err error) error {
	err = fmt.Errorf("its stored state does not fit %T (%w); run the earlier build, or give the changed field "+
		"a new name", k.value, err)
	k.env.Fail(err)
	return err
}

// store keeps what a call that succeeded did to its key's state and timers.
func (k *keyed[In, State, Out]) store(table *state.Table, hash uint64, stored []byte, writable bool) {
	encoded := k.codec.Append(k.encoded[:0], &k.value)
	if cap(encoded) > cap(k.encoded) {
		k.encoded = encoded
	}
	switch {
	case string(encoded) == string(k.zero):
		table.Delete(hash, k.key)
	case writable && len(encoded) == len(stored):
		copy(stored, encoded)
	case string(encoded) != string(stored):
		table.Put(hash, k.key, encoded)
	}
	if k.changes[api.EventTime].made || k.changes[api.WallClock].made {
		k.applyChanges(hash)
	}
}

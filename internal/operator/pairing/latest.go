package pairing

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"

	"github.com/thalweg-io/thalweg/internal/operator/keyed"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Latest pairs each left row, as it comes, with the newest right row of its key.
//
// While a finite right input loads, left rows wait in the shards. Leaving them in their channels was rejected:
// a barrier behind them could not pass, and if one source feeds both inputs, neither could the rest of the right.
type Latest struct {
	joining
	// tables holds each shard's right rows: a time of 8 bytes, then the carried columns.
	tables  []*state.Table
	loading bool
	// watermark is the left input's, once nothing waits.
	watermark int64
	byShard   [][]int32
	guesses   [rowsWarmed]uint32
}

var (
	latestTable  = state.TableID{Part: partLatest}
	waitingTable = state.TableID{Part: partWaiting}
)

// waitingNote names the columns of the waiting rows. It is not in the signature, so that an update that reads other
// fields of the left input keeps the right rows.
const waitingNote = "waiting"

// OpenLatest opens a task of a join of the latest rows.
func (d *Definition) OpenLatest(env keyed.Env) (*Latest, error) {
	l := &Latest{
		joining: d.joining(env), loading: true, watermark: tuple.StartOfTime,
		tables: make([]*state.Table, len(env.Shards)), byShard: make([][]int32, len(env.Shards)),
	}
	layout, waits := fmt.Sprint(d.Sides[Left].Schema), false
	for i, shard := range env.Shards {
		if shard == nil {
			continue
		}
		if shard.Lookup(waitingTable) != nil {
			if waits = true; string(shard.Note(waitingNote)) != layout {
				return nil, errors.New("rows with other fields still wait for the second input; update the job once that has loaded")
			}
		}
		shard.SetNote(waitingNote, []byte(layout))
		l.tables[i] = shard.Table(latestTable)
	}
	l.loading = d.Loads || waits
	return l, nil
}

// Process takes a batch of either input.
func (l *Latest) Process(b *tuple.Batch) {
	l.keys.Fill(b, l.Sides[l.side].Key)
	switch {
	case l.side == Right:
		l.remember(b)
	case l.loading:
		l.postpone(b)
	default:
		l.look(b)
	}
}

func (l *Latest) remember(b *tuple.Batch) {
	side := &l.Sides[Right]
	for row, hash := range l.keys.Hashes {
		if row%rowsWarmed == 0 {
			l.warm(row)
		}
		if Keyless(b, side.Key, row) {
			continue
		}
		table, key := l.tables[l.shardIndex(row)], l.keys.Key(row)
		var at uint64
		if side.Time >= 0 {
			at = b.Columns[side.Time].Words[row]
			if old := table.Get(hash, key); old != nil && int64(binary.LittleEndian.Uint64(old)) > int64(at) {
				continue
			}
		}
		if side.Deleted >= 0 && b.Columns[side.Deleted].Value(row).Bool() {
			table.Delete(hash, key)
			continue
		}
		l.stored = side.appendCarried(binary.LittleEndian.AppendUint64(l.stored[:0], at), b, row)
		table.Put(hash, key, l.stored)
	}
}

func (l *Latest) look(b *tuple.Batch) {
	l.out.begin(Left, b)
	for row, hash := range l.keys.Hashes {
		if row%rowsWarmed == 0 {
			l.warm(row)
		}
		if found, _ := l.tables[l.env.Index(hash)].Peek(l.guesses[row%rowsWarmed], hash, l.keys.Key(row)); found != nil {
			l.out.add(row, found[8:])
		} else if l.misses++; l.Outer {
			l.out.add(row, nil)
		}
	}
	l.out.flush()
}

// warm lets the next lookups wait for memory once, and not each in turn. Even a small table needs it, since the
// input pushes it out of the nearer caches.
func (l *Latest) warm(from int) {
	hashes := l.keys.Hashes[from:min(from+rowsWarmed, len(l.keys.Hashes))]
	for i, hash := range hashes {
		l.guesses[i] = l.tables[l.env.Index(hash)].Guess(hash)
	}
	var touched byte
	for i, hash := range hashes {
		touched += l.tables[l.env.Index(hash)].Touch(l.guesses[i], len(l.stored)+len(l.keys.Key(from+i)))
	}
	runtime.KeepAlive(touched)
}

// postpone stores each shard's part of a batch as one entry.
func (l *Latest) postpone(b *tuple.Batch) {
	for row := range b.Len {
		i := l.shardIndex(row)
		l.byShard[i] = append(l.byShard[i], int32(row))
	}
	for i, rows := range l.byShard {
		if len(rows) > 0 {
			table := l.env.Shards[i].Table(waitingTable)
			var key [4]byte
			binary.BigEndian.PutUint32(key[:], uint32(table.Len()))
			l.stored, l.byShard[i] = b.Encode(l.stored[:0], rows), rows[:0]
			table.Put(tuple.Hash(key[:]), key[:], l.stored)
		}
	}
}

// Reach takes the watermark of each input, and reports whether left rows are still being put off.
func (l *Latest) Reach(left, right int64) (loading bool) {
	if l.loading && (right == tuple.EndOfTime || !l.Loads) {
		l.loading = false
		l.lookUpWaiting()
	}
	if !l.loading {
		l.watermark = left
	}
	return l.loading
}

func (l *Latest) lookUpWaiting() {
	var b tuple.Batch
	for shard := range l.env.Owned {
		if shard.Lookup(waitingTable) == nil {
			continue
		}
		for _, encoded := range shard.Table(waitingTable).All {
			if err := b.Decode(encoded); err != nil {
				panic(err)
			}
			l.keys.Fill(&b, l.Sides[Left].Key)
			l.look(&b)
		}
		shard.Drop(waitingTable)
	}
}

// Watermark is the output's. Its rows have the left input's times, so a silent right input holds nothing back.
func (l *Latest) Watermark(int64) int64 { return l.watermark }

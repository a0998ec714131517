package engine

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Reject is a tuple that a vertex could not process, as users see it.
type Reject struct {
	ID     string `json:"id"`
	Vertex string `json:"vertex"`
	Cause  string `json:"cause"`
	Origin string `json:"origin"`
	Raw    string `json:"raw"`
}

// RejectLimit is how many bytes of rejects a job keeps before it pauses.
const RejectLimit = 256 << 20

// Rejects have the time at which they happen, so windows over them need a watermark that follows the clock.
const rejectClock = 100 * time.Millisecond

// rejecting gathers a task's rejects into batches for the edges that carry them.
type rejecting struct {
	outputs []*output
	batch   tuple.Batch
	timed   bool
	// clock is the last watermark sent, and no later reject is older.
	clock int64
}

func (r *rejecting) add(out *output) {
	r.outputs = append(r.outputs, out)
	r.timed = r.timed || slices.Contains(out.columns, tuple.RejectSchema.Index(tuple.EventTime))
}

func (r *rejecting) append(vertex string, reject tuple.Reject) {
	origin := reject.Origin
	if reject.Line > 0 {
		origin += ":" + strconv.FormatInt(reject.Line, 10)
	}
	r.batch.Resize(len(tuple.RejectSchema))
	for i, text := range []string{fmt.Sprintf("%016x", rand.Uint64()), vertex, reject.Cause, origin} {
		r.batch.Columns[i].AppendBytes(tuple.String, []byte(text))
	}
	r.batch.Columns[4].AppendBytes(tuple.String, reject.Raw)
	r.batch.Columns[5].Append(tuple.OfTime(max(r.clock, time.Now().UnixMicro())))
	if r.batch.Len++; r.batch.Full() {
		r.emit()
	}
}

func (r *rejecting) emit() {
	if r.batch.Len > 0 {
		for _, out := range r.outputs {
			out.emit(&r.batch)
		}
		r.batch.Reset()
	}
}

// flush emits the rejects so far, and returns when it should next be called.
func (r *rejecting) flush(halted bool) time.Time {
	r.emit()
	if !r.timed || halted || r.clock == tuple.EndOfTime {
		return never
	}
	if now := time.Now().UnixMicro(); now >= r.clock+rejectClock.Microseconds() {
		r.advance(now)
	}
	return time.UnixMicro(r.clock).Add(rejectClock)
}

func (r *rejecting) end() { r.advance(tuple.EndOfTime) }

func (r *rejecting) advance(watermark int64) {
	r.clock = watermark
	for _, out := range r.outputs {
		out.advance(watermark)
	}
}

// rejectStore is the operator of RejectsVertex. It keeps rejects in a shard, so they are as durable as any state,
// and exactly once. Without epochs it only counts them.
type rejectStore struct {
	task    *task
	counted int64
}

var rejectTable = state.TableID{Part: 1}

func (s *rejectStore) count() int64 {
	if table := s.task.shards[0].Lookup(rejectTable); table != nil {
		return int64(table.Len())
	}
	return s.counted
}

func (s *rejectStore) Process(b *tuple.Batch) {
	run, shard := s.task.loop.owner, s.task.shards[0]
	var key, value []byte
	for row := range b.Len {
		value = value[:0]
		for i := range b.Columns {
			value = tuple.AppendValue(value, b.Columns[i].Value(row))
		}
		if run.Rejected != nil {
			run.Rejected(decodeReject(value))
		}
		if run.Keeper == nil {
			s.counted++
			continue
		}
		key = binary.BigEndian.AppendUint64(key[:0], uint64(s.count()))
		shard.Table(rejectTable).Put(tuple.Hash(key), key, value)
	}
	if shard.Size().Memory > RejectLimit {
		run.fail(fmt.Errorf("the store of rejects is full (%d MiB); see them with `thalweg rejects`, then submit "+
			"the job with their cause fixed, or with a sink that reads VERTEX.rejects", RejectLimit>>20))
	}
}

func decodeReject(stored []byte) (r Reject) {
	for _, field := range []*string{&r.ID, &r.Vertex, &r.Cause, &r.Origin, &r.Raw} {
		var v tuple.Value
		v, stored = tuple.ReadValue(stored)
		*field = string(v.Bytes)
	}
	return r
}

// StoredRejects lists the rejects in the shard of RejectsVertex, oldest first.
func StoredRejects(shard *state.Shard) []Reject {
	table := shard.Table(rejectTable)
	rejects := make([]Reject, table.Len())
	for key, value := range table.All {
		rejects[binary.BigEndian.Uint64(key)] = decodeReject(value)
	}
	return rejects
}

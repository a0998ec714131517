package engine

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Reject is a tuple that a vertex could not process, as users see it.
type Reject struct {
	ID     string `json:"id"`
	Vertex string `json:"vertex"`
	Cause  string `json:"cause"`
	Origin string `json:"origin"`
	Raw    string `json:"raw"`
	// Unreplayable is set only in a listing of the store.
	Unreplayable string `json:"unreplayable,omitempty"`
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
	// Only the store takes the column for replays, and it has no use for a clock.
	stored := slices.Contains(out.columns, tuple.RejectSchema.Index(tuple.Replay))
	r.timed = r.timed || !stored && slices.Contains(out.columns, tuple.RejectSchema.Index(tuple.EventTime))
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
	r.batch.Columns[6].AppendBytes(tuple.String, reject.Replay)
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

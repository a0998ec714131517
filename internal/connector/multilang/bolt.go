package multilang

import (
	"time"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/operator"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// What a bolt has yet to read is bounded in time, by a window of tuples, since a barrier waits for all of it.
// What it has read and holds for a batch is bounded only by these.
const (
	mostOpen      = 16 << 10
	mostOpenBytes = 32 << 20
)

var (
	_ operator.Drainer   = (*bolt)(nil)
	_ operator.Delegator = (*bolt)(nil)
	_ operator.Delegator = (*source)(nil)
)

// states holds each key's state, as the JSON that the bolt gave, so that its numbers stay as they were written.
var states = state.TableID{Part: 1}

// bolt is one task of the exec operator. Tuples are sent without waiting for the answers to earlier ones. What is
// emitted for a tuple is held until its ack, so that a failure and another try repeat nothing.
type bolt struct {
	*Operator
	env   operator.Env
	who   identity
	input *input
	keys  tuple.Keys
	ledger
	output
	looseEmits
	session
	usage
	// trial is how many of the tuples to be tried again go together. It narrows down on the one that fails.
	trial int
	// failedStarts counts the subprocesses in a row that never got to read a tuple.
	failedStarts int
	everAcked    bool
	// batches is set once the bolt has been seen to hold a tuple.
	batches bool

	watermark int64
	// pressed is set while the task cannot go on until the bolt answers what it holds.
	pressed bool
	// head is the part of a tuple's message that follows its id.
	head  []byte
	news  bell
	timer *time.Timer
}

func newBolt(o *Operator, env operator.Env, in *input, width int) *bolt {
	b := &bolt{
		Operator: o, env: env, who: identity{env.Job, env.Vertex, env.Task, env.Tasks, env.Conceal}, input: in,
		watermark: tuple.StartOfTime, news: make(bell, 1), timer: time.NewTimer(time.Hour),
	}
	b.output = output{outputs: o.outputs(), batch: tuple.NewBatch(width), lastTime: tuple.StartOfTime}
	b.head = format.AppendJSON([]byte(`","comp":`), tuple.OfString(env.Input))
	b.head = append(b.head, `,"stream":"default","task":1,"tuple":`...)
	if o.keepsState() {
		b.lastOfKey = map[uint64]*tracked{}
	}
	return b
}

// Process implements operator.Operator.
func (b *bolt) Process(batch *tuple.Batch) {
	if b.keepsState() {
		b.keys.Fill(batch, b.input.key)
	}
	for row := range batch.Len {
		if !b.hasRoom() {
			if b.await(b.hasAmpleRoom); b.env.Context.Err() != nil {
				return
			}
		}
		b.track(batch, row)
	}
}

func (b *bolt) isCrowded() bool { return b.order.len() >= mostOpen || b.bytes >= mostOpenBytes }

func (b *bolt) hasRoom() bool {
	return b.unread() < max(b.window, leastWindow) && len(b.again) == 0 && !b.isCrowded()
}

// hasAmpleRoom keeps the task from waking for each single answer.
func (b *bolt) hasAmpleRoom() bool {
	return b.hasRoom() && b.unread() <= max(b.window, leastWindow)*3/4
}

func (b *bolt) track(batch *tuple.Batch, row int) {
	t, in := b.blank(), b.input
	var err error
	if t.values, err = in.appendValues(t.values, batch, row); err != nil {
		b.env.Reject(format.RejectOf(in.schema, batch, row, err.Error()))
		return
	}
	if t.watermark = b.watermark; in.eventTime >= 0 {
		t.eventTime = int64(batch.Columns[in.eventTime].Words[row])
	}
	if b.keepsState() {
		t.key, t.hash = append(t.key, b.keys.Key(row)...), b.keys.Hashes[row]
		t.keyValues = appendColumns(t.keyValues, batch, row, in.key)
	}
	t.row = appendRow(t.row, batch, row)
	b.add(t)
}

func (b *bolt) statesOf(t *tracked) *state.Table {
	return b.env.Shards[tuple.ShardOf(t.hash, len(b.env.Shards))].Table(states)
}

// Poll implements operator.Poller.
func (b *bolt) Poll() time.Time {
	b.listen()
	return b.act()
}

// await keeps the conversation going until a condition holds, or the task is told to stop.
func (b *bolt) await(done func() bool) {
	for b.env.Context.Err() == nil {
		if b.listen(); done() {
			return
		}
		b.stalled = true
		next := b.act()
		if b.stalled = false; !next.IsZero() {
			b.timer.Reset(time.Until(next))
		}
		b.env.Wait(b.sleep)
	}
}

func (b *bolt) sleep() {
	select {
	case <-b.news:
	case <-b.timer.C:
	case <-b.env.Context.Done():
	}
}

// Drain implements operator.Drainer. A bolt may emit after its ack, so it ends with a heartbeat's round trip.
func (b *bolt) Drain() {
	b.pressed = true
	b.await(func() bool { return b.open == 0 && (b.process == nil || b.syncedAll()) })
	b.pressed = false
}

// Working implements operator.Drainer.
func (b *bolt) Working() bool { return b.open > 0 }

// Occupied implements operator.Drainer. Nothing shows when a bolt that batches is at work.
func (b *bolt) Occupied() bool {
	b.batches = b.batches || b.holding()
	return !b.batches && b.unread() > 0
}

// Advance implements operator.Advancer.
func (b *bolt) Advance(watermark int64) {
	if watermark != tuple.EndOfTime {
		b.watermark = max(b.watermark, watermark)
		return
	}
	// A bolt that emits on ticks gets one more, for its last results.
	if b.Drain(); b.Tick > 0 && b.process != nil {
		b.tick(time.Now())
	}
}

// Watermark implements operator.Drainer.
func (b *bolt) Watermark(input int64) int64 {
	if b.order.len() > 0 {
		return min(input, b.order.all()[0].watermark)
	}
	return input
}

// Close implements io.Closer.
func (b *bolt) Close() error {
	if b.timer.Stop(); b.process != nil {
		// A bolt takes the end of its input for Storm's death, so its status says nothing.
		_ = b.process.stop()
	}
	return nil
}

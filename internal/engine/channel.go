package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// channel carries messages, in order, from one task to another. A node has the ends that are in its own loops.
type channel struct {
	id     uint64
	sender *sender
	input  *input
}

type messageKind byte

// Tuples and rejects need credit; the others do not. The kinds from creditMessage on go against the flow.
const (
	tuplesMessage messageKind = iota
	rejectsMessage
	watermarkMessage
	idleMessage
	resumeMessage
	barrierMessage
	markerMessage
	creditMessage
	floorMessage
)

type message struct {
	kind      messageKind
	from      *input
	parcel    *parcel
	watermark int64
	barrier   barrier
	credit    amount
	marker    *marker
}

// amount is a quantity of tuples, counted from the start of a channel.
type amount struct{ rows, bytes int64 }

// parcel is a batch that a queue owns.
type parcel struct {
	tuple.Batch
	bytes int
	// wire holds the bytes that the columns of a batch from another node borrow.
	wire   []byte
	marker *marker
}

var parcels = sync.Pool{New: func() any { return new(parcel) }}

const (
	// queueBytes bounds a channel's queue, give or take one batch.
	queueBytes = 8 << 20
	// Until its receiver knows what a tuple costs, a channel may carry firstRows, and one more for each firstCost
	// of its round trip.
	firstRows = 16
	firstCost = 50 * time.Microsecond
)

// sender is the upstream end of a channel.
type sender struct {
	*channel
	loop   *loop
	outlet *outlet
	// outbox is nil if the receiver is on this node; tuples then gather in pending.
	outbox      *outbox
	pending     *parcel
	pendingKind messageKind
	sent        amount

	// The receiver's answers: how much may be sent in all, its last floor, and how many floors it has sent.
	allowedRows, allowedBytes atomic.Int64
	floor, floors             atomic.Int64
}

// room is how many rows may be sent now.
func (s *sender) room() int {
	first := int64(firstRows)
	if s.outbox != nil {
		first += s.outbox.link.roundTrip.Load() / int64(firstCost)
	}
	if s.sent.bytes >= max(s.allowedBytes.Load(), queueBytes) {
		return 0
	}
	return int(max(s.allowedRows.Load(), first) - s.sent.rows)
}

// answered takes a message from the receiver, on any goroutine.
func (s *sender) answered(m message) {
	if m.kind == floorMessage {
		s.floor.Store(m.watermark)
		s.floors.Add(1)
		return
	}
	s.allowedRows.Store(m.credit.rows)
	s.allowedBytes.Store(m.credit.bytes)
	s.loop.inbox.signal()
}

// send queues rows of a batch, waiting for credit as need be.
func (s *sender) send(kind messageKind, b *tuple.Batch, rows []int32) {
	for len(rows) > 0 && s.loop.awaitRoom(func() bool { return s.room() > 0 }) {
		n := min(len(rows), s.room())
		if n <= 0 {
			continue
		}
		s.sent.rows += int64(n)
		if marker := s.bear(kind, n); s.outbox == nil {
			if s.sent.bytes += int64(s.gather(kind, b, rows[:n])); marker != nil {
				s.pending.marker = marker
			}
		} else if s.sent.bytes += int64(s.outbox.addBatch(s.id, kind, b, rows[:n])); s.outbox.full() {
			s.loop.wait(func() {})
		}
		rows = rows[n:]
	}
}

// gather copies rows to the pending parcel, and returns their size.
func (s *sender) gather(kind messageKind, b *tuple.Batch, rows []int32) (size int) {
	if s.pending != nil && (s.pendingKind != kind || s.pending.Partial != b.Partial || s.pending.Full()) {
		s.deliver()
	}
	if s.pending == nil {
		s.pending, s.pendingKind = parcels.Get().(*parcel), kind
		s.pending.Resize(len(b.Columns))
		s.pending.Reset()
		s.pending.Partial, s.pending.bytes = b.Partial, 0
	}
	for i := range b.Columns {
		size += s.pending.Columns[i].AppendRows(&b.Columns[i], rows)
	}
	s.pending.Len += len(rows)
	s.pending.bytes += size
	return size
}

func (s *sender) deliver() {
	if s.pending != nil {
		s.input.post(message{kind: s.pendingKind, parcel: s.pending})
		s.pending = nil
	}
}

// signal sends a message that needs no credit, behind the tuples so far.
// Once the run is stopped tuples are dropped, so nothing may follow them that says they arrived.
func (s *sender) signal(m message) {
	switch {
	case s.loop.owner.ctx.Err() != nil:
	case s.outbox != nil:
		s.outbox.add(s.id, m)
	default:
		s.deliver()
		s.input.post(m)
	}
}

// inbox is a loop's queue. Credit bounds it, so posting never blocks.
type inbox struct {
	mu       sync.Mutex
	messages []message
	wake     chan struct{}
}

func (x *inbox) post(m message) {
	x.mu.Lock()
	x.messages = append(x.messages, m)
	x.mu.Unlock()
	x.signal()
}

func (x *inbox) signal() {
	select {
	case x.wake <- struct{}{}:
	default:
	}
}

// swap takes every message, and leaves spare in their place.
func (x *inbox) swap(spare []message) []message {
	x.mu.Lock()
	defer x.mu.Unlock()
	taken := x.messages
	x.messages = spare[:0]
	return taken
}

func (x *inbox) empty() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return len(x.messages) == 0
}

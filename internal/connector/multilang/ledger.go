package multilang

import (
	"cmp"
	"slices"
)

// tracked is a tuple from when the task takes it until it is acknowledged or rejected.
type tracked struct {
	// values and keyValues are JSON lists, key is the encoded key of its state, and row is kept for a reject.
	values, keyValues, key, row []byte
	hash                        uint64
	eventTime                   int64
	// serial is its place in the input, and watermark the input's when it came.
	serial    uint64
	watermark int64
	// follower is the next tuple with its hash, which waits for this one's state.
	follower *tracked
	settled  bool

	failures int
	// id, emits and fault belong to the current try. A fault turns its ack into a failure.
	id    uint64
	emits []*emitted
	fault error
	// state came with an ack that is deferred.
	state []byte
}

func (t *tracked) size() int { return len(t.values) + len(t.row) }

// queue is a first-in, first-out list that reuses its memory.
type queue struct {
	items []*tracked
	head  int
}

func (q *queue) all() []*tracked { return q.items[q.head:] }
func (q *queue) len() int        { return len(q.items) - q.head }

func (q *queue) push(t *tracked) {
	if len(q.items) == cap(q.items) && q.head > len(q.items)/2 {
		q.items, q.head = append(q.items[:0], q.all()...), 0
	}
	q.items = append(q.items, t)
}

func (q *queue) pop() *tracked {
	q.head++
	return q.items[q.head-1]
}

// ledger knows where each tuple of a bolt is: ready to be sent, behind another of its key, in flight, or to be
// tried again.
type ledger struct {
	// order holds them all as they came, and may hold settled ones behind the first.
	order, ready queue
	// lastOfKey is nil unless the engine keeps state.
	lastOfKey map[uint64]*tracked
	again     []*tracked
	// sent holds the tuples by id up to lastID, with nil for those that have been answered.
	sent   queue
	lastID uint64
	// The bolt has read those up to readID. It has answered a heartbeat after those up to syncedID, and
	// answered one or been sent a tick after those up to heldID.
	readID, syncedID, heldID uint64

	sharing

	open, inFlight, bytes int
	serial                uint64
	spare                 []*tracked
}

func (l *ledger) blank() *tracked {
	if len(l.spare) == 0 {
		return &tracked{}
	}
	t := l.spare[len(l.spare)-1]
	l.spare = l.spare[:len(l.spare)-1]
	*t = tracked{values: t.values[:0], keyValues: t.keyValues[:0], key: t.key[:0], row: t.row[:0], emits: t.emits[:0]}
	return t
}

func (l *ledger) add(t *tracked) {
	l.serial++
	t.serial, l.open, l.bytes = l.serial, l.open+1, l.bytes+t.size()
	l.order.push(t)
	if l.lastOfKey != nil {
		last := l.lastOfKey[t.hash]
		if l.lastOfKey[t.hash] = t; last != nil {
			last.follower = t
			return
		}
	}
	l.ready.push(t)
}

// launch gives a tuple the id of its next try.
func (l *ledger) launch(t *tracked) {
	l.lastID++
	t.id, t.emits, t.fault, l.inFlight = l.lastID, t.emits[:0], nil, l.inFlight+1
	l.sent.push(t)
}

// find returns the tuple in flight that has an id, or nil.
func (l *ledger) find(id uint64) *tracked {
	if sent := l.sent.all(); id <= l.lastID && l.lastID-id < uint64(len(sent)) {
		return sent[len(sent)-1-int(l.lastID-id)]
	}
	return nil
}

// land ends a tuple's try.
func (l *ledger) land(t *tracked) {
	sent := l.sent.all()
	sent[len(sent)-1-int(l.lastID-t.id)] = nil
	l.inFlight--
	for l.sent.len() > 0 && l.sent.all()[0] == nil {
		l.sent.pop()
	}
}

// flying lists the tuples in flight, oldest first.
func (l *ledger) flying() []*tracked {
	return slices.DeleteFunc(slices.Clone(l.sent.all()), func(t *tracked) bool { return t == nil })
}

// unread is about how many tuples the bolt has yet to read.
func (l *ledger) unread() int {
	return l.open - len(l.deferred) - l.inFlight + min(l.inFlight, int(l.lastID-l.readID))
}

// holding reports whether the bolt has read a tuple and gone on without answering it.
func (l *ledger) holding() bool { return l.inFlight > 0 && l.sent.all()[0].id <= l.syncedID }

func (l *ledger) retry(t *tracked) {
	at, _ := slices.BinarySearchFunc(l.again, t, func(a, b *tracked) int { return cmp.Compare(a.serial, b.serial) })
	l.again = slices.Insert(l.again, at, t)
}

// settle lets go of a tuple that has landed for the last time.
func (l *ledger) settle(t *tracked) {
	t.settled, l.open, l.bytes = true, l.open-1, l.bytes-t.size()
	if t.follower != nil {
		l.ready.push(t.follower)
	} else {
		delete(l.lastOfKey, t.hash)
	}
	for l.order.len() > 0 && l.order.all()[0].settled {
		if done := l.order.pop(); cap(done.values)+cap(done.row) <= pipeBytes {
			l.spare = append(l.spare, done)
		}
	}
}

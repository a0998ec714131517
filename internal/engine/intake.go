package engine

import (
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/operator"
)

// queueTime is how much work may wait for a loop, on top of what is on its way over a link.
// It is what a barrier waits behind at each step of a saturated job.
const queueTime = 12 * time.Millisecond

// intake drives a loop that reads channels. It aligns barriers, merges watermarks and gives credit.
type intake struct {
	loop     *loop
	inputs   []*input
	frontier frontier
	idle     bool
	// queue holds messages taken from the inbox, of which those before next are done.
	queue []message
	next  int
	// aligned counts the inputs that have brought the current barrier; held keeps what they have sent since.
	aligned int
	held    []message
	pairing
}

// input is the downstream end of a channel.
type input struct {
	*channel
	loop *loop
	// index is the input's place in the frontier, and side that of its edge among the vertex's.
	index, side int
	// outbox is nil if the sender is on this node.
	outbox            *outbox
	blocked           bool
	consumed, granted amount
	arriving          *marker
}

func (l *loop) connect(c *channel, edge int, over *link) {
	c.input = &input{channel: c, loop: l, index: l.intake.frontier.add(), side: edge}
	if over != nil {
		c.input.outbox, over.channels[c.id] = l.outbox(over), c
	}
	l.intake.inputs = append(l.intake.inputs, c.input)
}

func (in *input) post(m message) {
	if m.from = in; !in.holdMarker(m) {
		in.loop.inbox.post(m)
	}
}

func (in *input) answer(m message) {
	if in.outbox != nil {
		in.outbox.add(in.id, m)
	} else {
		in.sender.answered(m)
	}
}

// read handles messages for one turn, and returns when the next is due.
func (x *intake) read(began time.Time) (next time.Time) {
	for !x.loop.over && x.loop.owner.ctx.Err() == nil {
		if x.next == len(x.queue) {
			clear(x.queue)
			if x.queue, x.next = x.loop.inbox.swap(x.queue), 0; len(x.queue) == 0 {
				return never
			}
		}
		m := x.queue[x.next]
		x.next++
		x.handle(m)
		if x.countMisses(); time.Since(began) >= turn || x.loop.owner.Stepwise {
			break
		}
	}
	return time.Time{}
}

func (x *intake) handle(m message) {
	in, head := m.from, x.loop.tasks[0]
	if in.blocked {
		x.held = append(x.held, m)
		return
	}
	switch m.kind {
	case tuplesMessage, rejectsMessage:
		if m.kind == tuplesMessage {
			x.loop.receive(in, m.parcel)
			if pair, paired := head.operator.(operator.Pair); paired {
				pair.From(in.side)
			}
			head.process(&m.parcel.Batch)
		} else {
			for _, out := range head.rejects.outputs {
				out.emit(&m.parcel.Batch)
			}
		}
		x.loop.pace.rows += m.parcel.Len
		in.consumed.rows += int64(m.parcel.Len)
		in.consumed.bytes += int64(m.parcel.bytes)
		parcels.Put(m.parcel)
	case watermarkMessage:
		x.frontier.advance(in.index, m.watermark)
		x.followFrontier()
	case idleMessage, resumeMessage:
		x.frontier.setIdle(in.index, m.kind == idleMessage)
		x.followFrontier()
		if m.kind == resumeMessage {
			in.answer(message{kind: floorMessage, watermark: head.floor()})
		}
	case barrierMessage:
		x.align(in, m.barrier)
	}
}

func (x *intake) followFrontier() {
	head := x.loop.tasks[0]
	watermark, idle := x.frontier.merge()
	if lookup, looksUp := head.operator.(operator.Lookup); looksUp {
		idle = x.followLookup(lookup)
	}
	head.advance(watermark)
	if idle != x.idle {
		x.idle = idle
		head.setIdle(idle)
	}
}

func (x *intake) align(in *input, b barrier) {
	in.blocked = true
	if x.aligned++; x.aligned < len(x.inputs) {
		// The sources here need not wait to hear of it from the leader, who may be far away.
		x.loop.owner.Barrier(b.point, b.kind)
		return
	}
	x.loop.pass(b)
	for _, in := range x.inputs {
		in.blocked = false
	}
	x.queue, x.next = slices.Concat(x.held, x.queue[x.next:]), 0
	x.aligned, x.held = 0, nil
}

// grant gives each sender credit for its share of the queue, in steps of a quarter so that a quiet channel
// is rarely answered.
func (x *intake) grant() {
	share := max(queueTime/time.Duration(len(x.inputs)), turn)
	for _, in := range x.inputs {
		// Credit cannot be taken back, and a subprocess takes its first few tuples at no cost to the loop.
		if in.consumed.rows < firstRows/2 && in.consumed.bytes < queueBytes/2 || x.withholds(in) {
			continue
		}
		ahead := share
		if in.outbox != nil {
			ahead += 2 * time.Duration(in.outbox.link.roundTrip.Load())
		}
		window := int64(x.loop.pace.within(ahead))
		credit := amount{max(in.consumed.rows+window, in.granted.rows), in.consumed.bytes + queueBytes}
		if credit.rows-in.granted.rows > window/4 || credit.bytes-in.granted.bytes > queueBytes/4 {
			in.granted = credit
			in.answer(message{kind: creditMessage, credit: credit})
		}
	}
}

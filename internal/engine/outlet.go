package engine

import (
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/operator"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// outlet routes one task's output, on one edge, to the tasks of other loops.
type outlet struct {
	loop    *loop
	edge    *Edge
	layout  cluster.Layout
	senders []*sender

	combiner operator.Combiner
	prompt   bool
	// heldSince is when a prompt combiner began to keep rows past the end of a turn, or 0.
	heldSince time.Duration
	// A combiner must not merge a row that its operator would find late, so it is bypassed until each receiver
	// has answered the last resume with its watermark. floor is the highest watermark known, here or there.
	resumes   int64
	combining bool
	floor     int64
	// The combiner's rejects are its operator's, so they go to that vertex to be passed on.
	rejects rejecting

	keys       tuple.Keys
	rows       [][]int32
	everyRow   []int32
	shardLoads []int64
	turn       int

	// marker waits for a tuple to ride on, which is the one after beforeBearer more.
	marker       *marker
	beforeBearer int
}

func newOutlet(l *loop, to *Vertex, edge *Edge, layout cluster.Layout) *outlet {
	o := &outlet{loop: l, edge: edge, layout: layout, floor: tuple.StartOfTime}
	if edge.Route == ByKey {
		o.rows, o.shardLoads = make([][]int32, len(layout.Tasks)), make([]int64, len(layout.Owners))
	}
	if plan := to.Operator; plan != nil && plan.Combine != nil && !edge.Rejects {
		columns := RejectColumns()
		o.rejects.outputs = []*output{{receiver: rejectOutlet{o}, columns: columns, view: *tuple.NewBatch(len(columns))}}
		o.prompt, o.combiner = plan.Prompt, plan.Combine(operator.Env{
			Context: l.owner.ctx, Emit: o.route, Wait: l.wait,
			Reject: func(r tuple.Reject) { o.rejects.append(to.Name, r) },
		})
	}
	return o
}

type rejectOutlet struct{ *outlet }

func (o rejectOutlet) process(b *tuple.Batch) { o.senders[0].send(rejectsMessage, b, o.allRows(b)) }

func (o *outlet) connect(c *channel, over *link) {
	c.sender = &sender{channel: c, loop: o.loop, outlet: o}
	if over != nil {
		c.sender.outbox, over.channels[c.id] = o.loop.outbox(over), c
	}
	o.senders = append(o.senders, c.sender)
}

func (o *outlet) process(b *tuple.Batch) {
	if o.combiner != nil && (o.combining || o.startCombining()) {
		o.combiner.Process(b)
	} else {
		o.route(b)
	}
}

func (o *outlet) startCombining() bool {
	for _, s := range o.senders {
		if s.floors.Load() < o.resumes {
			return false
		}
		o.floor = max(o.floor, s.floor.Load())
	}
	o.combining = true
	o.combiner.Advance(o.floor)
	return true
}

func (o *outlet) route(b *tuple.Batch) {
	switch o.chooseBearer(b); {
	case b.Len == 0:
	case len(o.senders) == 1 || o.edge.Route == Forward:
		o.senders[0].send(tuplesMessage, b, o.allRows(b))
	case o.edge.Route == Spread:
		o.spread(b)
	default:
		o.shuffle(b)
	}
}

func (o *outlet) allRows(b *tuple.Batch) []int32 {
	for len(o.everyRow) < b.Len {
		o.everyRow = append(o.everyRow, int32(len(o.everyRow)))
	}
	return o.everyRow[:b.Len]
}

// spread gives rows to the receivers in turn, passing over those that have no room.
func (o *outlet) spread(b *tuple.Batch) {
	rows := o.allRows(b)
	share := (b.Len + len(o.senders) - 1) / len(o.senders)
	hasRoom := func(s *sender) bool { return s.room() > 0 }
	for len(rows) > 0 && o.loop.awaitRoom(func() bool { return slices.ContainsFunc(o.senders, hasRoom) }) {
		o.turn = (o.turn + 1) % len(o.senders)
		s := o.senders[o.turn]
		if n := min(len(rows), share, s.room()); n > 0 {
			s.send(tuplesMessage, b, rows[:n])
			rows = rows[n:]
		}
	}
}

func (o *outlet) shuffle(b *tuple.Batch) {
	o.keys.Fill(b, o.edge.Key)
	for i := range o.rows {
		o.rows[i] = o.rows[i][:0]
	}
	owners, rows, loads := o.layout.Owners, o.rows, o.shardLoads
	for row, hash := range o.keys.Hashes {
		var to int
		if len(owners) == 0 {
			to = tuple.ShardOf(hash, len(rows))
		} else {
			shard := tuple.ShardOf(hash, len(owners))
			loads[shard]++
			to = int(owners[shard])
		}
		rows[to] = append(rows[to], int32(row))
	}
	for i, s := range o.senders {
		s.send(tuplesMessage, b, rows[i])
	}
}

func (o *outlet) loads() cluster.Loads {
	if len(o.shardLoads) < 2 {
		return nil
	}
	return cluster.Loads{o.layout.State: o.shardLoads}
}

func (o *outlet) advance(watermark int64) {
	if o.floor = max(o.floor, watermark); o.combining {
		o.combiner.Advance(o.floor)
	}
	if watermark == tuple.EndOfTime {
		o.flush(true)
	}
	o.broadcast(message{kind: watermarkMessage, watermark: watermark})
}

func (o *outlet) setIdle(idle bool) {
	if idle {
		o.flush(true)
		o.combining = false
		o.broadcast(message{kind: idleMessage})
		return
	}
	o.resumes++
	o.broadcast(message{kind: resumeMessage})
}

func (o *outlet) flush(all bool) {
	if o.combining && (all || o.prompt && !o.mayHold()) {
		o.combiner.Flush()
	}
	o.rejects.emit()
}

func (o *outlet) broadcast(m message) {
	for _, s := range o.senders {
		s.signal(m)
	}
}

func (o *outlet) deliver() {
	for _, s := range o.senders {
		s.deliver()
	}
}

// awaitRoom waits for credit, and reports false if the run was stopped first.
func (l *loop) awaitRoom(hasRoom func() bool) bool {
	if !hasRoom() {
		l.wait(func() {
			defer l.meter.charge(l.meter.charge(&l.meter.blocked))
			for !hasRoom() && l.owner.ctx.Err() == nil {
				<-l.inbox.wake
			}
		})
	}
	return l.owner.ctx.Err() == nil
}

package engine

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

const (
	markerInterval = 20 * time.Millisecond
	// mostUnseen bounds the markers that wait in a sink for a commit.
	mostUnseen = 1024
)

// marker times a batch from its source to a sink. It only ever rides on tuples, so it wakes nobody. Its times are
// this node's uptime; over a link they travel as ages, so no two clocks are compared.
type marker struct {
	// born is when the source began to read the batch, taken when the last loop began on it, and posted when it was queued.
	born, taken, posted time.Duration
	// parked is the end of a turn that gave it no output to ride on. The wait for the next output does not count:
	// a window or a filter means that to happen.
	parked time.Duration
	// epoch is the one that a sink sealed it in.
	epoch uint64
}

// startMarker is called for each batch that a source emits.
func (l *loop) startMarker() {
	if m := &l.meter; m.began >= m.nextMarker {
		m.nextMarker = m.began + markerInterval
		l.follow(marker{born: m.began, taken: m.began})
	}
}

// follow has a marker wait at each way out of the loop.
func (l *loop) follow(m marker) {
	l.meter.marked = true
	for _, t := range l.tasks {
		t.meter.marker = new(m)
		for _, out := range t.outlets {
			if !out.edge.Rejects && (out.marker == nil || out.heldSince == 0) {
				out.marker = new(m)
			}
		}
	}
}

// receive counts a parcel that the loop is about to process, and takes up its marker.
func (l *loop) receive(in *input, p *parcel) {
	head := &l.tasks[0].meter
	edge := &head.edges[in.edge()]
	edge.tuples.Add(int64(p.Len))
	edge.bytes.Add(int64(p.bytes))
	if p.marker == nil {
		return
	}
	m, now := *p.marker, uptime()
	p.marker = nil
	l.owner.meter.mu.Lock()
	head.queueWait.Add(cluster.Mean{Sum: now - m.posted, Count: 1})
	edge.hop.Add(cluster.Mean{Sum: now - m.taken, Count: 1})
	l.owner.meter.mu.Unlock()
	l.follow(marker{born: m.born, taken: now})
}

func (c *channel) edge() int { return int(uint16(c.id >> 32)) }

// enter begins a task's work on a batch, and returns the account to go back to.
func (t *task) enter(b *tuple.Batch) *account {
	if m := &t.meter; m.marker != nil && b.Len > 0 {
		m.rowBytes.Store(rowBytes(b, rand.IntN(b.Len)))
		if t.sink != nil && len(m.unseen) < mostUnseen {
			m.unseen = append(m.unseen, *t.loop.unpark(m.marker))
		}
		m.marker = nil
	}
	return t.loop.meter.charge(&t.meter.busy)
}

func rowBytes(b *tuple.Batch, row int) (size int64) {
	for i := range b.Columns {
		size += 8 + int64(len(b.Columns[i].Value(row).Bytes))
	}
	return size
}

func (l *loop) unpark(m *marker) *marker {
	if m.parked != 0 {
		held := l.meter.began - m.parked
		m.born, m.taken, m.parked = m.born+held, m.taken+held, 0
	}
	return m
}

// endTurn follows the writing of the turn's output.
func (l *loop) endTurn(end time.Time) {
	now := end.Sub(processStart)
	for _, t := range l.tasks {
		if len(t.meter.unseen) > 0 && t.sink.publisher == nil {
			t.show(len(t.meter.unseen), now)
		}
		if l.meter.marked {
			t.meter.marker.park(now)
			for _, out := range t.outlets {
				if out.heldSince == 0 { // a combiner's hold is the engine's choice, so it counts
					out.marker.park(now)
				}
			}
		}
	}
	l.meter.marked = false
}

func (m *marker) park(now time.Duration) {
	if m != nil && m.parked == 0 {
		m.parked = now
	}
}

func (t *task) sealMarkers(epoch uint64) {
	for i := len(t.meter.unseen) - 1; i >= 0 && t.meter.unseen[i].epoch == 0; i-- {
		t.meter.unseen[i].epoch = epoch
	}
}

func (t *task) publishMarkers(committed uint64) {
	count := 0
	for unseen := t.meter.unseen; count < len(unseen) && unseen[count].epoch != 0 && unseen[count].epoch <= committed; {
		count++
	}
	t.show(count, uptime())
}

// show ends the first markers in a sink.
func (t *task) show(count int, now time.Duration) {
	run := &t.loop.owner.meter
	run.mu.Lock()
	defer run.mu.Unlock()
	for _, m := range t.meter.unseen[:count] {
		run.latency.Record(now - m.born)
		t.meter.output.Add(cluster.Mean{Sum: now - m.taken, Count: 1})
	}
	t.meter.unseen = slices.Delete(t.meter.unseen, 0, count)
}

// chooseBearer picks the row of a batch that the outlet's marker goes with, so that a busy task gets more of them.
func (o *outlet) chooseBearer(b *tuple.Batch) {
	if o.marker != nil && b.Len > 0 {
		o.beforeBearer = rand.IntN(b.Len)
	}
}

// bear gives the outlet's marker to rows that are about to be sent, if its bearer is among them.
func (s *sender) bear(kind messageKind, rows int) (local *marker) {
	o := s.outlet
	if o.marker == nil || kind != tuplesMessage {
		return nil
	}
	if o.beforeBearer -= rows; o.beforeBearer >= 0 {
		return nil
	}
	m := s.loop.unpark(o.marker)
	if o.marker = nil; s.outbox == nil {
		return m
	}
	s.outbox.add(s.id, message{kind: markerMessage, marker: m})
	s.outbox.markers = append(s.outbox.markers, len(s.outbox.encoded)-wordsBody)
	return nil
}

// stampMarkers turns the times of the markers in a frame into ages, as it leaves.
func (o *outbox) stampMarkers() {
	for _, at := range o.markers {
		for _, word := range [][]byte{o.encoded[at:], o.encoded[at+8:]} {
			binary.LittleEndian.PutUint64(word, uint64(uptime())-binary.LittleEndian.Uint64(word))
		}
	}
	o.markers = o.markers[:0]
}

// holdMarker keeps a marker from a link for the tuples that follow it, and reports whether the message was one.
func (in *input) holdMarker(m message) bool {
	if m.kind == markerMessage {
		sent := uptime() - time.Duration(in.outbox.link.meter.transit.Load())
		in.arriving = &marker{born: sent - m.marker.born, taken: sent - m.marker.taken}
		return true
	}
	if m.kind == tuplesMessage && in.arriving != nil {
		m.parcel.marker, in.arriving = in.arriving, nil
	}
	if m.kind == tuplesMessage && m.parcel.marker != nil {
		m.parcel.marker.posted = uptime()
	}
	return false
}

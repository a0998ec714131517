package multilang

import (
	"fmt"
	"time"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// emitted is one tuple of output. It leaves once its anchors have their answers, if any is an ack.
type emitted struct {
	values    []byte
	stream    *stream
	eventTime int64
	// Of its anchors, answers counts those that have one, and forgotten those whose try is over.
	anchors, answers, forgotten int
	released                    bool
	// charged is its share of heldBytes.
	charged int
}

// output gathers a bolt's output into batches.
type output struct {
	outputs
	batch *tuple.Batch
	// lastTime is the event time of the last tuple that was acked.
	lastTime  int64
	heldBytes int
	spares    []*emitted
	scratch   []byte
}

const (
	mostHeldBytes = 256 << 20
	// What an emit and each of its anchors take beside the values, which may be as short as [1].
	emitBytes, anchorBytes = 96, 8
)

func (b *bolt) emitted(m *message) error {
	if m.wantsTaskIDs() {
		b.asksIDs = true
		b.process.in.gathers.Store(false)
		b.process.out.sendFirst(b.who.taskIDs())
	}
	if len(b.spares) == 0 {
		b.spares = append(b.spares, &emitted{})
	}
	e := b.spares[len(b.spares)-1]
	b.spares = b.spares[:len(b.spares)-1]
	stream, fault := b.streamOf(m, &b.scratch)
	*e = emitted{values: append(e.values[:0], m.values...), stream: stream, eventTime: tuple.StartOfTime}
	named, abandoned := false, false
	format.Elements(tuple.Value{Kind: tuple.JSON, Bytes: m.anchors}, &b.scratch, func(anchor tuple.Value) {
		id := idOf(anchor)
		named = true
		if t := b.find(id); t != nil {
			e.anchors, e.eventTime, t.emits = e.anchors+1, max(e.eventTime, t.eventTime), append(t.emits, e)
			if fault != nil {
				t.fault = fault
			}
		} else if b.abandoned[id] {
			abandoned = true
		}
	})
	e.charged = len(e.values) + emitBytes + e.anchors*anchorBytes
	if b.heldBytes += e.charged; e.anchors == 0 {
		e.eventTime = b.looseTime()
	}
	switch {
	case e.anchors > 0:
	case abandoned:
		b.recycle(e)
	case fault != nil:
		b.env.Reject(tuple.Reject{Cause: "the subprocess failed: " + fault.Error(), Raw: m.values})
		b.recycle(e)
	case named:
		// It is for a tick, or for a tuple that has been acked.
		b.write(e)
		b.recycle(e)
	default:
		b.loose = append(b.loose, e)
	}
	if b.heldBytes > mostHeldBytes {
		b.shedLoose()
		return fmt.Errorf("it emitted more than %d MiB for tuples that it has not acked", mostHeldBytes>>20)
	}
	return nil
}

// looseTime is the event time of an emit without anchors: most likely, that of the tuple that the bolt is at.
func (b *bolt) looseTime() int64 {
	if b.inFlight > 0 {
		return b.sent.all()[0].eventTime
	}
	if known := max(b.lastTime, b.watermark); known != tuple.StartOfTime {
		return known
	}
	return time.Now().UnixMicro()
}

func (b *bolt) release(t *tracked) {
	for _, e := range t.emits {
		if !e.released {
			e.released = true
			b.write(e)
		}
	}
	b.forget(t)
}

// forget takes a tuple off the emits that are anchored to it.
func (b *bolt) forget(t *tracked) {
	for _, e := range t.emits {
		if e.forgotten++; e.forgotten == e.anchors {
			b.recycle(e)
		}
	}
	t.emits = t.emits[:0]
}

func (b *bolt) recycle(e *emitted) {
	if b.heldBytes -= e.charged; len(b.spares) < mostWindow && cap(e.values) <= pipeBytes {
		b.spares = append(b.spares, e)
	}
}

func (b *bolt) write(e *emitted) {
	columns, i := b.batch.Columns, 0
	format.Elements(tuple.Value{Kind: tuple.JSON, Bytes: e.values}, &b.scratch, func(v tuple.Value) {
		columns[e.stream.columns[i]].Append(v)
		i++
	})
	if len(b.streams) > 1 {
		columns[len(b.fields)-1].AppendBytes(tuple.String, []byte(e.stream.name))
	}
	if len(columns) > len(b.fields) {
		columns[len(b.fields)].AppendWord(tuple.Time, uint64(e.eventTime))
	}
	b.batch.Len++
	for i := range columns {
		if columns[i].Len() < b.batch.Len {
			columns[i].AppendWord(tuple.Null, 0)
		}
	}
	if b.batch.Full() {
		b.flush()
	}
}

func (b *bolt) flush() {
	b.env.Emit(b.batch)
	b.batch.Reset()
}

package broker

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// defaultMaxMessage is within what Kafka and NATS take unless they are told otherwise.
const defaultMaxMessage = 1_000_000

// FirstLook is how long a sink that opens waits to hear the destination's limit on messages.
const FirstLook = time.Second

// Output holds the keys of a sink that writes each tuple as a message.
type Output struct {
	format.Output
	MaxMessage int    `key:"max_message" doc:"The bytes that a message may have; a larger one is a reject. 1000000 if absent."`
	Delivery   string `key:"delivery" doc:"exactly-once, or at-least-once, which does not wait for the commit."`
}

// Limit is the most bytes that a message's key and value may have together.
func (o Output) Limit() int { return cmp.Or(o.MaxMessage, defaultMaxMessage) }

// Check reports whether the stream can be written.
func (o Output) Check(in tuple.Stream) error {
	switch {
	case o.MaxMessage < 0 || o.MaxMessage > format.MaxRecord:
		return &job.KeyError{Key: "max_message", Cause: fmt.Sprintf("it must be from 1 to %d", format.MaxRecord)}
	case o.Tabular() && len(o.Columns) == 0:
		return &job.KeyError{Key: "format", Cause: "messages have no header", Fix: "give the order of their cells with columns"}
	}
	return cmp.Or(connector.CheckDelivery(o.Delivery), o.Output.Check(in))
}

// A message is kept as the lengths of its key and its value, and then their bytes. A key's length is one more than
// its bytes, and 0 if there is none. The sink's Signature is the version of this form.
const lengthBytes = 8

// Cut splits encoded output into its first message and the rest. Only a missing key is nil.
func Cut(output []byte) (key, value, rest []byte) {
	keyLength, valueLength := binary.LittleEndian.Uint32(output), binary.LittleEndian.Uint32(output[4:])
	if rest = output[lengthBytes:]; keyLength > 0 {
		key, rest = rest[:keyLength-1], rest[keyLength-1:]
	}
	return key, rest[:valueLength], rest[valueLength:]
}

// Encoder turns each row into a message.
type Encoder struct {
	keys   Output
	rows   *format.Encoder
	schema tuple.Schema
	key    []int
	reject func(tuple.Reject)
	limit  atomic.Int64
}

// NewEncoder returns an encoder for keys that passed Check. The fields named in key form a message's key.
func (o Output) NewEncoder(schema tuple.Schema, key []string, reject func(tuple.Reject)) *Encoder {
	e := &Encoder{keys: o, rows: o.Output.NewEncoder(schema, reject), schema: schema, reject: reject}
	e.rows.Header = slices.Clone(o.Columns)
	for _, name := range key {
		e.key = append(e.key, schema.Index(name))
	}
	e.limit.Store(int64(o.Limit()))
	return e
}

// Restrict rejects from now on what is past the destination's own limit too. Any goroutine may call it.
func (e *Encoder) Restrict(limit int) { e.limit.Store(int64(min(limit, e.keys.Limit()))) }

// Encode implements connector.Sink.
func (e *Encoder) Encode(dst []byte, b *tuple.Batch) []byte {
	limit, endsLine := int(e.limit.Load()), e.keys.Format != "msgpack"
	for row := range b.Len {
		start := len(dst)
		var keyed bool
		if dst, keyed = e.appendKey(binary.LittleEndian.AppendUint64(dst, 0), b, row); keyed {
			binary.LittleEndian.PutUint32(dst[start:], uint32(len(dst)-start-lengthBytes+1))
		}
		value := len(dst)
		var cause string
		if dst, cause = e.rows.EncodeRow(dst, b, row); cause == "" && endsLine {
			dst = dst[:len(dst)-1]
		}
		binary.LittleEndian.PutUint32(dst[start+4:], uint32(len(dst)-value))
		if size := len(dst) - start - lengthBytes; cause == "" && size > limit {
			cause = fmt.Sprintf("the message has %d bytes, and may have %d; raise max_message and the broker's limit", size, limit)
		}
		if cause != "" {
			dst = dst[:start]
			e.reject(format.RejectOf(e.schema, b, row, cause))
		}
	}
	return dst
}

// appendKey writes one field as text, and several as a JSON array.
func (e *Encoder) appendKey(dst []byte, b *tuple.Batch, row int) (out []byte, keyed bool) {
	switch len(e.key) {
	case 0:
		return dst, false
	case 1:
		v := b.Columns[e.key[0]].Value(row)
		return tuple.AppendText(dst, v), v.Kind != tuple.Null
	}
	dst = append(dst, '[')
	for _, column := range e.key {
		dst = append(format.AppendJSON(dst, b.Columns[column].Value(row)), ',')
	}
	dst[len(dst)-1] = ']'
	return dst, true
}

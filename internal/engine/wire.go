package engine

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// On a link, a message is its channel's id (8 bytes), its kind, the length of its body (4 bytes) and the body:
// a batch as tuple.Batch.Encode writes it, or three words. The mesh's protocol version covers this format.
const (
	messageHead = 8 + 1 + 4
	wordsBody   = 3 * 8
)

var errBadFrame = errors.New("a frame on a data link is damaged")

func appendHead(dst []byte, id uint64, kind messageKind, size int) []byte {
	return binary.LittleEndian.AppendUint32(append(binary.LittleEndian.AppendUint64(dst, id), byte(kind)), uint32(size))
}

func appendBatch(dst []byte, id uint64, kind messageKind, b *tuple.Batch, rows []int32) (_ []byte, size int) {
	dst = appendHead(dst, id, kind, 0)
	body := len(dst)
	dst = b.Encode(dst, rows)
	binary.LittleEndian.PutUint32(dst[body-4:], uint32(len(dst)-body))
	return dst, len(dst) - body
}

func appendMessage(dst []byte, id uint64, m message) []byte {
	words := [3]uint64{uint64(m.watermark)}
	switch m.kind {
	case barrierMessage:
		words = [3]uint64{uint64(m.barrier.point.Attempt), m.barrier.point.Epoch, uint64(m.barrier.kind)}
	case markerMessage:
		words = [3]uint64{uint64(m.marker.born), uint64(m.marker.taken)}
	case creditMessage:
		words = [3]uint64{uint64(m.credit.rows), uint64(m.credit.bytes)}
	}
	dst = appendHead(dst, id, m.kind, wordsBody)
	for _, word := range words {
		dst = binary.LittleEndian.AppendUint64(dst, word)
	}
	return dst
}

func readMessages(frame []byte, take func(id uint64, m message) error) error {
	for len(frame) > 0 {
		if len(frame) < messageHead || int(binary.LittleEndian.Uint32(frame[9:])) > len(frame)-messageHead {
			return errBadFrame
		}
		end := messageHead + int(binary.LittleEndian.Uint32(frame[9:]))
		m, err := readMessage(messageKind(frame[8]), frame[messageHead:end])
		if err == nil {
			err = take(binary.LittleEndian.Uint64(frame), m)
		}
		if err != nil {
			return err
		}
		frame = frame[end:]
	}
	return nil
}

func readMessage(kind messageKind, body []byte) (message, error) {
	m := message{kind: kind}
	if kind == tuplesMessage || kind == rejectsMessage {
		m.parcel = parcels.Get().(*parcel)
		m.parcel.wire, m.parcel.bytes = append(m.parcel.wire[:0], body...), len(body)
		return m, m.parcel.Decode(m.parcel.wire)
	}
	if kind > floorMessage || len(body) != wordsBody {
		return m, errBadFrame
	}
	first, second := binary.LittleEndian.Uint64(body), binary.LittleEndian.Uint64(body[8:])
	switch kind {
	case barrierMessage:
		m.barrier = barrier{cluster.Point{Attempt: uint32(first), Epoch: second}, cluster.BarrierKind(body[16])}
	case markerMessage:
		m.marker = &marker{born: time.Duration(first), taken: time.Duration(second)}
	case creditMessage:
		m.credit = amount{int64(first), int64(second)}
	default:
		m.watermark = int64(first)
	}
	return m, nil
}

package migrate

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"

	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/transport"
)

func TestAShipmentArrivesWholeOrNotAtAll(t *testing.T) {
	sent := shipment{Version: 7}
	for i, size := range []int{1, pieceBytes, pieceBytes + 1, 5, 3 * pieceBytes} {
		sent.Chunks = append(sent.Chunks, state.Chunk{Data: bytes.Repeat([]byte{byte(i)}, size)})
	}
	const frames = 1 + 2 + 3
	for cutAfter := 1; cutAfter <= frames; cutAfter++ {
		near, far := net.Pipe()
		go func() {
			count := 0
			_ = sent.send(transport.NewFrames(near, 2*pieceBytes), func(int) {
				if count++; count == cutAfter {
					near.Close()
				}
			})
		}()
		got, err := receiveShipment(transport.NewFrames(far, 2*pieceBytes), func() {})
		if cutAfter < frames {
			if err == nil || errors.Is(err, io.EOF) {
				t.Errorf("cut after %d frames, it gave %v", cutAfter, err)
			}
			continue
		}
		if err != nil || got.Version != sent.Version || len(got.Chunks) != len(sent.Chunks) {
			t.Fatalf("got %d chunks, %v", len(got.Chunks), err)
		}
		for i, c := range got.Chunks {
			if !bytes.Equal(c.Data, sent.Chunks[i].Data) {
				t.Errorf("chunk %d differs", i)
			}
		}
	}
}

package migrate

import (
	"bytes"
	"net"
	"testing"

	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/transport"
)

// tape is a connection that gives back what was written to it.
type tape struct {
	net.Conn
	buffer *bytes.Buffer
}

func (t tape) Read(p []byte) (int, error)  { return t.buffer.Read(p) }
func (t tape) Write(p []byte) (int, error) { return t.buffer.Write(p) }

func FuzzShipments(f *testing.F) {
	for _, size := range []int{3, 1 << 62} {
		var stream bytes.Buffer
		frames := transport.NewFrames(tape{buffer: &stream}, pieceBytes)
		_ = frames.Send(shipment{Version: 1, Chunks: []state.Chunk{{Data: []byte("a")}, {}}, Large: []largeChunk{{1, size}}})
		_ = frames.Write([]byte("abc"))
		f.Add(stream.Bytes())
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		s, err := receiveShipment(transport.NewFrames(tape{buffer: bytes.NewBuffer(stream)}, pieceBytes), func() {})
		if n := len(s.Large); err == nil && n > 0 && len(s.Chunks[s.Large[n-1].Index].Data) != s.Large[n-1].Size {
			t.Fatal("a chunk arrived in part")
		}
	})
}

package migrate

import (
	"errors"
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/transport"
)

// shipment is a message of a copy or fetch stream.
type shipment struct {
	// Version is that of the sender's record. The receiver judges the chunks by one at least as new.
	Version uint64
	// Switched is the newest Switch barrier that the sender knows of.
	Switched cluster.Point
	Chunks   []state.Chunk
	// Large lists the chunks whose data follows in frames of its own. Encoding one whole would copy it several
	// times over, in steps long enough to hold up the node's tuples.
	Large []largeChunk
}

type largeChunk struct{ Index, Size int }

const (
	// A shipment is closed once it holds shipmentBytes.
	shipmentBytes = 1 << 20
	pieceBytes    = 256 << 10
)

// send writes the shipment, and calls sent with the size of each frame.
func (s shipment) send(frames *transport.Frames, sent func(size int)) error {
	whole, size := s.Chunks, 0
	s.Chunks = slices.Clone(whole)
	for i, c := range whole {
		if len(c.Data) > pieceBytes {
			s.Chunks[i].Data, s.Large = nil, append(s.Large, largeChunk{i, len(c.Data)})
		}
		size += len(s.Chunks[i].Data)
	}
	if err := frames.Send(s); err != nil {
		return err
	}
	sent(size)
	for _, large := range s.Large {
		for piece := range slices.Chunk(whole[large.Index].Data, pieceBytes) {
			if err := frames.Write(piece); err != nil {
				return err
			}
			sent(len(piece))
		}
	}
	return nil
}

var errBadShipment = errors.New("a shipment of state is cut short or damaged")

// receiveShipment reads what send wrote, and calls heard at each frame. It returns io.EOF only between shipments.
func receiveShipment(frames *transport.Frames, heard func()) (s shipment, err error) {
	if err := frames.Receive(&s); err != nil {
		return s, err
	}
	heard()
	for _, large := range s.Large {
		if large.Index < 0 || large.Index >= len(s.Chunks) || large.Size < 0 {
			return s, errBadShipment
		}
		data := make([]byte, 0, min(large.Size, 1<<30)) // the size may be damaged
		for len(data) < large.Size {
			piece, err := frames.Read()
			if err != nil || len(piece) > large.Size-len(data) {
				return s, errBadShipment
			}
			data = append(data, piece...)
			heard()
		}
		s.Chunks[large.Index].Data = data
	}
	return s, nil
}

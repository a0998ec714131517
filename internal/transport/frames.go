package transport

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"sync"

	"github.com/vmihailenco/msgpack/v5"
)

const (
	frameHeader = 4
	// keptBuffer is the largest buffer that outlives its frame, so one huge frame does not pin its memory.
	keptBuffer = 4 << 20
)

// ErrFrameTooLarge reports a frame past the limit given to NewFrames.
var ErrFrameTooLarge = errors.New("frame too large")

// Frames cuts a connection into length-prefixed messages. Any number of goroutines may write; one may read.
// It never reads past the frame it returns.
type Frames struct {
	conn  net.Conn
	limit int

	writing sync.Mutex
	out     []byte

	header [frameHeader]byte
	in     []byte
}

// NewFrames frames conn. Frames of more than limit bytes are refused in both directions.
func NewFrames(conn net.Conn, limit int) *Frames {
	return &Frames{conn: conn, limit: min(limit, math.MaxInt32)}
}

// Write sends the parts, joined, as one frame in one write to the connection.
func (f *Frames) Write(parts ...[]byte) error {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	if size > f.limit {
		return f.tooLarge(size)
	}
	f.writing.Lock()
	defer f.writing.Unlock()
	frame := binary.BigEndian.AppendUint32(slices.Grow(f.out[:0], frameHeader+size), uint32(size))
	for _, part := range parts {
		frame = append(frame, part...)
	}
	if cap(frame) <= keptBuffer {
		f.out = frame
	}
	_, err := f.conn.Write(frame)
	return err
}

// Read returns the next frame, which is valid until the next Read or Receive. It returns io.EOF only between frames.
func (f *Frames) Read() ([]byte, error) {
	if _, err := io.ReadFull(f.conn, f.header[:]); err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint32(f.header[:]))
	if size > f.limit {
		return nil, f.tooLarge(size)
	}
	frame := slices.Grow(f.in[:0], size)[:size]
	if cap(frame) <= keptBuffer {
		f.in = frame
	}
	if _, err := io.ReadFull(f.conn, frame); errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return nil, err
	}
	return frame, nil
}

// Send writes v as one MessagePack frame.
func (f *Frames) Send(v any) error {
	frame, err := msgpack.Marshal(v)
	if err != nil {
		return err
	}
	return f.Write(frame)
}

// Receive decodes the next frame into v, which shares no memory with the frame.
func (f *Frames) Receive(v any) error {
	frame, err := f.Read()
	if err != nil {
		return err
	}
	return msgpack.Unmarshal(frame, v)
}

// Close closes the connection.
func (f *Frames) Close() error { return f.conn.Close() }

func (f *Frames) tooLarge(size int) error {
	return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrFrameTooLarge, size, f.limit)
}

package transport

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
)

// loop is a connection that reads back what was written to it.
type loop struct {
	net.Conn
	buffer bytes.Buffer
	writes int
}

func (l *loop) Read(p []byte) (int, error) { return l.buffer.Read(p) }
func (l *loop) Write(p []byte) (int, error) {
	l.writes++
	return l.buffer.Write(p)
}

func TestFramesCostOneWriteAndNoAllocation(t *testing.T) {
	conn := &loop{}
	frames := NewFrames(conn, 100)
	head, body := []byte("head "), []byte("body")
	allocations := testing.AllocsPerRun(10, func() {
		conn.writes = 0
		if err := frames.Write(head, body); err != nil || conn.writes != 1 {
			t.Fatal(err, conn.writes)
		}
		if got := must(frames.Read()); string(got) != "head body" {
			t.Fatalf("read %q", got)
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations a frame", allocations)
	}
}

func TestFramesKeepTheirLimits(t *testing.T) {
	conn := &loop{}
	small, large := NewFrames(conn, 10), NewFrames(conn, 2*keptBuffer)
	if err := small.Write(make([]byte, 11)); !errors.Is(err, ErrFrameTooLarge) || conn.writes > 0 {
		t.Errorf("write past the limit: %v", err)
	}
	_ = large.Write(make([]byte, keptBuffer+1))
	if len(must(large.Read())) != keptBuffer+1 || cap(large.in) > keptBuffer || cap(large.out) > keptBuffer {
		t.Error("a huge frame was lost, or its buffer kept")
	}
	_ = large.Write(make([]byte, 11))
	if _, err := small.Read(); !errors.Is(err, ErrFrameTooLarge) {
		t.Errorf("read past the limit: %v", err)
	}
	conn.buffer.Reset()
	_ = small.Write([]byte("cut"))
	conn.buffer.Truncate(frameHeader)
	if _, err := small.Read(); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a cut frame: %v", err)
	}
}

func TestReceivedValuesOutliveTheFrame(t *testing.T) {
	frames := NewFrames(&loop{}, 100)
	var first, second struct{ Body []byte }
	err := errors.Join(frames.Send(map[string][]byte{"Body": []byte("one")}), frames.Receive(&first),
		frames.Send(map[string][]byte{"Body": []byte("two")}), frames.Receive(&second))
	if err != nil || string(first.Body) != "one" || string(second.Body) != "two" {
		t.Errorf("got %q, %q, %v", first.Body, second.Body, err)
	}
}

package tcp

import (
	"bufio"
	"context"
	"net"
	"sync"
	"testing"

	"github.com/thalweg-io/thalweg/internal/connector/conformance"
)

// receiver keeps the whole lines that it is sent.
type receiver struct {
	mu    sync.Mutex
	lines []byte
}

// listen returns what closes the listener and its connections, and waits for that.
func (r *receiver) listen(t *testing.T, address string) (bound string, stop func()) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	context.AfterFunc(ctx, func() { listener.Close() })
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(ctx, func() { conn.Close() })
			serving.Go(func() { r.read(conn) })
		}
	})
	return listener.Addr().String(), func() {
		cancel()
		serving.Wait()
	}
}

func (r *receiver) read(conn net.Conn) {
	for in := bufio.NewReader(conn); ; {
		line, err := in.ReadBytes('\n')
		if err != nil {
			return
		}
		r.mu.Lock()
		r.lines = append(r.lines, line...)
		r.mu.Unlock()
	}
}

func TestConforms(t *testing.T) {
	conformance.Sink(t, func(t *testing.T) conformance.Output {
		r := &receiver{}
		address, stop := r.listen(t, "127.0.0.1:0")
		return conformance.Output{
			Config: &Sink{Address: address},
			Read: func() []int64 {
				r.mu.Lock()
				defer r.mu.Unlock()
				return conformance.IDs(t, r.lines)
			},
			Interrupt: func() func() {
				stop()
				return func() { r.listen(t, address) }
			},
		}
	})
}

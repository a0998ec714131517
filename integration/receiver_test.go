package integration

import (
	"bufio"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A receiver is the other end of a tcp sink. It drops the half line that a dying sender may leave.
type receiver struct {
	address     string
	connections atomic.Int64
	lines       atomic.Int64

	// stalled is held to keep the receiver from reading.
	stalled sync.RWMutex
	mu      sync.Mutex
	text    []byte
}

func listenOnLoopback() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") }

func newReceiver(t *testing.T, listen func() (net.Listener, error)) *receiver {
	t.Helper()
	listener, err := listen()
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	r := &receiver{address: listener.Addr().String()}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			r.connections.Add(1)
			go r.receive(conn)
		}
	}()
	return r
}

func (r *receiver) receive(conn net.Conn) {
	defer conn.Close()
	for reader := bufio.NewReader(conn); ; {
		line, err := reader.ReadBytes('\n')
		if err != nil {
			return
		}
		r.stalled.RLock()
		r.mu.Lock()
		r.text = append(r.text, line...)
		r.mu.Unlock()
		r.stalled.RUnlock()
		r.lines.Add(1)
	}
}

func (r *receiver) stall(t *testing.T) (resume func()) {
	r.stalled.Lock()
	resume = sync.OnceFunc(r.stalled.Unlock)
	t.Cleanup(resume)
	return resume
}

func (r *receiver) output() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.text)
}

// history gives the rows below end time to cross the socket. Those that never do are for the checker to report.
func (r *receiver) history(t *testing.T, ref reference, first, end int64) (h history) {
	ctx := patient(t)
	for seen := int64(-1); ctx.Err() == nil; time.Sleep(poll) {
		if lines := r.lines.Load(); lines != seen {
			if seen, h = lines, ref.read(r.output()); len(h.wrong) > 0 || len(h.judge(first, end).lost) == 0 {
				break
			}
		}
	}
	return h
}

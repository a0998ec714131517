// Package harness holds what the benchmarks and the experiments share: a receiver that times a job's output without
// allocating, and the arithmetic and wording of figures.
package harness

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/thalweg-io/thalweg/integration/lab"
)

// Receiver takes lines from any number of tcp sinks. It reads the clock and locks once per read, not per line.
type Receiver struct {
	listener net.Listener
	take     func(line []byte, arrived int64) // called under mu, with Unix microseconds

	mu   sync.Mutex
	open map[net.Conn]bool
}

// Listen opens a port on loopback.
func Listen(take func(line []byte, arrived int64)) (*Receiver, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Receiver{listener: listener, take: take, open: map[net.Conn]bool{}}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			r.Locked(func() { r.open[conn] = true })
			go r.read(conn)
		}
	}()
	return r, nil
}

// Port is where sinks should connect.
func (r *Receiver) Port() int { return r.listener.Addr().(*net.TCPAddr).Port }

// Locked runs f while no line is being taken.
func (r *Receiver) Locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// read drops a last line that has no end, as a killed sender may leave.
func (r *Receiver) read(conn net.Conn) {
	defer r.Locked(func() { delete(r.open, conn) })
	defer conn.Close()
	buffer, held := make([]byte, 256<<10), 0
	for held < len(buffer) {
		n, err := conn.Read(buffer[held:])
		arrived := time.Now().UnixMicro()
		rest := buffer[:held+n]
		r.mu.Lock()
		for end := bytes.IndexByte(rest, '\n'); end >= 0; end = bytes.IndexByte(rest, '\n') {
			r.take(rest[:end], arrived)
			rest = rest[end+1:]
		}
		r.mu.Unlock()
		if err != nil {
			return
		}
		held = copy(buffer, rest)
	}
}

// AwaitHangUp waits until no sink is connected, so that all that was sent has been taken.
func (r *Receiver) AwaitHangUp(ctx context.Context) error {
	return lab.Await(ctx, "the sinks to hang up", func(context.Context) (err error) {
		r.Locked(func() {
			if len(r.open) > 0 {
				err = fmt.Errorf("%d are connected", len(r.open))
			}
		})
		return err
	})
}

// Close ends the listener and its connections.
func (r *Receiver) Close() {
	r.listener.Close()
	r.Locked(func() {
		for conn := range r.open {
			conn.Close()
		}
	})
}

// Field reads the natural number after a name, or gives -1.
func Field(line []byte, name string) int64 {
	_, rest, _ := bytes.Cut(line, []byte(name))
	value := int64(0)
	for i, c := range rest {
		if c < '0' || c > '9' {
			if i > 0 && (c == ',' || c == '}' || c == '"') {
				return value
			}
			break
		}
		value = value*10 + int64(c-'0')
	}
	return -1
}

package main

import (
	"bytes"
	"net"
	"sync"
	"time"
)

// receiver takes lines from any number of tcp sinks. It reads the clock and locks once per read, not per line.
type receiver struct {
	listener net.Listener
	take     func(line []byte, arrived int64) // called under mu, with Unix microseconds

	mu   sync.Mutex
	open map[net.Conn]bool
}

func listen(take func(line []byte, arrived int64)) (*receiver, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &receiver{listener: listener, take: take, open: map[net.Conn]bool{}}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			r.locked(func() { r.open[conn] = true })
			go r.read(conn)
		}
	}()
	return r, nil
}

func (r *receiver) port() int { return r.listener.Addr().(*net.TCPAddr).Port }

// locked runs f while no line is being taken.
func (r *receiver) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// read drops a last line that has no end, as a killed sender may leave.
func (r *receiver) read(conn net.Conn) {
	defer r.locked(func() { delete(r.open, conn) })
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

func (r *receiver) close() {
	r.listener.Close()
	r.locked(func() {
		for conn := range r.open {
			conn.Close()
		}
	})
}

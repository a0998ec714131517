package conformance

import (
	"io"
	"net"
	"sync"
	"testing"
)

// Relay passes connections on to a server, so that a test can cut a connector off from it.
type Relay struct {
	// Address is where the connector should connect.
	Address string

	mu    sync.Mutex
	cut   bool
	conns []net.Conn
}

// NewRelay listens on loopback until the test ends.
func NewRelay(t testing.TB, server string) *Relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := &Relay{Address: listener.Addr().String()}
	t.Cleanup(func() {
		listener.Close()
		r.Interrupt()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(client, server)
		}
	}()
	return r
}

func (r *Relay) serve(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	r.mu.Lock()
	cut := r.cut
	r.conns = append(r.conns, client, server)
	r.mu.Unlock()
	if !cut {
		go func() {
			_, _ = io.Copy(server, client)
			server.Close()
		}()
		_, _ = io.Copy(client, server)
	}
}

// Interrupt closes every connection, and each new one until mend is called.
func (r *Relay) Interrupt() (mend func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, conn := range r.conns {
		conn.Close()
	}
	r.cut, r.conns = true, nil
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.cut = false
	}
}

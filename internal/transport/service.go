package transport

import (
	"net"
	"sync"
)

// Service says what a connection is for. Each has its own listener on the mesh port.
type Service uint8

// The services.
const (
	Gossip  Service = iota // membership
	Raft                   // consensus
	Control                // orders, reports and heartbeats
	Data                   // tuples between tasks
	Copy                   // state on its way to a copy
	Fetch                  // state read back from a copy
	API                    // requests forwarded between agents
	Tap                    // samples of tuples
	Keys                   // rings of keys; the mesh serves this one itself
)

var serviceNames = [...]string{
	Gossip: "gossip", Raft: "raft", Control: "control", Data: "data", Copy: "copy", Fetch: "fetch", API: "api",
	Tap: "tap", Keys: "keys",
}

func (s Service) String() string { return serviceNames[s] }

// bulk reports whether the service carries tuples or state, which are worth large buffers and compression.
func (s Service) bulk() bool { return s == Data || s == Copy || s == Fetch }

// listener hands out the incoming connections of one service.
type listener struct {
	addr   net.Addr
	conns  chan *Conn
	closed chan struct{}
	once   sync.Once
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		select {
		case conn := <-l.conns:
			if !conn.foreign() { // judged this late because a starting node learns its cluster after the port opens
				return conn, nil
			}
			conn.Close()
		case <-l.closed:
			return nil, net.ErrClosed
		}
	}
}

func (l *listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *listener) Addr() net.Addr { return l.addr }

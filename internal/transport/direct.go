package transport

import (
	"io"
	"net"
	"syscall"
)

// Pollable is a socket or a file that never blocks the thread, because Go's poller waits for it.
type Pollable interface {
	io.ReadWriter
	syscall.Conn
}

// directConn is a connection that is read and written through Direct.
type directConn struct {
	net.Conn
	direct io.ReadWriter
}

func (c directConn) Read(p []byte) (int, error)  { return c.direct.Read(p) }
func (c directConn) Write(p []byte) (int, error) { return c.direct.Write(p) }

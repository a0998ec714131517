package transport

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/s2"
)

// bulkBuffer is how much of a bulk stream one system call moves, and the size of a compressed block.
const bulkBuffer = 256 << 10

// Conn is an encrypted stream to a peer that holds the cluster key. When Write returns, the bytes are with the
// kernel. After a timeout, a write, or a read of a compressed stream, cannot be resumed: close the connection.
type Conn struct {
	mesh   *Mesh
	socket *socket
	peer   hello
	// keyID names the key that the peer last proved for this connection, and session the connection itself.
	keyID   atomic.Pointer[string]
	session string

	service        Service
	callersCluster string

	in io.Reader

	writing    sync.Mutex
	out        io.Writer
	compressor *s2.Writer // nil unless the stream is compressed
}

// open builds the layers of a connection whose handshake is done.
func (m *Mesh) open(socket *socket, secure *tls.Conn, service Service) (*Conn, error) {
	state := secure.ConnectionState()
	c := &Conn{mesh: m, socket: socket, peer: helloOf(state), in: secure, out: secure}
	c.service, c.callersCluster = service, state.ServerName
	session, err := state.ExportKeyingMaterial("thalweg session", nil, sessionSize)
	if err == nil {
		err = m.self.checkVersion(c.peer)
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	c.session = string(session)
	remote := c.peer.domain != m.self.domain
	if remote && m.shaper != nil {
		socket.Conn = m.shaper.slow(socket.Conn, c.peer.domain)
	}
	socket.in, socket.gathering = socket.Conn, true
	if service.bulk() {
		socket.in = bufio.NewReaderSize(socket.Conn, bulkBuffer)
		if remote {
			c.in = s2.NewReader(secure, s2.ReaderMaxBlockSize(bulkBuffer))
			c.compressor = s2.NewWriter(secure, s2.WriterConcurrency(1), s2.WriterBlockSize(bulkBuffer))
			c.out = c.compressor
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		socket.Close()
		return nil, net.ErrClosed
	}
	// Under the lock, so that a removal of the key either is seen here or finds the connection.
	key := m.ring.signerOf(state)
	if key == nil {
		socket.Close()
		return nil, ErrWrongKey
	}
	c.keyID.Store(&key.id)
	m.conns[c] = struct{}{}
	m.contacts.meet(c.peer)
	return c, nil
}

// Peer returns the name of the node at the other end.
func (c *Conn) Peer() string { return c.peer.name }

// PeerDomain returns the domain of the node at the other end.
func (c *Conn) PeerDomain() string { return c.peer.domain }

// ToSelf reports whether the other end is this very Mesh, rather than another that may have the same name.
func (c *Conn) ToSelf() bool { return c.peer.boot == c.mesh.self.boot }

func (c *Conn) Read(p []byte) (int, error) { return c.in.Read(p) }

func (c *Conn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err := c.out.Write(p)
	if err == nil && c.compressor != nil {
		err = c.compressor.Flush()
	}
	if err == nil {
		err = c.socket.flush()
	}
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

// Close never blocks, and ends any Read or Write in progress. It sends no TLS alert, since that could wait on a
// frozen peer; the protocols above mark their own ends.
func (c *Conn) Close() error {
	c.mesh.mu.Lock()
	delete(c.mesh.conns, c)
	c.mesh.mu.Unlock()
	return c.socket.Close()
}

func (c *Conn) LocalAddr() net.Addr                { return c.socket.LocalAddr() }
func (c *Conn) RemoteAddr() net.Addr               { return c.socket.RemoteAddr() }
func (c *Conn) SetDeadline(t time.Time) error      { return c.socket.SetDeadline(t) }
func (c *Conn) SetReadDeadline(t time.Time) error  { return c.socket.SetReadDeadline(t) }
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.socket.SetWriteDeadline(t) }

// socket lies under TLS, which writes each 16 KB record by itself, and gathers those records into few system calls.
type socket struct {
	net.Conn
	in        io.Reader
	gathering bool // false during the handshake

	mu      sync.Mutex // TLS also writes from within Read
	pending []byte
	failed  error
}

func newSocket(conn net.Conn) *socket {
	direct := directConn{conn, Direct(conn.(Pollable))}
	return &socket{Conn: direct, in: direct}
}

func (s *socket) Read(p []byte) (int, error) { return s.in.Read(p) }

func (s *socket) Write(record []byte) (int, error) {
	s.mu.Lock()
	s.pending = append(s.pending, record...)
	full := len(s.pending) >= bulkBuffer
	s.mu.Unlock()
	if full || !s.gathering {
		if err := s.flush(); err != nil {
			return 0, err
		}
	}
	return len(record), nil
}

func (s *socket) flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failed == nil && len(s.pending) > 0 {
		_, s.failed = s.Conn.Write(s.pending)
	}
	s.pending = s.pending[:0]
	return s.failed
}

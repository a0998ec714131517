// Package transport holds the cluster's keys and the links between agents.
//
// One port, TCP and UDP, carries every service. A connection is handed out only after both ends have proved that
// they hold a key in common and speak the same protocol version, and nothing in that proof depends on a clock.
// API tokens and the API's certificate come from the same key, and neither reveals it.
package transport

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// handshakeTimeout bounds a dial, and the wait of an incoming connection for its proof and for an Accept.
	handshakeTimeout = 10 * time.Second
	// maxHandshakes bounds the incoming connections in that wait. More stay in the kernel's backlog.
	maxHandshakes = 1024
	// errorPause keeps a failing socket, such as one out of file descriptors, from spinning.
	errorPause = 20 * time.Millisecond
)

// Config describes this node's end of the mesh.
type Config struct {
	Name, Domain string
	// Bind is the HOST:PORT to listen on. Port 0 picks a free one.
	Bind string
	// Advertise is the HOST:PORT at which peers reach this node. The default is the bound address, or a private
	// address of this host if Bind names no host. A port that is absent or 0 is the bound port.
	Advertise string
	Key       Key
	// RingFile, if set, is where the keys are kept once they have been changed. See OpenRing.
	RingFile string
	// Release names this build, and Protocol what it speaks if that is not ProtocolVersion, to a peer that differs.
	Release  string
	Protocol int
	Logger   *slog.Logger
	// Shape slows the traffic between domains. Give every node the same one, or nil.
	Shape *Shape
}

// Mesh is a node's port, and the connections made through it.
type Mesh struct {
	self      hello
	ring      *Ring
	log       *slog.Logger
	addr      *net.TCPAddr
	tls       *tls.Config
	shaper    *shaper // nil without a Shape
	tcp       net.Listener
	udp       *net.UDPConn
	packets   chan Packet
	contacts  contacts
	listeners [len(serviceNames)]*listener
	cluster   atomic.Uint64 // 0 until Belong
	// certificates holds this node's for each key id, and outdated the last refusal of each peer of another version.
	certificates, outdated sync.Map

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	conns map[*Conn]struct{}
}

// Listen opens the mesh port.
func Listen(config Config) (*Mesh, error) {
	if config.Key == (Key{}) {
		return nil, errors.New("no cluster key: make one with `thalweg keygen` and pass it with --key-file")
	}
	m := &Mesh{
		self: hello{
			name: config.Name, domain: config.Domain, release: config.Release, boot: rand.Text(),
			version: cmp.Or(config.Protocol, ProtocolVersion),
		},
		log:     cmp.Or(config.Logger, slog.Default()),
		packets: make(chan Packet, packetBacklog),
		conns:   map[*Conn]struct{}{},
	}
	m.contacts.byAddr, m.contacts.byBoot = map[string]*contact{}, map[string]*contact{}
	var err error
	if m.shaper, err = newShaper(config.Shape, config.Domain); err != nil {
		return nil, err
	}
	if m.ring, err = OpenRing(config.RingFile, config.Key); err != nil {
		return nil, err
	}
	m.tls, m.ring.changed = m.serverTLS(), m.revokeConns
	if m.tcp, m.udp, err = bind(config.Bind); err != nil {
		return nil, fmt.Errorf("open the mesh port (--bind %s): %w", config.Bind, err)
	}
	if m.addr, err = advertised(config.Advertise, m.tcp.Addr().(*net.TCPAddr)); err == nil {
		m.self.addr = m.addr.String()
		_, err = m.certificate(m.ring.accepted()[0])
	}
	if err != nil {
		m.tcp.Close()
		m.udp.Close()
		return nil, err
	}
	for s := range m.listeners {
		m.listeners[s] = &listener{addr: m.addr, conns: make(chan *Conn), closed: make(chan struct{})}
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.running.Go(m.acceptConns)
	m.running.Go(m.receivePackets)
	m.running.Go(m.serveKeys)
	return m, nil
}

// Name returns this node's name.
func (m *Mesh) Name() string { return m.self.name }

// Domain returns this node's domain.
func (m *Mesh) Domain() string { return m.self.domain }

// Addr returns the IP:PORT at which peers reach this node.
func (m *Mesh) Addr() string { return m.addr.String() }

// Listener returns the one listener of a service. Its Accept returns a *Conn. Closing it ends the service for good.
func (m *Mesh) Listener(s Service) net.Listener { return m.listeners[s] }

// Dial connects to a service of the node at addr, in two round trips. The context bounds only the dial. If nothing
// listens there, it fails at once with syscall.ECONNREFUSED. Addresses get reused: check Peer if it matters.
func (m *Mesh) Dial(ctx context.Context, addr string, s Service) (*Conn, error) {
	if m.ctx.Err() != nil {
		return nil, net.ErrClosed
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(m.ctx, cancel)()

	raw, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	socket := newSocket(raw)
	secure := tls.Client(socket, m.clientTLS(s))
	err = secure.HandshakeContext(ctx)
	if err == nil && m.shaper != nil {
		// The peer's domain is known only now, so the two round trips are paid afterwards.
		err = sleep(ctx, 2*m.shaper.roundTrip(helloOf(secure.ConnectionState()).domain))
	}
	if err != nil {
		raw.Close()
		return nil, fmt.Errorf("greet %s: %w", addr, err)
	}
	return m.open(socket, secure, s)
}

func (m *Mesh) acceptConns() {
	slots := make(chan struct{}, maxHandshakes)
	for m.ctx.Err() == nil {
		raw, err := m.tcp.Accept()
		if err != nil {
			_ = sleep(m.ctx, errorPause)
			continue
		}
		slots <- struct{}{}
		m.running.Go(func() {
			m.admit(raw)
			<-slots
		})
	}
}

// admit passes an incoming connection to its service, or closes it.
func (m *Mesh) admit(raw net.Conn) {
	ctx, cancel := context.WithTimeout(m.ctx, handshakeTimeout)
	defer cancel()
	socket := newSocket(raw)
	secure := tls.Server(socket, m.tls)
	err := secure.HandshakeContext(ctx)
	service := slices.Index(serviceNames[:], secure.ConnectionState().NegotiatedProtocol)
	if err != nil || service < 0 {
		raw.Close()
		return
	}
	conn, err := m.open(socket, secure, Service(service))
	if err != nil {
		// The peer keeps calling, so this is said once.
		if peer := helloOf(secure.ConnectionState()); errors.Is(err, ErrWrongVersion) {
			if last, _ := m.outdated.Swap(peer.name, peer.version); last != peer.version {
				m.log.Warn("refused a peer", "peer", peer.addr, "error", err)
			}
		}
		return
	}
	select {
	case m.listeners[service].conns <- conn:
	case <-m.listeners[service].closed:
		conn.Close()
	case <-ctx.Done():
		conn.Close()
	}
}

func (m *Mesh) openConns() []*Conn {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.conns))
}

// Connected returns the advertised address of the peer of each open connection of a service.
func (m *Mesh) Connected(s Service) (addrs []string) {
	for _, conn := range m.openConns() {
		if conn.service == s {
			addrs = append(addrs, conn.peer.addr)
		}
	}
	return addrs
}

// Close closes the port, the listeners and every connection. To peers it looks like the death of the process.
func (m *Mesh) Close() error {
	m.cancel()
	m.tcp.Close()
	m.udp.Close()
	for _, l := range m.listeners {
		l.Close()
	}
	for _, conn := range m.openConns() {
		conn.Close()
	}
	m.running.Wait()
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

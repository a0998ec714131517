package consensus

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/thalweg-io/thalweg/internal/transport"
)

const (
	rpcTimeout = 5 * time.Second
	// pooledConns is how many idle connections Raft keeps to each peer.
	pooledConns = 2
	// maxRetryPause is the longest a follower that has returned waits to hear from the leader.
	maxRetryPause = 200 * time.Millisecond
	requestLimit  = 4 << 10
)

// request opens every connection of the Raft service. With Stream set, Raft's own protocol follows. Otherwise it
// is answered with a status, and more may follow.
type request struct {
	Lineage lineage
	// Stream is the server that the caller means to reach.
	Stream raft.ServerAddress
	// Pledge asks the peer to help found no other cluster while this connection lasts.
	Pledge bool
}

// dial connects to the Raft service of a node, wherever it is now. The connection ends with the replica.
func (r *replica) dial(ctx context.Context, name string) (net.Conn, error) {
	member, known := r.node.config.Members.Member(name)
	if !known {
		return nil, fmt.Errorf("the address of %s is not known", name)
	}
	conn, err := r.node.config.Mesh.Dial(ctx, member.Addr, transport.Raft)
	if err != nil {
		return nil, err
	}
	if conn.Peer() != name {
		conn.Close()
		return nil, fmt.Errorf("%s is now the address of %s, not of %s", member.Addr, conn.Peer(), name)
	}
	return r.transport.track(conn, func() {}), nil
}

// serve handles an incoming connection.
func (r *replica) serve(incoming *transport.Conn) {
	conn := r.transport.track(incoming, func() { r.lostConnection(incoming.Peer()) })
	frames := transport.NewFrames(conn, requestLimit)
	var ask request
	for pledged := false; frames.Receive(&ask) == nil; ask = (request{}) {
		r.meet(ask.Lineage)
		if ask.Stream != "" {
			if ask.Stream == r.store.identity().address() && r.adopt(ask.Lineage) && r.transport.offer(conn) {
				return
			}
			break
		}
		if ask.Pledge && r.pledged.CompareAndSwap(false, true) {
			pledged = true
			defer r.pledged.Store(false)
		}
		answer := r.status()
		answer.Pledged = pledged
		if frames.Send(answer) != nil {
			break
		}
	}
	conn.Close()
}

// raftTransport is Raft's network transport over the mesh. Embedding the concrete type keeps pre-vote on.
type raftTransport struct {
	*raft.NetworkTransport
	replica  *replica
	ready    chan struct{} // closed once replica.raft is set
	incoming chan net.Conn
	rpcs     chan raft.RPC // those from peers, and those that this node gives itself

	mu    sync.Mutex
	conns map[net.Conn]struct{} // nil once closed
}

func newRaftTransport(r *replica) *raftTransport {
	t := &raftTransport{
		replica: r, ready: make(chan struct{}), incoming: make(chan net.Conn), rpcs: make(chan raft.RPC),
		conns: map[net.Conn]struct{}{},
	}
	t.NetworkTransport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: streams{t}, Logger: raftLogger(r.node.log), MaxPool: pooledConns, Timeout: rpcTimeout,
		MaxRPCsInFlight: 128, // so that commits and beats do not wait out a long round trip
	})
	go func() {
		for {
			select {
			case rpc := <-t.NetworkTransport.Consumer():
				t.deliver(rpc)
			case <-r.ctx.Done():
				return
			}
		}
	}()
	return t
}

func (t *raftTransport) Consumer() <-chan raft.RPC { return t.rpcs }

// SetHeartbeatHandler declines Raft's fast path, so that heartbeats queue like any other message. That path changes
// the term behind the main loop's back, and a deposed leader then appends its entries under its successor's term.
func (t *raftTransport) SetHeartbeatHandler(func(raft.RPC)) {}

func (t *raftTransport) LocalAddr() raft.ServerAddress { return t.replica.store.identity().address() }

// deliver lets a leader's message commit only the entries that it has just shown to match. Raft would commit up to the
// end of this node's log, which may be a deposed leader's.
func (t *raftTransport) deliver(rpc raft.RPC) {
	if ask, appends := rpc.Command.(*raft.AppendEntriesRequest); appends {
		ask.LeaderCommitIndex = min(ask.LeaderCommitIndex, ask.PrevLogEntry+uint64(len(ask.Entries)))
	}
	select {
	case t.rpcs <- rpc:
	case <-t.replica.ctx.Done():
	}
}

func (t *raftTransport) offer(conn net.Conn) bool {
	select {
	case t.incoming <- conn:
		return true
	case <-t.replica.ctx.Done():
		return false
	}
}

func (t *raftTransport) AppendEntries(
	id raft.ServerID, to raft.ServerAddress, ask *raft.AppendEntriesRequest, answer *raft.AppendEntriesResponse,
) error {
	return t.persist(to, ask.Term, func() error { return t.NetworkTransport.AppendEntries(id, to, ask, answer) })
}

func (t *raftTransport) InstallSnapshot(
	id raft.ServerID, to raft.ServerAddress, ask *raft.InstallSnapshotRequest, answer *raft.InstallSnapshotResponse,
	data io.Reader,
) error {
	encoded, err := io.ReadAll(data)
	if err != nil {
		return err
	}
	return t.persist(to, ask.Term, func() error {
		return t.NetworkTransport.InstallSnapshot(id, to, ask, answer, bytes.NewReader(encoded))
	})
}

// persist repeats a leader's call until it gets through, or no longer matters. Were Raft to see the failures, it
// would back off for up to ten seconds, and a follower that returned would lag for that long.
func (t *raftTransport) persist(to raft.ServerAddress, term uint64, call func() error) error {
	r := t.replica
	<-t.ready
	for pause := time.Millisecond; ; pause = min(2*pause, maxRetryPause) {
		moved := r.node.config.Members.Changed()
		err := call()
		if err == nil || !wait(r.ctx, pause, moved) || !leads(r.raft, term) ||
			!slices.ContainsFunc(r.servers(), func(s raft.Server) bool { return s.Address == to }) {
			return err
		}
	}
}

// RequestVote gets past pooled connections that died with an earlier life of the peer. Raft asks only once.
func (t *raftTransport) RequestVote(
	id raft.ServerID, to raft.ServerAddress, ask *raft.RequestVoteRequest, answer *raft.RequestVoteResponse,
) (err error) {
	for range pooledConns + 1 {
		if err = t.NetworkTransport.RequestVote(id, to, ask, answer); err == nil {
			break
		}
	}
	return err
}

// Close also ends the connections in use, which the network transport would leave to their timeouts.
func (t *raftTransport) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for conn := range t.conns {
		conn.Close()
	}
	t.conns = nil
	return t.NetworkTransport.Close()
}

// track ties a connection to the transport's life. closed is called when its user closes it.
func (t *raftTransport) track(conn net.Conn, closed func()) net.Conn {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.conns == nil {
		conn.Close()
	} else {
		t.conns[conn] = struct{}{}
	}
	return trackedConn{Conn: conn, closed: func() {
		t.mu.Lock()
		delete(t.conns, conn)
		t.mu.Unlock()
		closed()
	}}
}

type trackedConn struct {
	net.Conn
	closed func()
}

func (c trackedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

// streams is the raft.StreamLayer of a raftTransport.
type streams struct{ *raftTransport }

func (s streams) Dial(to raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.replica.ctx, timeout)
	defer cancel()
	_, name, _ := strings.Cut(string(to), "@")
	conn, err := s.replica.dial(ctx, name)
	if err != nil {
		return nil, err
	}
	opening := request{Lineage: s.replica.store.identity().Lineage, Stream: to}
	if err := transport.NewFrames(conn, requestLimit).Send(opening); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (s streams) Accept() (net.Conn, error) {
	select {
	case conn := <-s.incoming:
		return conn, nil
	case <-s.replica.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (s streams) Addr() net.Addr { return s.replica.node.config.Mesh.Listener(transport.Raft).Addr() }
func (s streams) Close() error   { return nil }

package transport

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// ringFrameLimit bounds an exchange, which is mostly the sessions between two nodes.
	ringFrameLimit = 4 << 20
	// vouchPatience is how long a connection made with a removed key may outlast it.
	vouchPatience = 5 * time.Second
	// sessionSize is the length of the name that only the two ends of a connection can derive for it.
	sessionSize = 16
)

// exchange is what each end says on a connection of the Keys service.
type exchange struct {
	Keys []ringEntry
	// Sessions are, from the caller, connections that it asks about; in the answer, those of them that are the callee's.
	Sessions []string
	Error    string
}

// Keys returns the keys that this node accepts.
func (m *Mesh) Keys() *Ring { return m.ring }

// ShareKeys merges this node's ring with that of the node at addr, on both, and returns that node's name.
func (m *Mesh) ShareKeys(ctx context.Context, addr string) (peer string, err error) {
	conn, _, err := m.exchangeKeys(ctx, addr, nil)
	if err != nil {
		return "", err
	}
	return conn.Peer(), nil
}

// exchangeKeys returns the connection that it used, which is closed.
func (m *Mesh) exchangeKeys(ctx context.Context, addr string, sessions []string) (_ *Conn, vouched []string, err error) {
	conn, err := m.Dial(ctx, addr, Keys)
	if err != nil {
		return nil, nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	frames := NewFrames(conn, ringFrameLimit)
	var answer exchange
	if err = frames.Send(exchange{Keys: m.ring.state.Load().entries, Sessions: sessions}); err == nil {
		err = frames.Receive(&answer)
	}
	if err == nil && answer.Error != "" {
		err = errors.New(answer.Error)
	}
	if err == nil {
		err = m.learn(conn, answer.Keys)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("share keys with %s: %w", conn.Peer(), err)
	}
	return conn, answer.Sessions, nil
}

// learn merges a peer's ring, unless the key that it came with has been removed since.
func (m *Mesh) learn(from *Conn, keys []ringEntry) error {
	if m.revoked(from) {
		return ErrWrongKey
	}
	return m.ring.merge(keys)
}

func (m *Mesh) serveKeys() {
	for {
		accepted, err := m.listeners[Keys].Accept()
		if err != nil {
			return
		}
		m.running.Go(func() {
			conn := accepted.(*Conn)
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
			frames := NewFrames(conn, ringFrameLimit)
			var asked exchange
			if frames.Receive(&asked) != nil {
				return
			}
			if err := m.learn(conn, asked.Keys); err != nil {
				_ = frames.Send(exchange{Error: err.Error()})
				return
			}
			ends := m.sessions()
			asked.Sessions = slices.DeleteFunc(asked.Sessions, func(session string) bool { return ends[session] == 0 })
			_ = frames.Send(exchange{Keys: m.ring.state.Load().entries, Sessions: asked.Sessions})
		})
	}
}

// sessions counts this node's ends of each connection, which are two if it called itself.
func (m *Mesh) sessions() map[string]int {
	ends := map[string]int{}
	for _, conn := range m.openConns() {
		ends[conn.session]++
	}
	return ends
}

func (m *Mesh) revoked(c *Conn) bool { return m.ring.key(*c.keyID.Load()) == nil }

// revokeConns ends the connections that were made with a key that has been removed. Ending all of them would restart
// every job, so a peer keeps those that it vouches for over a new connection, with a key that is still accepted.
func (m *Mesh) revokeConns() {
	doubted, ends := map[string][]*Conn{}, m.sessions()
	for _, conn := range m.openConns() {
		// An exchange of keys is left to end by itself, since it may be the one that brought the removal.
		if m.revoked(conn) && ends[conn.session] < 2 && conn.service != Keys {
			doubted[conn.peer.addr] = append(doubted[conn.peer.addr], conn)
		}
	}
	for addr, conns := range doubted {
		m.running.Go(func() { m.demandProof(addr, conns) })
	}
}

func (m *Mesh) demandProof(addr string, conns []*Conn) {
	ctx, cancel := context.WithTimeout(m.ctx, vouchPatience)
	defer cancel()
	sessions := make([]string, len(conns))
	for i, conn := range conns {
		sessions[i] = conn.session
	}
	proof, vouched, err := m.exchangeKeys(ctx, addr, sessions)
	// The address is the peer's own word. If it leads back here, this node has found only its own end of each.
	if err == nil && proof.ToSelf() {
		vouched, err = nil, fmt.Errorf("it gave this agent's address, %s, as its own", addr)
	}
	for _, conn := range conns {
		if slices.Contains(vouched, conn.session) {
			conn.keyID.Store(proof.keyID.Load())
		} else {
			conn.Close()
		}
	}
	if err != nil && m.ctx.Err() == nil {
		m.log.Warn("closed the connections of a peer that has proved no key but a removed one",
			"peer", conns[0].Peer(), "error", err)
	}
}

package monitor

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/thalweg-io/thalweg/internal/transport"
)

// gossipTransport carries memberlist's packets and streams on the mesh port.
type gossipTransport struct {
	mesh    *transport.Mesh
	packets chan *memberlist.Packet
	streams chan net.Conn

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func newGossipTransport(mesh *transport.Mesh) *gossipTransport {
	t := &gossipTransport{mesh: mesh, packets: make(chan *memberlist.Packet), streams: make(chan net.Conn)}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.running.Go(t.passPackets)
	t.running.Go(t.passStreams)
	return t
}

func (t *gossipTransport) passPackets() {
	for t.ctx.Err() == nil {
		select {
		case packet := <-t.mesh.Packets():
			select {
			case t.packets <- &memberlist.Packet{Buf: packet.Payload, From: packet.From, Timestamp: time.Now()}:
			case <-t.ctx.Done():
			}
		case <-t.ctx.Done():
		}
	}
}

func (t *gossipTransport) passStreams() {
	for {
		conn, err := t.mesh.Listener(transport.Gossip).Accept()
		if err != nil {
			return
		}
		select {
		case t.streams <- conn:
		case <-t.ctx.Done():
			conn.Close()
		}
	}
}

func (t *gossipTransport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	addr, err := netip.ParseAddrPort(t.mesh.Addr())
	return addr.Addr().AsSlice(), int(addr.Port()), err
}

func (t *gossipTransport) WriteTo(payload []byte, addr string) (time.Time, error) {
	return time.Now(), t.mesh.SendPacket(addr, payload)
}

func (t *gossipTransport) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(t.ctx, timeout)
	defer cancel()
	conn, err := t.mesh.Dial(ctx, addr, transport.Gossip)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func (t *gossipTransport) PacketCh() <-chan *memberlist.Packet { return t.packets }
func (t *gossipTransport) StreamCh() <-chan net.Conn           { return t.streams }

func (t *gossipTransport) Shutdown() error {
	t.cancel()
	err := t.mesh.Listener(transport.Gossip).Close()
	t.running.Wait()
	return err
}

package transport

import (
	"bytes"
	"net"
)

const (
	packetBacklog = 1024
	maxPacket     = 64 << 10
)

// Packet is a datagram that arrived at the mesh port. Anyone may have sent it: its reader must authenticate it,
// as gossip does with GossipKey.
type Packet struct {
	Payload []byte
	From    net.Addr
}

// Packets returns the datagrams that arrive. Those that find it full are dropped. It is never closed.
func (m *Mesh) Packets() <-chan Packet { return m.packets }

// SendPacket sends a datagram, which the caller has encrypted, to the mesh port at addr.
//
// On the wire it follows the protocol version, the sender's domain and a zero byte. Only a Shape needs the domain,
// so without one it is left out.
func (m *Mesh) SendPacket(addr string, payload []byte) error {
	to, err := net.ResolveUDPAddr("udp", addr)
	if err != nil {
		return err
	}
	datagram := []byte{byte(m.self.version)}
	if m.shaper != nil {
		datagram = append(datagram, m.self.domain...)
	}
	_, err = m.udp.WriteToUDP(append(append(datagram, 0), payload...), to)
	return err
}

func (m *Mesh) receivePackets() {
	buffer := make([]byte, maxPacket)
	for m.ctx.Err() == nil {
		n, from, err := m.udp.ReadFromUDP(buffer)
		if err != nil {
			_ = sleep(m.ctx, errorPause)
			continue
		}
		if n == 0 || buffer[0] != byte(m.self.version) {
			continue
		}
		domain, payload, _ := bytes.Cut(buffer[1:n], []byte{0})
		if len(payload) == 0 {
			continue
		}
		packet := Packet{Payload: bytes.Clone(payload), From: from}
		deliver := func() {
			select {
			case m.packets <- packet:
			default:
			}
		}
		if m.shaper != nil && string(domain) != m.self.domain {
			m.shaper.slowPacket(string(domain), n, deliver)
		} else {
			deliver()
		}
	}
}

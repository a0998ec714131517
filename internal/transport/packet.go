package transport

import (
	"bytes"
	"net"
	"slices"
)

const (
	packetBacklog = 1024
	maxPacket     = 64 << 10
)

// Packet is a datagram that arrived at the mesh port. Its sender had an accepted key.
type Packet struct {
	Payload []byte
	From    net.Addr
}

// Packets returns the datagrams that arrive. Those that find it full are dropped. It is never closed.
func (m *Mesh) Packets() <-chan Packet { return m.packets }

// SendPacket seals a datagram with the key in use, and sends it to the mesh port at addr.
//
// On the wire it follows the protocol version, the sender's domain and a zero byte, which the seal covers.
// Only a Shape needs the domain, so without one it is left out.
func (m *Mesh) SendPacket(addr string, payload []byte) error {
	to, err := net.ResolveUDPAddr("udp", addr)
	if err != nil {
		return err
	}
	header := []byte{byte(m.self.version)}
	if m.shaper != nil {
		header = append(header, m.self.domain...)
	}
	_, err = m.udp.WriteToUDP(m.ring.accepted()[0].packets.Seal(slices.Concat(header, []byte{0}), nil, payload, header), to)
	return err
}

// unseal returns nil unless an accepted key sealed the packet.
func (r *Ring) unseal(header, sealed []byte) []byte {
	for _, key := range r.accepted() {
		if payload, err := key.packets.Open(nil, nil, sealed, header); err == nil {
			return payload
		}
	}
	return nil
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
		domain, sealed, _ := bytes.Cut(buffer[1:n], []byte{0})
		payload := m.ring.unseal(buffer[:1+len(domain)], sealed)
		if len(payload) == 0 {
			continue
		}
		packet := Packet{Payload: payload, From: from}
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

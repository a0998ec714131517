package transport

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

// Gossip's own counters start again with each process, so a recorded packet could later bring a dead node back, or
// remove a live one. Hence a packet is good once, and only between two boots that have met in a handshake: its seal
// covers the receiver's boot, and it holds the sender's and a rising number. A peer that has restarted is met again by
// its own first packet, or by the connection with which gossip follows an unanswered ping.

const (
	packetBacklog = 1024
	maxPacket     = 64 << 10
	// MaxPayload is the most that a packet can hold and still cross a link of 1,400 bytes in one piece.
	MaxPayload = 1280
)

// Packet is a datagram that arrived at the mesh port, for the first time. Its sender had an accepted key.
type Packet struct {
	Payload []byte
	From    net.Addr
}

// Where nodes come back at new addresses, as pods do, the old ones would otherwise be remembered for ever.
// It is far more than a cluster has, since a live node that was forgotten would count its packets anew.
const mostContacts = 10_000

// contacts holds the boot that was last met at each address.
type contacts struct {
	meeting singleflight.Group

	mu     sync.Mutex
	byAddr map[string]*contact
	byBoot map[string]*contact
	sent   uint64
}

type contact struct {
	addr, boot string
	// seen is when it last shook hands or was heard.
	seen time.Time
	// heard is the number of its latest packet. One that was overtaken counts as lost.
	heard uint64
}

func (c *contacts) meet(peer hello) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.byAddr[peer.addr]; known != nil && known.boot != peer.boot {
		c.forget(known)
	}
	met := cmp.Or(c.byAddr[peer.addr], &contact{addr: peer.addr, boot: peer.boot})
	met.seen, c.byAddr[peer.addr], c.byBoot[peer.boot] = time.Now(), met, met
	if len(c.byAddr) > mostContacts {
		c.forget(slices.MinFunc(slices.Collect(maps.Values(c.byAddr)), func(a, b *contact) int { return a.seen.Compare(b.seen) }))
	}
}

func (c *contacts) forget(old *contact) {
	delete(c.byAddr, old.addr)
	delete(c.byBoot, old.boot)
}

// fresh returns the payload of an opened packet, or nil if it is a repeat or from a boot that is over.
func (c *contacts) fresh(opened []byte) []byte {
	boot, rest, _ := bytes.Cut(opened, []byte{0})
	number, size := binary.Uvarint(rest)
	c.mu.Lock()
	defer c.mu.Unlock()
	sender := c.byBoot[string(boot)]
	if sender == nil || number <= sender.heard {
		return nil
	}
	sender.heard, sender.seen = number, time.Now()
	return rest[size:]
}

// Packets returns the datagrams that arrive. Those that find it full are dropped. It is never closed.
func (m *Mesh) Packets() <-chan Packet { return m.packets }

// SendPacket seals a datagram with the key in use, and sends it to the node that advertises addr. If the two have
// not met, it follows a handshake in the background.
func (m *Mesh) SendPacket(addr string, payload []byte) error {
	to, err := net.ResolveUDPAddr("udp", addr)
	if err != nil {
		return err
	}
	met, err := m.sendIfMet(to, payload)
	if !met {
		payload = bytes.Clone(payload)
		go func() {
			// An exchange, unlike a bare dial, ends only when the peer has met this node too.
			_, _, _ = m.contacts.meeting.Do(addr, func() (any, error) { return m.ShareKeys(m.ctx, addr) })
			_, _ = m.sendIfMet(to, payload)
		}()
	}
	return err
}

func (m *Mesh) sendIfMet(to *net.UDPAddr, payload []byte) (met bool, err error) {
	c := &m.contacts
	c.mu.Lock() // also while sending, so that packets leave in the order of their numbers
	defer c.mu.Unlock()
	receiver := c.byAddr[to.String()]
	if receiver == nil {
		return false, nil
	}
	c.sent++
	_, err = m.udp.WriteToUDP(m.seal(receiver.boot, c.sent, payload), to)
	return true, err
}

// seal puts the protocol version, the sender's domain and a zero byte in front, in the clear but covered.
// Only a Shape needs the domain, so without one it is left out.
func (m *Mesh) seal(receiver string, number uint64, payload []byte) []byte {
	header := []byte{byte(m.self.version)}
	if m.shaper != nil {
		header = append(header, m.self.domain...)
	}
	header = append(header, 0)
	opened := append(binary.AppendUvarint([]byte(m.self.boot+"\x00"), number), payload...)
	return m.ring.accepted()[0].packets.Seal(header, nil, opened, slices.Concat(header, []byte(receiver)))
}

// unseal returns no payload unless an accepted key sealed the datagram for this boot, and it is fresh.
func (m *Mesh) unseal(datagram []byte) (domain string, payload []byte) {
	rest, sameVersion := bytes.CutPrefix(datagram, []byte{byte(m.self.version)})
	if !sameVersion {
		return "", nil
	}
	name, sealed, _ := bytes.Cut(rest, []byte{0})
	covered := slices.Concat(datagram[:len(datagram)-len(sealed)], []byte(m.self.boot))
	for _, key := range m.ring.accepted() {
		if opened, err := key.packets.Open(nil, nil, sealed, covered); err == nil {
			return string(name), m.contacts.fresh(opened)
		}
	}
	return "", nil
}

func (m *Mesh) receivePackets() {
	buffer := make([]byte, maxPacket)
	for m.ctx.Err() == nil {
		n, from, err := m.udp.ReadFromUDP(buffer)
		if err != nil {
			_ = sleep(m.ctx, errorPause)
			continue
		}
		domain, payload := m.unseal(buffer[:n])
		if len(payload) == 0 {
			continue
		}
		deliver := func() {
			select {
			case m.packets <- Packet{Payload: payload, From: from}:
			default:
			}
		}
		if m.shaper != nil && domain != m.self.domain {
			m.shaper.slowPacket(domain, n, deliver)
		} else {
			deliver()
		}
	}
}

package transport

import (
	"fmt"
	"testing"
)

func TestAPacketIsGoodOnceBetweenTwoBoots(t *testing.T) {
	a, b, other := node(t, "a", "", nil), node(t, "b", "", nil), node(t, "other", "", nil)
	reboot := func(m *Mesh) *Mesh {
		next := must(Listen(Config{Name: m.Name(), Bind: "127.0.0.1:0", Advertise: m.Addr(), Key: testKey}))
		t.Cleanup(func() { next.Close() })
		return next
	}
	taken := func(what string, by *Mesh, datagram []byte, want bool) {
		t.Helper()
		if _, payload := by.unseal(datagram); (string(payload) == "news") != want {
			t.Errorf("%s gave %q", what, payload)
		}
	}
	numbered := func(number uint64) []byte { return a.seal(b.self.boot, number, []byte("news")) }
	taken("a packet before any handshake", b, numbered(1), false)
	for _, peer := range []*Mesh{b, other} {
		must(a.ShareKeys(t.Context(), peer.Addr()))
	}
	taken("a packet", b, numbered(2), true)
	must(a.ShareKeys(t.Context(), b.Addr()))
	taken("its repeat", b, numbered(2), false)
	taken("an older one", b, numbered(1), false)
	taken("one for another node", other, numbered(3), false)
	taken("one with another domain", b, append([]byte{ProtocolVersion, 'x'}, numbered(3)[1:]...), false)
	for whole := numbered(3); len(whole) > 0; whole = whole[:len(whole)-1] {
		taken("one cut short", b, whole[:len(whole)-1], false)
	}

	laterB := reboot(b)
	must(laterB.ShareKeys(t.Context(), a.Addr()))
	taken("one for the receiver's last boot", laterB, numbered(4), false)
	laterA := reboot(a)
	must(laterA.ShareKeys(t.Context(), b.Addr()))
	taken("one from the sender's last boot", b, numbered(5), false)
	taken("the first of its new boot", b, laterA.seal(b.self.boot, 1, []byte("news")), true)
}

func TestOnlyTheLongestSilentContactIsForgotten(t *testing.T) {
	c := &node(t, "a", "", nil).contacts
	heard := func(boot string, number byte) bool { return c.fresh(append([]byte(boot), 0, number, '!')) != nil }
	for i := range mostContacts {
		c.meet(hello{addr: fmt.Sprint("addr", i), boot: fmt.Sprint("boot", i)})
	}
	heard("boot0", 1)
	c.meet(hello{addr: "new", boot: "new"})
	if len(c.byAddr) != mostContacts || len(c.byBoot) != mostContacts || !heard("boot0", 2) || !heard("new", 1) {
		t.Errorf("%d addresses and %d boots are known, or a live one is not", len(c.byAddr), len(c.byBoot))
	}
}

func TestTheLargestPacketIsNotFragmented(t *testing.T) {
	const ipv6AndUDP = 48
	a := node(t, "a", "", nil)
	if size := len(a.seal(a.self.boot, 1<<40, make([]byte, MaxPayload))) + ipv6AndUDP; size > 1400 {
		t.Errorf("it has %d bytes", size)
	}
}

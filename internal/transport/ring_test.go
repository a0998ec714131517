package transport

import (
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestRingsAgreeWhateverTheOrderOfMerging(t *testing.T) {
	keys := []Key{testKey, GenerateKey(), GenerateKey(), GenerateKey()}
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		rings := []*Ring{must(OpenRing("", testKey)), must(OpenRing("", testKey)), must(OpenRing("", testKey))}
		for _, ring := range rings {
			check(t, ring.Add(keys[3]))
		}
		// Refusals are part of the game. The last key is never removed, so some key is always left.
		for range 12 {
			ring, key := rings[random.IntN(3)], keys[random.IntN(3)]
			_ = []func() error{
				func() error { return ring.Add(key) }, func() error { return ring.Use(key.ID()) },
				func() error { return ring.Remove(key.ID()) },
				func() error { return ring.merge(rings[random.IntN(3)].state.Load().entries) },
			}[random.IntN(4)]()
		}
		for _, pair := range [][2]int{{0, 1}, {2, 0}, {1, 2}, {0, 2}} {
			check(t, rings[pair[0]].merge(rings[pair[1]].state.Load().entries))
		}
		if a, b, c := rings[0].States(), rings[1].States(), rings[2].States(); !slices.Equal(a, b) || !slices.Equal(b, c) {
			t.Fatalf("seed %d: %v, %v and %v", seed, a, b, c)
		}
	}
}

func TestARingSurvivesARestartWithoutItsRemovedKey(t *testing.T) {
	path, next := filepath.Join(t.TempDir(), "keys.json"), GenerateKey()
	ring := must(OpenRing(path, testKey))
	check(t, ring.Add(next))
	if ring.InUse() != testKey || ring.Remove(testKey.ID()) == nil {
		t.Fatal("adding a key must not put it in use, and the key in use must not be removable")
	}
	check(t, ring.Use(next.ID()), ring.Remove(testKey.ID()))

	ring = must(OpenRing(path, testKey))
	if _, err := ring.Verify(testKey.Token(Admin, 0)); !errors.Is(err, ErrTokenRevoked) {
		t.Errorf("the removed key's token: %v", err)
	}
	if role, err := ring.Verify(next.Token(Read, 0)); role != Read || ring.InUse() != next || ring.Add(testKey) == nil {
		t.Errorf("the new key's token: %v; the ring is %v", err, ring.States())
	}
	if strings.Contains(string(must(os.ReadFile(path))), testKey.String()) {
		t.Error("the removed key is still on disk")
	}
	if unknown := GenerateKey(); must(OpenRing(path, unknown)).InUse() != unknown {
		t.Error("a key file that the ring does not know must win")
	}
	for text, want := range map[string]string{`{"version":2}`: "newer", `{"version":1,"keys":[{"id":"a","key":"b"}]}`: "damaged"} {
		check(t, os.WriteFile(path, []byte(text), 0o600))
		if _, err := OpenRing(path, testKey); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestRemovingAKeyEndsOnlyTheConnectionsOfThoseWhoHaveNoOther(t *testing.T) {
	a, b, left := node(t, "a", "", nil), node(t, "b", "", nil), node(t, "left", "", nil)
	connect := func(from *Mesh) (near, far net.Conn) {
		return must(from.Dial(t.Context(), a.Addr(), Data)), must(a.Listener(Data).Accept())
	}
	fromB, toB := connect(b)
	fromSelf, toSelf := connect(a)
	fromLeft, _ := connect(left)

	next := GenerateKey()
	check(t, a.ring.Add(next), a.ring.Use(next.ID()))
	must(b.ShareKeys(t.Context(), a.Addr()))
	check(t, a.ring.Remove(testKey.ID()))

	if _, err := fromLeft.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the connection with the removed key alone: %v", err)
	}
	if _, err := left.Dial(t.Context(), a.Addr(), Data); !errors.Is(err, ErrWrongKey) {
		t.Errorf("a new one: %v", err)
	}
	for deadline := time.Now().Add(time.Minute); a.revoked(toB.(*Conn)) || b.ring.key(testKey.ID()) != nil || b.revoked(fromB.(*Conn)); {
		if time.Sleep(time.Millisecond); time.Now().After(deadline) {
			t.Fatal("a and b did not vouch for their connection")
		}
	}
	for from, to := range map[net.Conn]net.Conn{fromB: toB, toB: fromB, fromSelf: toSelf} {
		must(from.Write([]byte{1}))
		must(to.Read(make([]byte, 1)))
	}
	check(t, left.SendPacket(a.Addr(), []byte("old")), b.SendPacket(a.Addr(), []byte("new")))
	if got := <-a.Packets(); string(got.Payload) != "new" {
		t.Errorf("a took the packet %q", got.Payload)
	}
}

func TestTheAPIPresentsTheKeyOfTheCallersToken(t *testing.T) {
	ring, next := must(OpenRing("", testKey)), GenerateKey()
	check(t, ring.Add(next))
	for key, trusted := range map[Key]bool{testKey: true, next: true, GenerateKey(): false} {
		listener := must(tls.Listen("tcp", "127.0.0.1:0", ring.ServerTLS()))
		defer listener.Close()
		go func() {
			if conn, err := listener.Accept(); err == nil {
				_ = conn.(*tls.Conn).Handshake()
				conn.Close()
			}
		}()
		conn, err := tls.Dial("tcp", listener.Addr().String(), must(ClientTLS(key.Token(Read, 0), "127.0.0.1")))
		if err == nil {
			conn.Close()
		}
		if (err == nil) != trusted {
			t.Errorf("key %s: %v", key.ID(), err)
		}
	}
}

func TestANodeDoesNotVouchToItselfForAPeerThatGivesItsAddress(t *testing.T) {
	a, next := node(t, "a", "", nil), GenerateKey()
	left := must(Listen(Config{Name: "left", Bind: "127.0.0.1:0", Advertise: a.Addr(), Key: testKey}))
	defer left.Close()
	fromLeft := must(left.Dial(t.Context(), a.Addr(), Data))
	toLeft := must(a.Listener(Data).Accept()).(*Conn)
	check(t, a.ring.Add(next), a.ring.Use(next.ID()), a.ring.Remove(testKey.ID()))
	for deadline := time.Now().Add(time.Minute); a.sessions()[toLeft.session] > 0; time.Sleep(time.Millisecond) {
		if !a.revoked(toLeft) || time.Now().After(deadline) {
			t.Fatal("the connection has outlasted its key")
		}
	}
	if _, err := fromLeft.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("its other end: %v", err)
	}
}

func TestARemovedKeyStaysRemovedUnderAKeyFileThatTheRingDoesNotKnow(t *testing.T) {
	path, second, third := filepath.Join(t.TempDir(), "keys.json"), GenerateKey(), GenerateKey()
	ring, stale := must(OpenRing(path, testKey)), must(OpenRing("", testKey))
	check(t, ring.Add(second), ring.Use(second.ID()), ring.Remove(testKey.ID()), stale.Add(third))

	ring = must(OpenRing(path, third))
	if ring.InUse() != third || len(ring.accepted()) != 1 || ring.Add(testKey) == nil {
		t.Errorf("after the restart: %v", ring.States())
	}
	check(t, ring.merge(stale.state.Load().entries))
	if _, err := ring.Verify(testKey.Token(Admin, 0)); !errors.Is(err, ErrTokenRevoked) {
		t.Errorf("the removed key's token, after meeting a peer that missed the removal: %v", err)
	}
}

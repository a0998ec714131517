package transport

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var testKey = GenerateKey()

func node(t testing.TB, name, domain string, shape *Shape) *Mesh {
	m := must(Listen(Config{Name: name, Domain: domain, Bind: "127.0.0.1:0", Key: testKey, Shape: shape}))
	t.Cleanup(func() { m.Close() })
	return m
}

// link connects node a, in domain east, to node b in the given domain.
func link(t testing.TB, domain string, shape *Shape, s Service) (dialed, accepted *Conn) {
	a, b := node(t, "a", "east", shape), node(t, "b", domain, shape)
	return must(a.Dial(t.Context(), b.Addr(), s)), must(b.Listener(s).Accept()).(*Conn)
}

func TestEveryServiceCarriesBytesBothWays(t *testing.T) {
	payload := make([]byte, 600_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(payload[:300_000])
	for _, domain := range []string{"east", "", "zürich"} {
		for s := range Keys {
			a, b := link(t, domain, &Shape{}, s)
			if a.Peer() != "b" || a.PeerDomain() != domain || b.Peer() != "a" || b.PeerDomain() != "east" {
				t.Fatalf("a met %v and b met %v", a.peer, b.peer)
			}
			go func() { _, _ = io.Copy(b, b) }()
			for _, size := range []int{1, len(payload)} {
				go func() { _, _ = a.Write(payload[:size]) }()
				echo := make([]byte, size)
				if _, err := io.ReadFull(a, echo); err != nil || !bytes.Equal(echo, payload[:size]) {
					t.Fatalf("%s to %q, %d bytes: %v", s, domain, size, err)
				}
			}
			b.Close()
			if _, err := a.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
				t.Fatalf("%s to %q ended with %v", s, domain, err)
			}
		}
	}
}

func TestDialSaysWhyItWasRefused(t *testing.T) {
	a, gone := node(t, "a", "", nil), node(t, "gone", "", nil)
	stranger := must(Listen(Config{Name: "stranger", Bind: "127.0.0.1:0", Key: GenerateKey()}))
	defer stranger.Close()
	newer := must(Listen(Config{Name: "newer", Bind: "127.0.0.1:0", Key: testKey, Protocol: ProtocolVersion + 1}))
	defer newer.Close()
	gone.Close()
	for peer, want := range map[*Mesh]error{stranger: ErrWrongKey, newer: ErrWrongVersion, gone: syscall.ECONNREFUSED} {
		if _, err := a.Dial(t.Context(), peer.Addr(), Control); !errors.Is(err, want) {
			t.Errorf("dialing %s: %v", peer.Name(), err)
		}
	}
}

func TestListenerRefusesAWrongKeyByItself(t *testing.T) {
	a := node(t, "a", "", nil)
	stranger := must(Listen(Config{Name: "stranger", Bind: "127.0.0.1:0", Key: GenerateKey()}))
	defer stranger.Close()
	trusting := stranger.clientTLS(Control)
	trusting.VerifyConnection, trusting.GetClientCertificate = nil, nil
	trusting.Certificates = []tls.Certificate{*must(stranger.certificate(stranger.ring.accepted()[0]))}
	conn := must(tls.Dial("tcp", a.Addr(), trusting))
	defer conn.Close()
	var alert *net.OpError
	if _, err := conn.Read(make([]byte, 1)); !errors.As(err, &alert) || alert.Op != "remote error" {
		t.Errorf("got %v, not a TLS alert", err)
	}
}

func TestConnectionsPastTheCapOfUnprovedOnesWait(t *testing.T) {
	a, b := node(t, "a", "", nil), node(t, "b", "", nil)
	began := time.Now()
	var silent net.Conn
	for range maxHandshakes {
		silent = must(net.Dial("tcp", b.Addr()))
		defer silent.Close()
	}
	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := a.Dial(brief, b.Addr(), Keys); err == nil && time.Since(began) < handshakeTimeout {
		t.Error("one more was taken")
	}
	silent.Close()
	must(a.ShareKeys(t.Context(), b.Addr()))
}

func TestCloseEndsBlockedReadsAndWrites(t *testing.T) {
	for _, domain := range []string{"east", "west"} {
		a, b := link(t, domain, &Shape{RTT: time.Millisecond}, Control)
		ended := make(chan error)
		go func() { _, err := a.Write(make([]byte, 2*windowBytes)); ended <- err }()
		go func() { _, err := a.Read(make([]byte, 1)); ended <- err }()
		must(b.Read(make([]byte, 1)))
		a.Close()
		if first, second := <-ended, <-ended; first == nil || second == nil {
			t.Error("a call on a closed connection succeeded")
		}
	}
}

// counter stands in for the kernel and records the size of each write.
type counter struct {
	net.Conn
	sizes []int
}

func (c *counter) Write(p []byte) (int, error) {
	c.sizes = append(c.sizes, len(p))
	return len(p), nil
}

func TestOneWriteIsOneSystemCallCompressedBetweenDomains(t *testing.T) {
	text := bytes.Repeat([]byte("tuple "), 30_000)
	for domain, compressed := range map[string]bool{"east": false, "west": true} {
		a, _ := link(t, domain, nil, Data)
		kernel := &counter{Conn: a.socket.Conn}
		a.socket.Conn = kernel
		must(a.Write(text))
		if len(kernel.sizes) != 1 || (kernel.sizes[0] < len(text)/10) != compressed {
			t.Errorf("to %s, %d bytes left as %v", domain, len(text), kernel.sizes)
		}
	}
}

func TestShapeDelaysAndLimits(t *testing.T) {
	const rtt = 40 * time.Millisecond
	shape := &Shape{RTT: rtt, BitsPerSecond: 8e6}
	a, b := node(t, "a", "east", shape), node(t, "b", "west", shape)
	takes := func(what string, least time.Duration, do func()) {
		start := time.Now()
		if do(); time.Since(start) < least {
			t.Errorf("%s took %s, less than %s", what, time.Since(start), least)
		}
	}
	var out *Conn
	takes("a dial", 2*rtt, func() { out = must(a.Dial(t.Context(), b.Addr(), Raft)) })
	in := must(b.Listener(Raft).Accept())
	_ = in.SetReadDeadline(time.Now())
	if _, err := in.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a read past its deadline: %v", err)
	}
	_ = in.SetReadDeadline(time.Time{})
	takes("100 KB", rtt/2+100*time.Millisecond, func() {
		must(out.Write(make([]byte, 100_000)))
		out.Close()
		if got := must(io.ReadAll(in)); len(got) != 100_000 {
			t.Errorf("%d bytes outlived their sender", len(got))
		}
	})
	takes("a packet", rtt/2, func() {
		if err := a.SendPacket(b.Addr(), []byte("a\x00b")); err != nil {
			t.Fatal(err)
		}
		if got := <-b.Packets(); string(got.Payload) != "a\x00b" || got.From.String() != a.Addr() {
			t.Errorf("got %+v", got)
		}
	})
}

func BenchmarkDial(b *testing.B) {
	from, to := node(b, "a", "", nil), node(b, "b", "", nil)
	for b.Loop() {
		conn := must(from.Dial(b.Context(), to.Addr(), Data))
		must(to.Listener(Data).Accept()).Close()
		conn.Close()
	}
}

func BenchmarkFrames(b *testing.B) {
	for name, shape := range map[string]*Shape{"local": nil, "40ms": {RTT: 40 * time.Millisecond}, "100Mbit": {BitsPerSecond: 1e8}} {
		b.Run(name, func(b *testing.B) {
			domain := "west"
			if shape == nil {
				domain = "east"
			}
			from, to := link(b, domain, shape, Data)
			out, in := NewFrames(from, 1<<20), NewFrames(to, 1<<20)
			frame := make([]byte, 64<<10)
			_, _ = rand.NewChaCha8([32]byte{}).Read(frame)
			go func() {
				for out.Write(frame) == nil {
				}
			}()
			b.SetBytes(int64(len(frame)))
			b.ReportAllocs()
			for b.Loop() {
				must(in.Read())
			}
		})
	}
}

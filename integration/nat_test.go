package integration

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/transport"
)

// A forwarder is a port that leads to another, for TCP and UDP, as on a router that does NAT.
type forwarder struct {
	address          string
	streams, packets atomic.Int64
}

func forwardTo(t *testing.T, inside string) *forwarder {
	port, err := lab.ReservePort()
	must(t, err)
	f := &forwarder{address: fmt.Sprint("127.0.0.1:", port.Number)}
	tcp, err := net.Listen("tcp", f.address)
	must(t, err)
	udp, err := net.ListenPacket("udp", f.address)
	must(t, err)
	t.Cleanup(func() { tcp.Close(); udp.Close(); port.Release() })
	go func() {
		for outer, err := tcp.Accept(); err == nil; outer, err = tcp.Accept() {
			f.streams.Add(1)
			inner, err := net.Dial("tcp", inside)
			if err != nil {
				outer.Close()
				continue
			}
			go func() { _, _ = io.Copy(inner, outer); inner.Close() }()
			go func() { _, _ = io.Copy(outer, inner); outer.Close() }()
		}
	}()
	target, err := net.ResolveUDPAddr("udp", inside)
	must(t, err)
	go func() {
		packet := make([]byte, 1<<16)
		for n, from, err := udp.ReadFrom(packet); err == nil; n, from, err = udp.ReadFrom(packet) {
			if from.String() != inside {
				f.packets.Add(1)
				_, _ = udp.WriteTo(packet[:n], target)
			}
		}
	}()
	return f
}

func probe(url string) int {
	response, err := http.Get(url) //nolint:noctx // The agent is on loopback, and not frozen.
	if err != nil {
		return 0
	}
	response.Body.Close()
	return response.StatusCode
}

func TestAnAgentAsItIsDeployed(t *testing.T) {
	t.Parallel()
	r := newRig(t, lab.Config{Nodes: plain(2), Flags: []string{"--log-format", "json", "--epoch-interval", "100ms"}})
	open, hidden := r.Nodes[0], r.Nodes[1]
	router := forwardTo(t, hidden.Mesh)
	// Nobody is told of the address that it binds.
	hidden.Flags, hidden.Mesh = []string{"--bind", hidden.Mesh, "--log-level", "warn"}, router.address

	r.launch(open)
	await(t, "the first agent to be healthy", func() error { return unless(probe(open.API+"/healthz") == 200, "it is not") })
	if status := probe(open.API + "/readyz"); status != http.StatusServiceUnavailable {
		t.Errorf("without a leader, /readyz gave %d", status)
	}
	r.start(hidden)
	await(t, "both to be ready", func() error {
		return unless(probe(open.API+"/readyz") == 200 && probe(hidden.API+"/readyz") == 200, "they are not")
	})

	r.run("behind NAT", func(t *testing.T, r *rig) {
		j := r.begin("across", workload{pins: map[string]string{"numbers": "node: n1", "totals": "node: n2", "totals-file": "node: n1"}})
		await(t, "tuples and gossip to pass the router", func() error {
			return unless(published(j.totals) > 0 && router.streams.Load() > 0 && router.packets.Load() > 0, "they have not")
		})
		nodes, err := r.api(open).Nodes(patient(t))
		if must(t, err); nodes[1].Addr != router.address {
			t.Errorf("the hidden agent is known at %s", nodes[1].Addr)
		}
		r.do("delete", j.name)
	})

	r.run("another protocol version", func(t *testing.T, r *rig) {
		key, err := transport.ReadKeyFile(r.KeyFile)
		must(t, err)
		newer, err := transport.Listen(transport.Config{
			Name: "newer", Bind: "127.0.0.1:0", Key: key, Protocol: transport.ProtocolVersion + 1, Release: "v9",
		})
		must(t, err)
		defer newer.Close()
		theirs, ours := fmt.Sprint("version ", transport.ProtocolVersion+1, " (release v9)"), fmt.Sprint("version ", transport.ProtocolVersion)
		_, err = newer.Dial(patient(t), open.Mesh, transport.Gossip)
		if !errors.Is(err, transport.ErrWrongVersion) {
			t.Fatalf("the caller got %v", err)
		}
		requireMention(t, err.Error(), theirs, "n1 has "+ours)
		await(t, "the callee to name both", func() error {
			return unless(bytes.Contains(readFile(t, open.Log), []byte("newer has "+theirs+" and this agent "+ours)), "it has not")
		})
	})

	r.kill(open, hidden)
	for _, node := range r.Nodes {
		for line := range bytes.Lines(readFile(t, node.Log)) {
			var entry struct{ Time, Level, Msg string }
			if json.Unmarshal(line, &entry) != nil || entry.Time == "" || entry.Msg == "" || node == hidden && entry.Level == "INFO" {
				t.Errorf("%s logged %s", node.Name, line)
			}
		}
	}
}

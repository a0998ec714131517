package agent

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/transport"
)

func loneConfig(t *testing.T) Config {
	return Config{
		Name: "first", DataDir: t.TempDir(), Key: transport.GenerateKey(), Bind: "127.0.0.1:0", API: "127.0.0.1:0",
		Expect: 1, Logger: slog.New(slog.DiscardHandler),
	}
}

func wantRefusal(t *testing.T, config Config, words string) {
	t.Helper()
	a, err := Start(config)
	if err == nil {
		a.Close()
	}
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("want a refusal with %q, got %v", words, err)
	}
}

func TestDataDirIsOneAgentsOwn(t *testing.T) {
	config := loneConfig(t)
	for range 2 {
		a, err := Start(config)
		if err != nil {
			t.Fatal(err)
		}
		c, _ := client.New(a.Self().API, config.Key.Token(transport.Read, 0))
		if err := c.AwaitNodes(t.Context(), 1, func(string) {}); err != nil || a.Self().Name != "first" {
			t.Error(a.Self().Name, err)
		}
		wantRefusal(t, config, "another thalweg process")
		if _, err := Recover(config.DataDir); err == nil {
			t.Error("recovered a running agent")
		}
		a.Leave(t.Context())
		a.Close()
		config.Name = ""
	}
	config.Name = "second"
	wantRefusal(t, config, "belongs to the node first")
}

func TestNewerDataDirIsLeftUntouched(t *testing.T) {
	config := loneConfig(t)
	if err := os.WriteFile(filepath.Join(config.DataDir, identityFile), []byte(`{"version":2}`), 0o600); err != nil {
		t.Fatal(err)
	}
	wantRefusal(t, config, "newer")
	if entries, _ := os.ReadDir(config.DataDir); len(entries) != 1 {
		t.Error(entries)
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	config := loneConfig(t)
	config.TLSCert = "cert.pem"
	wantRefusal(t, config, "both --tls-cert and --tls-key")
	config.Name = "a/b"
	wantRefusal(t, config, "cannot name a node")
}

func TestTokenTrustsTheDerivedCertificate(t *testing.T) {
	config := loneConfig(t)
	ring, err := transport.OpenRing("", config.Key)
	if err != nil {
		t.Fatal(err)
	}
	settings, err := serverTLS(config, ring)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", settings)
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "[]") })}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	for key, trusted := range map[transport.Key]bool{config.Key: true, transport.GenerateKey(): false} {
		c, _ := client.New("https://"+listener.Addr().String(), key.Token(transport.Read, 0))
		c.Patience = client.Patience{}
		if _, err := c.Jobs(t.Context()); (err == nil) != trusted {
			t.Error(trusted, err)
		}
	}
}

func TestConnectionsPastTheAPIsCapWait(t *testing.T) {
	listener, _, err := listenAPI(loneConfig(t), "", nil, 1)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	accepted := make(chan net.Conn, 2)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			accepted <- conn
		}
	}()
	for range 2 {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
	}
	first := <-accepted
	select {
	case <-accepted:
		t.Fatal("one more was taken")
	case <-time.After(50 * time.Millisecond):
	}
	first.Close()
	(<-accepted).Close()
}

func TestAWipedAgentWithoutJoinComesBack(t *testing.T) {
	start := func(config Config) *Agent {
		a, err := Start(config)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(a.Close)
		return a
	}
	await := func(what string, holds func() bool) {
		for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("timed out waiting for " + what)
			}
		}
	}
	port, err := lab.ReservePort()
	if err != nil {
		t.Fatal(err)
	}
	defer port.Release()
	founder := loneConfig(t)
	founder.Bind = fmt.Sprint("127.0.0.1:", port.Number)
	first := start(founder)
	var other *Agent
	for _, name := range []string{"second", "third"} {
		config := loneConfig(t)
		config.Name, config.Key, config.Expect, config.Join = name, founder.Key, 0, []string{founder.Bind}
		other = start(config)
	}
	await("three voters", func() bool { return len(other.log.Voters()) == 3 && first.log.Verify(t.Context()) == nil })
	first.Close()

	founder.DataDir = t.TempDir()
	wiped := start(founder)
	await("its vote and its leader", func() bool {
		leader := wiped.log.Leader()
		seen, _ := other.members.Member(founder.Name)
		return len(wiped.log.Voters()) == 3 && leader != "" && leader == other.log.Leader() && seen.Boot == wiped.Self().Boot
	})
}

package agent

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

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

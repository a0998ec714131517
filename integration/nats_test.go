//go:build e2e

package integration

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/thalweg-io/thalweg/internal/connector/broker/brokertest"
)

func startNATS(t *testing.T, options *server.Options) *server.Server {
	options.Host, options.Port, options.StoreDir = "127.0.0.1", server.RANDOM_PORT, t.TempDir()
	options.JetStream, options.NoSigs, options.NoLog = true, true, true
	s, err := server.NewServer(options)
	must(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	must(t, unless(s.ReadyForConnections(patience), "the server did not start"))
	return s
}

// The job's address, certificate and token are all secrets.
func TestNATS(t *testing.T) {
	t.Parallel()
	const token, round = "nats-test-Lp40zs", 1000
	config, ca := brokertest.Certificate()
	s := startNATS(t, &server.Options{TLSConfig: config, TLSTimeout: 60, Authorization: token, AuthTimeout: 60})
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM([]byte(ca))
	conn, err := nats.Connect(s.ClientURL(), nats.Token(token), nats.Secure(&tls.Config{RootCAs: trusted}), nats.Timeout(patience))
	must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(patience))
	must(t, err)
	_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "numbers"})
	must(t, err)
	out, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "totals"})
	must(t, err)

	secrets := t.TempDir()
	for name, text := range map[string]string{"url": s.ClientURL(), "ca": ca, "token": token} {
		must(t, os.WriteFile(filepath.Join(secrets, name), []byte(text), 0o600))
	}
	r := startRig(t, plain(3), "--secrets-dir", secrets)
	path := filepath.Join(r.Dir, "totals.json")
	j := &trial{rig: r, name: "relay", text: fmt.Sprintf(`name: relay
sources:
  numbers: {%[1]s, stream: numbers}
operators:
  totals: {type: aggregate, inputs: [numbers], key: [key], emit: every, values: {seq: max(seq), n: count(), total: sum(seq)}}
sinks:
  stream: {%[1]s, inputs: [totals], stream: totals, subject: totals}
  file: {type: file, inputs: [totals], path: %[2]q, shared: true}
`, "type: nats, url: {secret: url}, tls: {ca: {secret: ca}}, token: {secret: token}", path)}
	j.submit()
	var sent int64
	send := func() {
		for range round {
			_, err := js.Publish(t.Context(), "numbers", fmt.Appendf(nil, `{"seq":%d,"key":%d}`, sent, sent%keys))
			must(t, err)
			sent++
		}
	}
	awaitAll := func() {
		await(t, "the file to have every row", func() error {
			rows := int64(bytes.Count(readFile(t, path), []byte("\n")))
			return unless(rows >= sent, "it has %d of %d, and the job is %+v", rows, sent, j.now())
		})
	}
	send()
	awaitAll()
	j.awaitWhole()
	victim := j.host("numbers")
	send()
	r.kill(victim)
	send()
	awaitAll()
	r.do("stop", "relay")
	runningTotals.read(readFile(t, path)).require(t, "the file", exactlyOnce, 0, sent)

	info, err := out.Info(t.Context())
	must(t, err)
	var lines []byte
	for sequence := range info.State.LastSeq {
		m, err := out.GetMsg(t.Context(), sequence+1)
		must(t, err)
		lines = append(append(lines, m.Data...), '\n')
	}
	runningTotals.read(lines).require(t, "the stream", atLeastOnce, 0, sent)
}

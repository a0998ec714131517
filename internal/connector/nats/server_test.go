package nats

import (
	"net"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/thalweg-io/thalweg/internal/connector/broker/brokertest"
	"github.com/thalweg-io/thalweg/internal/connector/conformance"
)

var must = brokertest.Must

// rig is a server in this process, with the stream EVENTS.
type rig struct {
	t       testing.TB
	options server.Options
	server  *server.Server
	keys    Connection
	js      jetstream.JetStream
	stream  jetstream.Stream
}

func start(t testing.TB, config jetstream.StreamConfig) *rig {
	r := &rig{t: t}
	r.launch()
	r.create(config)
	return r
}

// launch starts the server, or starts it again from its folder on another port.
func (r *rig) launch() {
	if r.options.StoreDir == "" {
		r.options.StoreDir = r.t.TempDir()
	}
	options := r.options.Clone()
	options.Host, options.Port, options.JetStream, options.NoSigs, options.NoLog = "127.0.0.1", server.RANDOM_PORT, true, true, true
	s, err := server.NewServer(options)
	must(r.t, err)
	s.Start()
	r.t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(time.Minute) {
		r.t.Fatal("the server did not start")
	}
	r.server, r.keys.URL, r.keys.Stream = s, []string{s.Addr().(*net.TCPAddr).String()}, "EVENTS"
	session, err := r.keys.connect(r.t.Context())
	must(r.t, err)
	r.t.Cleanup(session.close)
	r.js, err = jetstream.New(session.conn, jetstream.WithDefaultTimeout(time.Minute))
	must(r.t, err)
}

func (r *rig) create(config jetstream.StreamConfig) {
	config.Name, config.Subjects = "EVENTS", []string{"events.>"}
	var err error
	r.stream, err = r.js.CreateOrUpdateStream(r.t.Context(), config)
	must(r.t, err)
}

func (r *rig) relay() *conformance.Relay {
	relay := conformance.NewRelay(r.t, r.keys.URL[0])
	r.keys.URL = []string{"nats://" + relay.Address}
	return relay
}

func (r *rig) send(subject string, values ...string) {
	for _, value := range values {
		_, err := r.js.Publish(r.t.Context(), subject, []byte(value))
		must(r.t, err)
	}
}

// values lists the messages of a stream that has deleted none, after those that were listed before.
func (r *rig) values(before []string) []string {
	info, err := r.stream.Info(r.t.Context())
	must(r.t, err)
	for sequence := uint64(len(before)) + 1; sequence <= info.State.LastSeq; sequence++ {
		m, err := r.stream.GetMsg(r.t.Context(), sequence)
		must(r.t, err)
		before = append(before, string(m.Data))
	}
	return before
}

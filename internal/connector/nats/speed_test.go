package nats

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/thalweg-io/thalweg/internal/connector/broker/brokertest"
	"github.com/thalweg-io/thalweg/internal/connector/conformance"
)

// A turn of a benchmark is this many batches, over a new connection.
const batches = 48

func (r *rig) bare() jetstream.JetStream {
	conn, err := nats.Connect(r.keys.URL[0])
	must(r.t, err)
	js, err := jetstream.New(conn, jetstream.WithPublishAsyncErrHandler(func(_ jetstream.JetStream, _ *nats.Msg, err error) { r.t.Error(err) }))
	must(r.t, err)
	return js
}

func publishBare(r *rig, messages [][]byte) {
	js, patient := r.bare(), jetstream.WithStallWait(time.Minute)
	defer js.Conn().Close()
	for range batches {
		for _, value := range messages {
			if _, err := js.PublishAsync("events.out", value, patient); err != nil {
				r.t.Fatal(err)
			}
		}
	}
	<-js.PublishAsyncComplete()
}

func BenchmarkSource(b *testing.B) {
	r := start(b, jetstream.StreamConfig{Storage: jetstream.MemoryStorage})
	_, messages := brokertest.Payloads()
	publishBare(r, messages)
	count := batches * len(messages)
	conformance.Race(b, count, func() {
		s := brokertest.OpenSource(b, lines(r), brokertest.Shards(), "line")
		s.Drain(count)
		must(b, s.Close())
	}, func() {
		js := r.bare()
		defer js.Conn().Close()
		consumer, err := js.OrderedConsumer(b.Context(), "EVENTS", jetstream.OrderedConsumerConfig{})
		must(b, err)
		var line []byte
		read, done := 0, make(chan struct{})
		pulling, err := consumer.Consume(func(m jetstream.Msg) {
			if line, read = append(line[:0], m.Data()...), read+1; read == count {
				close(done)
			}
		}, jetstream.PullMaxBytes(4<<20))
		must(b, err)
		defer pulling.Stop()
		<-done
	})
}

func BenchmarkSink(b *testing.B) {
	r := start(b, jetstream.StreamConfig{Storage: jetstream.MemoryStorage, MaxMsgs: 10_000})
	batch, messages := brokertest.Payloads()
	var output []byte
	conformance.Race(b, batches*len(messages), func() {
		s := lineSink(r, "events.out")
		for range batches {
			output = s.Encode(output[:0], batch)
			must(b, s.Write(output))
		}
		must(b, s.Sync())
		must(b, s.Close())
	}, func() { publishBare(r, messages) })
}

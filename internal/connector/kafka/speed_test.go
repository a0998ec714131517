package kafka

import (
	"crypto/rand"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/thalweg-io/thalweg/internal/connector/broker/brokertest"
	"github.com/thalweg-io/thalweg/internal/connector/conformance"
	"github.com/thalweg-io/thalweg/internal/state"
)

// A turn of a benchmark is this many epochs of this many batches, over a new connection.
const epochs, batches = 16, 16

func (c *cluster) bare(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.ListenAddrs()...), kgo.DefaultProduceTopic(topic))...)
	must(c.t, err)
	return client
}

// produceBare writes each epoch as a transaction.
func produceBare(c *cluster, messages [][]byte) {
	client := c.bare(kgo.TransactionalID(rand.Text()))
	defer client.Close()
	promise := kgo.AbortingFirstErrPromise(client)
	for range epochs {
		must(c.t, client.BeginTransaction())
		for range batches {
			for _, value := range messages {
				client.Produce(c.t.Context(), kgo.SliceRecord(value), promise.Promise())
			}
		}
		must(c.t, client.Flush(c.t.Context()))
		must(c.t, promise.Err())
		must(c.t, client.EndTransaction(c.t.Context(), kgo.TryCommit))
	}
}

func BenchmarkSource(b *testing.B) {
	c := startCluster(b, 4)
	_, messages := brokertest.Payloads()
	produceBare(c, messages)
	count := epochs * batches * len(messages)
	conformance.Race(b, count, func() {
		s := brokertest.OpenSource(b, lines(c), brokertest.Shards(), "line")
		s.Drain(count)
		must(b, s.Close())
	}, func() {
		client := c.bare(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
		defer client.Close()
		var line []byte
		for read := 0; read < count; {
			fetches := client.PollFetches(b.Context())
			must(b, fetches.Err())
			fetches.EachRecord(func(r *kgo.Record) { line, read = append(line[:0], r.Value...), read+1 })
		}
	})
}

func BenchmarkSink(b *testing.B) {
	c := startCluster(b, 4)
	batch, messages := brokertest.Payloads()
	var output []byte
	conformance.Race(b, epochs*batches*len(messages), func() {
		s, offset := lineSink(c, state.NewShard()), 0
		for range epochs {
			output = output[:0]
			for range batches {
				output = s.Encode(output, batch)
			}
			must(b, publish(s, int64(offset), output))
			offset += len(output)
		}
		must(b, s.Close())
	}, func() { produceBare(c, messages) })
}

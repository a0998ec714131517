package kafka

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/connector/broker"
	"github.com/thalweg-io/thalweg/internal/connector/broker/brokertest"
	"github.com/thalweg-io/thalweg/internal/connector/conformance"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/state"
)

func TestSinkConforms(t *testing.T) {
	t.Parallel()
	for _, delivery := range []string{connector.ExactlyOnce, connector.AtLeastOnce} {
		t.Run(delivery, func(t *testing.T) {
			t.Parallel()
			conformance.Sink(t, func(t *testing.T) conformance.Output {
				c, relay := startRelayedCluster(t, 3)
				records := c.follow()
				return conformance.Output{
					Config:    &Sink{Connection: c.keys, Key: []string{"id"}, Delivery: delivery},
					Interrupt: relay.Interrupt,
					Read: func() []int64 {
						var lines []byte
						for _, record := range records() {
							lines = append(append(lines, record.Value...), '\n')
						}
						return conformance.IDs(t, lines)
					},
				}
			})
		})
	}
}

func publish(s *brokertest.Sink, offset int64, output []byte) error {
	if err := s.Sink.(connector.Publisher).Publish(offset, output); err != nil {
		return err
	}
	return s.Sync()
}

func lineSink(c *cluster, shard *state.Shard) *brokertest.Sink {
	keys := &Sink{Connection: c.keys, Output: broker.Output{Output: format.Output{Format: "lines"}}}
	return brokertest.OpenSink(c.t, keys, shard, "line")
}

func encode(s *brokertest.Sink, lines ...string) (output []byte) {
	for _, line := range lines {
		output = s.Encode(output, brokertest.Batch([]string{line}))
	}
	return output
}

// requireValues expects exactly these messages up to the last of them.
func requireValues(c *cluster, want ...string) {
	c.t.Helper()
	var got []string
	records := c.follow()
	brokertest.Await(c.t, "the last message", func() bool {
		got = nil
		for _, record := range records() {
			got = append(got, string(record.Value))
		}
		return slices.Contains(got, want[len(want)-1])
	})
	if !slices.Equal(got, want) {
		c.t.Fatalf("got %q, want %q", got, want)
	}
}

func TestKeysChoosePartitionsAsKafkasProducerDoes(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1000)
	for _, key := range [][]string{{"a"}, {"a", "b"}} {
		s := brokertest.OpenSink(t, &Sink{Connection: c.keys, Key: key}, state.NewShard(), "a", "b")
		must(t, publish(s, 0, s.Encode(nil, brokertest.Batch([]string{"foobar", "x"}, []string{"", "y"}))))
	}
	records := c.follow()
	brokertest.Await(t, "four messages", func() bool { return len(records()) == 4 })
	var got []string
	for _, record := range records() {
		got = append(got, fmt.Sprintf("%t %s %s", record.Key != nil, record.Key, record.Value))
		// Kafka's own tests give this key the hash -790332482.
		if string(record.Key) == "foobar" && record.Partition != (-790332482&0x7fffffff)%1000 {
			t.Errorf("foobar went to partition %d", record.Partition)
		}
	}
	want := []string{`false  {"a":null,"b":"y"}`, `true ["foobar","x"] {"a":"foobar","b":"x"}`,
		`true [null,"y"] {"a":null,"b":"y"}`, `true foobar {"a":"foobar","b":"x"}`}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAMessagePastTheTopicsLimitIsAReject(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	_, err := c.admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("2000")}}, topic)
	must(t, err)
	s := lineSink(c, state.NewShard())
	must(t, publish(s, 0, nil))
	largest := strings.Repeat("x", 2000-batchOverhead)
	must(t, publish(s, 0, encode(s, "first", largest, largest+"x", "last")))
	if requireValues(c, "first", largest, "last"); len(s.Rejects) != 1 || !strings.Contains(s.Rejects[0].Cause, "1873 bytes") {
		t.Errorf("there are %d rejects", len(s.Rejects))
	}
}

func TestAFailedCommitIsSentAgainOnce(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	s := lineSink(c, state.NewShard())
	c.ControlKey(kmsg.EndTxn.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.EndTxnResponse)
		response.ErrorCode = kerr.UnknownServerError.Code
		return response, nil, true
	})
	first := encode(s, "a", "b")
	must(t, publish(s, 0, first))
	must(t, publish(s, int64(len(first)), encode(s, "c")))
	requireValues(c, "a", "b", "c")
}

func TestATaskThatWasFencedGoesOnFromTheMarker(t *testing.T) {
	t.Parallel()
	c, shard := startCluster(t, 1), state.NewShard()
	old, successor := lineSink(c, shard), lineSink(c, shard)
	must(t, publish(old, 0, encode(old, "a")))
	must(t, publish(successor, 0, encode(successor, "a", "b")))
	must(t, publish(old, 0, encode(old, "a", "b", "c")))
	must(t, publish(successor, 0, encode(successor, "a", "b", "c", "d")))
	requireValues(c, "a", "b", "c", "d")
}

func TestLeadersAndCoordinatorsMayMove(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, kfake.NumBrokers(3))
	sink, source := lineSink(c, state.NewShard()), brokertest.OpenSource(t, lines(c), brokertest.Shards(), "line")
	var sent []string
	for round := range int32(4) {
		sent = append(sent, fmt.Sprint(round))
		must(t, publish(sink, 0, encode(sink, sent...)))
		requireRows(t, source, sent...)
		must(t, c.MoveTopicPartition(topic, 0, round%3))
		c.RehashCoordinators()
	}
}

func TestTheMarkerOutlivesRetentionAndCompaction(t *testing.T) {
	t.Parallel()
	c, shard := startCluster(t, 1), state.NewShard()
	s := lineSink(c, shard)
	must(t, publish(s, 0, encode(s, "a")))
	must(t, publish(s, 0, encode(s, "a", "b")))
	if policy, _ := topicSetting(t.Context(), c.admin, "thalweg-markers", "cleanup.policy"); policy != "compact" {
		t.Errorf("the markers' cleanup.policy is %q", policy)
	}
	c.Compact()
	c.ApplyRetention()
	s = lineSink(c, shard)
	must(t, publish(s, 0, encode(s, "a", "b", "c")))
	requireValues(c, "a", "b", "c")
}

func TestAMarkerThatCannotBeTrustedPausesTheJob(t *testing.T) {
	t.Parallel()
	c, shard := startCluster(t, 1), state.NewShard()
	s := lineSink(c, shard)
	brokertest.Mentions(t, publish(s, 9, encode(s, "b")), "has 0 bytes of this sink's output, and 9 were written")

	newer := &kgo.Record{Topic: "thalweg-markers", Key: []byte(s.Sink.(*writer).producer.id()), Value: []byte(`{"version":2}`)}
	must(t, c.client.ProduceSync(t.Context(), newer).FirstErr())
	brokertest.Mentions(t, publish(s, 0, encode(s, "a")), "newer version")

	_, err := c.admin.CreateTopic(t.Context(), 1, 1, nil, "expiring")
	must(t, err)
	s = brokertest.OpenSink(t, &Sink{Connection: c.keys, MarkerTopic: "expiring"}, shard, "line")
	brokertest.Mentions(t, publish(s, 0, nil), "cleanup.policy is delete")
}

func TestJobsFromOneSavepointDoNotPassForEachOther(t *testing.T) {
	t.Parallel()
	c, shard := startCluster(t, 1), state.NewShard()
	saved := lineSink(c, shard)
	restored := lineSink(c, brokertest.Restored(t, shard))
	must(t, publish(saved, 0, encode(saved, "a")))
	brokertest.Mentions(t, publish(restored, 0, encode(restored, "b")), "another job")
}

func TestAnotherSinksOpenTransactionHoldsNothingUp(t *testing.T) {
	t.Parallel()
	c, shard := startCluster(t, 1), state.NewShard()
	s := lineSink(c, shard)
	must(t, publish(s, 0, encode(s, "a")))
	other := c.connect(kgo.TransactionalID("other"), kgo.TransactionTimeout(10*time.Minute))
	must(t, other.BeginTransaction())
	must(t, other.ProduceSync(t.Context(), &kgo.Record{Topic: "thalweg-markers", Key: []byte("other"), Value: []byte("{}")}).FirstErr())
	must(t, publish(s, 0, encode(s, "a", "b")))
	s = lineSink(c, shard)
	done := make(chan error, 1)
	go func() { done <- publish(s, 0, encode(s, "a", "b", "c")) }()
	brokertest.Await(t, "the sink to find its marker", func() bool { return len(done) > 0 })
	must(t, <-done)
	requireValues(c, "a", "b", "c")
}

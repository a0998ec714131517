package kafka

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/connector/broker"
	"github.com/thalweg-io/thalweg/internal/connector/broker/brokertest"
	"github.com/thalweg-io/thalweg/internal/connector/conformance"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func TestSourceConforms(t *testing.T) {
	t.Parallel()
	conformance.Source(t, func(t *testing.T) conformance.Input {
		// There are more partitions than shards.
		c, relay := startRelayedCluster(t, 20)
		return conformance.Input{Config: &Source{Connection: c.keys, Group: "mirror"}, Interrupt: relay.Interrupt,
			Send: func(from, to int64) {
				var records []*kgo.Record
				for id := from; id < to; id++ {
					records = append(records, &kgo.Record{Partition: int32(id % 20), Value: conformance.Lines(id, id+1)})
				}
				must(t, c.client.ProduceSync(t.Context(), records...).FirstErr())
			}}
	})
}

func requireRows(t *testing.T, s *brokertest.Source, want ...string) {
	t.Helper()
	if s.UntilRows(len(want)); !slices.Equal(s.Rows, want) {
		t.Fatalf("got %q, want %q", s.Rows, want)
	}
}

func lines(c *cluster) *Source {
	return &Source{Connection: c.keys, Format: "lines"}
}

func TestOnlyCommittedMessagesAreRead(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	producer := c.connect(kgo.TransactionalID("upstream"))
	s := brokertest.OpenSource(t, lines(c), brokertest.Shards(), "line")
	for _, value := range []string{"aborted", "committed", "aborted too"} {
		must(t, producer.BeginTransaction())
		must(t, producer.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
		s.Until("an open transaction to count as backlog", func() bool { return s.Progress.Backlog > 0 })
		must(t, producer.EndTransaction(t.Context(), value == "committed"))
		s.Until("the backlog to clear", func() bool { return s.Progress.Backlog == 0 })
	}
	c.send(0, "plain")
	requireRows(t, s, "committed", "plain")
}

func TestOddMessages(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2)
	c.send(1, `{"id":`, "", "{\n  \"id\": 1\n}\n")
	must(t, c.client.ProduceSync(t.Context(), &kgo.Record{Partition: 1, Key: []byte("a tombstone")}).FirstErr())
	c.send(1, `[2]`, `{"id":3}`)
	s := brokertest.OpenSource(t, &Source{Connection: c.keys}, brokertest.Shards(), "id", tuple.Origin, tuple.Line)
	requireRows(t, s, "1 clicks/1 2", "3 clicks/1 5")
	if len(s.Rejects) != 2 || s.Rejects[0].Origin != "clicks/1:0" || string(s.Rejects[0].Raw) != `{"id":` ||
		s.Rejects[1].Origin != "clicks/1" || s.Rejects[1].Line != 4 {
		t.Errorf("the rejects are %+v", s.Rejects)
	}
}

func TestLatestSkipsOnlyWhatCameBeforeTheJob(t *testing.T) {
	t.Parallel()
	c, shards := startCluster(t, 1), brokertest.Shards()
	c.send(0, "old")
	keys := lines(c)
	keys.Start = "latest"
	s := brokertest.OpenSource(t, keys, shards, "line")
	s.Until("the first cursor", func() bool { s.Save(); return shards[0].Note(cursorsNote) != nil })
	must(t, s.Close())
	grow := func(partitions int, value string) {
		_, err := c.admin.UpdatePartitions(t.Context(), partitions, topic)
		must(t, err)
		c.client = c.connect(kgo.RecordPartitioner(kgo.ManualPartitioner()))
		c.send(int32(partitions-1), value)
	}
	grow(2, "while stopped")
	s = brokertest.OpenSource(t, keys, shards, "line")
	requireRows(t, s, "while stopped")
	grow(3, "while running")
	c.send(0, "new")
	s.UntilRows(3)
	slices.Sort(s.Rows)
	requireRows(t, s, "new", "while running", "while stopped")
}

func TestLostMessagesPauseUnlessSkipped(t *testing.T) {
	t.Parallel()
	for cause, lose := range map[string]func(*cluster){
		"offsets 1 to 2 expired": func(c *cluster) {
			c.send(0, "lost", "lost", "kept")
			_, err := c.admin.DeleteRecords(c.t.Context(), kadm.Offsets{topic: {0: {Topic: topic, At: 3}}})
			must(c.t, err)
		},
		"made again": func(c *cluster) {
			_, err := c.admin.DeleteTopic(c.t.Context(), topic)
			must(c.t, err)
			_, err = c.admin.CreateTopic(c.t.Context(), 1, 1, nil, topic)
			must(c.t, err)
			c.client = c.connect(kgo.RecordPartitioner(kgo.ManualPartitioner()))
			c.send(0, "kept")
		},
	} {
		c, shards := startCluster(t, 1), brokertest.Shards()
		c.send(0, "read")
		keys := lines(c)
		s := brokertest.OpenSource(t, keys, shards, "line")
		requireRows(t, s, "read")
		s.Save()
		must(t, s.Close())
		lose(c)
		brokertest.Mentions(t, brokertest.OpenSource(t, keys, shards, "line").Failure(), "clicks/0", cause, "skip_lost: true")
		keys = lines(c)
		keys.SkipLost = true
		s = brokertest.OpenSource(t, keys, shards, "line")
		if requireRows(t, s, "kept"); len(s.Rejects) != 1 || !strings.Contains(s.Rejects[0].Cause, cause) {
			t.Errorf("the rejects are %+v", s.Rejects)
		}
	}
}

func TestALogThatWasCutBackPausesTheJob(t *testing.T) {
	t.Parallel()
	c, shards := startCluster(t, 1), brokertest.Shards()
	c.send(0, "read")
	s := brokertest.OpenSource(t, lines(c), shards, "line")
	requireRows(t, s, "read")
	s.Source.(*reader).partitions[0].Next += 2
	s.Save()
	brokertest.Mentions(t, brokertest.OpenSource(t, lines(c), shards, "line").Failure(), cutBack(1, 3))
}

func TestRetentionThatOvertakesARunningSourcePausesIt(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	c.send(0, "read")
	s := brokertest.OpenSource(t, lines(c), brokertest.Shards(), "line")
	requireRows(t, s, "read")
	// It is more than the feed holds while nobody reads.
	const count = 30
	c.client = c.connect(kgo.ProducerBatchCompression(kgo.NoCompression()))
	for range count {
		c.send(0, strings.Repeat("x", 600_000))
	}
	_, err := c.admin.DeleteRecords(t.Context(), kadm.Offsets{topic: {0: {Topic: topic, At: count}}})
	must(t, err)
	brokertest.Mentions(t, s.Failure(), fmt.Sprintf("to %d expired", count-1))
}

func TestEachPartitionHoldsTimeBackUntilItIsIdle(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2)
	keys := func(idle time.Duration) *Source {
		timing := &format.Time{Field: "t", Format: "unix", MaxDelay: new(job.Duration(0)), Idle: new(job.Duration(idle))}
		return &Source{Connection: c.keys, Time: timing}
	}
	c.send(0, `{"t":500}`)
	s := brokertest.OpenSource(t, keys(time.Hour), brokertest.Shards(), tuple.EventTime)
	if s.UntilRows(1); s.Progress.Watermark != tuple.StartOfTime {
		t.Errorf("time is at %d before partition 1 has spoken", s.Progress.Watermark)
	}
	c.send(1, `{"t":100}`)
	if s.UntilRows(2); s.Progress.Watermark != 100e6 || s.Progress.Idle {
		t.Errorf("the slower partition is at 100 s, and the source at %+v", s.Progress)
	}
	s = brokertest.OpenSource(t, keys(50*time.Millisecond), brokertest.Shards(), tuple.EventTime)
	s.Until("both to fall idle", func() bool { return s.Progress.Idle && s.Progress.Watermark == 500e6 })

	spare := make([]*state.Shard, connector.SourceShards)
	spare[5] = state.NewShard()
	s = brokertest.OpenSource(t, keys(time.Hour), spare, tuple.EventTime)
	if s.Until("a task with no partition to be idle", func() bool { return s.Progress.Idle }); s.Progress.Watermark != tuple.StartOfTime {
		t.Errorf("a task with no partition moved time to %d", s.Progress.Watermark)
	}
}

func TestAnOutageIsNotSilence(t *testing.T) {
	t.Parallel()
	c, relay := startRelayedCluster(t, 1)
	const idle = 100 * time.Millisecond
	timing := &format.Time{Field: "t", Idle: new(job.Duration(idle))}
	keys := &Source{Connection: c.keys, Time: timing}
	mend := relay.Interrupt()
	s := brokertest.OpenSource(t, keys, brokertest.Shards(), tuple.EventTime)
	s.Until("a cause", func() bool { return s.WaitsFor("cannot read the Kafka topic clicks") })
	began := time.Now()
	if s.Until("time to pass", func() bool { return s.Progress.Idle || time.Since(began) > 3*idle }); s.Progress.Idle {
		t.Error("the source fell idle while it was cut off")
	}
	mend()
	s.Until("silence", func() bool { return s.Progress.Idle })
}

func TestOffsetsAreMirroredOnlyOnceCommitted(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	keys := lines(c)
	keys.Group = "lag"
	s := brokertest.OpenSource(t, keys, brokertest.Shards(), "line")
	acknowledger := s.Source.(connector.Acknowledger)
	for epoch := range 2 {
		c.send(0, "a", "b")
		s.UntilRows(2 * (epoch + 1))
		acknowledger.Sealed(uint64(epoch + 1))
	}
	acknowledger.Committed(1)
	var mirrored kadm.OffsetResponse
	brokertest.Await(t, "the group's offset", func() (found bool) {
		offsets, _ := c.admin.FetchOffsets(t.Context(), "lag")
		mirrored, found = offsets.Lookup(topic, 0)
		return found
	})
	if mirrored.At != 2 {
		t.Errorf("offset 2 has committed, and the group has %d", mirrored.At)
	}
}

func TestTLSAndSASL(t *testing.T) {
	t.Parallel()
	config, ca := brokertest.Certificate()
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		c := startCluster(t, 1, kfake.TLS(config), kfake.EnableSASL(), kfake.Superuser(mechanism, "user", "right"))
		c.keys.TLS, c.keys.SASL = &broker.TLS{CA: ca}, &SASL{Mechanism: mechanism, User: "user", Password: "right"}
		sink := brokertest.OpenSink(t, &Sink{Connection: c.keys}, state.NewShard(), "word")
		must(t, publish(sink, 0, sink.Encode(nil, brokertest.Batch([]string{"hello"}))))
		requireRows(t, brokertest.OpenSource(t, &Source{Connection: c.keys}, brokertest.Shards(), "word"), "hello")
		if mechanism != "PLAIN" {
			continue
		}
		c.keys.SASL = &SASL{Mechanism: mechanism, User: "user", Password: "wrong"}
		s := brokertest.OpenSource(t, lines(c), brokertest.Shards(), "line")
		s.Until("a refused login", func() bool { return s.WaitsFor("check tls and sasl") })
		c.keys.TLS = &broker.TLS{}
		s = brokertest.OpenSource(t, lines(c), brokertest.Shards(), "line")
		s.Until("an unknown certificate", func() bool { return s.WaitsFor("certificate") })
	}
}

func TestAMissingTopicIsAwaited(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	c.keys.Topic = "later"
	s := brokertest.OpenSource(t, lines(c), brokertest.Shards(), "line")
	s.Until("a cause", func() bool { return s.WaitsFor("no such topic") })
	_, err := c.admin.CreateTopic(t.Context(), 1, 1, nil, "later")
	must(t, err)
	must(t, c.client.ProduceSync(t.Context(), &kgo.Record{Topic: "later", Value: []byte("here")}).FirstErr())
	requireRows(t, s, "here")
}

func TestKeysAreChecked(t *testing.T) {
	good := Connection{Brokers: []string{"a.test:1, b.test:2", job.StandIn("more")}, Topic: topic}
	_, err := (&Source{Connection: good}).Bind(connector.Use{})
	must(t, err)
	for _, bad := range []struct {
		keys Source
		want string
	}{
		{Source{Topic: topic}, "not an address"},
		{Source{Brokers: []string{":9092"}, Topic: topic}, "not an address"},
		{Source{Brokers: []string{"kafka://a.test:9092"}, Topic: topic}, "not an address"},
		{Source{Brokers: good.Brokers, Topic: "a,b"}, "not the name of a topic"},
		{Source{Brokers: good.Brokers, Topic: topic, SASL: &SASL{Mechanism: "gssapi"}}, "no mechanism"},
		{Source{Connection: good, Start: "newest"}, "no start"},
	} {
		_, err := bad.keys.Bind(connector.Use{})
		brokertest.Mentions(t, err, bad.want)
	}
}

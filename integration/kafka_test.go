//go:build e2e

package integration

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/thalweg-io/thalweg/integration/pgtest"
	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/connector/conformance"
	"github.com/thalweg-io/thalweg/internal/connector/kafka"
)

func TestKafka(t *testing.T) {
	t.Parallel()
	k := startKafka(t)
	t.Run("SinkConforms", k.testSinkConforms)
	t.Run("SourceConforms", k.testSourceConforms)
	t.Run("LoginAndExpiry", k.testLoginAndExpiry)
	t.Run("LargeEpochs", k.testLargeEpochs)
	t.Run("ExactUnderFaults", k.testExactUnderFaults)
}

func (k *kafkaBroker) freshTopic(t *testing.T) kafka.Connection {
	return kafka.Connection{Brokers: []string{k.address}, Topic: k.create(t, 3, rand.Text())}
}

// The suite puts each fault at an exact step, which the faults of whole processes seldom hit.
func (k *kafkaBroker) testSinkConforms(t *testing.T) {
	conformance.Sink(t, func(t *testing.T) conformance.Output {
		keys := k.freshTopic(t)
		lines := k.follow(t, keys.Topic)
		return conformance.Output{Config: &kafka.Sink{Connection: keys}, Read: func() []int64 { return conformance.IDs(t, lines()) }}
	})
}

func (k *kafkaBroker) testSourceConforms(t *testing.T) {
	conformance.Source(t, func(t *testing.T) conformance.Input {
		keys, producer := k.freshTopic(t), k.client(t, kgo.TransactionalID(rand.Text()), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
		// Each message is sent twice, first in a transaction that is aborted.
		return conformance.Input{Config: &kafka.Source{Connection: keys}, Send: func(from, to int64) {
			for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
				var records []*kgo.Record
				for line := range bytes.Lines(conformance.Lines(from, to)) {
					records = append(records, &kgo.Record{Topic: keys.Topic, Value: line})
				}
				must(t, producer.BeginTransaction())
				must(t, producer.ProduceSync(t.Context(), records...).FirstErr())
				must(t, producer.EndTransaction(t.Context(), end))
			}
		}}
	})
}

func (k *kafkaBroker) testLoginAndExpiry(t *testing.T) {
	r, producer := startRig(t, plain(1)), k.client(t, kgo.DefaultProduceTopic(k.create(t, 1, "expiring")))
	out := k.follow(t, k.create(t, 1, "survivors"))
	submit := func(password, more string) {
		r.do("submit", writeJob(t, fmt.Sprintf(`name: copy
sources:
  in: {type: kafka, brokers: %q, topic: expiring, format: lines, sasl: {mechanism: plain, user: %s, password: %s}%s}
sinks:
  out: {type: kafka, inputs: [in], brokers: %q, topic: survivors, format: lines}
`, k.secure, kafkaUser, password, more, k.address)))
	}
	send := func(value string) { must(t, producer.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr()) }
	awaitOutput := func(want string) {
		await(t, "the output", func() error { return unless(string(out()) == want, "it is %q", out()) })
	}
	send("first")
	submit("mistaken", "")
	r.awaitState("copy", "running", "expiring", "SASL_AUTHENTICATION_FAILED")
	submit(kafkaPassword, "")
	awaitOutput("first\n")

	r.do("pause", "copy")
	send("lost")
	send("kept")
	_, err := k.admin.DeleteRecords(t.Context(), kadm.Offsets{"expiring": {0: {Topic: "expiring", At: 2}}})
	must(t, err)
	_ = r.try("resume", "copy") // It may see the job pause again.
	r.awaitState("copy", "paused", "expiring/0", "offsets 1 to 1 expired", "skip_lost")
	submit(kafkaPassword, ", skip_lost: true")
	r.do("resume", "copy")
	awaitOutput("first\nkept\n")
	r.awaitStatus("copy", "to keep the loss as a reject", func(s client.Status) bool { return s.Rejected == 1 })
}

// Flat out, an epoch's output is more than one transaction takes.
func (k *kafkaBroker) testLargeEpochs(t *testing.T) {
	const count = 200_000
	r, lines := startRig(t, plain(1)), k.follow(t, k.create(t, 4, "bulk"))
	r.do("submit", writeJob(t, fmt.Sprintf(`name: bulk
sources:
  numbers: {type: generate, count: %d}
operators:
  padded: {type: map, inputs: [numbers], set: {padding: '"%s"'}}
sinks:
  out: {type: kafka, inputs: [padded], brokers: %q, topic: bulk, tls: false}
`, count, strings.Repeat("x", 60), k.address)))
	r.do("wait", "bulk")
	multiples(1).read(k.drain(t, "bulk", lines)).require(t, "the topic", exactlyOnce, 0, count)
}

// numbers feeds the workload's tuples to a topic. A key's tuples share a partition, and so keep their order.
type numbers struct {
	sent   atomic.Int64
	ending atomic.Bool
	ended  chan error
}

func (k *kafkaBroker) sendNumbers(t *testing.T, topic string, partitions int64) *numbers {
	n := &numbers{ended: make(chan error, 1)}
	producer := k.client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	go func() {
		var err error
		// It ends half-way through a window, where every partition has passed the one before.
		for err == nil && (!n.ending.Load() || n.sent.Load()%windowSize != windowSize/2) {
			var records []*kgo.Record
			for seq := n.sent.Load(); len(records) < 50; seq++ {
				value := fmt.Appendf(nil, `{"seq":%d,"key":%d,"lane":%d}`, seq, seq%keys, seq%lanes)
				records = append(records, &kgo.Record{Topic: topic, Partition: int32(seq % keys % partitions), Value: value})
			}
			err = producer.ProduceSync(t.Context(), records...).FirstErr()
			n.sent.Add(int64(len(records)))
			time.Sleep(50 * time.Second / rate)
		}
		n.ended <- err
	}()
	return n
}

func (k *kafkaBroker) testExactUnderFaults(t *testing.T) {
	const partitions = 6
	pg, r := pgtest.Start(t), startRig(t, plain(4))
	pg.Query(`CREATE TABLE totals (key bigint, seq bigint, n bigint, total bigint)`)
	input := k.sendNumbers(t, k.create(t, partitions, "numbers"), partitions)
	totals, windows := k.follow(t, k.create(t, 3, "totals")), k.follow(t, k.create(t, 2, "windows"))
	j := &trial{rig: r, name: "exact", text: fmt.Sprintf(`name: exact
policy: round-robin
sources:
  numbers: {type: kafka, brokers: %[1]q, topic: numbers, group: exact, parallelism: {min: 1, max: 4},
    time: {field: seq, format: unix, max_delay: 0s, idle: 1h}}
operators:
  totals: {type: aggregate, inputs: [numbers], key: [key], emit: every, values: {seq: max(seq), n: count(), total: sum(seq)}}
  windows: {type: aggregate, inputs: [numbers], key: [lane], window: {size: %[2]ds},
    values: {seq: max(seq), total: sum(seq), n: count()}}
sinks:
  totals-topic: {type: kafka, inputs: [totals], brokers: %[1]q, topic: totals, key: key}
  windows-topic: {type: kafka, inputs: [windows], brokers: %[1]q, topic: windows}
  totals-table: {type: postgres, inputs: [totals], url: %[3]q, table: totals}
`, k.address, windowSize, pg.URL)}
	j.submit()
	awaitOutput := func(end int64) {
		t.Helper()
		await(t, fmt.Sprint("the topic and the table to reach seq ", end), func() error {
			time.Sleep(10 * poll)
			inTopic, inTable := int64(bytes.Count(totals(), []byte("\n"))), pg.Query(fmt.Sprintf("SELECT count(*) >= %d FROM totals", end))
			return unless(inTopic >= end && inTable[0] == "t", "the topic has %d rows, and the job is %+v", inTopic, j.now())
		})
	}
	awaitProgress := func() { t.Helper(); awaitOutput(input.sent.Load() + 1) }
	awaitCalm := func() {
		t.Helper()
		j.awaitWhole()
		r.awaitStatus("exact", "to wait for nothing", func(s client.Status) bool { return s.Cause == "" })
	}
	awaitProgress()
	j.move("scale", "numbers", "3")
	for _, vertex := range []string{"numbers", "totals-topic", "totals-table"} {
		j.awaitWhole()
		j.move("migrate", vertex, "--to", r.awake(j.host(vertex))[0].Name)
	}
	for _, vertex := range []string{"numbers", "totals-topic", "totals-table"} {
		awaitProgress()
		j.awaitWhole()
		victim := j.host(vertex)
		r.kill(victim)
		awaitProgress()
		r.start(victim)
	}
	for _, vertex := range []string{"totals-topic", "totals-table"} {
		awaitCalm()
		victim := j.host(vertex)
		// The broker is frozen first, so that the sinks are caught with a transaction under way.
		must(t, k.Freeze())
		r.awaitState("exact", "running", "Kafka")
		thaw := r.freeze(victim)
		must(t, k.Thaw())
		awaitProgress()
		thaw()
		r.awaitAlive()
		awaitProgress()
	}
	awaitCalm()
	k.Kill()
	r.awaitState("exact", "running", "Kafka", "connection refused")
	victim := j.host("totals-topic")
	r.kill(victim)
	k.start()
	r.start(victim)
	awaitProgress()

	input.ending.Store(true)
	must(t, <-input.ended)
	count := input.sent.Load()
	awaitOutput(count)
	await(t, "the group to have every offset", func() error {
		offsets, err := k.admin.FetchOffsets(t.Context(), "exact")
		var sum int64
		offsets.Each(func(o kadm.OffsetResponse) { sum += o.At })
		return errors.Join(err, unless(sum == count, "it has %d of %d", sum, count))
	})
	if s := j.awaitWhole(); s.Rejected > 0 || s.Attempt < 6 {
		t.Fatalf("after six faults the job is %+v", s)
	}
	r.do("stop", "exact")
	rows := pg.Query(`SELECT row_to_json(totals) FROM totals`)
	runningTotals.read([]byte(strings.Join(rows, "\n")+"\n")).require(t, "the table", exactlyOnce, 0, count)
	runningTotals.read(k.drain(t, "totals", totals)).require(t, "the topic of totals", exactlyOnce, 0, count)
	windowTotals.read(k.drain(t, "windows", windows)).require(t, "the topic of windows", exactlyOnce, 0, count/windowSize*lanes)
}

// drain returns all of a followed topic, by sending a last message to each partition and waiting for those.
func (k *kafkaBroker) drain(t *testing.T, topic string, lines func() []byte) []byte {
	topics, err := k.admin.ListTopics(t.Context(), topic)
	must(t, err)
	producer, partitions := k.client(t, kgo.RecordPartitioner(kgo.ManualPartitioner())), topics[topic].Partitions
	for number := range partitions {
		must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: number, Value: []byte("END")}).FirstErr())
	}
	await(t, "the end of "+topic, func() error {
		return unless(bytes.Count(lines(), []byte("END\n")) == len(partitions), "a transaction may be open")
	})
	return bytes.ReplaceAll(lines(), []byte("END\n"), nil)
}

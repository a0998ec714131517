//go:build e2e

package integration

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/thalweg-io/thalweg/integration/lab"
)

const kafkaUser, kafkaPassword = "tester", "kafka-test-Vm29xq"

// A kafkaBroker is Apache Kafka in KRaft mode, on loopback. Its second address asks for a login.
type kafkaBroker struct {
	*lab.Process
	t               *testing.T
	dir             string
	java            []string
	address, secure string
	admin           *kadm.Client
}

func startKafka(t *testing.T) *kafkaBroker {
	t.Helper()
	cache, err := os.UserCacheDir()
	must(t, err)
	jars := filepath.Join(cache, "thalweg-ci", "kafka")
	if found, _ := filepath.Glob(filepath.Join(jars, "kafka_2.13-*.jar")); found == nil {
		t.Fatalf("Kafka is not in %s; .ci/run puts it there", jars)
	}
	java, err := exec.LookPath("java")
	must(t, err)
	reserve := func() string {
		port, err := lab.ReservePort()
		must(t, err)
		t.Cleanup(port.Release)
		return fmt.Sprint("127.0.0.1:", port.Number)
	}
	k := &kafkaBroker{t: t, dir: t.TempDir(), address: reserve(), secure: reserve(), java: []string{
		java, "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", filepath.Join(jars, "*"),
	}}
	must(t, os.WriteFile(k.settings(), fmt.Appendf(nil, `process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://%[1]s,SASL_PLAINTEXT://%[2]s,CONTROLLER://%[3]s
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
controller.quorum.voters=1@%[3]s
log.dirs=%[4]s/data
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_%[5]s="%[6]s";
auto.create.topics.enable=false
broker.session.timeout.ms=4000
broker.heartbeat.interval.ms=500
log.cleaner.dedupe.buffer.size=4000000
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
`, k.address, k.secure, reserve(), k.dir, kafkaUser, kafkaPassword), 0o600))
	format := append(k.java[1:len(k.java):len(k.java)], "kafka.tools.StorageTool", "format", "-t", "dGhhbHdlZy10ZXN0LWlkMQ", "-c", k.settings())
	if output, err := exec.CommandContext(t.Context(), java, format...).CombinedOutput(); err != nil {
		t.Fatalf("formatting Kafka's folder: %v\n%s", err, output)
	}
	k.admin = kadm.NewClient(k.client(t))
	t.Cleanup(func() {
		if k.Process != nil {
			k.Kill()
		}
		if t.Failed() {
			t.Logf("--- kafka\n%s", lab.Tail(filepath.Join(k.dir, "log"), 30))
		}
	})
	k.start()
	return k
}

func (k *kafkaBroker) settings() string { return filepath.Join(k.dir, "server.properties") }

// start returns once the broker can make a topic.
func (k *kafkaBroker) start() {
	k.t.Helper()
	var err error
	k.Process, err = lab.StartProcess(filepath.Join(k.dir, "log"), nil, append(k.java, "kafka.Kafka", k.settings())...)
	must(k.t, err)
	ctx, cancel := context.WithTimeout(k.t.Context(), 3*patience)
	defer cancel()
	must(k.t, lab.Await(ctx, "Kafka to start", func(ctx context.Context) error {
		if !k.Running() {
			cancel()
		}
		_, err := k.admin.CreateTopic(ctx, 1, 1, nil, rand.Text())
		return err
	}))
}

func (k *kafkaBroker) client(t *testing.T, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(k.address), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.UnknownTopicRetries(-1), kgo.AlwaysRetryEOF())...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func (k *kafkaBroker) create(t *testing.T, partitions int32, name string) string {
	t.Helper()
	_, err := k.admin.CreateTopic(t.Context(), partitions, 1, nil, name)
	must(t, err)
	return name
}

// follow returns a function that gives the topic's committed messages so far, one on each line.
func (k *kafkaBroker) follow(t *testing.T, topic string) func() []byte {
	client := k.client(t, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(200*time.Millisecond))
	var mu sync.Mutex
	var lines []byte
	go func() {
		for t.Context().Err() == nil {
			fetches := client.PollFetches(t.Context())
			mu.Lock()
			fetches.EachRecord(func(r *kgo.Record) { lines = append(append(lines, r.Value...), '\n') })
			mu.Unlock()
		}
	}()
	return func() []byte {
		mu.Lock()
		defer mu.Unlock()
		return lines
	}
}

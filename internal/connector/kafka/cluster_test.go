package kafka

import (
	"context"
	"flag"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/thalweg-io/thalweg/internal/connector/broker/brokertest"
	"github.com/thalweg-io/thalweg/internal/connector/conformance"
)

const topic = "clicks"

var must = brokertest.Must

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them fit than there are cores. The command line overrides this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	m.Run()
}

// cluster is a broker in this process, with one topic.
type cluster struct {
	*kfake.Cluster
	t      testing.TB
	keys   Connection
	client *kgo.Client
	admin  *kadm.Client
}

func startCluster(t testing.TB, partitions int32, options ...kfake.Opt) *cluster {
	fake, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1), kfake.SeedTopics(partitions, topic)}, options...)...)
	must(t, err)
	t.Cleanup(fake.Close)
	c := &cluster{Cluster: fake, t: t, keys: Connection{Brokers: fake.ListenAddrs(), Topic: topic}}
	c.client = c.connect(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	c.admin = kadm.NewClient(c.client)
	return c
}

// relayed is a listener that gives out its relay's address, since clients go where the metadata sends them.
type relayed struct {
	net.Listener
	relay *conformance.Relay
}

func (r relayed) Addr() net.Addr {
	address, _ := net.ResolveTCPAddr("tcp", r.relay.Address)
	return address
}

func startRelayedCluster(t testing.TB, partitions int32) (c *cluster, relay *conformance.Relay) {
	c = startCluster(t, partitions, kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		must(t, err)
		relay = conformance.NewRelay(t, listener.Addr().String())
		return relayed{listener, relay}, nil
	}))
	return c, relay
}

func (c *cluster) connect(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.ListenAddrs()...), kgo.DefaultProduceTopic(topic),
		kgo.MetadataMinAge(10*time.Millisecond), kgo.ProducerLinger(0), kgo.AlwaysRetryEOF())...)
	must(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

func (c *cluster) send(partition int32, values ...string) {
	c.t.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Partition: partition, Value: []byte(value)})
	}
	must(c.t, c.client.ProduceSync(c.t.Context(), records...).FirstErr())
}

// follow returns a function that lists the topic's committed messages so far.
func (c *cluster) follow() func() []*kgo.Record {
	client := c.connect(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(50*time.Millisecond))
	var records []*kgo.Record
	return func() []*kgo.Record {
		ctx, cancel := context.WithTimeout(c.t.Context(), 20*time.Millisecond)
		defer cancel()
		records = append(records, client.PollFetches(ctx).Records()...)
		return records
	}
}

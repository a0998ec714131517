//go:build e2e

package integration

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	gonats "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/connector/broker/brokertest"
	"github.com/thalweg-io/thalweg/internal/connector/nats"
)

func TestNATSOutlivesItsStreamsLeader(t *testing.T) {
	t.Parallel()
	var ports []int
	var routes, urls []string
	for range 3 {
		port, err := lab.ReservePort()
		must(t, err)
		t.Cleanup(port.Release)
		ports, routes = append(ports, port.Number), append(routes, fmt.Sprint("nats://127.0.0.1:", port.Number))
	}
	var servers []*server.Server
	for i, port := range ports {
		s := startNATS(t, &server.Options{ServerName: fmt.Sprint("s", i), Routes: server.RoutesFromStr(strings.Join(routes, ",")),
			Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: port}})
		servers, urls = append(servers, s), append(urls, s.ClientURL())
	}
	conn, err := gonats.Connect(strings.Join(urls, ","), gonats.Timeout(patience))
	must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(t, err)
	await(t, "the stream", func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "words", Replicas: 3})
		return err
	})

	keys := nats.Connection{URL: urls, Stream: "words"}
	sink := brokertest.OpenSink(t, &nats.Sink{Connection: keys, Subject: "words"}, nil, "word")
	source := brokertest.OpenSource(t, &nats.Source{Connection: keys}, brokertest.Shards(), "word")
	pass := func(word string) {
		must(t, sink.Write(sink.Encode(nil, brokertest.Batch([]string{word}))))
		must(t, sink.Sync())
		source.Until(word, func() bool { return slices.Contains(source.Rows, word) })
	}
	pass("before")
	await(t, "the stream's leader", func() error {
		i := slices.IndexFunc(servers, func(s *server.Server) bool { return s.JetStreamIsStreamLeader("$G", "words") })
		if i >= 0 {
			servers[i].Shutdown()
		}
		return unless(i >= 0, "there is none")
	})
	pass("after")
	// The sink may repeat a message whose acknowledgement was lost.
	if got := slices.Compact(source.Rows); !slices.Equal(got, []string{"before", "after"}) {
		t.Errorf("the source read %q", got)
	}
}

package nats

import (
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/thalweg-io/thalweg/internal/connector/broker"
	"github.com/thalweg-io/thalweg/internal/connector/broker/brokertest"
	"github.com/thalweg-io/thalweg/internal/connector/conformance"
	"github.com/thalweg-io/thalweg/internal/format"
)

func TestSinkConforms(t *testing.T) {
	t.Parallel()
	conformance.Sink(t, func(t *testing.T) conformance.Output {
		r := start(t, jetstream.StreamConfig{})
		relay := r.relay()
		var values []string
		return conformance.Output{Config: &Sink{Connection: r.keys, Subject: "events.out"}, Interrupt: relay.Interrupt,
			Read: func() []int64 {
				if values = r.values(values); values == nil {
					return nil
				}
				return conformance.IDs(t, []byte(strings.Join(values, "\n")+"\n"))
			}}
	})
}

func lineSink(r *rig, subject string) *brokertest.Sink {
	keys := &Sink{Connection: r.keys, Subject: subject, Output: broker.Output{Output: format.Output{Format: "lines"}}}
	return brokertest.OpenSink(r.t, keys, nil, "line")
}

func write(t *testing.T, s *brokertest.Sink, lines ...string) {
	var output []byte
	for _, line := range lines {
		output = s.Encode(output, brokertest.Batch([]string{line}))
	}
	must(t, s.Write(output))
}

func TestAFullStreamIsAwaitedAndNothingIsRepeated(t *testing.T) {
	t.Parallel()
	r := start(t, jetstream.StreamConfig{MaxMsgs: 2, Discard: jetstream.DiscardNew})
	s := lineSink(r, "events.out")
	write(t, s, "a", "b", "c", "d")
	brokertest.Await(t, "a cause", func() bool { return s.WaitsFor("maximum messages") })
	r.create(jetstream.StreamConfig{})
	must(t, s.Sync())
	if got := r.values(nil); !slices.Equal(got, []string{"a", "b", "c", "d"}) {
		t.Errorf("the stream has %q", got)
	}
}

func TestAMessagePastTheStreamsLimitIsAReject(t *testing.T) {
	t.Parallel()
	r := start(t, jetstream.StreamConfig{MaxMsgSize: 5})
	s := lineSink(r, "events.out")
	// The limit is known for certain once something has been sent.
	write(t, s, "12345")
	must(t, s.Sync())
	write(t, s, "123456", "1")
	must(t, s.Sync())
	if got := r.values(nil); !slices.Equal(got, []string{"12345", "1"}) || len(s.Rejects) != 1 {
		t.Errorf("the stream has %q, and the rejects are %+v", got, s.Rejects)
	}
}

func TestALimitThatWasLoweredPausesTheJob(t *testing.T) {
	t.Parallel()
	r := start(t, jetstream.StreamConfig{})
	s := lineSink(r, "events.out")
	write(t, s, "123456")
	must(t, s.Sync())
	r.create(jetstream.StreamConfig{MaxMsgSize: 5})
	write(t, s, "123456")
	brokertest.Mentions(t, s.Sync(), "will be a reject")
}

func TestASubjectOutsideTheStreamIsNamed(t *testing.T) {
	t.Parallel()
	s := lineSink(start(t, jetstream.StreamConfig{}), "elsewhere")
	write(t, s, "a")
	brokertest.Await(t, "a cause", func() bool { return s.WaitsFor(`not take the subject elsewhere, only ["events.>"]`) })
}

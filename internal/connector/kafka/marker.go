package kafka

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/thalweg-io/thalweg/internal/connector"
)

const markerVersion = 1

// mark is a marker's value: how much of a sink's output is in its topic. It is kept in partition 0 of a compacted topic,
// which keeps a key's last message for ever. A group's offsets would be less work, but they expire after
// offsets.retention.minutes, a week by default, and a job may be paused for longer.
type mark struct {
	Version   int    `json:"version"`
	Published int64  `json:"published"`
	Writer    string `json:"writer"`
	// The rest is for whoever looks at the topic.
	Job   string `json:"job"`
	Topic string `json:"topic"`
}

// id is the transactional id, and the key of the marker.
func (p *producer) id() string { return "thalweg-" + p.marker.Key }

func (p *producer) markerRecord(m mark) *kgo.Record {
	value, _ := json.Marshal(m)
	return &kgo.Record{Topic: p.markerTopic(), Key: []byte(p.id()), Value: value}
}

// markerPartitioner sends markers to partition 0, so that they stay in order if their topic gains partitions.
type markerPartitioner struct {
	kgo.Partitioner
	markers string
}

func (m markerPartitioner) ForTopic(topic string) kgo.TopicPartitioner {
	if topic == m.markers {
		return kgo.ManualPartitioner().ForTopic(topic)
	}
	return m.Partitioner.ForTopic(topic)
}

// partitioner hashes keys as Kafka's own producer does.
func (p *producer) partitioner() kgo.Partitioner {
	return markerPartitioner{kgo.StickyKeyPartitioner(nil), p.markerTopic()}
}

func (p *producer) ensureMarkerTopic(ctx context.Context, replicas int) error {
	admin := kadm.NewClient(p.client)
	policy, err := topicSetting(ctx, admin, p.markerTopic(), "cleanup.policy")
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		// Only closed segments are compacted, so small ones keep the topic quick to read.
		settings := map[string]*string{"cleanup.policy": new("compact"), "segment.bytes": new("1048576")}
		_, err = admin.CreateTopic(ctx, 1, int16(replicas), settings, p.markerTopic())
		if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("%w; create it with cleanup.policy=compact", err)
		}
		return nil
	case policy != "" && policy != "compact":
		return connector.Pause(fmt.Errorf("its cleanup.policy is %s, which would delete markers; set it to compact", policy))
	}
	return err
}

// readMarker reads the topic up to its present end. A committed read would stop at any other sink's open transaction,
// for a minute if that sink has died. So it reads everything, and takes a message once its transaction has committed.
func (p *producer) readMarker(ctx context.Context) (m mark, err error) {
	admin := kadm.NewClient(p.client)
	starts, startErr := listOffsets(ctx, admin.ListStartOffsets, p.markerTopic(), 1)
	ends, err := listOffsets(ctx, admin.ListEndOffsets, p.markerTopic(), 1)
	if err = cmp.Or(startErr, err); err != nil {
		return m, err
	}
	from := map[int32]kgo.Offset{0: kgo.NewOffset().AtStart()}
	client, err := p.dialer.consumer(p.markerTopic(), from, kgo.FetchIsolationLevel(kgo.ReadUncommitted()))
	if err != nil {
		return m, err
	}
	defer client.Close()
	var committed, open *kgo.Record
	for next, id := starts[0].Offset, p.id(); next < ends[0].Offset; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return m, err
		}
		for record := range fetches.RecordsAll() {
			switch next = record.Offset + 1; {
			case string(record.Key) == id && record.Attrs.IsTransactional():
				open = record
			case string(record.Key) == id:
				committed = record
			case open != nil && record.Attrs.IsControl() && record.ProducerID == open.ProducerID:
				var end kmsg.ControlRecordKey
				if err := end.ReadFrom(record.Key); err != nil {
					return m, err
				} else if end.Type == kmsg.ControlRecordKeyTypeCommit {
					committed = open
				}
				open = nil
			}
		}
	}
	if committed == nil || committed.Value == nil {
		return m, nil
	} else if json.Unmarshal(committed.Value, &m) != nil || m.Version != markerVersion {
		return m, connector.Pause(errors.New("it is damaged, or from a newer version of Thalweg"))
	}
	return m, nil
}

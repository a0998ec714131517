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

	"github.com/thalweg-io/thalweg/internal/connector"
)

const markerVersion = 1

// marker says how much of a sink's output is in its topic. It is a message in partition 0 of a compacted topic, which
// keeps a key's last message for ever. A group's offsets would be less work, but they expire after
// offsets.retention.minutes, a week by default, and a job may be paused for longer.
type marker struct {
	Version   int   `json:"version"`
	Published int64 `json:"published"`
	// The rest is for whoever looks at the topic.
	Job   string `json:"job"`
	Topic string `json:"topic"`
}

func (p *producer) markerRecord(published int64) *kgo.Record {
	value, _ := json.Marshal(marker{Version: markerVersion, Published: published, Job: p.env.Job, Topic: p.Topic})
	return &kgo.Record{Topic: p.markerTopic(), Key: []byte(p.id), Value: value}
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

// readMarker reads the topic up to its present end. Another sink's open transaction holds that up until it ends.
func (p *producer) readMarker(ctx context.Context) (published int64, err error) {
	admin := kadm.NewClient(p.client)
	starts, startErr := listOffsets(ctx, admin.ListStartOffsets, p.markerTopic(), 1)
	ends, err := listOffsets(ctx, admin.ListEndOffsets, p.markerTopic(), 1)
	if err = cmp.Or(startErr, err); err != nil {
		return 0, err
	}
	client, err := p.dialer.consumer(p.markerTopic(), map[int32]kgo.Offset{0: kgo.NewOffset().AtStart()})
	if err != nil {
		return 0, err
	}
	defer client.Close()
	var last []byte
	for next := starts[0].Offset; next < ends[0].Offset; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return 0, err
		}
		for record := range fetches.RecordsAll() {
			if next = record.Offset + 1; string(record.Key) == p.id {
				last = record.Value
			}
		}
	}
	if last == nil {
		return 0, nil
	}
	var m marker
	if json.Unmarshal(last, &m) != nil || m.Version != markerVersion {
		return 0, connector.Pause(errors.New("it is damaged, or from a newer version of Thalweg"))
	}
	return m.Published, nil
}

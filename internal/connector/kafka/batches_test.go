package kafka

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/thalweg-io/thalweg/internal/connector/broker/brokertest"
)

// serveAt has the broker answer fetches from an offset of partition 0 with a batch that no producer would write.
func (c *cluster) serveAt(batch kmsg.RecordBatch) {
	const beforeLength, beforeSum, beforeSummed = 12, 17, 21
	batch.Magic, batch.ProducerID = 2, -1
	batch.Length = int32(len(batch.AppendTo(nil)) - beforeLength)
	encoded := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[beforeSum:], crc32.Checksum(encoded[beforeSummed:], crc32.MakeTable(crc32.Castagnoli)))
	c.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		asked := request.(*kmsg.FetchRequest).Topics[0]
		if asked.Partitions[0].FetchOffset != batch.FirstOffset {
			return nil, nil, false
		}
		answer := kmsg.NewFetchResponseTopicPartition()
		answer.RecordBatches, answer.HighWatermark = encoded, batch.FirstOffset+int64(batch.LastOffsetDelta)+1
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{
			{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{answer}},
		}
		return response, nil, true
	})
}

func TestALogThatEndsInEmptyOffsetsIsReadToItsEnd(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	c.serveAt(kmsg.RecordBatch{FirstOffset: 0, LastOffsetDelta: 1})
	c.send(0, "compacted", "compacted")
	s := brokertest.OpenSource(t, lines(c), brokertest.Shards(), "line")
	s.Until("the backlog to show", func() bool { return s.Progress.Backlog == 2 })
	s.Until("the backlog to clear", func() bool { return s.Progress.Backlog == 0 })
	c.send(0, "kept")
	requireRows(t, s, "kept")
}

func TestABatchThatDecompressesPastTheLimitPausesUnlessSkipped(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	frame, err := (&zstd.Header{HasFCS: true, FrameContentSize: maxBatch + 1, WindowSize: 1 << 20}).AppendTo(nil)
	must(t, err)
	c.serveAt(kmsg.RecordBatch{Attributes: int16(kgo.CodecZstd), NumRecords: 1, Records: frame})
	c.send(0, "huge")
	c.send(0, "kept")
	keys := lines(c)
	brokertest.Mentions(t, brokertest.OpenSource(t, keys, brokertest.Shards(), "line").Failure(), "128 MiB", "skip_lost: true")
	keys = lines(c)
	keys.SkipLost = true
	s := brokertest.OpenSource(t, keys, brokertest.Shards(), "line")
	if requireRows(t, s, "kept"); len(s.Rejects) != 1 {
		t.Errorf("the rejects are %+v", s.Rejects)
	}
}

func TestAFetchIsDecompressedALittleAtATime(t *testing.T) {
	t.Parallel()
	const size, each = 900_000, 2 * fetchAllowance / 900_000
	c := startCluster(t, 2)
	c.client = c.connect(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	for i := range int32(2 * each) {
		must(t, c.client.ProduceSync(t.Context(), &kgo.Record{Partition: i % 2, Key: bytes.Repeat([]byte("k"), size), Value: []byte("v")}).FirstErr())
	}
	s := brokertest.OpenSource(t, lines(c), brokertest.Shards(), "line")
	r := s.Source.(*reader)
	brokertest.Await(t, "every message", func() bool {
		_, err := s.Read(1)
		must(t, err)
		if r.feed != nil && slices.ContainsFunc(r.feed.unread, func(p kgo.FetchPartition) bool { return len(p.Records)*size > fetchAllowance+size }) {
			t.Fatal("one fetch went past the allowance")
		}
		return len(s.Rows) == 2*each
	})
	if r.refusal != nil || len(s.Rejects) > 0 {
		t.Errorf("it met %v and rejected %v", r.refusal, s.Rejects)
	}
}

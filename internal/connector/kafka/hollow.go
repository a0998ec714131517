package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Compaction can leave a log ending in offsets that hold no record. The library passes them without a word, so the
// partition would seem to have a backlog for ever, and hold time back. When a feed stands still short of the end, the
// watcher therefore fetches from its cursor once more, to see.

// hollow is the offsets from one up to another that hold no record.
type hollow struct{ from, to int64 }

// passHollows moves cursors past what a survey found empty, and has the next look at those that stand still.
func (r *reader) passHollows(s *survey) {
	stalled := map[int32]int64{}
	starved := r.feed != nil && len(r.feed.unread)+len(r.feed.fetched) == 0
	for number, p := range r.partitions {
		if h, found := s.hollows[number]; found && h.from == p.Next && starved {
			p.Next, p.LeaderEpoch = h.to, -1
		}
		if starved && p.Next == p.surveyed && p.Next < p.end {
			stalled[number] = p.Next
		}
		p.surveyed = p.Next
	}
	r.watcher.stalled.Store(&stalled)
}

// findHollows takes a failure for nothing found, since the feed reports its own.
func (w *watcher) findHollows(ctx context.Context, topic kadm.TopicDetail) map[int32]hollow {
	stalled := w.stalled.Swap(nil)
	if stalled == nil {
		return nil
	}
	byLeader := map[int32][]kmsg.FetchRequestTopicPartition{}
	for number, from := range *stalled {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = number, from, 16<<10
		leader := topic.Partitions[number].Leader
		byLeader[leader] = append(byLeader[leader], partition)
	}
	hollows := map[int32]hollow{}
	for leader, partitions := range byLeader {
		request := kmsg.NewPtrFetchRequest()
		request.IsolationLevel = 1 // committed
		request.Topics = []kmsg.FetchRequestTopic{{Topic: w.Topic, TopicID: topic.ID, Partitions: partitions}}
		response, err := request.RequestWith(ctx, w.client.Broker(int(leader)))
		if err != nil || len(response.Topics) == 0 {
			continue
		}
		for _, answer := range response.Topics[0].Partitions {
			from := (*stalled)[answer.Partition]
			options := kgo.ProcessFetchPartitionOpts{Offset: from, IsolationLevel: kgo.ReadCommitted(), KeepControlRecords: true}
			// An empty batch is not compressed.
			fetched, to := kgo.ProcessFetchPartition(options, &answer, new(allowance), nil)
			if fetched.Err == nil && len(fetched.Records) == 0 && to > from {
				hollows[answer.Partition] = hollow{from, to}
			}
		}
	}
	return hollows
}

package kafka

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// refusalLasts is how long a feed must work before the job stops giving the last one's failure as its cause.
const refusalLasts = 3 * time.Second

// noTopicID is what brokers before Kafka 2.8 say. Upgrading them does not make the topic another.
var noTopicID = make([]byte, 16)

// takeUp acts on a new survey: it adds partitions, and starts a feed if there is none.
func (r *reader) takeUp(s *survey) error {
	if r.survey = s; time.Since(r.dropped) > refusalLasts {
		r.refusal = nil
	}
	r.report(cmp.Or(s.err, r.refusal))
	if s.err != nil {
		return nil
	}
	for number, extent := range s.partitions {
		p := r.partitions[number]
		if p == nil && r.env.Shards[shardOf(number)] != nil {
			p = r.add(cursor{Partition: number, TopicID: s.topicID, Next: extent.start, LeaderEpoch: -1,
				Newest: tuple.StartOfTime})
			if r.Latest() && !r.begun[shardOf(number)] {
				p.Next = extent.decided
			}
			r.dropFeed()
		}
		if p == nil {
			continue
		}
		if bytes.Equal(p.TopicID, noTopicID) {
			p.TopicID = s.topicID
		}
		if p.end = extent.end; !bytes.Equal(p.TopicID, s.topicID) {
			r.dropFeed()
		}
	}
	r.passHollows(s)
	for i, shard := range r.env.Shards {
		r.begun[i] = shard != nil
	}
	if !r.env.Epochs {
		r.watcher.mirror(r.cursors())
	}
	// A survey from before the feed was dropped may not have seen all that the feed delivered.
	if r.feed != nil || len(r.partitions) == 0 || s.began.Before(r.dropped) {
		return nil
	}
	for _, p := range r.partitions {
		if err := r.checkCursor(p, s); err != nil {
			return err
		}
	}
	return r.startFeed()
}

func (r *reader) report(cause error) {
	if cause != nil {
		r.env.Waiting(fmt.Errorf("cannot read the Kafka topic %s: %w", r.Topic, cause))
	} else if r.waiting {
		r.env.Waiting(nil)
	}
	r.waiting = cause != nil
}

// checkCursor notices messages that are gone. The library would move to the nearest offset without a word.
func (r *reader) checkCursor(p *partition, s *survey) error {
	extent, exists := s.partitions[p.Partition]
	switch {
	case !bytes.Equal(p.TopicID, s.topicID):
		err := r.lose(p, extent.start, "the topic was deleted and made again, or these are another cluster's brokers")
		if err == nil {
			p.TopicID = s.topicID
		}
		return err
	case !exists:
	case p.Next < extent.start:
		return r.lose(p, extent.start, fmt.Sprintf("offsets %d to %d expired or were deleted before they were read",
			p.Next, extent.start-1))
	case p.Next > extent.end:
		return r.lose(p, extent.end, cutBack(extent.end, p.Next))
	}
	return nil
}

func cutBack(to, read int64) string {
	return fmt.Sprintf("the brokers cut their log back to offset %d after it was read up to %d", to, read)
}

// lose pauses the job or, with skip_lost, records the loss as a reject and moves on.
func (r *reader) lose(p *partition, next int64, cause string) error {
	if err := r.Skip(p.origin+": "+cause, fmt.Sprint("offset ", next)); err != nil {
		return err
	}
	r.env.Reject(tuple.Reject{Cause: cause, Origin: p.origin, Line: p.Next})
	p.Next, p.LeaderEpoch, p.end = next, -1, r.survey.partitions[p.Partition].end
	return nil
}

func (r *reader) cursors() (cursors []cursor) {
	for _, p := range r.partitions {
		p.Newest = p.clock.Newest
		cursors = append(cursors, p.cursor)
	}
	slices.SortFunc(cursors, func(a, b cursor) int { return cmp.Compare(a.Partition, b.Partition) })
	return cursors
}

// sealedCursors are mirrored to the group once their epoch commits.
type sealedCursors struct {
	epoch   uint64
	cursors []cursor
}

// Sealed implements connector.Acknowledger.
func (r *reader) Sealed(epoch uint64) { r.sealed = append(r.sealed, sealedCursors{epoch, r.cursors()}) }

// Committed implements connector.Acknowledger.
func (r *reader) Committed(epoch uint64) {
	for ; len(r.sealed) > 0 && r.sealed[0].epoch <= epoch; r.sealed = r.sealed[1:] {
		r.watcher.mirror(r.sealed[0].cursors)
	}
}

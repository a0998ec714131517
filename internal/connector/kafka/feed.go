package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// feed is a client that fetches from fixed cursors on. After any trouble it is replaced, and what it had
// buffered goes with it.
type feed struct {
	stop    context.CancelFunc
	fetched chan []kgo.FetchPartition
	// unread is what is left of the last fetch. Its partitions take turns, so that their times advance together.
	unread []kgo.FetchPartition
	turn   int
}

func (r *reader) startFeed() error {
	from := map[int32]kgo.Offset{}
	for number, p := range r.partitions {
		from[number] = kgo.NewOffset().At(p.Next).WithEpoch(p.LeaderEpoch)
	}
	allowed, err := r.dialer.newAllowance()
	if err != nil {
		return err
	}
	client, err := r.dialer.consumer(r.Topic, from, kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.WithDecompressor(allowed))
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(r.env.Context)
	f := &feed{stop: stop, fetched: make(chan []kgo.FetchPartition, 1)}
	r.feed = f
	r.running.Go(func() {
		defer client.Close()
		for {
			var partitions []kgo.FetchPartition
			client.PollFetches(ctx).EachPartition(func(p kgo.FetchTopicPartition) {
				if !errors.Is(p.Err, errAllowanceSpent) {
					partitions = append(partitions, p.FetchPartition)
				}
			})
			if allowed.renew(); ctx.Err() != nil {
				return
			}
			select {
			case f.fetched <- partitions:
				r.env.Wake()
			case <-ctx.Done():
			}
		}
	})
	return nil
}

func (r *reader) dropFeed() {
	if r.feed != nil {
		r.feed.stop()
		r.feed, r.dropped = nil, time.Now()
	}
}

// readFeed emits some messages of one partition, and reports whether there were any to look at.
func (r *reader) readFeed(limit int) (busy bool, err error) {
	f := r.feed
	if f == nil {
		return false, nil
	}
	for len(f.unread) == 0 {
		select {
		case f.unread = <-f.fetched:
		default:
			return false, nil
		}
	}
	f.turn %= len(f.unread)
	fetch := &f.unread[f.turn]
	p := r.partitions[fetch.Partition]
	if len(fetch.Records) > 0 {
		if fetch.Records[0].Offset > p.Next && fetch.LogStartOffset > p.Next {
			r.dropFeed() // Messages expired just as the feed began. The next survey says which.
			return false, nil
		}
		fetch.Records, p.end = r.emit(p, fetch.Records, limit), max(p.end, fetch.HighWatermark)
	}
	switch {
	case len(fetch.Records) > 0:
		f.turn++
	case fetch.Err != nil:
		return false, r.broke(p, fetch.Err)
	default:
		f.unread = slices.Delete(f.unread, f.turn, f.turn+1)
	}
	return true, nil
}

// emit makes a batch from the first records, and returns the rest.
func (r *reader) emit(p *partition, records []*kgo.Record, limit int) []*kgo.Record {
	count := 0
	for size := 0; count < min(limit, len(records)) && size < tuple.BatchBytes; count++ {
		// A tombstone, like the end of a transaction, holds no tuple.
		if record := records[count]; record.Value != nil && !record.Attrs.IsControl() {
			r.messages.Add(p.origin, record.Offset, record.Value)
			size += len(record.Value)
		}
	}
	r.messages.Emit(p.origin, &p.clock)
	p.Next, p.LeaderEpoch = records[count-1].Offset+1, records[count-1].LeaderEpoch
	return records[count:]
}

// broke drops a feed that has failed, perhaps in no partition. What is out of range is for the next survey to explain.
func (r *reader) broke(p *partition, cause error) error {
	r.dropFeed()
	if loss, lost := errors.AsType[*kgo.ErrDataLoss](cause); lost && p != nil {
		return r.lose(p, loss.ResetTo, cutBack(loss.ResetTo, loss.ConsumedTo))
	}
	if large, refused := errors.AsType[*kgo.ErrDecompressTooLarge](cause); refused && p != nil {
		return r.lose(p, large.NextOffset, fmt.Sprintf("the batch of offsets %d to %d decompresses to more than %d MiB",
			large.Offset, large.NextOffset-1, maxBatch>>20))
	}
	if !errors.Is(cause, kerr.OffsetOutOfRange) {
		r.refusal = cause
		r.report(cause)
	}
	return nil
}

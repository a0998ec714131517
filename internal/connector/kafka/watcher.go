package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/thalweg-io/thalweg/internal/connector"
)

const (
	surveyEvery   = 500 * time.Millisecond
	surveyTimeout = 5 * time.Second
	// mirrorAgain keeps the offsets of a silent topic from expiring in the group.
	mirrorAgain = time.Minute
	// lastMirrorTimeout is how long a task that closes may take to mirror its last commit.
	lastMirrorTimeout = 500 * time.Millisecond
)

// survey is what the brokers said of the topic, or why they could not be asked.
type survey struct {
	began      time.Time
	err        error
	topicID    []byte
	partitions map[int32]extent
	hollows    map[int32]hollow
}

// extent is the offsets of a partition. Up to decided, which only start: latest asks for, no transaction is open.
type extent struct{ start, decided, end int64 }

func (s *survey) fresh(now time.Time) bool {
	return s != nil && s.err == nil && now.Sub(s.began) < surveyTimeout
}

// watcher surveys the topic and mirrors offsets. Fetching alone shows neither an outage, which the library sits out
// in silence, nor a new partition.
type watcher struct {
	*Source
	client *kgo.Client
	admin  *kadm.Client
	env    connector.SourceEnv
	survey atomic.Pointer[survey]
	// stalled holds, by partition, the cursors that the next survey is to look for a hollow at.
	stalled atomic.Pointer[map[int32]int64]

	committed atomic.Pointer[[]cursor]
	mirrored  map[int32]kadm.Offset
	// mirroredAt is when that was, and warned is set while the group refuses them.
	mirroredAt time.Time
	warned     bool
}

func newWatcher(keys *Source, d dialer, env connector.SourceEnv) (*watcher, error) {
	client, err := d.client()
	if err != nil {
		return nil, err
	}
	return &watcher{Source: keys, client: client, admin: kadm.NewClient(client), env: env}, nil
}

func (w *watcher) run(ctx context.Context) {
	defer w.admin.Close()
	for ctx.Err() == nil {
		s := &survey{began: time.Now(), partitions: map[int32]extent{}}
		if s.err = w.look(ctx, s); ctx.Err() != nil {
			break
		}
		w.survey.Store(s)
		if w.env.Wake(); s.err == nil {
			w.sendOffsets(ctx, surveyTimeout)
		}
		select {
		case <-time.After(surveyEvery):
		case <-ctx.Done():
		}
	}
	if w.survey.Load().fresh(time.Now()) {
		w.sendOffsets(context.Background(), lastMirrorTimeout)
	}
}

func (w *watcher) look(ctx context.Context, s *survey) error {
	ctx, cancel := context.WithTimeoutCause(ctx, surveyTimeout, errNoAnswer)
	defer cancel()
	topics, err := w.admin.ListTopics(ctx, w.Topic)
	topic := topics[w.Topic]
	err = cmp.Or(err, topic.Err)
	list := func(ask offsetQuestion) (offsets map[int32]kadm.ListedOffset) {
		if err == nil {
			offsets, err = listOffsets(ctx, ask, w.Topic, len(topic.Partitions))
		}
		return offsets
	}
	starts := list(w.admin.ListStartOffsets)
	var decided map[int32]kadm.ListedOffset
	if w.Latest() {
		decided = list(w.admin.ListCommittedOffsets)
	}
	ends := list(w.admin.ListEndOffsets)
	s.topicID = topic.ID[:]
	for number := range topic.Partitions {
		s.partitions[number] = extent{starts[number].Offset, decided[number].Offset, ends[number].Offset}
	}
	if err == nil {
		s.hollows = w.findHollows(ctx, topic)
	}
	return explain(ctx, err)
}

type offsetQuestion func(context.Context, ...string) (kadm.ListedOffsets, error)

// listOffsets fails unless so many partitions answer, since a missing one would read as offset 0.
func listOffsets(ctx context.Context, ask offsetQuestion, topic string, partitions int) (map[int32]kadm.ListedOffset, error) {
	listed, err := ask(ctx, topic)
	if err = cmp.Or(err, listed.Error()); err == nil && len(listed[topic]) < partitions {
		err = kerr.LeaderNotAvailable
	}
	return listed[topic], err
}

var errNoAnswer = errors.New("the brokers are slow to answer, or do not")

// explain words the errors whose own text would not lead to their cause.
func explain(ctx context.Context, err error) error {
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return errors.New("there is no such topic; create it, or correct its name")
	case errors.Is(err, io.EOF):
		return fmt.Errorf("a broker hung up (%w); if it is running, check tls and sasl", err)
	}
	return err
}

// mirror has the next round send these offsets to the group.
func (w *watcher) mirror(cursors []cursor) {
	if w.Group != "" && len(cursors) > 0 {
		w.committed.Store(&cursors)
	}
}

// sendOffsets only logs a failure, since the job does not depend on the group.
func (w *watcher) sendOffsets(ctx context.Context, timeout time.Duration) {
	cursors := w.committed.Load()
	if cursors == nil {
		return
	}
	offsets := map[int32]kadm.Offset{}
	for _, c := range *cursors {
		offsets[c.Partition] = kadm.Offset{Topic: w.Topic, Partition: c.Partition, At: c.Next, LeaderEpoch: c.LeaderEpoch}
	}
	if maps.Equal(offsets, w.mirrored) && time.Since(w.mirroredAt) < mirrorAgain {
		return
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := w.admin.CommitAllOffsets(limited, w.Group, kadm.Offsets{w.Topic: offsets})
	if err == nil {
		w.mirrored, w.mirroredAt, w.warned = offsets, time.Now(), false
	} else if refusal, refused := errors.AsType[*kerr.Error](err); refused && !refusal.Retriable && !w.warned {
		// The log is not cleared of secrets, so it gets no key's value and only the protocol's own words.
		w.warned = true
		slog.Warn("cannot mirror offsets to a Kafka group; it must have no consumers of its own",
			"job", w.env.Job, "vertex", w.env.Vertex, "cause", refusal)
	}
}

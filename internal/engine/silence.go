package engine

import (
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// silence stands in for the clock of an endless source whose tuples get their time from a later operator.
// Only a source can go idle, and without that, a task of the operator that gets no tuple would hold time back for good.
type silence struct {
	since   time.Time
	emitted int64
}

// watch makes a source idle once it has been caught up and silent for its vertex's IdleAfter.
func (s *silence) watch(source *task, progress *connector.Progress, now time.Time) {
	after := source.vertex.IdleAfter
	if after == 0 || source.loop.owner.Stepwise || progress.Watermark == tuple.EndOfTime {
		return
	}
	if emitted := source.out.Load(); emitted != s.emitted || s.since.IsZero() || progress.Next.IsZero() {
		s.since, s.emitted = now, emitted
	}
	progress.Idle = progress.Idle || now.Sub(s.since) >= after
	if !progress.Idle {
		progress.Next = earlier(progress.Next, s.since.Add(after))
	}
}

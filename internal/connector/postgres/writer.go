package postgres

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
)

// writer takes pieces of output to the table. A piece is one transaction, unless the database refuses that:
// then it goes in parts, until the row at fault stands alone. The marker may rest at the start of any row, so
// however many rows are bad, no transaction has to outlast its limit and none is done twice.
type writer struct {
	*encoder
	*session
	env    connector.SinkEnv
	outage connector.Outage
	tries  int
	// written is the length of what Write was given, and no output before forgotten will be published again.
	written, forgotten int64
	// reached is where this task left the marker, and located when it last read that and the table's columns.
	reached int64
	located time.Time
}

// A piece that follows another this closely takes the marker and the columns to be as they were, until that fails.
const trustedFor = time.Second

func newWriter(env connector.SinkEnv, e *encoder, s *session, tries int) *writer {
	return &writer{encoder: e, session: s, env: env, tries: tries, outage: connector.Outage{Context: env.Context, Waiting: env.Waiting}}
}

// progress is how far one piece has come.
type progress struct {
	offset int64
	piece  []byte
	runs   runs
	// done and refusals are known unless an error may have hidden a commit. They may be only assumed.
	known, assumed bool
	done           int
	refusals       []refusal
	// reach is how many bytes to try at a time. While suspect is past done, a row between the two is at fault,
	// and likely may be where it starts. failures counts how often the next row has been refused by itself.
	reach, suspect, likely, failures int
}

// next returns the rows to try.
func (p *progress) next() runs {
	switch {
	case p.suspect <= p.done:
		return p.runs.take(p.done, p.reach)
	case p.likely >= p.done && p.likely > 0:
		return p.runs.take(p.done, min(p.likely, p.suspect-1)-p.done)
	}
	return p.runs.take(p.done, (p.suspect-p.done)/2)
}

// attempt runs one step within a time limit. The connection does not outlive an error.
func (w *writer) attempt(step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(w.env.Context, w.limit*3/2)
	defer cancel()
	err := w.connect(ctx)
	if err == nil {
		err = step(ctx)
	}
	if err != nil {
		w.close()
		return explain(err)
	}
	return nil
}

// Publish implements connector.Publisher.
func (w *writer) Publish(offset int64, output []byte) error {
	all, err := readRuns(output)
	if err != nil {
		return err
	}
	p := &progress{offset: offset, piece: output, runs: all, reach: len(output)}
	p.assumed = offset == w.reached && time.Since(w.located) < trustedFor
	for p.known = p.assumed; !p.known || p.done < len(output); {
		err := w.outage.Persist(func() error {
			err := w.attempt(func(ctx context.Context) error { return w.advance(ctx, p) })
			p.known = p.known && err == nil
			return err
		})
		if err != nil {
			return err
		}
	}
	w.reached = offset + int64(len(output))
	for _, r := range p.refusals {
		w.env.Reject(all.take(int(r.start-offset), 0)[0].reject(r.cause))
	}
	return nil
}

// locate finds where the database stands within a piece.
func (w *writer) locate(ctx context.Context, p *progress) error {
	if err := w.describe(ctx); err != nil {
		return err
	}
	// A wrong name in the job shows at the first commit, and not only once there is output.
	if len(p.piece) == 0 && !w.Found {
		if _, err := w.table.positions(run{header: w.header}); err != nil {
			return err
		}
	}
	if !w.marked {
		return nil
	}
	m, err := w.readMarker(ctx, p.offset, p.offset+int64(len(p.piece)))
	if err = cmp.Or(err, w.marker.Check(m.published, m.writer, p.offset)); err != nil {
		return err
	}
	p.done, p.refusals = int(min(m.published-p.offset, int64(len(p.piece)))), m.refusals
	return nil
}

// advance tries one transaction.
func (w *writer) advance(ctx context.Context, p *progress) error {
	if !p.known {
		if err := w.locate(ctx, p); err != nil {
			return err
		}
		p.known, p.assumed, w.located = true, false, time.Now()
	}
	if p.done == len(p.piece) {
		return nil
	}
	taken := p.next()
	end, length := taken.end(), taken.end()-p.done
	err := w.transact(ctx, p, end, func() error { return w.write(ctx, taken) })
	switch fault, blamed := errors.AsType[refused](err); {
	case err == nil:
		p.reach = max(p.reach, 2*length)
	case p.assumed:
		p.known, err = false, nil
	case tookTooLong(err):
		p.reach, p.suspect = length/2, 0
	case !blamed:
	case !taken.isOneRow():
		p.reach, p.suspect, p.likely, err = length/2, end, fault.likely, nil
	case p.failures+1 < w.tries:
		p.suspect, p.failures, err = end, p.failures+1, nil
	default:
		r := refusal{p.offset + int64(p.done), fault.cause()}
		if err = w.transact(ctx, p, end, func() error { return w.refuse(ctx, r) }); err == nil {
			p.refusals, p.suspect = append(p.refusals, r), 0
		}
	}
	if errors.Is(err, errOvertaken) {
		p.known = false
		return nil
	}
	return err
}

// transact moves the marker to an end, together with what finish does.
func (w *writer) transact(ctx context.Context, p *progress, end int, finish func() error) error {
	err := w.claim(ctx, p.offset+int64(p.done), p.offset+int64(end), w.forgotten, end == len(p.piece))
	if err == nil {
		err = finish()
	}
	if err != nil {
		w.rollBack(ctx)
		return err
	}
	p.done, p.failures = end, 0
	return nil
}

// Published implements connector.Publisher.
func (w *writer) Published() (int64, error) {
	var m mark
	err := w.outage.Persist(func() error {
		return w.attempt(func(ctx context.Context) (err error) {
			if err = w.describe(ctx); err == nil {
				m, err = w.readMarker(ctx, math.MaxInt64, 0)
			}
			return err
		})
	})
	return m.published, err
}

// Forget implements connector.Refuser.
func (w *writer) Forget(offset int64) { w.forgotten = offset }

// Write keeps a marker too in a run without epochs, so that a commit whose answer was lost is not repeated.
func (w *writer) Write(output []byte) error {
	w.forgotten, w.written = w.written, w.written+int64(len(output))
	return w.Publish(w.forgotten, output)
}

// Sync has nothing to wait for, since each transaction has committed.
func (w *writer) Sync() error { return nil }

func (w *writer) Close() error {
	w.close()
	return nil
}

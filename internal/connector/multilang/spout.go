package multilang

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

const (
	// A spout is not asked for more while this many tuples wait for the engine, or this many ids for their ack.
	mostReady   = 256
	mostUnacked = 1 << 20
	// rejectBytes is about what a reject takes beside its values.
	rejectBytes = 256
	// longestIdle is the most time between two requests to a spout that has nothing.
	longestIdle = 10 * time.Millisecond
	// farewell bounds the acks that a task still delivers when it ends.
	farewell = 2 * time.Second
	// A spout that has lived this long has all of its tries again.
	provenLife = time.Minute
)

// spout is the conversation with the subprocesses of a source, one after the other.
type spout struct {
	*Program
	source  *source
	who     identity
	outputs outputs
	tries   int
	// state is the last that was handed to the source, and what a new subprocess starts from.
	state []byte

	process *process
	news    bell
	timer   *time.Timer
	gained  harvest
	emits   int
	unacked int
	scratch []byte
}

func (s *spout) run(ctx context.Context) {
	s.news, s.timer = make(bell, 1), time.NewTimer(time.Hour)
	defer s.timer.Stop()
	var err error
	for failures := 0; failures < s.tries; failures++ {
		began := time.Now()
		if err = s.live(ctx); ctx.Err() != nil || err == nil || errors.Is(err, errFinished) {
			err = nil
			break
		}
		if slog.Warn("a spout has failed", "job", s.who.job, "vertex", s.who.vertex, "cause", err); time.Since(began) > provenLife {
			failures = -1
		}
	}
	s.source.mu.Lock()
	s.source.problem = err
	s.source.mu.Unlock()
	s.source.env.Wake()
}

// live runs one subprocess until it fails, or ctx ends.
func (s *spout) live(ctx context.Context) (err error) {
	handshake := s.handshake(s.who, map[string]any{}, map[string]any{"source->stream->fields": map[string]any{}})
	if s.keepsState() {
		handshake["state"] = json.RawMessage(s.state)
	}
	if s.process, err = s.start(s.who, handshake, s.news.ring); err != nil {
		return err
	}
	s.source.follow(s.process)
	s.gained.reset()
	s.unacked = 0
	// What has committed is still acked once the task is told to stop, so that the next spout does not repeat it.
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(s.patienceAtEnd(), cancel) })()
	if err = s.converse(ctx, lingering); err == nil {
		_ = s.process.stop()
		return nil
	}
	// Its last tuples count if it has no state, or has ended with them. No state follows them, so no barrier may
	// come between them and the end.
	err = s.process.end(err)
	if s.gained.ends = errors.Is(err, errFinished); s.gained.ends || !s.keepsState() {
		s.handOver(ctx)
	}
	return err
}

func (s *spout) patienceAtEnd() time.Duration {
	s.source.mu.Lock()
	defer s.source.mu.Unlock()
	if len(s.source.acks) > 0 {
		return farewell
	}
	return grace
}

func (s *spout) converse(ctx, lingering context.Context) error {
	var m message
	greeting, cancel := context.WithTimeout(ctx, s.timeout())
	defer cancel()
	if err := s.receive(greeting, &m); errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("it did not answer the handshake for %s", s.timeout())
	} else if errors.Is(err, io.EOF) {
		return fmt.Errorf("it ended before the handshake (%v)", cmp.Or(s.process.stop(), errFinished)) //nolint:errorlint // It has not finished.
	} else if err != nil {
		return err
	}
	err := s.checkGreeting(&m)
	if err == nil {
		err = s.ask(lingering, `{"command":"activate"}`)
	}
	for idle := time.Duration(0); err == nil; {
		stopping := ctx.Err() != nil
		acks, room := s.look()
		for _, r := range acks {
			if err == nil && r.process == s.process {
				s.unacked--
				err = s.ask(lingering, `{"command":"ack","id":`+r.id+`}`)
			}
		}
		if stopping && len(acks) == 0 {
			return s.ask(lingering, `{"command":"deactivate"}`)
		}
		before := s.emits
		if err == nil && room && !stopping {
			err = s.ask(lingering, `{"command":"next"}`)
		}
		if s.emits != before || len(acks) > 0 {
			idle = 0
		} else if err == nil {
			idle = min(idle+time.Millisecond, longestIdle)
			s.rest(ctx, idle, room)
		}
	}
	return err
}

// look takes a few acks, so that an epoch's worth does not hold new tuples up, and says whether to ask for those.
func (s *spout) look() (acks []receipt, room bool) {
	source := s.source
	source.mu.Lock()
	defer source.mu.Unlock()
	n := min(len(source.acks), 2+len(source.acks)/4096)
	acks, source.acks = source.acks[:n], source.acks[n:]
	return acks, source.ready.count < mostReady && len(source.ready.records) < tuple.BatchBytes && s.unacked < mostUnacked
}

func (s *spout) rest(ctx context.Context, d time.Duration, room bool) {
	roused := s.source.roused
	if room {
		roused = nil
	}
	s.timer.Reset(d)
	select {
	case <-s.timer.C:
	case <-roused:
	case <-ctx.Done():
	}
}

// ask sends a command, and takes what the spout says up to its sync.
func (s *spout) ask(ctx context.Context, command string) error {
	s.process.out.send([]byte(command + terminator))
	var m message
	for failed := false; ; failed = string(m.command) == `"error"` {
		if err := s.receive(ctx, &m); err != nil {
			return err
		}
		switch string(m.command) {
		case `"emit"`:
			if s.emitted(&m); s.gained.bytes > mostOpenBytes {
				return fmt.Errorf("it emitted more than %d MiB without a sync", mostOpenBytes>>20)
			} else if !s.keepsState() && s.gained.count >= mostReady {
				s.handOver(ctx)
			}
		case `"sync"`:
			if s.keepsState() && failed {
				return errors.New("it reported an error")
			} else if s.keepsState() && m.state != nil && string(m.state) != string(s.state) {
				s.gained.state = append([]byte{}, m.state...)
			}
			s.handOver(ctx)
			return nil
		default:
			s.process.log.note(&m)
		}
	}
}

// receive waits for a message. A spout may be blocked on its own input, so a long silence is shown, and not ended.
func (s *spout) receive(ctx context.Context, m *message) error {
	for {
		if found, err := s.process.in.next(m); found || err != nil {
			return err
		}
		if !s.keepsState() {
			s.handOver(ctx)
		}
		s.timer.Reset(s.timeout())
		select {
		case <-s.news:
			s.process.in.take()
		case <-s.timer.C:
			s.source.env.Waiting(fmt.Errorf("the spout of %s has not answered for %s", s.who.vertex, s.timeout()))
			select {
			case <-s.news:
				s.news.ring()
			case <-ctx.Done():
			}
			s.source.env.Waiting(nil)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *spout) emitted(m *message) {
	h := &s.gained
	if h.count, s.emits = h.count+1, s.emits+1; m.wantsTaskIDs() {
		s.process.out.sendFirst(s.who.taskIDs())
	}
	if h.bytes += len(m.id); m.id != nil {
		h.receipts, s.unacked = append(h.receipts, receipt{string(m.id), s.process}), s.unacked+1
	}
	stream, err := s.outputs.streamOf(m, &s.scratch)
	if err != nil {
		h.rejects = append(h.rejects, tuple.Reject{Cause: "the subprocess failed: " + err.Error(), Raw: append([]byte{}, m.values...)})
		h.bytes += len(m.values) + rejectBytes
		return
	}
	start, i := len(h.records), 0
	member := func(name string, v tuple.Value) {
		h.records = append(format.AppendJSON(append(h.records, ','), tuple.OfString(name)), ':')
		h.records = format.AppendJSON(h.records, v)
	}
	format.Elements(tuple.Value{Kind: tuple.JSON, Bytes: m.values}, &s.scratch, func(v tuple.Value) {
		member(s.outputs.fields[stream.columns[i]], v)
		i++
	})
	if len(s.outputs.streams) > 1 {
		member(streamField, tuple.OfString(stream.name))
	}
	h.records[start] = '{'
	h.records = append(h.records, "}\n"...)
	h.bytes += len(h.records) - start
}

// handOver gives the source what the spout has emitted, and first waits for room if the spout does not stop by itself.
func (s *spout) handOver(ctx context.Context) {
	h, source := &s.gained, s.source
	if h.count == 0 && h.state == nil && !h.ends {
		return
	}
	source.mu.Lock()
	for source.ready.count >= 2*mostReady && ctx.Err() == nil {
		source.mu.Unlock()
		s.rest(ctx, connector.Poll, false)
		source.mu.Lock()
	}
	ready := &source.ready
	ready.records, ready.count = append(ready.records, h.records...), ready.count+h.count
	ready.receipts, ready.rejects = append(ready.receipts, h.receipts...), append(ready.rejects, h.rejects...)
	if h.state != nil {
		ready.state, s.state = h.state, h.state
	}
	source.ended = h.ends
	source.mu.Unlock()
	h.reset()
	source.env.Wake()
}

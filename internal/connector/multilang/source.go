package multilang

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

const (
	spoutCaveat = "a spout's tuples are acked once they commit, and it is up to the spout to emit the others again " +
		"after a crash or a recovery, so they may be repeated or lost"
	hiddenCaveat = "; whatever it keeps in memory is lost then too, so it is never moved or rescaled unasked. " +
		"Set state: false if it keeps nothing, or state: true to have the engine keep its position"
)

// Source holds the keys of the exec source, whose subprocess is a spout.
type Source struct {
	Program
	format.Typing
	Finite bool `key:"finite" doc:"Says that the spout ends, by exiting with status 0."`
}

// Bind implements connector.SourceConfig.
func (c *Source) Bind(use connector.Use) (*connector.SourcePlan, error) {
	if len(c.Outputs) == 0 {
		return nil, &job.KeyError{Cause: `the key "outputs" is missing`, Fix: "add it: the names of the values that it emits"}
	}
	layout, err := format.Input{Format: "json", Typing: c.Typing}.Layout("", use.Needs, c.Finite)
	if err = cmp.Or(c.check(), err); err != nil {
		return nil, err
	}
	plan := &connector.SourcePlan{
		Out: layout.Out, Layout: layout, Shards: connector.SourceShards, Serial: true, Signature: "1",
		Caveat: spoutCaveat, Immovable: c.mayHideState(),
	}
	if c.keepsState() {
		plan.Shards, plan.Signature, plan.Caveat = 1, fmt.Sprint("state ", stateVersion), ""
	} else if c.mayHideState() {
		plan.Caveat += hiddenCaveat
	}
	plan.Open = func(env connector.SourceEnv) (connector.Source, error) {
		if !env.Host.AllowExec {
			return nil, errNotAllowed
		}
		s := &source{env: env, layout: layout, decoder: layout.NewDecoder(), clock: layout.NewClock(), roused: make(bell, 1)}
		s.first = slices.IndexFunc(env.Shards, func(shard *state.Shard) bool { return shard != nil })
		s.clock.Newest = connector.SavedNumber(env.Shards[s.first], "newest", s.clock.Newest)
		s.state = slices.Clone(env.Shards[s.first].Note("state"))
		talk := &spout{
			Program: &c.Program, source: s, outputs: c.outputs(), state: s.state, tries: cmp.Or(use.Tries, cluster.DefaultTries),
			who: identity{env.Job, env.Vertex, env.Task, env.Tasks, env.Conceal},
		}
		var ctx context.Context
		ctx, s.stop = context.WithCancel(context.Background())
		s.talking.Go(func() { talk.run(ctx) })
		return s, nil
	}
	return plan, nil
}

// source is one task of the exec source. The conversation has a goroutine of its own, since it goes in lock-step.
type source struct {
	env     connector.SourceEnv
	layout  *format.Layout
	decoder *format.Decoder
	clock   format.Clock
	usage
	// first is the shard that holds the task's notes, and state what the spout gave after the last tuple emitted.
	first int
	state []byte
	// unsealed holds the ids of the open epoch, and sealed those of the epochs that await their commit.
	unsealed []receipt
	sealed   []sealedEpoch

	stop    context.CancelFunc
	talking sync.WaitGroup
	// roused tells the conversation of room or of acks.
	roused bell

	mu    sync.Mutex
	ready harvest
	acks  []receipt
	// ended is set once ready has held the spout's last tuples, and problem once it has failed for good.
	ended   bool
	problem error
	spare   harvest
}

// harvest is what a spout has emitted.
type harvest struct {
	// records holds a JSON object on each line.
	records  []byte
	count    int
	receipts []receipt
	rejects  []tuple.Reject
	state    []byte
	ends     bool
	// bytes is about the size of it all. Only the conversation keeps count.
	bytes int
}

func (h *harvest) reset() { *h = harvest{records: h.records[:0], receipts: h.receipts[:0]} }

// receipt is a tuple's id, as the spout wrote it. It means something only to the subprocess that gave it.
type receipt struct {
	id      string
	process *process
}

type sealedEpoch struct {
	epoch    uint64
	receipts []receipt
}

// Read implements connector.Source.
func (s *source) Read(int) (connector.Progress, error) {
	s.spare.reset()
	s.mu.Lock()
	s.ready, s.spare = s.spare, s.ready
	ended, problem := s.ended, s.problem
	s.mu.Unlock()
	s.roused.ring()

	now, h := time.Now(), &s.spare
	if h.count == 0 {
		s.clock.Silent(now)
	}
	for record := range bytes.Lines(h.records) {
		if err := s.decoder.Decode(record); err != nil {
			s.env.Reject(s.decoder.RejectOf(bytes.TrimSpace(record), "", 0, err))
		} else if s.decoder.Batch.Full() {
			s.emit()
		}
	}
	s.emit()
	for _, reject := range h.rejects {
		s.env.Reject(reject)
	}
	if h.state != nil {
		s.state = h.state
	}
	if s.unsealed = append(s.unsealed, h.receipts...); !s.env.Epochs {
		s.Sealed(0)
		s.Committed(0)
	}
	if ended {
		return connector.Progress{Watermark: tuple.EndOfTime}, nil
	}
	return connector.Progress{Watermark: s.clock.Watermark(), Idle: s.clock.Idle(), Next: now.Add(connector.Poll)}, problem
}

func (s *source) emit() {
	b := &s.decoder.Batch
	if b.Len == 0 {
		return
	}
	for i, field := range s.layout.Out.Schema {
		switch column := &b.Columns[i]; {
		case field.Name == tuple.EventTime && s.layout.Out.Timed:
			s.clock.Observe(column.Words)
		case field.Name == tuple.EventTime:
			column.Repeat(tuple.OfTime(s.clock.Arrive()), b.Len)
		case field.Name == tuple.Origin || field.Name == tuple.Line:
			column.Repeat(tuple.Value{}, b.Len)
		}
	}
	s.env.Emit(b)
	b.Reset()
}

// Save implements connector.Source.
func (s *source) Save() {
	connector.SaveNumber(s.env.Shards[s.first], "newest", s.clock.Newest)
	if s.state != nil {
		s.env.Shards[s.first].SetNote("state", s.state)
	}
}

// Sealed implements connector.Acknowledger.
func (s *source) Sealed(epoch uint64) {
	s.sealed, s.unsealed = append(s.sealed, sealedEpoch{epoch, s.unsealed}), nil
}

// Committed implements connector.Acknowledger.
func (s *source) Committed(epoch uint64) {
	s.mu.Lock()
	for ; len(s.sealed) > 0 && s.sealed[0].epoch <= epoch; s.sealed = s.sealed[1:] {
		s.acks = append(s.acks, s.sealed[0].receipts...)
	}
	s.mu.Unlock()
	s.roused.ring()
}

// Close implements connector.Source.
func (s *source) Close() error {
	s.stop()
	s.talking.Wait()
	return nil
}

// Package brokertest runs one task of a broker's source or sink, for the tests and benchmarks that look closer than
// the conformance suite does.
package brokertest

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Await repeats a check until it holds.
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Mentions ends the test unless an error has all the words.
func Mentions(t testing.TB, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("the error should mention %q: %v", word, err)
		}
	}
}

// Certificate returns a server's configuration for loopback, and the PEM text that trusts it.
func Certificate() (config *tls.Config, ca string) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	block := &pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}
	return &tls.Config{Certificates: server.TLS.Certificates}, string(pem.EncodeToMemory(block))
}

// Task is what sources and sinks both tell the engine.
type Task struct {
	Rejects []tuple.Reject
	cause   atomic.Value
}

func (task *Task) reject(r tuple.Reject) { task.Rejects = append(task.Rejects, r) }
func (task *Task) waiting(cause error)   { task.cause.Store(fmt.Sprint(cause)) }

// WaitsFor reports whether the cause that the task last gave has these words.
func (task *Task) WaitsFor(words string) bool {
	return strings.Contains(fmt.Sprint(task.cause.Load()), words)
}

// Shards returns the empty shards of a source.
func Shards() (shards []*state.Shard) {
	for range connector.SourceShards {
		shards = append(shards, state.NewShard())
	}
	return shards
}

// Source is a task that is closed when its test ends.
type Source struct {
	Task
	connector.Source
	// Rows holds the needed columns of each tuple, as text with spaces between.
	Rows []string
	// Progress is what the last Read returned.
	Progress connector.Progress

	t        testing.TB
	count    int
	counting bool
	woken    chan struct{}
}

// OpenSource starts a task.
func OpenSource(t testing.TB, config connector.SourceConfig, shards []*state.Shard, needs ...string) *Source {
	t.Helper()
	plan, err := config.Bind(connector.Use{Needs: tuple.Needs{}.With(needs...)})
	Must(t, err)
	s := &Source{t: t, woken: make(chan struct{}, 1)}
	s.Source, err = plan.Open(connector.SourceEnv{
		Context: t.Context(), Shards: shards, Epochs: true, Reject: s.reject, Waiting: s.waiting,
		Wake: func() {
			select {
			case s.woken <- struct{}{}:
			default:
			}
		},
		Emit: func(b *tuple.Batch) {
			s.count += b.Len
			for row := 0; row < b.Len && !s.counting; row++ {
				var text []byte
				for _, name := range needs {
					text = append(tuple.AppendText(text, b.Columns[plan.Out.Schema.Index(name)].Value(row)), ' ')
				}
				s.Rows = append(s.Rows, string(text[:len(text)-1]))
			}
		},
	})
	Must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func (s *Source) read(what string, done func() bool) (err error) {
	s.t.Helper()
	for began := time.Now(); err == nil && !done(); {
		if time.Since(began) > time.Minute {
			s.t.Fatalf("gave up waiting for %s, with %d rows, %+v and the cause %v", what, s.count, s.Progress, s.cause.Load())
		}
		if !s.Progress.Next.IsZero() {
			select {
			case <-s.woken:
			case <-time.After(connector.Poll):
			}
		}
		s.Progress, err = s.Read(tuple.BatchRows)
	}
	return err
}

// Until reads until a condition holds.
func (s *Source) Until(what string, holds func() bool) {
	s.t.Helper()
	Must(s.t, s.read(what, holds))
}

// UntilRows reads until there are at least so many rows.
func (s *Source) UntilRows(count int) {
	s.t.Helper()
	s.Until(fmt.Sprint(count, " rows"), func() bool { return s.count >= count })
}

// Drain is UntilRows without keeping them.
func (s *Source) Drain(count int) {
	s.counting = true
	s.UntilRows(count)
}

// Failure reads until that fails.
func (s *Source) Failure() error {
	s.t.Helper()
	return s.read("an error", func() bool { return false })
}

// Sink is a task that is closed when its test ends.
type Sink struct {
	Task
	connector.Sink
}

// Restored copies a shard that has not been cut before, as a savepoint does.
func Restored(t testing.TB, shard *state.Shard) *state.Shard {
	chunk, restored := shard.Cut(cluster.ShardID{}, cluster.Point{Attempt: 1, Epoch: 1}), state.NewShard()
	chunk.Data = bytes.Clone(chunk.Data)
	Must(t, restored.Apply(chunk))
	return restored
}

// OpenSink starts a task that takes tuples with the given fields. Tasks with the same shard are of the same job.
func OpenSink(t testing.TB, config connector.SinkConfig, shard *state.Shard, fields ...string) *Sink {
	t.Helper()
	in := tuple.Stream{Fields: fields}
	for _, name := range fields {
		in.Schema = append(in.Schema, tuple.Field{Name: name, Written: true})
	}
	plan, err := config.Bind(in, connector.Use{})
	Must(t, err)
	s := &Sink{}
	s.Sink, err = plan.Open(connector.SinkEnv{
		ID:      fmt.Sprintf("%p", shard),
		Context: t.Context(), Shard: shard, Reject: s.reject, Waiting: s.waiting,
	})
	Must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// Batch makes rows of text. An empty cell is missing.
func Batch(rows ...[]string) *tuple.Batch {
	b := tuple.NewBatch(len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			if cell == "" {
				b.Columns[i].Append(tuple.Value{})
			} else {
				b.Columns[i].Append(tuple.OfString(cell))
			}
		}
		b.Len++
	}
	return b
}

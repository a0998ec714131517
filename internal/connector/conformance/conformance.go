// Package conformance holds the one suite of tests that every source passes, and the one for every sink.
// It plays the engine's part, so that a kill, a freeze, a move or an outage falls at an exact step of the protocol.
// Tuples are the numbers from 0, in a field named id.
package conformance

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/state"
)

// Count is the most tuples that a story uses.
const Count = 1000

const (
	// round is how many tuples a story adds at a time.
	round = Count / 5
	// glance bounds the wait for what only may happen.
	glance = 50 * time.Millisecond
)

// patience bounds the wait for what must happen.
var patience = 2 * time.Minute

// Promise says which tuples need not arrive exactly once. A nil function excuses none.
type Promise struct {
	MayRepeat, MayVanish func(id int64) bool
}

func always(int64) bool { return true }

// Check reports whether got holds the numbers below count, as promised, and nothing else.
func (p Promise) Check(got []int64, count int64) error {
	times := make([]int, count)
	for _, id := range got {
		if id < 0 || id >= count {
			return fmt.Errorf("tuple %d arrived, and only those below %d should have", id, count)
		}
		times[id]++
	}
	for id, n := range times {
		if n == 0 && (p.MayVanish == nil || !p.MayVanish(int64(id))) {
			return fmt.Errorf("tuple %d of %d was lost", id, count)
		} else if n > 1 && (p.MayRepeat == nil || !p.MayRepeat(int64(id))) {
			return fmt.Errorf("tuple %d of %d arrived %d times", id, count, n)
		}
	}
	return nil
}

// vertex is what outlives tasks: an identity, and the deltas of the shards.
type vertex struct {
	t        testing.TB
	identity connector.Identity
	started  time.Time
	point    cluster.Point
	// deltas has an entry for each epoch, of which the first committed stay after a kill.
	deltas    [][]state.Chunk
	committed int
}

func newVertex(t testing.TB) vertex {
	id := make([]byte, 16)
	_, _ = rand.Read(id)
	// A file's time comes from a coarser clock, and must not seem older than the job that wrote it.
	return vertex{t: t, started: time.Now().Add(-time.Second), point: cluster.Point{Attempt: 1},
		identity: connector.Identity{Job: "conformance", Vertex: "tested", ID: hex.EncodeToString(id)}}
}

func (v *vertex) must(err error) {
	v.t.Helper()
	if err != nil {
		v.t.Fatal(err)
	}
}

func (v *vertex) cut(shards []*state.Shard) {
	v.point.Epoch++
	var chunks []state.Chunk
	for i, shard := range shards {
		chunk := shard.Cut(cluster.ShardID{Index: uint16(i)}, v.point)
		chunk.Data = bytes.Clone(chunk.Data)
		chunks = append(chunks, chunk)
	}
	v.deltas = append(v.deltas, chunks)
}

func (v *vertex) rewind() {
	v.deltas = v.deltas[:v.committed]
	v.point = cluster.Point{Attempt: v.point.Attempt + 1, Epoch: uint64(v.committed)}
}

// restore builds shards as another node would, sharing no memory with any task.
func (v *vertex) restore(count int) (shards []*state.Shard) {
	for i := range count {
		shard := state.NewShard()
		for _, epoch := range v.deltas {
			chunk := epoch[i]
			chunk.Data = bytes.Clone(chunk.Data)
			v.must(shard.Apply(chunk))
		}
		shards = append(shards, shard)
	}
	return shards
}

// await repeats a step until it reports nil, and fails with its last error once patience has run out.
func (v *vertex) await(step func() error) {
	v.t.Helper()
	for began, pause := time.Now(), time.Duration(0); ; pause = min(pause+100*time.Microsecond, connector.Poll) {
		if err := step(); err == nil || time.Since(began) > patience {
			v.must(err)
			return
		}
		time.Sleep(pause)
	}
}

// status is a task's life, and what it last said through Waiting.
type status struct {
	ctx    context.Context
	cancel context.CancelFunc
	mu     sync.Mutex
	cause  error
}

func (s *status) begin(t testing.TB) {
	s.ctx, s.cancel = context.WithTimeout(t.Context(), 10*time.Minute)
}

func (s *status) setWaiting(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cause = cause
}

func (s *status) waiting() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cause
}

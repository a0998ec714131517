package engine

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// rejectStore is the operator of RejectsVertex. It keeps rejects in a shard, so they are as durable as any state,
// and exactly once. Without epochs it only counts them.
type rejectStore struct {
	task *task
	// next numbers the rejects, and those before earlier were here at the last barrier.
	next, earlier int64
	// bytes is the size of the rejects that are here, and full says that it was past the limit at the last barrier.
	bytes int64
	full  bool
}

var rejectTable = state.TableID{Part: 1}

const nextNote, bytesNote = "next", "bytes"

// settleRejects ends the epoch of the loop's store, if it has one. That is the last vertex of all.
func (l *loop) settleRejects(kind cluster.BarrierKind) {
	if store, keeps := l.tasks[len(l.tasks)-1].operator.(*rejectStore); keeps {
		store.settle(kind)
	}
}

func newRejectStore(t *task) *rejectStore {
	s := &rejectStore{task: t}
	s.next, s.bytes = connector.SavedNumber(t.shards[0], nextNote, s.count()), connector.SavedNumber(t.shards[0], bytesNote, 0)
	s.earlier, s.full = s.next, s.bytes > RejectLimit
	return s
}

func (s *rejectStore) count() int64 {
	if s.task.loop.owner.Keeper == nil {
		return s.next
	}
	if table := s.task.shards[0].Lookup(rejectTable); table != nil {
		return int64(table.Len())
	}
	return 0
}

func (s *rejectStore) Process(b *tuple.Batch) {
	run, shard := s.task.loop.owner, s.task.shards[0]
	var key, value []byte
	for row := range b.Len {
		value = value[:0]
		for i := range b.Columns {
			value = tuple.AppendValue(value, b.Columns[i].Value(row))
		}
		if run.Rejected != nil {
			run.Rejected(keptReject{stored: value}.decoded().shown())
		}
		if run.Keeper != nil {
			key = binary.BigEndian.AppendUint64(key[:0], uint64(s.next))
			shard.Table(rejectTable).Put(tuple.Hash(key), key, value)
			s.bytes += int64(len(value))
		}
		s.next++
	}
}

// settle ends the store's epoch. The one that crosses the limit still commits, or a purge would find nothing to free.
func (s *rejectStore) settle(kind cluster.BarrierKind) {
	run, shard := s.task.loop.owner, s.task.shards[0]
	switch {
	case kind == cluster.Purge:
		s.remove(func(keptReject) bool { return true })
	case kind == cluster.Replay:
		judge := newReplayJudge(run.Graph)
		s.remove(func(r keptReject) bool { return judge.check(r) == nil })
	case s.full && s.next > s.earlier:
		run.fail(fmt.Errorf("the store of rejects is full (%d MiB); see them with `thalweg rejects`, then --purge and "+
			"resume, or --replay and submit the job with their cause fixed", RejectLimit>>20))
	}
	s.earlier, s.full = s.next, s.bytes > RejectLimit
	if s.next > 0 {
		connector.SaveNumber(shard, nextNote, s.next)
		connector.SaveNumber(shard, bytesNote, s.bytes)
	}
}

// remove deletes some of the rejects that were here at the last barrier, which are those that a replay has read.
func (s *rejectStore) remove(goes func(keptReject) bool) {
	shard := s.task.shards[0]
	rejects := keptIn(shard)
	// Dropping the table costs the delta only what stays, and is safe to read from until the commit.
	shard.Drop(rejectTable)
	s.bytes = 0
	var key []byte
	for _, r := range rejects {
		if r.number >= s.earlier || !goes(r) {
			key = binary.BigEndian.AppendUint64(key[:0], uint64(r.number))
			shard.Table(rejectTable).Put(tuple.Hash(key), key, r.stored)
			s.bytes += int64(len(r.stored))
		}
	}
}

// keptReject is an entry of the store. It borrows the shard's memory.
type keptReject struct {
	number int64
	stored []byte
}

// rejectFields is a keptReject taken apart.
type rejectFields struct{ id, vertex, cause, origin, raw, replay []byte }

func (r keptReject) decoded() (f rejectFields) {
	var time []byte
	rest := r.stored
	for _, field := range [...]*[]byte{&f.id, &f.vertex, &f.cause, &f.origin, &f.raw, &time, &f.replay} {
		if len(rest) > 0 {
			var v tuple.Value
			v, rest = tuple.ReadValue(rest)
			*field = v.Bytes
		}
	}
	return f
}

func (f rejectFields) shown() Reject {
	return Reject{
		ID: string(f.id), Vertex: string(f.vertex), Cause: string(f.cause), Origin: string(f.origin), Raw: string(f.raw),
	}
}

// keptIn lists the rejects in the shard of RejectsVertex, oldest first.
func keptIn(shard *state.Shard) (rejects []keptReject) {
	if table := shard.Lookup(rejectTable); table != nil {
		for key, value := range table.All {
			rejects = append(rejects, keptReject{int64(binary.BigEndian.Uint64(key)), value})
		}
	}
	slices.SortFunc(rejects, func(a, b keptReject) int { return cmp.Compare(a.number, b.number) })
	return rejects
}

// StoredRejects lists the rejects in the shard of RejectsVertex, oldest first, and says which a graph cannot replay.
func StoredRejects(shard *state.Shard, graph *Graph) []Reject {
	judge, kept := newReplayJudge(graph), keptIn(shard)
	rejects := make([]Reject, len(kept))
	for i, r := range kept {
		rejects[i] = r.decoded().shown()
		if err := judge.check(r); err != nil {
			rejects[i].Unreplayable = err.Error()
		}
	}
	return rejects
}

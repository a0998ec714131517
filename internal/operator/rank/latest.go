package rank

import (
	"slices"

	"github.com/thalweg-io/thalweg/internal/operator/keyed"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// latest ranks the newest row of each key. The shards hold them all, since any may lead once the leaders fall:
// a table from the Per and Key fields to the ranking's key and the record.
type latest struct {
	*recorder
	identity   []int
	identities tuple.Keys
	stored     []byte
	warmer     state.Warmer

	// The rest is used only if Running, and is rebuilt from the shards.
	ladders    directory[ladder]
	contenders directory[contender]
	touched    []*ladder
}

func newLatest(d *Definition, env keyed.Env) *latest {
	l := &latest{recorder: newRecorder(d, env, d.Carried, d.Added), identity: slices.Concat(d.Per, d.Key)}
	if d.Mode == Final {
		return l
	}
	l.eachStored(func(identity, group []byte, rec record) {
		l.update(tuple.Hash(group), group, tuple.Hash(identity), identity, rec)
	})
	// A flush came before the barrier, so these rankings have been emitted.
	l.settle(func(record, int, bool) {})
	return l
}

func (l *latest) eachStored(yield func(identity, group []byte, rec record)) {
	for shard := range l.env.Owned {
		for identity, stored := range shard.Table(rowsAt(0)).All {
			group, rec := keyed.ReadChunk(stored)
			yield(identity, group, rec)
		}
	}
}

func (l *latest) Process(b *tuple.Batch) {
	l.identities.Fill(b, l.identity)
	scores := l.scores(b)
	for row, kind := range scores.Kinds {
		if row%rowsWarmed == 0 {
			l.warm(row, min(row+rowsWarmed, b.Len))
		}
		if kind == unranked {
			continue
		}
		groupHash, group := l.group(row)
		hash, identity := l.identities.Hashes[row], l.identities.Key(row)
		table := l.env.Shard(groupHash).Table(rowsAt(0))
		var rec record
		if l.Deleted >= 0 && b.Columns[l.Deleted].Kinds[row] == tuple.Bool && b.Columns[l.Deleted].Words[row] != 0 {
			table.Delete(hash, identity)
		} else {
			rec = l.record(b, row, scores.Value(row))
			l.stored = append(keyed.AppendChunk(l.stored[:0], group), rec...)
			table.Put(hash, identity, l.stored)
		}
		if l.Mode == Running {
			l.update(groupHash, group, hash, identity, rec)
		}
	}
}

// rowsWarmed is how many rows have their entries fetched together.
const rowsWarmed = 128

func (l *latest) warm(from, to int) {
	for row := from; row < to; row++ {
		groupHash, _ := l.group(row)
		l.warmer.Add(l.env.Shard(groupHash).Lookup(rowsAt(0)), l.identities.Hashes[row])
		l.warmer.Add(&l.contenders.positions, l.identities.Hashes[row])
	}
	l.warmer.Warm()
}

// update gives a key a new record or, if that is nil, withdraws it.
func (l *latest) update(groupHash uint64, group []byte, hash uint64, identity []byte, rec record) {
	ranking, created := l.ladders.find(groupHash, group)
	if created {
		ranking.def, ranking.group = l.Definition, slices.Clone(group)
	}
	if !ranking.touched {
		ranking.touched, l.touched = true, append(l.touched, ranking)
	}
	c, _ := l.contenders.find(hash, identity)
	ranking.update(c, rec)
	if rec == nil {
		l.contenders.remove(hash, identity)
	}
}

func (l *latest) settle(emit func(rec record, position int, deleted bool)) {
	for _, ranking := range l.touched {
		ranking.touched = false
		ranking.settle(emit)
		if len(ranking.leaders) == 0 {
			l.ladders.remove(tuple.Hash(ranking.group), ranking.group)
		}
	}
	clear(l.touched)
	l.touched = l.touched[:0]
}

// Flush emits the ranks that changed.
func (l *latest) Flush() {
	l.settle(l.emitRanked)
	l.send()
}

func (l *latest) Advance(watermark int64) {
	if l.Mode == Final && watermark == tuple.EndOfTime {
		l.emitFinal()
	}
	l.Flush()
}

func (l *latest) emitFinal() {
	var rankings boards
	l.eachStored(func(_, group []byte, rec record) {
		ranking, _ := rankings.find(0, group)
		ranking.offer(l.Definition, rec)
	})
	for i := range rankings.all {
		rankings.all[i].ranked(l.Definition, func(rec record, position int) { l.emit(rec, rankAt(position)) })
	}
	for shard := range l.env.Owned {
		shard.Drop(rowsAt(0))
	}
}

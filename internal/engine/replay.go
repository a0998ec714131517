package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// A replay is one epoch. Just before its barrier, each task feeds itself its share of the rejects that the epoch before
// committed; at the barrier the store lets go of the same ones. Both commit or neither does, so no crash loses a reject
// or feeds it twice. Sending them back along an edge would instead make a cycle, which barriers cannot cross.

// replayJudge says which rejects a graph can replay. It depends on nothing else, so the store and the tasks agree.
type replayJudge struct {
	graph *Graph
	// There is one of these for each vertex that has been asked about.
	redecoders map[*Vertex]*format.Redecoder
	rebuilders map[*Vertex]*format.Rebuilder
}

func newReplayJudge(g *Graph) *replayJudge {
	return &replayJudge{g, map[*Vertex]*format.Redecoder{}, map[*Vertex]*format.Rebuilder{}}
}

// heir finds the vertex that has, or else had, a name.
func (j *replayJudge) heir(name []byte) (heir *Vertex) {
	for i := range j.graph.Vertices {
		if v := &j.graph.Vertices[i]; v.Name == string(name) {
			return v
		} else if v.Was == string(name) {
			heir = v
		}
	}
	return heir
}

func (j *replayJudge) check(r keptReject) error {
	f := r.decoded()
	switch v := j.heir(f.vertex); {
	case v == nil:
		return fmt.Errorf("the job no longer has a vertex %s; if it was renamed, say so with `was`", f.vertex)
	case v.Paired:
		return errors.New("a join rejects only late rows, which would be late again")
	case v.Source == nil:
		if j.rebuilders[v] == nil {
			j.rebuilders[v] = format.NewRebuilder(v.In)
		}
		_, err := j.rebuilders[v].Row(f.replay, 0)
		return err
	case v.Source.Layout == nil || !slices.Equal(v.Source.Layout.Out.Schema, v.Source.Out.Schema):
		return errors.New("its source makes tuples of more than the record that was kept")
	default:
		if j.redecoders[v] == nil {
			j.redecoders[v] = v.Source.Layout.NewRedecoder()
		}
		return j.redecoders[v].Check(f.replay)
	}
}

// replaying holds the rejects of a replay, which a node reads once for all its loops.
type replaying struct {
	mu      sync.Mutex
	rejects map[*Vertex][]keptReject
	// waiting counts the loops that have yet to take them.
	waiting int
}

func (r *Run) replayed(barrier cluster.Point) map[*Vertex][]keptReject {
	p := &r.replaying
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting == 0 {
		shard, err := r.KeptRejects(r.ctx, barrier)
		if err != nil {
			r.fail(fmt.Errorf("read the rejects to replay: %w", err))
			return nil
		}
		p.rejects, p.waiting = map[*Vertex][]keptReject{}, len(r.loops)
		judge := newReplayJudge(r.Graph)
		for _, reject := range keptIn(shard) {
			if judge.check(reject) == nil {
				v := judge.heir(reject.decoded().vertex)
				p.rejects[v] = append(p.rejects[v], reject)
			}
		}
	}
	rejects := p.rejects
	if p.waiting--; p.waiting == 0 {
		p.rejects = nil
	}
	return rejects
}

// replay feeds the loop's tasks their rejects, ahead of a Replay barrier.
func (l *loop) replay(barrier cluster.Point) {
	var rejects map[*Vertex][]keptReject
	l.wait(func() { rejects = l.owner.replayed(barrier) })
	// While a loop is idle its watermark is stale, and a combiner would merge rows that are late.
	wake := l.intake != nil && l.intake.idle && len(rejects) > 0
	if wake {
		l.tasks[0].setIdle(false)
	}
	for _, t := range l.tasks {
		switch {
		case len(rejects[t.vertex]) == 0:
		case t.vertex.Source == nil:
			t.replayRows(rejects[t.vertex])
		case t.index == 0:
			t.replayRecords(rejects[t.vertex])
		}
	}
	if wake {
		l.tasks[0].setIdle(true)
	}
}

func (t *task) replayRecords(rejects []keptReject) {
	decoder := t.vertex.Source.Layout.NewRedecoder()
	for i, reject := range rejects {
		if f := reject.decoded(); t.watermark == tuple.EndOfTime {
			t.rejectAfterEnd(f)
		} else if again, ok := decoder.Add(f.raw, f.replay, time.Now().UnixMicro()); !ok {
			t.reject(again)
		}
		if b := &decoder.Batch; b.Len > 0 && (b.Full() || i == len(rejects)-1) {
			t.loop.source.emit(b)
			b.Reset()
		}
	}
	// Emitting has ended the source's idleness, and only a turn of its own can begin that again.
	t.loop.source.wake()
}

func (t *task) replayRows(rejects []keptReject) {
	rebuilder := format.NewRebuilder(t.vertex.In)
	rows, own := tuple.NewBatch(len(t.vertex.In.Schema)), new(tuple.Batch)
	for len(rejects) > 0 && t.loop.owner.ctx.Err() == nil {
		now := time.Now().UnixMicro()
		for rows.Reset(); rows.Len < len(rejects) && !rows.Full(); rows.Len++ {
			cells, _ := rebuilder.Row(rejects[rows.Len].decoded().replay, now) // the judge has passed it
			for i, cell := range cells {
				rows.Columns[i].Append(cell)
			}
		}
		if share := t.shareOf(rows); t.watermark == tuple.EndOfTime {
			for _, row := range share {
				t.rejectAfterEnd(rejects[row].decoded())
			}
		} else if len(share) > 0 {
			own.Select(rows, share)
			t.process(own)
		}
		rejects = rejects[rows.Len:]
	}
}

// shareOf lists the rows that are this task's: those of its keys or, for the first task of a vertex without any, all.
func (t *task) shareOf(b *tuple.Batch) (rows []int32) {
	var keys tuple.Keys
	edge := &t.vertex.Edges[0]
	if edge.Route == ByKey {
		keys.Fill(b, edge.Key)
	}
	for row := range b.Len {
		owner := 0
		if owners := t.layout.Owners; edge.Route == ByKey && len(owners) > 0 {
			owner = int(owners[tuple.ShardOf(keys.Hashes[row], len(owners))])
		} else if edge.Route == ByKey {
			owner = tuple.ShardOf(keys.Hashes[row], len(t.layout.Tasks))
		}
		if owner == t.index {
			rows = append(rows, int32(row))
		}
	}
	return rows
}

// rejectAfterEnd keeps a reject whose vertex has given its final results, which nothing may change any more.
func (t *task) rejectAfterEnd(f rejectFields) {
	const ended = "not replayed, as the vertex's input has ended; "
	cause := ended + strings.TrimPrefix(string(f.cause), ended)
	t.reject(tuple.Reject{Cause: cause, Origin: string(f.origin), Raw: f.raw, Replay: f.replay})
}

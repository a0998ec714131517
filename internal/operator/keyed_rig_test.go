package operator

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// keyedRig stands in for the engine around one keyed vertex: it routes rows to tasks, raises watermarks and cuts.
type keyedRig struct {
	testing.TB
	plan      *Plan
	random    *rand.Rand
	shards    []*state.Shard
	tasks     []Operator
	owners    []int
	combiner  Combiner
	combining bool
	watermark int64
	epoch     uint64

	rows    [][]tuple.Value
	rejects []tuple.Reject
}

func keyedStream(names ...string) tuple.Stream {
	in := tuple.Stream{Fields: names, Finite: true, Timed: true}
	for _, name := range names {
		in.Schema = append(in.Schema, tuple.Field{Name: name, Written: true})
	}
	in.Schema = append(in.Schema, tuple.Field{Name: tuple.EventTime, Kind: tuple.Time})
	return in
}

func keyedPlan(t testing.TB, config Config, in tuple.Stream, later ...string) *Plan {
	t.Helper()
	plan, err := config.Bind(in, tuple.Needs{tuple.Record: true}.With(later...))
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func newKeyedRig(t testing.TB, plan *Plan, seed uint64) *keyedRig {
	r := &keyedRig{TB: t, plan: plan, random: rand.New(rand.NewPCG(seed, 1)), watermark: tuple.StartOfTime}
	r.combining = plan.Combine != nil && r.random.IntN(3) > 0
	for range 1 + r.random.IntN(6) {
		r.shards = append(r.shards, state.NewShard())
	}
	r.open()
	return r
}

// open starts new tasks over a random grouping of the shards.
func (r *keyedRig) open() {
	reject := func(reject tuple.Reject) { r.rejects = append(r.rejects, reject) }
	r.tasks, r.owners = make([]Operator, 1+r.random.IntN(3)), make([]int, len(r.shards))
	for i := range r.owners {
		r.owners[i] = r.random.IntN(len(r.tasks))
	}
	for task := range r.tasks {
		env := Env{Shards: make([]*state.Shard, len(r.shards)), Emit: r.collect, Reject: reject}
		for i, owner := range r.owners {
			if owner == task {
				env.Shards[i] = r.shards[i]
			}
		}
		var err error
		if r.tasks[task], err = r.plan.Open(env); err != nil {
			r.Fatal(err)
		}
	}
	if r.combiner = nil; r.combining {
		r.combiner = r.plan.Combine(Env{Emit: r.route, Reject: reject})
		r.combiner.Advance(r.watermark)
	}
}

func (r *keyedRig) collect(b *tuple.Batch) {
	for row := range b.Len {
		var values []tuple.Value
		for _, column := range b.Columns {
			v := column.Value(row)
			v.Bytes = append([]byte(nil), v.Bytes...)
			values = append(values, v)
		}
		r.rows = append(r.rows, values)
	}
}

func (r *keyedRig) route(b *tuple.Batch) {
	var keys tuple.Keys
	keys.Fill(b, r.plan.Key)
	rows := make([][]int32, len(r.tasks))
	for row, hash := range keys.Hashes {
		task := r.owners[tuple.ShardOf(hash, len(r.shards))]
		rows[task] = append(rows[task], int32(row))
	}
	for task, rows := range rows {
		var part tuple.Batch
		if part.Select(b, rows); len(rows) > 0 {
			r.tasks[task].Process(&part)
		}
	}
}

// feed sends rows in batches of random sizes.
func (r *keyedRig) feed(rows ...[]tuple.Value) {
	for len(rows) > 0 {
		b := tuple.NewBatch(len(rows[0]))
		b.Len = 1 + r.random.IntN(len(rows))
		for _, row := range rows[:b.Len] {
			for i, v := range row {
				b.Columns[i].Append(v)
			}
		}
		if rows = rows[b.Len:]; r.combiner != nil {
			r.combiner.Process(b)
		} else {
			r.route(b)
		}
	}
}

func (r *keyedRig) advance(watermark int64) {
	if r.watermark = watermark; r.combiner != nil {
		r.combiner.Advance(watermark)
	}
	for _, task := range r.tasks {
		task.(Advancer).Advance(watermark)
	}
	for _, shard := range r.shards {
		shard.Watermark = max(shard.Watermark, watermark)
	}
}

func (r *keyedRig) flush() {
	if r.combiner != nil {
		r.combiner.Flush()
	}
	for _, task := range r.tasks {
		if flusher, ok := task.(Flusher); ok {
			flusher.Flush()
		}
	}
}

func (r *keyedRig) cut() {
	r.flush()
	r.epoch++
	for _, shard := range r.shards {
		shard.Cut(cluster.ShardID{}, cluster.Point{Epoch: r.epoch})
		shard.Commit(shard.Point())
		shard.Tidy()
	}
}

// disturbed runs a step, perhaps after a cut, a move of the shards, or a try that is abandoned.
func (r *keyedRig) disturbed(step func()) {
	switch r.random.IntN(12) {
	case 0:
		r.cut()
	case 1:
		r.cut()
		for i, shard := range r.shards {
			r.shards[i] = state.NewShard()
			if err := r.shards[i].Apply(shard.Fold(cluster.ShardID{})); err != nil {
				r.Fatal(err)
			}
		}
		r.open()
	case 2:
		r.cut()
		rows, rejects, watermark := r.rows, r.rejects, r.watermark
		step()
		for _, shard := range r.shards {
			shard.Rewind(shard.Point())
		}
		r.rows, r.rejects, r.watermark = rows, rejects, watermark
		r.open()
	}
	step()
}

// stored counts the entries of the shards, but for their notes.
func (r *keyedRig) stored() (entries int) {
	for _, shard := range r.shards {
		for part := range uint16(8) {
			for _, table := range shard.Tables(part + 1) {
				entries += table.Len()
			}
		}
	}
	return entries
}

// lines spells the rows emitted so far, and forgets them.
func (r *keyedRig) lines() (lines []string) {
	for _, row := range r.rows {
		lines = append(lines, keyedLine(row...))
	}
	r.rows = nil
	return lines
}

func keyedLine(values ...tuple.Value) string {
	var cells []string
	for _, v := range values {
		cells = append(cells, string(tuple.AppendText(nil, v)))
	}
	return strings.Join(cells, "|")
}

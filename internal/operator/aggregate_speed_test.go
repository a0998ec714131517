package operator

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// aggregateLoad is a steady stream of one million rows a second of event time, into a task or its combiner.
type aggregateLoad struct {
	name     string
	config   Aggregate
	keys     int
	zipf     bool
	combined bool
}

func aggregateLoads() []aggregateLoad {
	count, both, key := aggregateValues("count()"), aggregateValues("count()", "sum(x)"), []string{"k"}
	tumbling := &Window{Size: spanOf(10 * time.Second)}
	sliding := &Window{Size: spanOf(100 * time.Second), Slide: spanOf(time.Second)}
	return []aggregateLoad{
		{"words/combiner", Aggregate{Key: key, Values: count, Emit: "final"}, 50_000, true, true},
		{"words/windowed-combiner", Aggregate{Key: key, Values: count, Window: tumbling}, 50_000, true, true},
		{"words/every", Aggregate{Key: key, Values: count, Emit: "every"}, 50_000, true, false},
		{"words/changes", Aggregate{Key: key, Values: count}, 50_000, true, false},
		{"words/tumbling", Aggregate{Key: key, Values: count, Window: &Window{Size: sliding.Slide}}, 50_000, true, false},
		{"words/sliding", Aggregate{Key: key, Values: count, Window: sliding}, 50_000, true, false},
		{"sums/tumbling", Aggregate{Key: key, Values: both, Window: tumbling}, 100_000, false, false},
		{"sums/combiner", Aggregate{Key: key, Values: both, Window: tumbling}, 100_000, false, true},
	}
}

func (l aggregateLoad) batches(n int) (batches []*tuple.Batch) {
	random := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(random, 1.01, 1, uint64(l.keys-1))
	for range n {
		b := tuple.NewBatch(3)
		for b.Len = 0; b.Len < tuple.BatchRows; b.Len++ {
			key := random.IntN(l.keys)
			if l.zipf {
				key = int(zipf.Uint64())
			}
			amount := tuple.OfString(fmt.Sprintf("%d.%02d", random.IntN(90), random.IntN(100)))
			for i, v := range keyedRow(fmt.Sprintf("%0*x", 2+key%7, key), amount, 0) {
				b.Columns[i].Append(v)
			}
		}
		batches = append(batches, b)
	}
	return batches
}

func (l aggregateLoad) open(t testing.TB, emit func(*tuple.Batch)) (Operator, []*state.Shard) {
	plan, env := keyedPlan(t, &l.config, keyedStream("k", "x")), Env{Emit: emit}
	if l.combined {
		return plan.Combine(env), nil
	}
	for range 32 {
		env.Shards = append(env.Shards, state.NewShard())
	}
	task, err := plan.Open(env)
	if err != nil {
		t.Fatal(err)
	}
	return task, env.Shards
}

func TestAggregateAllocatesNothingPerRow(t *testing.T) {
	for _, load := range aggregateLoads() {
		task, _ := load.open(t, func(*tuple.Batch) {})
		b := load.batches(1)[0]
		task.Process(b)
		if allocations := testing.AllocsPerRun(5, func() { task.Process(b) }); allocations > 0 {
			t.Errorf("%s allocates %v times a batch", load.name, allocations)
		}
	}
}

func TestAggregateCombinerStandsAsideWhenItDoesNotReduce(t *testing.T) {
	load := aggregateLoads()[0]
	load.keys, load.zipf = 1<<30, false
	rows := map[bool]int{}
	task, _ := load.open(t, func(b *tuple.Batch) { rows[b.Partial] += b.Len })
	for _, b := range load.batches(10) {
		task.Process(b)
		task.(Flusher).Flush()
	}
	if rows[false] != 9*tuple.BatchRows || rows[true] == 0 {
		t.Fatalf("%d rows passed and %d were combined", rows[false], rows[true])
	}
}

func BenchmarkAggregate(b *testing.B) {
	for _, load := range aggregateLoads() {
		b.Run(load.name, func(b *testing.B) {
			task, shards := load.open(b, func(*tuple.Batch) {})
			batches, rows := load.batches(64), 0
			for b.Loop() {
				batch := batches[rows/tuple.BatchRows%len(batches)]
				batch.Columns[2].Reset()
				batch.Columns[2].Repeat(tuple.OfTime(int64(rows)), batch.Len)
				task.Process(batch)
				if rows += batch.Len; rows%(16*tuple.BatchRows) == 0 {
					task.(Advancer).Advance(int64(rows))
					for _, shard := range shards {
						shard.Watermark = int64(rows)
					}
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(rows), "ns/row")
		})
	}
}

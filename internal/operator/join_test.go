package operator

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func TestJoinsThatCannotWorkAreRefused(t *testing.T) {
	finite, endless, texts, numbers := keyedStream("k", "v"), keyedStream("k", "v"), keyedStream("k"), keyedStream("k")
	endless.Finite, texts.Schema[0].Kind, numbers.Schema[0].Kind = false, tuple.String, tuple.Int
	key := []string{"k"}
	for words, c := range map[string]struct {
		join        Join
		left, right tuple.Stream
	}{
		"for ever":               {Join{Key: key}, finite, endless},
		`"key" is missing`:       {Join{Latest: true}, finite, finite},
		"remove one":             {Join{Key: key, Latest: true, Within: new(job.Duration(0))}, finite, finite},
		"inner or left":          {Join{Key: key, Kind: "outer"}, finite, finite},
		"key has 1":              {Join{Key: key, RightKey: []string{"k", "v"}}, finite, finite},
		"with right_key":         {Join{Key: key}, finite, keyedStream("id")},
		"none are equal":         {Join{Key: key}, texts, numbers},
		`"right_v" is taken too`: {Join{Key: key}, keyedStream("k", "v", "right_v"), finite},
	} {
		_, _, err := c.join.Bind([2]tuple.Stream{c.left, c.right}, tuple.Needs{tuple.Record: true})
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("want %q, got %v", words, err)
		}
	}
}

// flow drives one task with batches of (k, v, time), in which time moves on by 100 ms from each to the next.
type flow struct {
	task    Operator
	shards  []*state.Shard
	inputs  []Input
	keys    uint64
	batch   *tuple.Batch
	view    tuple.Batch
	steps   int64
	emitted int
}

const flowStep = int64(100 * time.Millisecond / time.Microsecond)

func newFlow(t testing.TB, config any, keys uint64) *flow {
	in, f := keyedStream("k", "v"), &flow{keys: keys, batch: tuple.NewBatch(3), inputs: []Input{{Columns: []int{0, 1, 2}}}}
	in.Finite = false
	var plan *Plan
	if pair, paired := config.(PairConfig); paired {
		bound, inputs, err := pair.Bind([2]tuple.Stream{in, in}, tuple.Needs{tuple.Record: true})
		if err != nil {
			t.Fatal(err)
		}
		plan, f.inputs = bound, inputs[:]
	} else {
		plan = keyedPlan(t, config.(Config), in)
	}
	for range 64 {
		f.shards = append(f.shards, state.NewShard())
	}
	var err error
	f.task, err = plan.Open(Env{
		Shards: f.shards, Emit: func(b *tuple.Batch) { f.emitted += b.Len }, Reject: func(r tuple.Reject) { t.Fatal(r.Cause) },
	})
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// step sends a batch to one input, with a commit after each second. Most are the first input's, as in a lookup.
func (f *flow) step() {
	f.steps++
	f.batch.Reset()
	for row := range uint64(tuple.BatchRows) {
		mixed := (uint64(f.steps)*tuple.BatchRows + row) * 0x9E3779B97F4A7C15 >> 20
		f.batch.Columns[0].AppendWord(tuple.Int, mixed%f.keys)
		f.batch.Columns[1].AppendWord(tuple.Int, mixed>>30%4)
		f.batch.Columns[2].AppendWord(tuple.Time, uint64(f.steps*flowStep))
	}
	input := 0
	if pair, paired := f.task.(Pair); paired {
		if f.steps%8 == 1 {
			input = 1
		}
		pair.From(input)
	}
	f.view.Len, f.view.Columns = tuple.BatchRows, f.view.Columns[:0]
	for _, column := range f.inputs[input].Columns {
		f.view.Columns = append(f.view.Columns, f.batch.Columns[column])
	}
	f.task.Process(&f.view)
	if advancer, acts := f.task.(Advancer); acts {
		advancer.Advance(f.steps * flowStep)
	}
	for _, shard := range f.shards {
		if shard.Watermark = f.steps * flowStep; f.steps%10 == 0 {
			shard.Cut(cluster.ShardID{}, cluster.Point{Epoch: uint64(f.steps)})
			shard.Commit(shard.Point())
			shard.Tidy()
		}
	}
}

func rememberers() map[string]any {
	key, second := []string{"k"}, new(job.Duration(time.Second))
	return map[string]any{
		"join latest":      &Join{Key: key, Latest: true},
		"join within":      &Join{Key: key, Within: second},
		"join within left": &Join{Key: key, Within: second, Kind: "left"},
		"dedupe":           &Dedupe{Key: key, Within: second},
		"changed":          &Changed{Key: key, Field: "v", TTL: second},
	}
}

func TestRememberedTuplesExpire(t *testing.T) {
	for name, config := range rememberers() {
		if name == "join latest" {
			continue
		}
		f := newFlow(t, config, 1<<40)
		for range 80 {
			f.step()
		}
		rig := keyedRig{shards: f.shards}
		if stored := rig.stored(); stored < 10*tuple.BatchRows || stored > 31*tuple.BatchRows {
			t.Errorf("%s holds %d tuples, which is not between one and three seconds of them", name, stored)
		}
		if f.task.(Advancer).Advance(tuple.EndOfTime); rig.stored() > 0 {
			t.Errorf("%s holds %d tuples after the end", name, rig.stored())
		}
		// No key comes twice, so each tuple of the first input is a miss.
		if pair, paired := f.task.(Pair); paired && pair.Misses() != 70*tuple.BatchRows {
			t.Errorf("%s counted %d misses", name, pair.Misses())
		}
	}
}

// Tables grow and are cut, so a batch allocates a few times for each shard, but never for each tuple.
// The race detector adds to that.
func TestRememberingAllocatesNothingPerTuple(t *testing.T) {
	for name, config := range rememberers() {
		f := newFlow(t, config, 10_000)
		for range 20 {
			f.step()
		}
		if allocations := testing.AllocsPerRun(20, f.step); allocations > tuple.BatchRows/8 || f.emitted == 0 {
			t.Errorf("%s allocates %v times for a batch, and emitted %d", name, allocations, f.emitted)
		}
	}
}

func BenchmarkRemembering(b *testing.B) {
	for name, config := range rememberers() {
		for _, keys := range []uint64{10_000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/keys=%d", name, keys), func(b *testing.B) {
				f := newFlow(b, config, keys)
				for b.ReportAllocs(); b.Loop(); {
					f.step()
				}
				tuples := float64(f.steps * tuple.BatchRows)
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/tuples, "ns/tuple")
				b.ReportMetric(float64(f.emitted)/tuples, "out/tuple")
			})
		}
	}
}

package generate

import (
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func TestEachSeqOnceAndOnScheduleThroughRegrouping(t *testing.T) {
	config := Source{Phases: []Phase{{Count: new(int64(300)), Rate: new(1000.0)}, {Count: new(int64(200))}}}
	plan, err := config.Bind(connector.Use{Needs: tuple.Needs{tuple.Record: true}})
	if err != nil {
		t.Fatal(err)
	}
	started, all, seen := time.Now().Add(-time.Minute), [shards]*state.Shard{}, map[uint64]int{}
	for i := range all {
		all[i] = state.NewShard()
	}
	for round := range 100 {
		for task, tasks := 0, 1+round%5; task < tasks; task++ {
			env := connector.SourceEnv{Started: started, Shards: make([]*state.Shard, shards), Emit: func(b *tuple.Batch) {
				for row, seq := range b.Columns[0].Words {
					if seen[seq]++; seq < 300 && b.Columns[1].Words[row] != uint64(started.UnixMicro())+1000*seq {
						t.Errorf("seq %d is off schedule", seq)
					}
				}
			}}
			for i := task; i < shards; i += tasks {
				env.Shards[i] = all[i]
			}
			source, _ := plan.Open(env)
			if _, err := source.Read(7 + task); err != nil {
				t.Fatal(err)
			}
			source.Save()
		}
	}
	for seq := range uint64(500) {
		if seen[seq] != 1 || len(seen) != 500 {
			t.Fatalf("seq %d came %d times, among %d", seq, seen[seq], len(seen))
		}
	}
}

func TestAnUpdatedRateCountsFromTheUpdate(t *testing.T) {
	var dues []uint64
	env := connector.SourceEnv{Started: time.Now().Add(-time.Minute), Emit: func(b *tuple.Batch) {
		dues = append(dues, b.Columns[1].Words...)
	}}
	for range shards {
		env.Shards = append(env.Shards, state.NewShard())
	}
	read := func(rate float64, limit int) {
		plan, _ := (&Source{Rate: &rate}).Bind(connector.Use{Needs: tuple.Needs{tuple.Record: true}})
		source, _ := plan.Open(env)
		if _, err := source.Read(limit); err != nil {
			t.Fatal(err)
		}
		source.Save()
	}
	read(1000, 1000)
	updated := uint64(time.Now().UnixMicro())
	read(0.001, 1000)
	read(0.001, 1000)
	if len(dues) != 1001 || dues[1000] < updated {
		t.Errorf("%d tuples, the last due %d µs after the update", len(dues), int64(dues[len(dues)-1]-updated))
	}
}

func TestTheBacklogIsWhatIsDueInAnyPacedPhase(t *testing.T) {
	config := Source{Phases: []Phase{
		{Count: new(int64(1000)), Rate: new(1000.0)}, {Count: new(int64(600)), Rate: new(100.0)}, {Rate: new(0.0001)},
	}}
	plan, _ := config.Bind(connector.Use{Needs: tuple.Needs{tuple.Record: true}})
	env := connector.SourceEnv{Started: time.Now().Add(-time.Minute), Emit: func(*tuple.Batch) {}}
	for range shards {
		env.Shards = append(env.Shards, state.NewShard())
	}
	source, _ := plan.Open(env)
	for _, want := range []int64{901, 601, 1, 0} {
		if progress, err := source.Read(700); err != nil || progress.Backlog != want {
			t.Fatalf("the backlog is %d (%v), want %d", progress.Backlog, err, want)
		}
	}
}

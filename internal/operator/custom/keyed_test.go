package custom

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/format/typed"
	"github.com/thalweg-io/thalweg/internal/operator"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
	api "github.com/thalweg-io/thalweg/sdk/operator"
)

type toggle struct {
	Word   string
	Member int
	Panics bool
}

// toggler adds a member to its key's set or takes it out, and emits the size.
type toggler struct{}

func (toggler) Process(c api.Context[count], in toggle, set *map[int]bool) error {
	if *set == nil {
		*set = map[int]bool{}
	}
	if (*set)[in.Member] = !(*set)[in.Member]; !(*set)[in.Member] {
		delete(*set, in.Member)
	}
	if c.Emit(count{in.Word, int64(len(*set))}); in.Panics {
		panic("told to")
	}
	return nil
}

func TestStateFollowsAModelThroughPanicsBarriersAndReopenings(t *testing.T) {
	in, _ := typed.ShapeOf[toggle]()
	config, _ := ConfigureKeyed(toggler{}, []string{"word"}, time.Now)
	plan, err := config.Bind(in.Stream(true), nil)
	if err != nil {
		t.Fatal(err)
	}
	var got, want []count
	env := operator.Env{
		Context: t.Context(), Tries: 2, Shards: []*state.Shard{state.NewShard(), state.NewShard()}, Reject: func(tuple.Reject) {},
		Emit: func(b *tuple.Batch) {
			for row := range b.Len {
				got = append(got, count{string(b.Columns[0].Bytes(row)), b.Columns[1].Value(row).Int()})
			}
		},
	}
	random, writer, model := rand.New(rand.NewPCG(3, 4)), in.Writer(true), map[string]map[int]bool{}
	var task operator.Operator
	for epoch := range uint64(40) {
		if epoch%7 == 0 {
			task, _ = plan.Open(env)
		}
		for range 500 {
			next := toggle{fmt.Sprintf("%0*d", 1+random.IntN(20), random.IntN(4)), random.IntN(2), random.IntN(20) == 0}
			if _ = writer.Append(next, 0); next.Panics {
				continue
			}
			set := model[next.Word]
			_ = toggler{}.Process(modelled{into: &want}, next, &set)
			if model[next.Word] = set; len(set) == 0 {
				delete(model, next.Word)
			}
		}
		writer.Flush(task.Process)
		stored := 0
		for i, shard := range env.Shards {
			point := cluster.Point{Epoch: epoch + 1}
			shard.Cut(cluster.ShardID{Index: uint16(i)}, point)
			shard.Commit(point)
			shard.Tidy()
			for range shard.Table(states).All {
				stored++
			}
		}
		if !slices.Equal(got, want) || stored != len(model) {
			t.Fatalf("in epoch %d the output differs, or %d keys are stored for %d", epoch, stored, len(model))
		}
	}
}

type modelled struct {
	api.Context[count]
	into *[]count
}

func (m modelled) Emit(c count) { *m.into = append(*m.into, c) }

package custom

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
	api "github.com/thalweg-io/thalweg/sdk/operator"
)

type word struct{ Word string }

type count struct {
	Word string
	N    int64
}

type counter struct{}

func (counter) Process(c api.Context[count], in word, n *int64) error {
	*n++
	c.Emit(count{in.Word, *n})
	return nil
}

func openCounter(t testing.TB, config operator.Config) operator.Operator {
	plan, err := config.Bind(tuple.Stream{Fields: []string{"word"}, Schema: tuple.Schema{
		{Name: "word", Kind: tuple.String, Written: true}, {Name: tuple.EventTime, Kind: tuple.Time},
	}}, tuple.Needs{tuple.Record: true})
	if err != nil {
		t.Fatal(err)
	}
	env := operator.Env{Context: t.Context(), Emit: func(*tuple.Batch) {}}
	for range 64 {
		env.Shards = append(env.Shards, state.NewShard())
	}
	task, err := plan.Open(env)
	if err != nil {
		t.Fatal(err)
	}
	return task
}

func customCounter(t testing.TB) operator.Operator {
	config, err := ConfigureKeyed(counter{}, []string{"word"}, time.Now)
	if err != nil {
		t.Fatal(err)
	}
	return openCounter(t, config)
}

// words draws from 50,000 as unevenly as a text does.
func words(batches int) (all []*tuple.Batch) {
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.01, 1, 50_000)
	for range batches {
		b := tuple.NewBatch(2)
		for ; b.Len < tuple.BatchRows; b.Len++ {
			n := int(zipf.Uint64())
			b.Columns[0].Append(tuple.OfString(fmt.Sprintf("%0*x", 2+n%7, n)))
			b.Columns[1].Append(tuple.OfTime(0))
		}
		all = append(all, b)
	}
	return all
}

func TestACounterAllocatesNothingPerTuple(t *testing.T) {
	task, b := customCounter(t), words(1)[0]
	if allocations := testing.AllocsPerRun(5, func() { task.Process(b) }); allocations > 4 {
		t.Errorf("it allocates %v times a batch", allocations)
	}
}

// BenchmarkCounter has a custom counter and `aggregate` with `emit: every`, which gives the same rows, take turns.
func BenchmarkCounter(b *testing.B) {
	builtIn := &operator.Aggregate{Key: []string{"word"}, Values: job.Mapping[string]{{Key: "n", Value: "count()"}}, Emit: "every"}
	tasks, batches := []operator.Operator{openCounter(b, builtIn), customCounter(b)}, words(64)
	var spent [2]time.Duration
	for b.Loop() {
		for i, task := range tasks {
			began := time.Now()
			for _, batch := range batches {
				task.Process(batch)
			}
			spent[i] += time.Since(began)
		}
	}
	tuples := float64(b.N * len(batches) * tuple.BatchRows)
	b.ReportMetric(float64(spent[0])/tuples, "built-in-ns/tuple")
	b.ReportMetric(float64(spent[1])/tuples, "sdk-ns/tuple")
	b.ReportMetric(float64(spent[0])/float64(spent[1]), "of-built-in")
}

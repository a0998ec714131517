package engine_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/state"
)

// fix stops the job, which must have just committed, and has later runs use another graph and replay today's rejects.
func (c *testCluster) fix(graph *engine.Graph) {
	stop(c.runs)
	store := cluster.ShardID{State: cluster.StateID(len(graph.Vertices))}
	kept := c.shards[store].Fold(store).Data
	c.config.Graph = graph
	c.config.KeptRejects = func(context.Context, cluster.Point) (*state.Shard, error) { return state.Import(kept) }
}

func (c *testCluster) rejected() (count int64) {
	for _, run := range c.runs {
		count += run.Status().Rejected
	}
	return count
}

// The source refuses each fractional price, and the aggregate or its combiner each amount that is no number.
// The fix lets both pass, and n shows how often each line has counted.
const replayJob = `name: replay
sources:
  in: {type: file, path: "%[1]s/in.jsonl", follow: true, fields: {price: %[2]s}, time: {field: t, format: unix, idle: 1h}}
operators:
  sums: {type: aggregate, inputs: [in], key: [key], window: {size: 1h}, values: {n: count(price), total: '%[3]s'}}
  result: {type: map, inputs: [sums], keep: [key, n]}
sinks:
  out: {type: file, inputs: [result], path: "%[1]s/out.json"}
`

func TestAReplayCountsEachRejectOnceWhereverItsTasksAreAndHoweverOftenItBegins(t *testing.T) {
	const keys, rounds = 20, 9
	var lines, want []string
	for key := range keys {
		for i := range rounds {
			values := []string{`"price":1,"amount":2`, `"price":1.5,"amount":2`, `"price":1,"amount":"two"`}[i%3]
			lines = append(lines, fmt.Sprintf(`{"t":1,"key":%d,%s}`+"\n", key, values))
		}
		want = append(want, fmt.Sprintf(`{"key":%d,"n":%d}`, key, rounds))
	}
	slices.Sort(want)
	for seed := range uint64(20) {
		if t.Failed() {
			return
		}
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			rng, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
			if err := os.WriteFile(filepath.Join(dir, "in.jsonl"), []byte(strings.Join(lines, "")), 0o600); err != nil {
				t.Fatal(err)
			}
			c := newTestCluster(t, compileJob(t, fmt.Sprintf(replayJob, dir, "int", "sum(amount)")))
			anywhere := func() cluster.Placement { return place(c.config.Graph, []string{"a", "b", "c"}, rng.IntN) }
			c.restart(anywhere())
			defer func() { stop(c.runs) }()
			eventually(t, "the rejects", func() bool {
				c.cut(cluster.Plain)
				c.commit()
				return c.rejected() == keys*rounds*2/3
			})
			c.fix(compileJob(t, fmt.Sprintf(replayJob, dir, "float", "count(amount)")))
			for range 1 + rng.IntN(3) {
				c.restart(anywhere())
				c.cut(cluster.Replay)
			}
			c.commit()
			c.move(anywhere())
			for _, run := range c.runs {
				run.EndInput()
			}
			rejected := c.finish()
			output, err := os.ReadFile(filepath.Join(dir, "out.json"))
			if got := slices.Sorted(strings.FieldsSeq(string(output))); err != nil || rejected > 0 || !slices.Equal(got, want) {
				t.Errorf("%d rejects are left, and the output is %v, %v", rejected, got, err)
			}
		})
	}
}

func TestAnIdleSourceHoldsNoTimeBackAfterAReplay(t *testing.T) {
	path := filepath.Join(t.TempDir(), "in.jsonl")
	write := func(second int, amount string) {
		t.Helper()
		f, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		if err == nil {
			defer f.Close()
			_, err = fmt.Fprintf(f, "{\"t\":%d,\"amount\":%s}\n", second, amount)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	const text = `name: replay
sources:
  in: {type: file, path: "%s", follow: true, fields: {amount: %s}, time: {field: t, format: unix, max_delay: 0s, idle: 1h}}
operators:
  sums: {type: aggregate, inputs: [in], window: {size: 10s}, values: {n: count(amount)}}
sinks:
  out: {type: stdout, inputs: [sums]}
`
	c, out := newTestCluster(t, compileJob(t, fmt.Sprintf(text, path, "int"))), &collector{}
	c.config.Host.Stdout = out
	// The first task, which replays, is left with no file, and so is idle and asks for no turn.
	placement := place(c.config.Graph, []string{"a"}, single)
	placement[0].Tasks, placement[0].Owners[0] = []string{"a", "a"}, 1
	write(1, "1")
	write(15, "1.5")
	c.restart(placement)
	defer func() { stop(c.runs) }()
	eventually(t, "the reject", func() bool {
		c.cut(cluster.Plain)
		c.commit()
		return c.rejected() == 1
	})

	c.fix(compileJob(t, fmt.Sprintf(text, path, "float")))
	c.restart(placement)
	write(12, "1")
	eventually(t, "the first window", func() bool { return strings.Contains(out.String(), `"n":1`) })
	c.cut(cluster.Replay)
	c.commit()
	c.await(c.runs, "an empty store", func(s engine.Status) bool { return s.Rejected == 0 })
	write(45, "1")
	eventually(t, "the window with the replayed tuple", func() bool { return strings.Contains(out.String(), `"n":2`) })
}

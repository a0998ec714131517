package file

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func write(path, text string) error { return os.WriteFile(path, []byte(text), 0o600) }

// rig collects "line:value" for each row of a source's one field.
type rig struct {
	config Source
	field  string
	shards [connector.SourceShards]*state.Shard
	rows   []string
}

func (r *rig) open(task, tasks int) (connector.Source, error) {
	env := connector.SourceEnv{Host: connector.Host{Files: connector.AllowAll()}, Shards: make([]*state.Shard, len(r.shards))}
	for i := task; i < len(r.shards); i += tasks {
		if r.shards[i] == nil {
			r.shards[i] = state.NewShard()
		}
		env.Shards[i] = r.shards[i]
	}
	env.Emit = func(b *tuple.Batch) {
		for row := range b.Len {
			r.rows = append(r.rows, fmt.Sprintf("%d:%s", b.Columns[1].Words[row], b.Columns[0].Bytes(row)))
		}
	}
	env.Reject = func(reject tuple.Reject) { r.rows = append(r.rows, fmt.Sprintf("%d:reject", reject.Line)) }
	return must(r.config.Bind(connector.Use{Needs: tuple.Needs{r.field: true, tuple.Line: true}})).Open(env)
}

func TestSplitsGiveEachRowOnceThroughAnyRegrouping(t *testing.T) {
	for seed := range uint64(20) {
		random, path := rand.New(rand.NewPCG(seed, 1)), filepath.Join(t.TempDir(), "in.csv")
		text, want := "a,b\n", []string{}
		for i := range 200 {
			value, line := fmt.Sprint(i, strings.Repeat("\nx,y", random.IntN(3))), strings.Count(text, "\n")+1
			if text += `"` + value + "\",1\n"; i%50 == 0 {
				text, want = text+"short\n", append(want, fmt.Sprintf("%d:reject", strings.Count(text, "\n")+1))
			}
			want = append(want, fmt.Sprintf("%d:%s", line, value))
		}
		if seed%5 == 0 {
			text = "\xFF\xFE" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
		}
		check(t, write(path, text))
		r := &rig{config: Source{Path: path, blockSize: 3 + random.Int64N(200)}, field: "a"}
		for ended := false; !ended; {
			tasks := 1 + random.IntN(4)
			ended = true
			for task := range tasks {
				source := must(r.open(task, tasks))
				var progress connector.Progress
				for range 1 + random.IntN(30) {
					progress = must(source.Read(1 + random.IntN(5)))
				}
				source.Save()
				source.Close()
				ended = ended && progress.Watermark == tuple.EndOfTime
			}
		}
		slices.Sort(r.rows)
		if slices.Sort(want); !slices.Equal(r.rows, want) {
			t.Fatalf("seed %d: got %q", seed, r.rows)
		}
		check(t, write(path, "a,b\n1,2\n"))
		if _, err := r.open(0, 1); err == nil || !strings.Contains(err.Error(), "replaced") {
			t.Fatalf("seed %d: a replaced file gave %v", seed, err)
		}
	}
}

func TestFollowGivesEachLineOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "app.log")
	r := &rig{config: Source{Path: path + "*", Follow: true}, field: "line"}
	check(t, write(path, "a\npart"))
	source := must(r.open(0, 2))
	expect := func(want ...string) {
		t.Helper()
		for deadline, quiet := time.Now().Add(10*time.Second), false; !quiet || len(r.rows) < len(want); {
			next := must(source.Read(100)).Next
			if quiet = !next.IsZero(); time.Now().After(deadline) {
				break
			}
			time.Sleep(time.Until(next))
		}
		if slices.Sort(r.rows); !slices.Equal(r.rows, want) {
			t.Fatalf("got %q, want %q", r.rows, want)
		}
		r.rows = nil
	}
	expect("1:a")
	check(t, write(path, "rewritten\n"))
	expect("1:rewritten")
	check(t, write(path+".1", "rewritten\nunread\n"), write(path, "b\n"))
	expect("1:b", "2:unread")
	check(t, write(path, "b\nc\n"), os.Rename(path, path+".2"), write(path, "d\n"))
	expect("1:d", "2:c")
	source.Save()
	check(t, source.Close(), write(path, "d\ne\n"), os.Rename(path, path+".3"), write(path, "f\n"))
	source = must(r.open(0, 1))
	defer source.Close()
	expect("1:f", "2:e")
	if progress := must(must(r.open(1, 2)).Read(1)); !progress.Idle || progress.Watermark != tuple.StartOfTime {
		t.Errorf("a task without a split reports %+v", progress)
	}
}

func TestSink(t *testing.T) {
	config := &Sink{Path: filepath.Join(t.TempDir(), "out"), Format: "csv"}
	shard := state.NewShard()
	open := func() (connector.Sink, error) {
		return must(config.Bind(tuple.Stream{}, connector.Use{})).Open(
			connector.SinkEnv{Context: t.Context(), Host: connector.Host{Files: connector.AllowAll()}, Shard: shard})
	}
	publish := func(offset int64, text string) error {
		sink := must(open())
		defer sink.Close()
		return sink.(connector.Publisher).Publish(offset, []byte(text))
	}
	expect := func(want string) {
		t.Helper()
		if got := string(must(os.ReadFile(config.Path))); got != want {
			t.Fatalf("the file holds %q, want %q", got, want)
		}
	}
	check(t, write(config.Path, "an older, longer file\n"))
	if _, err := open(); !errors.As(err, new(connector.Failure)) {
		t.Fatalf("an existing file gave %v", err)
	}
	config.Overwrite = true
	frozen := must(open())
	check(t, publish(0, "a\n"), publish(2, "b\n"), frozen.(connector.Publisher).Publish(0, []byte("a\n")), frozen.Close())
	if publish(9, "hole\n") == nil {
		t.Error("a hole was left")
	}
	expect("a\nb\n")
	config.Delivery = "at-least-once"
	check(t, write(config.Path, "a\n\"to"))
	sink := must(open())
	check(t, sink.Write([]byte("c\n")), sink.Close())
	expect("a\n\"to\"\nc\n")
}

func TestASinkWarnsOfJSONUnderAnotherExtension(t *testing.T) {
	for _, c := range []struct{ path, format, want string }{
		{"out/totals.CSV", "", "totals.CSV will hold JSON lines; set format: csv"},
		{"totals.csv", "json", ""}, {"totals.jsonl", "", ""}, {"totals", "", ""},
	} {
		sink := Sink{Path: c.path,
			Format: c.format}
		if plan, err := sink.Bind(tuple.Stream{}, connector.Use{}); err != nil || plan.Caveat != c.want {
			t.Errorf("%v: %v, %v", c, plan, err)
		}
	}
}

package operator

import (
	"context"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// openOverRecords opens an operator as if a JSON source came before it, and returns it with the records as a batch.
func openOverRecords(t testing.TB, c Config, later tuple.Needs, env func(*Plan) Env, records ...string) (Operator, *tuple.Batch) {
	t.Helper()
	needs, err := c.Needs(later)
	if err != nil {
		t.Fatal(err)
	}
	in, b := tuple.Stream{Open: true}, &tuple.Batch{Len: len(records)}
	for _, name := range needs.Without(tuple.Origin, tuple.Line).Names() {
		var column tuple.Column
		for _, record := range records {
			if name == tuple.Record {
				column.AppendBytes(tuple.JSON, []byte(record))
			} else if raw := format.Member([]byte(record), name); raw != nil {
				column.Append(format.ValueOf(raw, new([]byte)))
			} else {
				column.Append(tuple.Value{})
			}
		}
		in.Schema, b.Columns = append(in.Schema, tuple.Field{Name: name}), append(b.Columns, column)
	}
	plan, err := c.Bind(in, later)
	if err != nil {
		t.Fatal(err)
	}
	op, err := plan.Open(env(plan))
	if err != nil {
		t.Fatal(err)
	}
	return op, b
}

func envEmitting(emit func(*tuple.Batch)) func(*Plan) Env {
	return func(*Plan) Env { return Env{Context: context.Background(), Emit: emit, Wait: func(f func()) { f() }} }
}

func TestStatelessOperators(t *testing.T) {
	records := []string{`{"a":1,"s":"x Y","l":[1,"b"]}`, `{"a":0,"l":3}`, `{"s":7}`}
	for _, c := range []struct {
		config  Config
		want    string
		rejects int
	}{
		{&Filter{Where: "a != 0"}, records[0], 0},
		{&Filter{Where: "s"}, "", 2},
		{&Map{Set: job.Mapping[string]{{Key: "a", Value: "4 / a"}, {Key: "b", Value: "a + 1"}}, Drop: []string{"l"}},
			`{"a":4,"s":"x Y","b":5}{"s":7,"a":null,"b":null}`, 1},
		{&Map{Set: job.Mapping[string]{{Key: "b", Value: "a"}}, Keep: []string{"s"}},
			`{"s":"x Y","b":1}{"s":null,"b":0}{"s":7,"b":null}`, 0},
		{&Explode{Field: "l"}, `{"a":1,"s":"x Y","l":1}{"a":1,"s":"x Y","l":"b"}`, 1},
		{&Split{Field: "s", Lower: true}, `{"a":1,"s":"x","l":[1,"b"]}{"a":1,"s":"y","l":[1,"b"]}{"s":"7"}`, 0},
		{&Work{CPU: 1000, Wait: 1000}, strings.Join(records, ""), 0},
	} {
		var got []byte
		rejects := 0
		op, b := openOverRecords(t, c.config, tuple.Needs{tuple.Record: true}, func(plan *Plan) Env {
			env := envEmitting(func(b *tuple.Batch) {
				for row := range b.Len {
					got = format.NewRowWriter(plan.Out.Schema).Append(got, b, row)
				}
			})(plan)
			env.Reject = func(tuple.Reject) { rejects++ }
			return env
		}, records...)
		op.Process(b)
		op.Process(b)
		if string(got) != c.want+c.want || rejects != 2*c.rejects {
			t.Errorf("%+v: %s with %d rejects, want twice %s", c.config, got, rejects, c.want)
		}
	}
}

func TestSplitAgreesWithRegexp(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	lines := []string{strings.Repeat("a", 64), strings.Repeat("Z ", 3*tuple.BatchRows)}
	for i := range 400 {
		alphabet := []rune("aAzZ@[`{  \t1İÉ\u00a0\u212a世")[:12+i%2*5]
		line := make([]rune, r.IntN(200))
		for i := range line {
			line[i] = alphabet[r.IntN(len(alphabet))]
		}
		lines = append(lines, string(line))
	}
	var records []string
	for i, line := range lines {
		records = append(records, `{"s":`+string(format.AppendJSON(nil, tuple.OfString(line)))+`,"n":"`+string(rune('a'+i%26))+`"}`)
	}
	for _, pattern := range []string{"", `[A-Za-z]+`, `\p{L}+`, `((?i)[a-z]+)`, `\S+`, `\w+`, `[^aZ1@]+`, `[a-z]+?`, `a*|Z`} {
		for _, lower := range []bool{false, true} {
			var got, want []string
			for i, line := range lines {
				words := strings.Fields(line)
				if pattern != "" {
					words = regexp.MustCompile(pattern).FindAllString(line, -1)
				}
				for _, word := range namesWithout(words, "") {
					if lower {
						word = strings.ToLower(word)
					}
					want = append(want, string(rune('a'+i%26))+word)
				}
			}
			split := &Split{Field: "s", Pattern: pattern, Lower: lower}
			op, b := openOverRecords(t, split, tuple.Needs{"n": true, "s": true}, envEmitting(func(b *tuple.Batch) {
				if b.Len > tuple.BatchRows {
					t.Errorf("a batch of %d rows", b.Len)
				}
				for row := range b.Len {
					got = append(got, string(b.Columns[0].Bytes(row))+string(b.Columns[1].Bytes(row)))
				}
			}), records...)
			if op.Process(b); !slices.Equal(got, want) {
				t.Errorf("%+v: %d words differ from the %d wanted", split, len(got), len(want))
			}
		}
	}
}

func TestStatelessOperatorsDoNotAllocate(t *testing.T) {
	records := slices.Repeat([]string{`{"a":1,"s":"Été x","l":[1,2]}`, `{"a":2,"s":"b C"}`}, 100)
	for _, c := range []Config{&Filter{Where: "a > 1"}, &Explode{Field: "l"}, &Split{Field: "s", Pattern: `\p{L}+`, Lower: true},
		&Map{Set: job.Mapping[string]{{Key: "b", Value: "a * 2"}}, Drop: []string{"l"}}, &Work{CPU: 1}} {
		op, b := openOverRecords(t, c, tuple.Needs{tuple.Record: true}, envEmitting(func(*tuple.Batch) {}), records...)
		if n := testing.AllocsPerRun(3, func() { op.Process(b) }); n > 2 {
			t.Errorf("%+v: %v allocations", c, n)
		}
	}
}

func TestWorkEmitsAsItGoesAndStopsWhenTold(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	emitted, waits := 0, 0
	op, b := openOverRecords(t, &Work{Wait: job.Duration(3 * time.Millisecond)}, nil, func(*Plan) Env {
		return Env{Context: ctx, Wait: func(f func()) { waits++; f() }, Emit: func(b *tuple.Batch) { emitted += b.Len; cancel() }}
	}, "{}", "{}", "{}")
	if op.Process(b); emitted != 1 || waits != 2 {
		t.Errorf("%d tuples after %d waits", emitted, waits)
	}
}

func BenchmarkSplit(b *testing.B) {
	r := rand.New(rand.NewPCG(5, 6))
	var records []string
	for range tuple.BatchRows {
		line := ""
		for len(line) < 64 {
			line += "Watercourse"[:1+r.IntN(8)] + " "
		}
		records = append(records, `{"s":"`+line+`"}`)
	}
	words := 0
	op, batch := openOverRecords(b, &Split{Field: "s", Pattern: "[A-Za-z]+", Lower: true}, tuple.Needs{"s": true},
		envEmitting(func(b *tuple.Batch) { words += b.Len }), records...)
	for b.Loop() {
		op.Process(batch)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(words), "ns/word")
}

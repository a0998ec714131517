package operator

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func keyedRow(key string, x tuple.Value, micros int64) []tuple.Value {
	return []tuple.Value{tuple.OfString(key), x, tuple.OfTime(micros)}
}

func aggregateRig(t *testing.T, a Aggregate, seed uint64) *keyedRig {
	a.Key = []string{"k"}
	return newKeyedRig(t, keyedPlan(t, &a, keyedStream("k", "x")), seed)
}

func TestAggregateFunctionsAtTheirEdges(t *testing.T) {
	text, huge := tuple.OfString, tuple.OfInt(math.MaxInt64)
	for _, c := range []struct {
		call    string
		values  []tuple.Value
		want    string
		rejects int
	}{
		{"sum(x)", []tuple.Value{text("0.1"), text("0.20"), text("-0.35")}, "-0.05", 0},
		{"sum(x)", []tuple.Value{huge, huge, tuple.OfInt(2)}, "18446744073709551616", 0},
		{"sum(x)", append(slices.Repeat([]tuple.Value{huge}, 10000), text("0.0000000000000001")),
			"92233720368547758070000.0000000000000001", 0},
		{"sum(x)", []tuple.Value{tuple.OfFloat(1e17), tuple.OfInt(1), tuple.OfFloat(0.5), tuple.OfFloat(-1e17)}, "1.5", 0},
		{"sum(x)", []tuple.Value{{}, text(""), text("n/a"), tuple.OfBool(true), tuple.OfFloat(math.NaN())}, "", 3},
		{"sum(x)", []tuple.Value{text(" +007 "), text(strings.Repeat("9", 1001))}, "7", 1},
		{"max(x)", []tuple.Value{text("9"), text("10"), text("n/a")}, "10", 0},
		{"min(x)", []tuple.Value{text("pear"), text("apple")}, "apple", 0},
		{"count_distinct(x)", []tuple.Value{tuple.OfInt(2), tuple.OfFloat(2), text("2"), {}}, "2", 0},
		{"percentile(x, 50)", []tuple.Value{text("4"), text("-1"), text("2"), text("3")}, "2.5", 0},
	} {
		for seed := range uint64(4) {
			rig := aggregateRig(t, Aggregate{Values: aggregateValues(c.call), Emit: "final"}, seed)
			for _, v := range c.values {
				rig.feed(keyedRow("a", v, 0))
			}
			rig.advance(tuple.EndOfTime)
			if got := rig.lines(); !slices.Equal(got, []string{"a|" + c.want}) || len(rig.rejects) != c.rejects {
				t.Errorf("%s is %q with %d rejects, want %q with %d", c.call, got, len(rig.rejects), c.want, c.rejects)
			}
		}
	}
}

func TestAggregateWindowsFollowAZone(t *testing.T) {
	for _, c := range []struct {
		zone  string
		size  time.Duration
		times []string
		want  []string
	}{
		{"America/New_York", 24 * time.Hour, []string{"2024-03-10T05:00:00Z", "2024-03-11T03:59:59Z", "2024-11-04T04:30:00Z"},
			[]string{"a|2024-03-10T05:00:00Z|2024-03-11T04:00:00Z|2", "a|2024-11-03T04:00:00Z|2024-11-04T05:00:00Z|1"}},
		{"America/New_York", time.Hour, []string{"2024-11-03T05:30:00Z", "2024-11-03T06:30:00Z"},
			[]string{"a|2024-11-03T05:00:00Z|2024-11-03T06:00:00Z|1", "a|2024-11-03T06:00:00Z|2024-11-03T07:00:00Z|1"}},
		{"America/New_York", 24 * time.Hour, []string{"2048-12-31T12:00:00Z"},
			[]string{"a|2048-12-31T05:00:00Z|2049-01-01T05:00:00Z|1"}},
		{"America/Sao_Paulo", 24 * time.Hour, []string{"2018-11-04T12:00:00Z"},
			[]string{"a|2018-11-04T03:00:00Z|2018-11-05T02:00:00Z|1"}},
		{"Asia/Kolkata", time.Hour, []string{"2024-01-01T00:00:00Z"}, []string{"a|2023-12-31T23:30:00Z|2024-01-01T00:30:00Z|1"}},
	} {
		for seed := range uint64(4) {
			rig := aggregateRig(t, Aggregate{Values: aggregateValues("count()"), Window: &Window{Size: spanOf(c.size), Zone: c.zone}}, seed)
			for _, text := range c.times {
				moment, _ := time.Parse(time.RFC3339, text)
				rig.advance(moment.UnixMicro())
				rig.feed(keyedRow("a", tuple.Value{}, moment.UnixMicro()))
			}
			rig.advance(tuple.EndOfTime)
			sameLines(t, rig.lines(), c.want)
		}
	}
}

func TestAggregateEmitsSparseWindowsInTimeOrder(t *testing.T) {
	config := &Aggregate{Key: []string{"k"}, Values: aggregateValues("count()"), Window: &Window{Size: spanOf(time.Second)}}
	rig := &keyedRig{}
	env := Env{Shards: []*state.Shard{state.NewShard(), state.NewShard(), state.NewShard()}, Emit: rig.collect}
	task, err := keyedPlan(t, config, keyedStream("k", "x"), tuple.EventTime).Open(env)
	if err != nil {
		t.Fatal(err)
	}
	const windows = 20_000
	b := tuple.NewBatch(3)
	for b.Len = 0; b.Len < windows; b.Len++ {
		for i, v := range keyedRow(fmt.Sprint(b.Len%7), tuple.Value{}, int64(b.Len*7919%windows)*3600e6) {
			b.Columns[i].Append(v)
		}
	}
	task.Process(b)
	task.(Advancer).Advance(tuple.EndOfTime)
	if len(rig.rows) != windows {
		t.Fatalf("%d windows, want %d", len(rig.rows), windows)
	}
	for i, row := range rig.rows {
		if start := int64(i) * 3600e6; row[1].Int() != start || row[4].Int() != start+1e6-1 {
			t.Fatalf("row %d is %s", i, keyedLine(row...))
		}
	}
}

func TestAggregateForgetsSilentKeys(t *testing.T) {
	for seed := range uint64(20) {
		values := aggregateValues("count()", "count_distinct(x)", "percentile(x, 100)")
		rig := aggregateRig(t, Aggregate{Values: values, TTL: spanOf(160 * time.Microsecond)}, seed)
		rig.disturbed(func() { rig.feed(keyedRow("busy", tuple.OfInt(9), 0), keyedRow("silent", tuple.OfInt(9), 0)) })
		rig.disturbed(func() { rig.feed(keyedRow("busy", tuple.OfInt(1), 100)) })
		rig.disturbed(func() { rig.advance(200) })
		rig.feed(keyedRow("busy", tuple.OfInt(1), 200), keyedRow("silent", tuple.OfInt(1), 200))
		rig.disturbed(func() { rig.advance(400) })
		sameLines(t, newestPerKey(rig.lines()), []string{"busy|3|2|9", "silent|1|1|1"})
		if left := rig.stored(); left > 0 {
			t.Fatalf("%d entries outlive the ttl", left)
		}
	}
}

func TestAggregateValuesAddedByAnUpdateStartEmpty(t *testing.T) {
	for seed := range uint64(10) {
		config := Aggregate{Key: []string{"k"}, Values: aggregateValues("count()"), Emit: "final"}
		rig := aggregateRig(t, config, seed)
		rig.feed(keyedRow("a", tuple.OfInt(5), 0), keyedRow("b", tuple.OfInt(5), 0))
		rig.cut()
		config.Values = append(job.Mapping[string]{{Key: "total", Value: "sum(x)"}}, config.Values...)
		old := rig.plan
		if rig.plan = keyedPlan(t, &config, keyedStream("k", "x")); rig.plan.Signature != old.Signature {
			t.Fatalf("the signature went from %s to %s", old.Signature, rig.plan.Signature)
		}
		rig.open()
		rig.feed(keyedRow("a", tuple.OfInt(7), 0))
		rig.advance(tuple.EndOfTime)
		sameLines(t, rig.lines(), []string{"a|7|2", "b||1"})
	}
}

func TestAggregateRefusals(t *testing.T) {
	plain, count := keyedStream("k", "x"), aggregateValues("count()")
	endless, changes, every := plain, plain, plain
	endless.Finite, changes.Revised, changes.Running, every.Running = false, true, []string{"x"}, []string{"x"}
	for _, c := range []struct {
		config Aggregate
		in     tuple.Stream
		key    string
	}{
		{Aggregate{Values: count, Emit: "final"}, endless, "emit"},
		{Aggregate{Values: count, Emit: "last"}, plain, "emit"},
		{Aggregate{Values: count, Key: []string{"kk"}}, plain, "key"},
		{Aggregate{Values: count, Key: []string{"v0"}}, plain, "values.v0"},
		{Aggregate{Values: count, Emit: "final", TTL: spanOf(time.Hour)}, plain, "ttl"},
		{Aggregate{Values: count, Window: &Window{}}, plain, "window"},
		{Aggregate{Values: count, Window: &Window{Size: spanOf(0)}}, plain, "window.size"},
		{Aggregate{Values: count, Window: &Window{Size: spanOf(time.Hour), Zone: "Mars"}}, plain, "window.zone"},
		{Aggregate{Values: count, Window: &Window{Size: spanOf(time.Hour), Slide: spanOf(time.Millisecond)}}, plain, "window.slide"},
		{Aggregate{Values: aggregateValues("summ(x)")}, plain, "values.v0"},
		{Aggregate{Values: aggregateValues("sum(x) / sum(x)")}, plain, "values.v0"},
		{Aggregate{Values: aggregateValues("percentile(x, 0.95)")}, plain, "values.v0"},
		{Aggregate{Values: aggregateValues("max(x)", "last(x)", "count_distinct(k)", "count()")}, changes, "values.v3"},
		{Aggregate{Values: aggregateValues("count()", "sum(k)", "min(x)", "avg(x + 1)")}, every, "values.v3"},
	} {
		_, err := c.config.Bind(c.in, nil)
		if blamed, ok := errors.AsType[*job.KeyError](err); !ok || blamed.Key != c.key {
			t.Errorf("%+v gives %v, want an error of %s", c.config, err, c.key)
		}
	}
}

func TestAggregateCountNeedsOnlyItsKey(t *testing.T) {
	needs, err := (&Aggregate{Key: []string{"k"}, Values: aggregateValues("count()")}).Needs(tuple.Needs{tuple.Record: true})
	if err != nil || !maps.Equal(needs, tuple.Needs{"k": true}) {
		t.Fatalf("needs %v, error %v", needs, err)
	}
}

func TestAggregateTellsSimilarKeysApart(t *testing.T) {
	var rows [][]tuple.Value
	var want []string
	for length := range 20 {
		for _, last := range []string{"", "\x00", "b"} {
			key := strings.Repeat("a", length) + last
			rows, want = append(rows, keyedRow(key, tuple.Value{}, 0)), append(want, key+"|3")
		}
	}
	for seed := range uint64(10) {
		rig := aggregateRig(t, Aggregate{Values: aggregateValues("count()"), Emit: "final"}, seed)
		rig.feed(slices.Repeat(rows, 3)...)
		rig.advance(tuple.EndOfTime)
		sameLines(t, rig.lines(), want)
	}
}

func TestAggregateSlidesASumThatOutgrowsItsCell(t *testing.T) {
	// Only a window of many panes has a queue.
	for _, panes := range []int{2, 9} {
		sliding := &Window{Size: spanOf(time.Duration(panes) * time.Second), Slide: spanOf(time.Second)}
		rig := aggregateRig(t, Aggregate{Values: aggregateValues("sum(x)"), Window: sliding}, 1)
		rig.feed(slices.Repeat([][]tuple.Value{keyedRow("a", tuple.OfInt(math.MaxInt64), 0)}, 10000)...)
		rig.feed(keyedRow("a", tuple.OfString("0.0000000000000001"), 1e6))
		rig.advance(1e6)
		rig.cut()
		rig.open()
		rig.advance(tuple.EndOfTime)
		var sums []string
		for _, row := range rig.rows {
			sums = append(sums, keyedLine(row[3]))
		}
		both := slices.Repeat([]string{"92233720368547758070000.0000000000000001"}, panes-1)
		sameLines(t, sums, slices.Concat([]string{"92233720368547758070000"}, both, []string{"0.0000000000000001"}))
	}
}

func TestMaxRejectsANumberThatItWouldTakeForText(t *testing.T) {
	config := &Aggregate{Key: []string{"k"}, Values: aggregateValues("max(x)"), Emit: "final"}
	rig := newKeyedRig(t, keyedPlan(t, config, keyedStream("k", "x")), 1)
	for _, text := range []string{"1,200.50", "$5", "7 €", "12%", "2", "2024-01-01", "1.2.3", "Bend, OR", "$"} {
		rig.feed(keyedRow("a", tuple.OfString(text), 0))
	}
	rig.advance(tuple.EndOfTime)
	if sameLines(t, rig.lines(), []string{"a|2"}); len(rig.rejects) != 4 {
		t.Errorf("the rejects are %v", rig.rejects)
	}
}

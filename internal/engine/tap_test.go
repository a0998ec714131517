package engine

import (
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func tappedTask(tasks int, texts ...string) (*task, *Taps, *tuple.Batch) {
	taps, b := new(Taps), tuple.NewBatch(1)
	for _, text := range texts {
		b.Columns[0].Append(tuple.OfString(text))
		b.Len++
	}
	vertex := &Vertex{Name: "v", In: tuple.Stream{Schema: tuple.Schema{{Name: "text", Written: true}}}}
	run := &Run{Taps: taps}
	return &task{loop: &loop{owner: run}, vertex: vertex, layout: cluster.Layout{Tasks: make([]string, tasks)}}, taps, b
}

func TestATapKeepsToItsTasksShareAndLeavesNoCost(t *testing.T) {
	task, taps, b := tappedTask(4, strings.Split(strings.Repeat("x", 1000), "")...)
	began := time.Now()
	tuples, end := taps.Open("v", 40)
	others, endOthers := taps.Open("other", 40)
	for range 100 {
		task.offer(b)
	}
	if most := 10 * (1 + time.Since(began).Seconds()); len(tuples) < 10 || float64(len(tuples)) > most || len(others) > 0 {
		t.Errorf("one of four tasks gave %d tuples, and another vertex's tap got %d", len(tuples), len(others))
	}
	end()
	if endOthers(); taps.open.Load() != nil || testing.AllocsPerRun(10, func() { task.offer(b) }) > 0 {
		t.Error("closed taps still cost something")
	}
}

func TestATapThatIsNotReadHoldsNothingUp(t *testing.T) {
	texts := append([]string{strings.Repeat("x", TapTupleLimit)}, strings.Split(strings.Repeat("y", tapBacklog-1), "")...)
	task, taps, b := tappedTask(1, texts...)
	tuples, end := taps.Open("v", 1000)
	defer end()
	for range 10 {
		task.offer(b)
	}
	if large, small := <-tuples, <-tuples; large.JSON != nil || large.Omitted < TapTupleLimit || string(small.JSON) != `{"text":"y"}` {
		t.Errorf("got %.40s (%d omitted) and %s", large.JSON, large.Omitted, small.JSON)
	}
}

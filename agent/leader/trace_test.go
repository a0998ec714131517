package leader

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/migrate/protocol"
	"github.com/thalweg-io/thalweg/monitor"
)

func TestATraceCountsEachSampleOnceAndStaysBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var view monitor.View
		var traced traces
		jobs := map[string]*protocol.Job{"j": {Incarnation: 7}}
		moment := func(sequence uint64, latency time.Duration) cluster.Moment {
			run := cluster.RunTally{Incarnation: 7, Generation: uint32(sequence), Latency: cluster.Histogram{}}
			run.Latency.Record(latency)
			return cluster.Moment{Sequence: sequence, Period: time.Second, Runs: []cluster.RunTally{run}}
		}
		hear := func(moments ...cluster.Moment) []LatencyPoint {
			time.Sleep(time.Second)
			view.Hear("a", moments)
			traced.record(&view, jobs, time.Now())
			return traced.since(7, time.Time{})
		}

		// A new leader gets what went before, and spreads it over the past.
		hear(moment(11, time.Second), moment(12, time.Millisecond), moment(13, time.Millisecond), moment(14, time.Millisecond))
		points := hear()
		if len(points) != 2 || points[0].P99 < 900*time.Millisecond || points[1].P99 > 2*time.Millisecond || points[1].samples.Count() != 2 {
			t.Fatalf("got %+v", points)
		}
		if points = hear(moment(1, time.Millisecond)); len(points) != 3 {
			t.Fatalf("a node that restarted is not heard: %+v", points)
		}
		for sequence := range uint64(2000) {
			points = hear(moment(2+sequence, time.Millisecond))
		}
		if len(points) != int(TraceLife/TraceStep) || points[0].samples != nil || points[0].P99 == 0 {
			t.Fatalf("%d points are kept, from %+v", len(points), points[0])
		}
		if clear(jobs); len(hear()) > 0 {
			t.Error("a deleted job keeps its points")
		}
	})
}

package protocol

import (
	"slices"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

func TestTheLoadsOfASlowVertexAddUpAcrossRunsAndThenFade(t *testing.T) {
	var w shardWindow
	now := time.Unix(1e9, 0)
	expect := func(totals, want []int64) {
		t.Helper()
		now = now.Add(shardPeriod)
		if got := w.lately(now, cluster.Loads{1: totals})[1]; !slices.Equal(got, want) {
			t.Fatalf("after %v the loads are %v, want %v", totals, got, want)
		}
	}
	expect([]int64{6, 0}, nil)
	expect([]int64{0, 0}, nil)
	expect([]int64{12, 1}, nil)
	w.restart()
	expect([]int64{6, 1}, []int64{18, 2})
	expect([]int64{6, 5}, []int64{18, 6})
	expect([]int64{6, 31}, []int64{0, 30})
}

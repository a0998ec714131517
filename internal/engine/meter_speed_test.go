package engine

import (
	"testing"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// BenchmarkMeterABatch is what measuring adds to one task's work on a batch, of any size.
func BenchmarkMeterABatch(b *testing.B) {
	t, batch := &task{loop: &loop{}}, &tuple.Batch{Len: tuple.BatchRows}
	t.loop.meter.charge(&t.loop.meter.idle)
	for b.Loop() {
		t.loop.meter.charge(t.enter(batch))
	}
}

package main

import (
	"context"
	"log"
	"os"
	"time"
)

// trial is one row being measured on one system.
type trial struct {
	options
	name     string
	flink    bool
	dir      string
	launcher launcher
	samples  map[string][]float64 // by figure, one per run
}

func (t *trial) record(figure string, value float64) {
	if t.samples == nil {
		t.samples = map[string][]float64{}
	}
	t.samples[figure] = append(t.samples[figure], value)
	t.logf("%s = %.4g", figure, value)
}

func (t *trial) logf(format string, args ...any) {
	if t.verbose {
		log.Printf(t.name+": "+format, args...)
	}
}

func (t *trial) logJob(ctx context.Context, s system) {
	if t.verbose {
		t.logf("%s", s.describe(ctx))
	}
}

// launch starts a cluster in a folder of its own.
func (t *trial) launch(ctx context.Context, shape shape) (system, error) {
	dir, err := os.MkdirTemp(t.dir, "cluster-")
	if err != nil {
		return nil, err
	}
	t.logf("starting %d workers", shape.workers)
	return t.launcher(ctx, dir, shape)
}

// size is n, or a hundredth of it under -quick.
func (t *trial) size(n int64) int64 {
	if t.quick {
		return n / 100
	}
	return n
}

// span is d, or a fifth of it under -quick.
func (t *trial) span(d time.Duration) time.Duration {
	if t.quick {
		return d / 5
	}
	return d
}

// warmUp is how long a paced job runs before it is measured. A JVM needs the time to compile.
func (t *trial) warmUp() time.Duration {
	if t.flink {
		return t.span(15 * time.Second)
	}
	return t.span(2 * time.Second)
}

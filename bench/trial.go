package main

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/thalweg-io/thalweg/bench/harness"
)

// trial is one row being measured on one system.
type trial struct {
	options
	name     string
	system   systemName
	lender   *lender
	dir      string
	launcher launcher
	pinned   harness.Pins         // until the row ends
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

func (t *trial) logJob(ctx context.Context, r runner) {
	if s, ok := r.(system); ok && t.verbose {
		t.logf("%s", s.describe(ctx))
	}
}

// start starts a cluster in a folder of its own.
func (t *trial) start(ctx context.Context, shape shape) (runner, error) {
	return t.startIn(ctx, t.dir, shape)
}

func (t *trial) startIn(ctx context.Context, parent string, shape shape) (runner, error) {
	dir, err := os.MkdirTemp(parent, "cluster-")
	if err != nil {
		return nil, err
	}
	if t.quick {
		shape.tuning.jvm = nil // touching the heaps would take longer than the jobs
	}
	t.logf("starting %d workers", shape.workers)
	return t.launcher(ctx, dir, shape)
}

// launch is start, for a row that only Thalweg and Flink run.
func (t *trial) launch(ctx context.Context, shape shape) (system, error) {
	r, err := t.start(ctx, shape)
	s, _ := r.(system)
	return s, err
}

// agents is start, for a row that only Thalweg runs.
func (t *trial) agents(ctx context.Context, count int) (*thalweg, error) {
	r, err := t.start(ctx, shape{workers: count})
	s, _ := r.(*thalweg)
	return s, err
}

// lender keeps one system's cluster from a row to the next that shares it.
type lender struct {
	dir     string
	cluster runner
}

func (l *lender) close() {
	if l.cluster != nil {
		l.cluster.close()
		l.cluster = nil
	}
}

// borrow gives a cluster that the row must not close, and says whether an earlier row has used it.
func (t *trial) borrow(ctx context.Context, shape shape) (s runner, warm bool, err error) {
	if warm = t.lender.cluster != nil; !warm {
		t.lender.cluster, err = t.startIn(ctx, t.lender.dir, shape)
	}
	return t.lender.cluster, warm, err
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

const jvmWarmUp = 15 * time.Second

// warmUp is how long a paced job runs before it is measured. A JVM needs the time to compile.
func (t *trial) warmUp() time.Duration {
	if t.system != onThalweg {
		return t.span(jvmWarmUp)
	}
	return t.span(2 * time.Second)
}

package multilang

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

func cpuOf(who int) time.Duration {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(who, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkBolt runs a bolt that only echoes, under a task and then alone, reading a file with its output discarded.
// The subprocess is the limit if it is busy nearly all the time. Alone it is faster still, as it pays for no pipe.
func BenchmarkBolt(b *testing.B) {
	o, batch, tuples := &Operator{Program: program(b, "echo")}, upTo(tuple.BatchRows), 0
	r := open(b, o, numbers)
	r.env.Emit = func(out *tuple.Batch) { tuples += out.Len }
	agent, subprocess, began := cpuOf(syscall.RUSAGE_SELF), cpuOf(syscall.RUSAGE_CHILDREN), time.Now()
	for b.Loop() {
		r.Process(batch)
	}
	r.Drain()
	took := time.Since(began)
	r.Close()
	agent, subprocess = cpuOf(syscall.RUSAGE_SELF)-agent, cpuOf(syscall.RUSAGE_CHILDREN)-subprocess

	input, path := bytes.NewBufferString("{}"+terminator), filepath.Join(b.TempDir(), "input")
	for i := range tuples {
		fmt.Fprintf(input, `{"id":"%d%s[%d]}%s`, i, r.head, i%tuple.BatchRows, terminator)
	}
	must(0, os.WriteFile(path, input.Bytes(), 0o600))
	alone, file := must(o.command("")), must(os.Open(path))
	defer file.Close()
	alone.Stdin, began = file, time.Now()
	_ = alone.Run() // It takes the end of its input for a failure.
	b.ReportMetric(float64(tuples)/took.Seconds(), "tuples/s")
	b.ReportMetric(time.Since(began).Seconds()/took.Seconds(), "of-bolt-alone")
	b.ReportMetric(float64(subprocess)/float64(took), "bolt-busy")
	b.ReportMetric(float64(agent)/float64(tuples), "agent-cpu-ns/tuple")
	b.ReportMetric(float64(subprocess)/float64(tuples), "bolt-cpu-ns/tuple")
}

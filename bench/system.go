package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/thalweg-io/thalweg/integration/lab"
)

// runner is a running cluster of Thalweg or of a peer. It holds one job at a time.
type runner interface {
	submit(ctx context.Context, job job) error
	// wait returns when a finite job has finished.
	wait(ctx context.Context) error
	// counts is what a finished job says that it did.
	counts(ctx context.Context) (counts, error)
	// remove ends the job and forgets its state.
	remove(ctx context.Context) error
	processes() []*lab.Process
	close()
}

// system is a runner whose jobs can also be failed and rescaled: Thalweg or Flink.
type system interface {
	runner
	// commits rises by one with each epoch or checkpoint, and says whether all state has all its copies.
	commits(ctx context.Context) (count int64, copied bool, err error)
	// scale returns once the keyed vertex runs as that many tasks.
	scale(ctx context.Context, tasks int) error
	// worker returns a process that runs a task of the keyed vertex and does not lead the cluster.
	worker(ctx context.Context) (*lab.Process, error)
	// describe says where the tasks are and how the job has fared, for the log.
	describe(ctx context.Context) string
	// stateDir holds all that the cluster stores.
	stateDir() string
}

// launcher starts a system that keeps its files under dir, and returns when it can take a job.
type launcher func(ctx context.Context, dir string, shape shape) (runner, error)

// shape describes a cluster.
type shape struct {
	workers int
	tuning  tuning           // peers only
	env     []string         // Thalweg only
	nodes   []lab.NodeConfig // Thalweg only; by default, plain agents
}

// jobKind names a workload that several systems have. The peers' Java knows the same names.
type jobKind string

const (
	wordsJob       jobKind = "words"
	wordWindowsJob jobKind = "word-windows"
	eventsJob      jobKind = "events"
	pacedJob       jobKind = "paced"
	saturatedJob   jobKind = "saturated" // Thalweg only
)

// job is a workload and its sizes.
type job struct {
	kind  jobKind
	input input
	query *query // for a kind that is not listed above
	port  int    // the receiver's; zero discards the output
	tasks int    // of the keyed vertex; zero leaves it to Thalweg, and is two for Flink

	// A paced job counts tuples by seq modulo keys: load of them flat out, then rate a second.
	keys, load, rate int64
	shuffles         int
	pin              string        // Thalweg only: the node of the source and the sink
	bufferTimeout    time.Duration // Flink only
}

// arguments describe a job to a peer.
func (j job) arguments() (words []string) {
	values := map[string]any{
		"kind": j.kind, "parallelism": cmp.Or(j.tasks, 2), "port": j.port,
		"input": cmp.Or(j.input.cycle, j.input.path), "count": j.input.lines, "table": j.input.table,
		"keys": j.keys, "load": j.load, "rate": j.rate, "shuffles": j.shuffles, "shift": keyShift,
		"buffer-timeout": j.bufferTimeout.Milliseconds(),
	}
	if j.query != nil {
		values["lag"] = j.query.feed.lag.Milliseconds()
	}
	for name, value := range values {
		words = append(words, fmt.Sprintf("%s=%v", name, value))
	}
	return words
}

// keyShift is added to seq once more for each earlier shuffle. Each shuffle then scatters the tuples afresh,
// while those of one key keep to one path and so to their order.
const keyShift = 3331

// counts are the tuples that a job's source emitted and its discarding sink received.
type counts struct{ read, rows int64 }

// footprint is what a cluster's processes have used so far.
type footprint struct {
	cpu             time.Duration
	memory, largest float64 // resident bytes, of all and of one
}

func usage(s runner) (all footprint, err error) {
	for _, process := range s.processes() {
		one, err := process.Usage()
		if err != nil {
			return all, err
		}
		all = footprint{all.cpu + one.CPU, all.memory + float64(one.RSS), max(all.largest, float64(one.RSS))}
	}
	return all, nil
}

// cpuTick is the least CPU time that the kernel reports of a running process.
const cpuTick = 10 * time.Millisecond

// cpuDuring is the CPU time that a system spends while do runs. It is never zero, since rates are divided by it.
func cpuDuring(s runner, do func() error) (time.Duration, error) {
	before, err := usage(s)
	if err != nil {
		return 0, err
	}
	if err := do(); err != nil {
		return 0, err
	}
	after, err := usage(s)
	return max(cpuTick, after.cpu-before.cpu), err
}

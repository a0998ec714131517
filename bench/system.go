package main

import (
	"context"
	"time"

	"github.com/thalweg-io/thalweg/integration/lab"
)

// system is a running cluster of Thalweg or of Flink. It holds one job at a time.
type system interface {
	submit(ctx context.Context, job job) error
	// wait returns when a finite job has finished.
	wait(ctx context.Context) error
	// counts is what a finished job says that it did.
	counts(ctx context.Context) (counts, error)
	// remove ends the job and forgets its state.
	remove(ctx context.Context) error
	// commits rises by one with each epoch or checkpoint, and says whether all state has all its copies.
	commits(ctx context.Context) (count int64, copied bool, err error)
	// scale returns once the keyed vertex runs as that many tasks.
	scale(ctx context.Context, tasks int) error
	// worker returns a process that runs a task of the keyed vertex and does not lead the cluster.
	worker(ctx context.Context) (*lab.Process, error)
	// describe says where the tasks are and how the job has fared, for the log.
	describe(ctx context.Context) string
	processes() []*lab.Process
	// stateDir holds all that the cluster stores.
	stateDir() string
	close()
}

// launcher starts a system that keeps its files under dir, and returns when it can take a job.
type launcher func(ctx context.Context, dir string, shape shape) (system, error)

// shape describes a cluster.
type shape struct {
	workers int
	tuning  tuning           // Flink only
	env     []string         // Thalweg only
	nodes   []lab.NodeConfig // Thalweg only; by default, plain agents
}

// jobKind names a workload that both systems have. Jobs.java knows the same names.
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
	port  int // the receiver's; zero discards the output
	tasks int // of the keyed vertex; zero leaves it to Thalweg, and is two for Flink

	// A paced job counts tuples by seq modulo keys: load of them flat out, then rate a second.
	keys, load, rate int64
	shuffles         int
	pin              string        // Thalweg only: the node of the source and the sink
	bufferTimeout    time.Duration // Flink only
}

// keyShift is added to seq once more for each earlier shuffle. Each shuffle then scatters the tuples afresh,
// while those of one key keep to one path and so to their order.
const keyShift = 3331

// counts are the tuples that a job's source emitted and its discarding sink received.
type counts struct{ read, rows int64 }

// usage adds up the CPU time of a system's processes, and gives the memory of the largest.
func usage(s system) (lab.Usage, error) {
	var all lab.Usage
	for _, process := range s.processes() {
		one, err := process.Usage()
		if err != nil {
			return all, err
		}
		all.CPU += one.CPU
		all.RSS = max(all.RSS, one.RSS)
	}
	return all, nil
}

// cpuDuring is the CPU time that a system spends while do runs.
func cpuDuring(s system, do func() error) (time.Duration, error) {
	before, err := usage(s)
	if err != nil {
		return 0, err
	}
	if err := do(); err != nil {
		return 0, err
	}
	after, err := usage(s)
	return after.CPU - before.CPU, err
}

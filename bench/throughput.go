package main

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/thalweg-io/thalweg/bench/harness"
)

// workload is a finite job over a generated file.
type workload struct {
	kind  jobKind
	lines int64 // in a timed run
	input func(cache string, lines int64) (input, error)
	check checker
	query *query
}

var (
	shuffledWords = workload{wordsJob, 5 * million, everyWordInput, decoding(checkRunningCounts), nil}
	combinedWords = workload{wordWindowsJob, 20 * million, sentenceInput, decoding(checkWindowedCounts), nil}
	jsonEvents    = workload{eventsJob, 20 * million, eventInput, decoding(checkEventSums), nil}
)

// stormShare cuts Storm's input, which it would otherwise take minutes over.
const stormShare = 5

// checkedLines is the size of the run whose every row is checked.
const checkedLines = 50_000

func everyWordInput(cache string, lines int64) (input, error) {
	in, err := sentenceInput(cache, lines)
	in.rows = in.units
	return in, err
}

func throughput(w workload) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		lines := t.size(w.lines)
		if t.system == onStorm {
			lines /= stormShare
		}
		in, err := w.input(t.cache, lines)
		if err != nil {
			return err
		}
		s, warm, err := t.borrow(ctx, shape{workers: 2, tuning: forThroughput})
		if err != nil {
			return err
		}
		// One run has a JVM compile the job; a new JVM needs another.
		warmUps := 1
		if t.quick {
			warmUps = 0
		} else if t.system != onThalweg && !warm {
			warmUps = 2
		}
		for run := -warmUps; run < t.runs; run++ {
			rate, err := unitsPerCPUSecond(ctx, t, s, job{kind: w.kind, query: w.query, input: in})
			if err != nil {
				return err
			}
			if run < 0 {
				t.logf("warm-up = %.4g", rate/million)
			} else {
				t.record("rate", rate/million)
			}
		}
		// This comes last so that the JVM compiles for the timed job alone.
		return checkAnswers(ctx, t, s, w)
	}
}

// unitsPerCPUSecond times a job from its submission to its end, and checks the tuples that it counted.
func unitsPerCPUSecond(ctx context.Context, t *trial, s runner, job job) (float64, error) {
	in := job.input
	t.pinned.Add(in.path, in.cycle, in.table)
	timed := func() error { return finish(ctx, s, job) }
	if t.system == onStorm {
		// Starting a worker would weigh on so small an input. Its spout holds back until the job is waited for.
		if err := s.submit(ctx, job); err != nil {
			return 0, err
		}
		timed = func() error { return s.wait(ctx) }
	}
	cpu, err := cpuDuring(s, timed)
	if err != nil {
		return 0, err
	}
	t.logJob(ctx, s)
	got, err := s.counts(ctx)
	if err != nil {
		return 0, err
	}
	if got.read != in.lines || got.rows == 0 || in.rows != 0 && got.rows != in.rows {
		return 0, fmt.Errorf("the job read %d lines of %d, and gave %d rows of %d", got.read, in.lines, got.rows, in.rows)
	}
	return float64(in.units) / cpu.Seconds(), s.remove(ctx)
}

func finish(ctx context.Context, s runner, job job) error {
	job.bufferTimeout = 100 * time.Millisecond
	if err := s.submit(ctx, job); err != nil {
		return err
	}
	return s.wait(ctx)
}

// checkAnswers runs a small input into the receiver, and compares every row with the harness's own computation.
func checkAnswers(ctx context.Context, t *trial, s runner, w workload) error {
	in, err := w.input(t.cache, checkedLines)
	if err != nil {
		return err
	}
	var output [][]byte
	r, err := harness.Listen(func(line []byte, _ int64) { output = append(output, bytes.Clone(line)) })
	if err != nil {
		return err
	}
	defer r.Close()
	if err := finish(ctx, s, job{kind: w.kind, query: w.query, input: in, port: r.Port()}); err != nil {
		return err
	}
	// Removing the job closes its connections, after which nothing more can arrive.
	if err := s.remove(ctx); err != nil {
		return err
	}
	if err := r.AwaitHangUp(ctx); err != nil {
		return err
	}
	t.logf("checking %d rows", len(output))
	return w.check(output, in.lines)
}

// epochCost alternates WordCount between a cluster on its defaults and one that takes no epoch until the input ends.
func epochCost(ctx context.Context, t *trial) error {
	in, err := shuffledWords.input(t.cache, t.size(shuffledWords.lines))
	if err != nil {
		return err
	}
	var clusters [2]system
	for i, env := range [][]string{nil, {"THALWEG_EPOCH_INTERVAL=1h"}} {
		if clusters[i], err = t.launch(ctx, shape{workers: 2, env: env}); err != nil {
			return err
		}
		defer clusters[i].close()
	}
	for run := -1; run < t.runs; run++ {
		var rates [2]float64
		for i, s := range clusters {
			if rates[i], err = unitsPerCPUSecond(ctx, t, s, job{kind: wordsJob, input: in}); err != nil {
				return err
			}
		}
		if run >= 0 {
			t.record("cost", 100*(1-rates[0]/rates[1]))
		}
	}
	return nil
}

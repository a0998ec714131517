package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/thalweg-io/thalweg/bench/harness"
	"github.com/thalweg-io/thalweg/integration/lab"
)

const megabyte = 1_000_000

// wordCountFile is the job of examples/wordcount.yaml.
func wordCountFile(path string) string {
	return fmt.Sprintf(`name: wordcount
sources:
  text: {type: file, path: %q, format: lines}
operators:
  words: {type: split, inputs: [text], field: line, as: word, pattern: "[A-Za-z]+", lower: true}
  counts: {type: aggregate, inputs: [words], key: [word], values: {n: count()}, emit: final}
sinks:
  out: {type: stdout, inputs: [counts]}
`, path)
}

// bookCount counts the words of a text, repeated to 500 MB, by run and by a plain loop. Their outputs must agree.
func bookCount(ctx context.Context, t *trial) error {
	book, err := os.ReadFile(t.book)
	if err != nil {
		return err
	}
	book = append(book, '\n')
	copies := max(1, t.size(500*megabyte)/int64(len(book)))
	path, err := cachedInput(t.cache, fmt.Sprintf("book-%016x-%d.txt", xxh3.Hash(book), copies), func(w *bufio.Writer) {
		for range copies {
			_, _ = w.Write(book) // Flush reports the error
		}
	})
	self, selfErr := os.Executable()
	if err = errors.Join(err, selfErr); err != nil {
		return err
	}
	t.pinned.Add(path)
	// This run is a warm-up.
	if _, err := t.runJob(ctx, wordCountFile(path), streams{}); err != nil {
		return err
	}
	return repeat(t.runs, func() error {
		var ourLines, plainLines strings.Builder
		ours, err := t.runJob(ctx, wordCountFile(path), streams{out: &ourLines})
		plain, plainErr := spend(ctx, streams{out: &plainLines}, self, "as-loop", path)
		if err = errors.Join(err, plainErr); err != nil {
			return err
		}
		if err := compare(tally(ourLines.String()), tally(plainLines.String())); err != nil {
			return fmt.Errorf("run and the plain loop disagree: the number of lines %w", err)
		}
		size := float64(copies) * float64(len(book)) / megabyte
		t.record("ours", size/ours.cpu.Seconds())
		t.record("plain", size/plain.cpu.Seconds())
		t.record("ratio", ours.cpu.Seconds()/plain.cpu.Seconds())
		return nil
	})
}

func tally(text string) map[string]int {
	lines := map[string]int{}
	for line := range strings.Lines(text) {
		lines[line]++
	}
	return lines
}

// oneLine takes the median of 21 starts as one run.
func oneLine(ctx context.Context, t *trial) error {
	path, err := sentenceFile(t.cache, 1)
	if err != nil {
		return err
	}
	return repeat(t.runs, func() error {
		var times []time.Duration
		for range 21 {
			var output bytes.Buffer
			spent, err := t.runJob(ctx, wordCountFile(path), streams{out: &output})
			if err == nil {
				err = decoding(checkWindowedCounts)(slices.Collect(bytes.Lines(output.Bytes())), 1)
			}
			if err != nil {
				return err
			}
			times = append(times, spent.wall)
		}
		slices.Sort(times)
		t.record("time", harness.Milliseconds(harness.Quantile(times, 0.5)))
		return nil
	})
}

func (t *trial) recordGrowth(small, large expense) {
	t.record("time", large.wall.Seconds()/small.wall.Seconds())
	t.record("cpu", large.cpu.Seconds()/max(cpuTick, small.cpu).Seconds())
	t.record("memory", large.memory/max(1, small.memory))
}

// tenfold compares two jobs by run, after a warm-up of each.
func (t *trial) tenfold(ctx context.Context, jobs [2]string) error {
	for run := -1; run < t.runs; run++ {
		var spent [2]expense
		for i, text := range jobs {
			var err error
			if spent[i], err = t.runJob(ctx, text, streams{}); err != nil {
				return err
			}
		}
		if run >= 0 {
			t.recordGrowth(spent[0], spent[1])
		}
	}
	return nil
}

// tenfoldInput counts 20M and 200M words of one vocabulary.
func tenfoldInput(ctx context.Context, t *trial) error {
	var jobs [2]string
	for i, lines := range []int64{2 * million, 20 * million} {
		path, err := sentenceFile(t.cache, t.size(lines))
		if err != nil {
			return err
		}
		t.pinned.Add(path)
		jobs[i] = wordCountFile(path)
	}
	return t.tenfold(ctx, jobs)
}

// counterFile counts each seq modulo keys. source holds the keys of the generator.
func counterFile(name, source string, keys int64, counter string) string {
	return fmt.Sprintf(`name: %s
sources:
  %s: {type: generate, %s}
operators:
  keys: {type: map, inputs: [%[2]s], set: {key: "seq %% %[4]d"}}
  %s: {type: aggregate, inputs: [keys], key: [key], values: {n: count()}, %s}
  read: {inputs: [%[5]s], %[7]s}
sinks:
  %s: {type: discard, inputs: [read]}
`, name, sourceVertex, source, keys, keyedVertex, counter, reading([]string{"key", "n"}), sinkVertex)
}

// tenfoldKeys counts 1M and 10M keys, twice each, and emits them all.
func tenfoldKeys(ctx context.Context, t *trial) error {
	var jobs [2]string
	for i, keys := range []int64{t.size(million), t.size(tenMillion)} {
		jobs[i] = counterFile(jobName, fmt.Sprint("count: ", 2*keys), keys, "emit: final")
	}
	return t.tenfold(ctx, jobs)
}

// counterBytes is what two agents hold beyond their idle memory, once 10M counters are committed on both.
func counterBytes(ctx context.Context, t *trial) error {
	const copies = 2
	keys := t.size(tenMillion)
	return repeat(t.runs, func() error {
		s, err := t.agents(ctx, copies)
		if err != nil {
			return err
		}
		defer s.close()
		idle, err := usage(s)
		if err != nil {
			return err
		}
		idleDisk := diskUse(s.stateDir())
		source := fmt.Sprintf("phases: [{count: %d}, {rate: 1000}]", keys)
		if err := s.cluster.Submit(ctx, counterFile(jobName, source, keys, "emit: every")); err != nil {
			return err
		}
		err = lab.Await(ctx, "the keys to be loaded", func(ctx context.Context) error {
			got, err := s.counts(ctx)
			if err == nil && got.rows < keys {
				err = fmt.Errorf("%d of %d are", got.rows, keys)
			}
			return err
		})
		if err == nil {
			err = awaitCopies(ctx, s)
		}
		if err != nil {
			return err
		}
		loaded, err := usage(s)
		t.record("memory", (loaded.memory-idle.memory)/float64(copies*keys))
		t.record("disk", (diskUse(s.stateDir())-idleDisk)/float64(copies*keys))
		return err
	})
}

// loads gives the share of a core that each process uses over a stretch of time.
func loads(ctx context.Context, s runner, stretch time.Duration) ([]float64, error) {
	shares := make([]float64, len(s.processes()))
	add := func(sign float64) error {
		for i, process := range s.processes() {
			used, err := process.Usage()
			if err != nil {
				return err
			}
			shares[i] += sign * used.CPU.Seconds() / stretch.Seconds()
		}
		return nil
	}
	return shares, errors.Join(add(-1), harness.Sleep(ctx, stretch), add(1))
}

func idleAgents(ctx context.Context, t *trial) error {
	s, err := t.agents(ctx, 3)
	if err != nil {
		return err
	}
	defer s.close()
	if err := harness.Sleep(ctx, t.warmUp()); err != nil {
		return err
	}
	return repeat(t.runs, func() error {
		shares, err := loads(ctx, s, t.span(10*time.Second))
		t.record("cpu", 100*slices.Max(shares))
		return err
	})
}

func binarySize(_ context.Context, t *trial) error {
	binary, err := lab.Binary()
	if err != nil {
		return err
	}
	info, err := os.Stat(binary)
	if err == nil {
		t.record("size", float64(info.Size())/megabyte)
	}
	return err
}

//go:build e2e && linux && amd64

package integration

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	feedRate = 200
	// A visit is this many seqs in a row, and then its key never comes again.
	visitSize = 10
	// A feed ends this far past a multiple of windowSize, where it is plain which windows and sessions have closed.
	feedEnd = 8
)

// A feed appends {seq} to a file, by the test's clock. A paced generate would go by the agents' skewed ones.
type feed struct {
	file    *os.File
	started time.Time

	mu   sync.Mutex
	next int64
	err  error
	// ended is set once the last row is written.
	ended bool
}

func (r *rig) startFeed(path string) *feed {
	file, err := os.Create(path)
	must(r.t, err)
	f := &feed{file: file, started: time.Now()}
	r.t.Cleanup(func() { _, _ = f.end() })
	go func() {
		for f.flow() {
			time.Sleep(100 * time.Millisecond)
		}
	}()
	return f
}

func (f *feed) due() int64 { return int64(time.Since(f.started).Seconds() * feedRate) }

func (f *feed) flow() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.ended {
		f.writeUpTo(f.due())
	}
	return !f.ended
}

func (f *feed) writeUpTo(end int64) {
	var text []byte
	for ; f.next < end; f.next++ {
		text = fmt.Appendf(text, "{\"seq\":%d}\n", f.next)
	}
	_, err := f.file.Write(text)
	f.err = errors.Join(f.err, err)
}

// end writes the last rows, and returns how many there were in all.
func (f *feed) end() (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.ended {
		f.writeUpTo((f.next/windowSize+1)*windowSize + feedEnd)
		f.ended, f.err = true, errors.Join(f.err, f.file.Close())
	}
	return f.next, f.err
}

// A result is what one sink should get. Either path or live is set.
type result struct {
	reference
	path string
	live *receiver
	// rows is how many come of a feed of that length.
	rows func(fed int64) int64
}

// A fedJob follows a feed, and holds a bounded state however long that is.
type fedJob struct {
	*rig
	*feed
	name, dir, text string
	scalable        []string
	// The first result is a file that keeps up with the feed.
	results []result
}

var jobShapes = []func(j *fedJob, source string){countsJob, pairsJob, visitsJob}

func countsJob(j *fedJob, source string) {
	o := newOutputs(j.t, j.dir, "out")
	each := func(fed int64) int64 { return fed }
	j.text, j.scalable = workload{source: source}.text(j.name, o), []string{"totals", "windows", "live"}
	j.results = []result{
		{runningTotals, o.totals, nil, each},
		{runningTotals, "", o.live, each},
		{windowTotals, o.windows, nil, func(fed int64) int64 { return fed / windowSize * lanes }},
	}
}

// pairsJob doubles each seq, drops the double, and joins each even seq to the odd one after it.
func pairsJob(j *fedJob, source string) {
	path, live := filepath.Join(j.dir, "pairs.json"), newReceiver(j.t, listenOnLoopback)
	j.text, j.scalable = fmt.Sprintf(`name: %s
sources:
  numbers: {%stime: {field: seq, format: unix, max_delay: 0s}}
operators:
  one: {type: map, inputs: [numbers], keep: [seq], set: {pair: seq - seq %% 2}}
  other: {type: map, inputs: [numbers], keep: [seq], set: {pair: seq - seq %% 2}}
  once: {type: dedupe, inputs: [one, other], key: [seq], within: 300s, parallelism: {min: 1, max: 4}}
  evens: {type: filter, inputs: [once], where: seq %% 2 == 0}
  odds: {type: filter, inputs: [once], where: seq %% 2 == 1}
  paired: {type: join, inputs: [evens, odds], key: [pair], within: 300s, parallelism: {min: 1, max: 4}}
  summed: {type: map, inputs: [paired], keep: [seq], set: {total: seq + right_seq}}
sinks:
  file: {type: file, inputs: [summed], path: %q, shared: true}
  live: {type: tcp, inputs: [summed], address: %q}
`, j.name, source, path, live.address), []string{"once", "paired"}
	pairs := reference{func(r row) int64 { return r.Seq / 2 }, func(i int64) row { return row{Seq: 2 * i, Total: 4*i + 1} }}
	half := func(fed int64) int64 { return fed / 2 }
	j.results = []result{{pairs, path, nil, half}, {pairs, "", live, half}}
}

// visitsJob meets new keys for ever, which only a ttl and the end of a session take out of its state.
func visitsJob(j *fedJob, source string) {
	countsPath, sessionsPath := filepath.Join(j.dir, "counts.json"), filepath.Join(j.dir, "sessions.json")
	j.text, j.scalable = fmt.Sprintf(`name: %s
policy: ftdg
sources:
  numbers: {%stime: {field: seq, format: unix, max_delay: 0s}}
operators:
  keyed: {type: map, inputs: [numbers], set: {key: seq - seq %% %d}}
  counts: {type: aggregate, inputs: [keyed], key: [key], parallelism: {min: 1, max: 4}, emit: every, ttl: 1000s,
    values: {seq: max(seq), n: count()}}
  sessions: {type: aggregate, inputs: [keyed], key: [key], parallelism: {min: 1, max: 4}, window: {gap: 3s},
    values: {n: count_distinct(seq), total: sum(seq)}}
sinks:
  counts-file: {type: file, inputs: [counts], path: %q, shared: true}
  sessions-file: {type: file, inputs: [sessions], path: %q, shared: true}
`, j.name, source, visitSize, countsPath, sessionsPath), []string{"counts", "sessions"}
	counts := reference{
		index: func(r row) int64 { return r.Seq },
		row:   func(seq int64) row { return row{Seq: seq, Key: seq - seq%visitSize, N: seq%visitSize + 1} },
	}
	sessions := reference{
		index: func(r row) int64 { return r.Key / visitSize },
		row: func(i int64) row {
			first, last := i*visitSize, i*visitSize+visitSize-1
			return row{Key: first, N: visitSize, Total: visitSize * (first + last) / 2, Start: time.Unix(first, 0).UTC().Format(time.RFC3339)}
		},
	}
	j.results = []result{
		{counts, countsPath, nil, func(fed int64) int64 { return fed }},
		{sessions, sessionsPath, nil, func(fed int64) int64 { return fed / visitSize }},
	}
}

func (r *rig) submitFed(name string, shape func(*fedJob, string)) *fedJob {
	j := &fedJob{rig: r, name: name, dir: filepath.Join(r.Dir, "job-"+name)}
	must(r.t, os.Mkdir(j.dir, 0o700))
	input := filepath.Join(j.dir, "feed.jsonl")
	j.feed = r.startFeed(input)
	shape(j, fmt.Sprintf("type: file, path: %q, follow: true, shared: true, fields: {seq: int}, ", input))
	r.do("submit", writeJob(r.t, j.text))
	return j
}

// awaitRows waits until count, which looks at a result's file, reaches want.
func (j *fedJob) awaitRows(path string, count func(path string) int64, want int64) {
	j.t.Helper()
	began := time.Now()
	await(j.t, fmt.Sprintf("%s to have %d rows", path, want), func() error {
		time.Sleep(2 * poll)
		at := count(path)
		if at < want && time.Since(began) > patience-time.Second {
			return fmt.Errorf("it is at %d, and its status is %+v", at, j.status(j.name))
		}
		return unless(at >= want, "it is at %d", at)
	})
}

func (j *fedJob) lines(path string) int64 {
	return int64(bytes.Count(readFile(j.t, path), []byte("\n")))
}

// finish checks every row of every sink, deletes the job and its files, and returns the number of rows.
func (j *fedJob) finish() (checked int64) {
	j.t.Helper()
	fed, err := j.end()
	must(j.t, err)
	for _, r := range j.results {
		if r.live == nil {
			j.awaitRows(r.path, j.lines, r.rows(fed))
		}
	}
	j.do("stop", j.name)
	if s := j.status(j.name); s.Rejected > 0 {
		j.t.Fatalf("%s rejected %d tuples", j.name, s.Rejected)
	}
	for _, r := range j.results {
		rows := r.rows(fed)
		if checked += rows; r.live == nil {
			r.read(readFile(j.t, r.path)).require(j.t, r.path, exactlyOnce, 0, rows)
		} else {
			r.live.history(j.t, r.reference, 0, rows).require(j.t, "the tcp sink of "+j.name, atLeastOnce, 0, rows)
		}
	}
	j.do("delete", j.name)
	must(j.t, os.RemoveAll(j.dir))
	return checked
}

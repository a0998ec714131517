package main

import (
	"bufio"
	"errors"
	"fmt"
	"iter"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	vocabulary       = 50_000
	preparedLines    = 200_000
	wordsPerSentence = 10

	users           = 100_000
	eventsPerSecond = 100_000 // of event time
	eventWindow     = 10 * time.Second
	firstEventTime  = 1_700_000_000_000 // Unix milliseconds
)

// input is a generated file, and what a job that reads it must produce.
type input struct {
	path  string
	cycle string // for sentences, a file with one round of them, which the peers cycle in memory
	table string // for the Yahoo benchmark, the campaign of each ad
	lines int64
	units int64 // the words or events in it
	rows  int64 // the output rows, or zero if their number depends on the clock
}

// sentences are ten words each, drawn by Zipf's law (s = 1) from distinct words of 4 to 9 letters.
var sentences = sync.OnceValue(func() []string {
	random := rand.New(rand.NewPCG(1, 1))
	var words []string
	var weights []float64 // cumulative
	total := 0.0
	for taken := map[string]bool{}; len(words) < vocabulary; {
		letters := make([]byte, 4+random.IntN(6))
		for i := range letters {
			letters[i] = 'a' + byte(random.IntN(26))
		}
		if word := string(letters); !taken[word] {
			taken[word], words = true, append(words, word)
			total += 1 / float64(len(words))
			weights = append(weights, total)
		}
	}
	all := make([]string, preparedLines)
	for i := range all {
		var sentence [wordsPerSentence]string
		for j := range sentence {
			rank, _ := slices.BinarySearch(weights, random.Float64()*total)
			sentence[j] = words[rank]
		}
		all[i] = strings.Join(sentence[:], " ")
	}
	return all
})

func sentenceFile(cache string, lines int64) (string, error) {
	return cachedInput(cache, fmt.Sprintf("sentences-%d.txt", lines), func(w *bufio.Writer) {
		prepared := sentences()
		for i := range lines {
			_, _ = w.WriteString(prepared[i%preparedLines]) // Flush reports the error
			_ = w.WriteByte('\n')
		}
	})
}

func sentenceInput(cache string, lines int64) (input, error) {
	path, err := sentenceFile(cache, lines)
	if err != nil {
		return input{}, err
	}
	cycle, err := sentenceFile(cache, min(lines, preparedLines))
	return input{path: path, cycle: cycle, lines: lines, units: lines * wordsPerSentence}, err
}

type event struct {
	time         int64 // Unix milliseconds
	user, amount int
	kind         string
}

func (e event) passes() bool { return e.kind != "ping" }

func (e event) windowStart() int64 { return e.time - e.time%eventWindow.Milliseconds() }

// events are in order of time, and span at least three windows however few they are.
func events(count int64) iter.Seq[event] {
	return func(yield func(event) bool) {
		random := rand.New(rand.NewPCG(2, 2))
		kinds := [...]string{"view", "cart", "sale", "ping"}
		perSecond := min(eventsPerSecond, count/30+1)
		for i := range count {
			at := firstEventTime + i*1000/perSecond
			if !yield(event{at, random.IntN(users), random.IntN(10_000), kinds[random.IntN(len(kinds))]}) {
				return
			}
		}
	}
}

func eventInput(cache string, count int64) (input, error) {
	path, err := cachedInput(cache, fmt.Sprintf("events-%d.json", count), func(w *bufio.Writer) {
		for e := range events(count) {
			fmt.Fprintf(w, `{"ts":%d,"user":"u%05d","kind":"%s","amount":%d,"page":"/catalog/item/%03d"}`+"\n",
				e.time, e.user, e.kind, e.amount, e.amount%1000)
		}
	})
	in := input{path: path, lines: count, units: count}
	latestWindow := make([]int64, users)
	for e := range events(count) {
		if e.passes() && latestWindow[e.user] != e.windowStart() {
			latestWindow[e.user] = e.windowStart()
			in.rows++
		}
	}
	return in, err
}

// inputDir is named for the version of the generators; raise it when they change.
func inputDir(cache string) string { return filepath.Join(cache, "inputs-v1") }

// cachedInput writes a file unless it exists. The file is synced, so that no write-back runs beside a measurement.
func cachedInput(cache, name string, write func(*bufio.Writer)) (string, error) {
	path := filepath.Join(inputDir(cache), name)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	log.Printf("writing %s", path)
	if err := os.MkdirAll(inputDir(cache), 0o700); err != nil {
		return "", err
	}
	file, err := os.Create(path + ".partial")
	if err != nil {
		return "", err
	}
	w := bufio.NewWriterSize(file, 1<<20)
	write(w)
	if err := errors.Join(w.Flush(), file.Sync(), file.Close()); err != nil {
		return "", err
	}
	return path, os.Rename(file.Name(), path)
}

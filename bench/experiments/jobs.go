package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// The names in every job file.
const (
	jobName    = "experiment"
	sourceName = "in"
	heavyName  = "heavy" // the vertex that takes the most CPU
)

const (
	keyCount      = 1000
	sentenceWords = 5
	ranks         = 3
)

// job is a source on a schedule, a chain of operators, and a sink that sends to the harness.
type job struct {
	graph
	policy   string
	deadline time.Duration
	phases   schedule // empty runs flat out
	from, to string   // the domains that the source and the sink are pinned to
}

// graph is a chain of operators. Its outputs are numbered from 0, fan of them for each tuple of the source, and go
// through keys in turn. Each has its key's count so far in n, and its source tuple's seq and due.
type graph struct {
	operators []operator
	keyField  string // what comes before the key's number in an output
	keys      []int64
	fan       int64
	ranked    bool // the outputs are the changes of a ranking
}

func (g graph) keyOf(number int64) int64 { return g.keys[number%int64(len(g.keys))] }

// evenKeys has each key once.
func evenKeys() (keys []int64) {
	for key := range int64(keyCount) {
		keys = append(keys, key)
	}
	return keys
}

// zipfKeys are as unevenly common as the words of a language.
func zipfKeys(seed uint64) (keys []int64) {
	const vocabulary, length = 50_000, 4000
	zipf := rand.NewZipf(rand.New(rand.NewPCG(seed, 1)), 1.001, 1, vocabulary-1) // the exponent must be over 1
	for range length {
		keys = append(keys, int64(zipf.Uint64()))
	}
	return keys
}

type operator struct{ name, keys string }

const countEach = "type: aggregate, values: {n: count(), seq: last(seq), due: last(due)}, emit: every"

func work(cpu time.Duration) string { return fmt.Sprintf("type: work, cpu: %dus", cpu.Microseconds()) }

// wordCount splits the sentences of a text, counts each word, and spends some CPU on each count before it is emitted.
func wordCount(text []int64, perWord time.Duration) graph {
	var sentences []string
	for sentence := range slices.Chunk(text, sentenceWords) {
		var words []string
		for _, word := range sentence {
			words = append(words, fmt.Sprint("w", word))
		}
		sentences = append(sentences, `"`+strings.Join(words, " ")+`"`)
	}
	return graph{keyField: `"word":"w`, keys: text, fan: sentenceWords, operators: []operator{
		{"lines", fmt.Sprintf("type: map, set: {line: '[%s][seq %% %d]'}", strings.Join(sentences, ", "), len(sentences))},
		{"words", fmt.Sprintf("type: split, field: line, as: word, hints: {selectivity: %d}", sentenceWords)},
		{"counts", countEach + ", key: [word]"},
		{heavyName, work(perWord)},
	}}
}

// topN is FTDG's graph, with the tasks of its four stages. Ties go to the lesser word, and the words come in falling
// order, so every tuple takes first place: each has a response to time, and the ranking is always the newest tuples.
func topN(perTuple time.Duration, tasks [4]int) graph {
	in := func(stage int) string { return fmt.Sprint(", parallelism: ", tasks[stage]) }
	top := fmt.Sprintf("type: top, n: %d, by: n, key: [word]", ranks)
	falling := evenKeys()
	slices.Reverse(falling)
	return graph{keyField: `"word":`, keys: falling, fan: 1, ranked: true, operators: []operator{
		{"words", fmt.Sprintf(`type: map, set: {word: "%d - seq %% %d", part: "word %% 48"}`, keyCount-1, keyCount)},
		{heavyName, work(perTuple/2) + in(0)},
		{"counts", countEach + ", key: [word, part]" + in(1)},
		{"scored", work(perTuple/2) + in(2)},
		{"parts", top + ", per: [part]" + in(2)},
		{"overall", top + in(3)},
	}}
}

// keyedChain counts tuples by key, after some stages of its own.
func keyedChain(stages ...operator) graph {
	operators := append([]operator{{"keys", fmt.Sprintf(`type: map, set: {key: "seq %% %d"}`, keyCount)}}, stages...)
	operators = append(operators, operator{"counts", countEach + ", key: [key]"})
	return graph{keyField: `"key":`, keys: evenKeys(), fan: 1, operators: operators}
}

// file writes the job for a receiver's port.
func (j job) file(port int) string {
	var text strings.Builder
	fmt.Fprintf(&text, "name: %s\npolicy: %s\n", jobName, j.policy)
	if j.deadline > 0 {
		fmt.Fprintf(&text, "deadline: %v\n", j.deadline)
	}
	pin := func(domain string) string {
		if domain == "" {
			return ""
		}
		return ", domain: " + domain
	}
	fmt.Fprintf(&text, "sources:\n  %s: {type: generate%s%s}\noperators:\n", sourceName, j.phases.keys(), pin(j.from))
	last := sourceName
	for _, o := range j.operators {
		fmt.Fprintf(&text, "  %s: {inputs: [%s], %s}\n", o.name, last, o.keys)
		last = o.name
	}
	fmt.Fprintf(&text, "sinks:\n  out: {inputs: [%s], type: tcp, address: \"127.0.0.1:%d\"%s}\n", last, port, pin(j.to))
	return text.String()
}

package main

import (
	"fmt"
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
// through keyCount keys in turn. Each has its key's count so far in n, and its source tuple's seq and due.
type graph struct {
	operators []operator
	keyField  string // what comes before the key's number in an output
	fan       int64
	ranked    bool // the keys go downward, and the outputs are the changes of a ranking
}

type operator struct{ name, keys string }

const countEach = "type: aggregate, values: {n: count(), seq: last(seq), due: last(due)}, emit: every"

func work(cpu time.Duration) string { return fmt.Sprintf("type: work, cpu: %dus", cpu.Microseconds()) }

// wordCount splits sentences, spends some CPU on each word, and emits each word's running count.
func wordCount(perWord time.Duration) graph {
	var sentences []string
	for first := 0; first < keyCount; first += sentenceWords {
		var words []string
		for i := range sentenceWords {
			words = append(words, fmt.Sprint("w", first+i))
		}
		sentences = append(sentences, `"`+strings.Join(words, " ")+`"`)
	}
	return graph{keyField: `"word":"w`, fan: sentenceWords, operators: []operator{
		{"lines", fmt.Sprintf("type: map, set: {line: '[%s][seq %% %d]'}", strings.Join(sentences, ", "), len(sentences))},
		{"words", fmt.Sprintf("type: split, field: line, as: word, hints: {selectivity: %d}", sentenceWords)},
		{heavyName, work(perWord)},
		{"counts", countEach + ", key: [word]"},
	}}
}

// topN is FTDG's graph, with the tasks of its four stages. Ties go to the lesser word, and the words come in falling
// order, so every tuple takes first place: each has a response to time, and the ranking is always the newest tuples.
func topN(perTuple time.Duration, tasks [4]int) graph {
	in := func(stage int) string { return fmt.Sprint(", parallelism: ", tasks[stage]) }
	top := fmt.Sprintf("type: top, n: %d, by: n, key: [word]", ranks)
	return graph{keyField: `"word":`, fan: 1, ranked: true, operators: []operator{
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
	return graph{keyField: `"key":`, fan: 1, operators: append(operators, operator{"counts", countEach + ", key: [key]"})}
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

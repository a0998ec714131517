package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/compile"
	"github.com/thalweg-io/thalweg/internal/connector"
	jobfile "github.com/thalweg-io/thalweg/internal/job"
)

const origin = 1_700_000_000_000_000

// stepped has 100 tuples in its first second, and 800 in each later one.
var stepped = schedule{{100, time.Second}, {rate: 800}}

func dueAt(seq int64) int64 { return origin + stepped.due(seq).Microseconds() }

func countedWords(tuples int64) (lines []string) {
	text, counts := graph{keys: zipfKeys(1)}, map[int64]int{}
	for i := range tuples * sentenceWords {
		seq, word := i/sentenceWords, text.keyOf(i)
		counts[word]++
		lines = append(lines, fmt.Sprintf(`{"word":"w%d","n":%d,"seq":%d,"due":%d}`, word, counts[word], seq, dueAt(seq)))
	}
	return lines
}

// rankings shows only every tenth, as a busy job would.
func rankings(tuples int64) (lines []string) {
	for newest := int64(9); newest < tuples; newest += 10 {
		for i := range int64(ranks) {
			seq := newest - i
			lines = append(lines, fmt.Sprintf(`{"word":%d,"n":%d,"seq":%d,"due":%d,"rank":%d}`,
				keyCount-1-seq%keyCount, seq/keyCount+1, seq, dueAt(seq), i+1))
		}
	}
	return lines
}

func TestAuditCatchesPlantedAnswers(t *testing.T) {
	const tuples = 1500
	edit := func(old, wrong string) func([]string) []string {
		return func(lines []string) []string { lines[7] = strings.Replace(lines[7], old, wrong, 1); return lines }
	}
	plantings := map[string]func([]string) []string{
		"a lost row":       func(lines []string) []string { return slices.Delete(lines, len(lines)-2, len(lines)-1) },
		"a lost last row":  func(lines []string) []string { return lines[:len(lines)-1] },
		"a stale repeat":   func(lines []string) []string { return append(lines, lines[0]) },
		"a wrong count":    edit(`"n":`, `"n":2`),
		"a wrong tuple":    edit(`"seq":`, `"seq":1`),
		"a moved schedule": edit(`"due":17000`, `"due":17001`),
		"no output":        func([]string) []string { return nil },
	}
	for name, c := range map[string]struct {
		graph graph
		right []string
	}{"counts": {wordCount(zipfKeys(1), 0), countedWords(tuples)}, "rankings": {topN(0, [4]int{}), rankings(tuples)}} {
		audit := func(lines []string, replayed bool) error {
			l := newLedger(job{graph: c.graph, phases: stepped})
			for _, line := range lines {
				l.take([]byte(line), origin)
			}
			return l.audit(replayed, true)
		}
		if err := audit(c.right, false); err != nil {
			t.Errorf("%s: the right answer was refused: %v", name, err)
		}
		if err := audit(slices.Concat(c.right, c.right), true); err != nil {
			t.Errorf("%s: a replay was refused: %v", name, err)
		}
		for planting, plant := range plantings {
			if audit(plant(slices.Clone(c.right)), false) == nil {
				t.Errorf("%s: %s went unnoticed", name, planting)
			}
		}
	}
}

func TestRecoveryIsTimedFromWhenTuplesWereDue(t *testing.T) {
	stalledUntil := func(end time.Duration, tuples int64) *ledger {
		l := newLedger(elasticJob(stepped))
		l.ended = origin + 12e6
		for seq := range tuples {
			line := fmt.Sprintf(`{"key":%d,"n":%d,"seq":%d,"due":%d}`, seq%keyCount, seq/keyCount+1, seq, dueAt(seq))
			l.take([]byte(line), max(dueAt(seq), origin+end.Microseconds()))
		}
		return l
	}
	high := span{time.Second, 10 * time.Second}
	all := stepped.before(high.to)
	if all != 100+9*800 {
		t.Fatalf("%d tuples are due", all)
	}
	for name, c := range map[string]struct {
		ledger *ledger
		want   float64
	}{
		"no stall":             {stalledUntil(0, all), 0},
		"a stall of 3 s":       {stalledUntil(4*time.Second, all), 2.9}, // those of its last 100 ms are in time
		"too little proof":     {stalledUntil(9*time.Second, all), never},
		"a job that lags back": {stalledUntil(0, all-400), never},
	} {
		if got := c.ledger.recovery(high); got != c.want {
			t.Errorf("%s: recovered after %v s, want %v", name, got, c.want)
		}
	}
}

func TestEveryGraphIsAValidJob(t *testing.T) {
	for _, g := range []graph{wordCount(zipfKeys(1), pacedCost), topN(time.Millisecond, topGraphs[1].tasks), elasticJob(nil).graph} {
		text := job{graph: g, policy: auto, deadline: deadline, phases: stepped, from: "here", to: "there"}.file(1)
		file, err := jobfile.Parse([]byte(text), os.LookupEnv)
		if err == nil {
			_, _, err = compile.Check(file, connector.Anywhere)
		}
		if err != nil {
			t.Errorf("%v in\n%s", err, text)
		}
	}
}

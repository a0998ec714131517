package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/bench/harness"
	"github.com/thalweg-io/thalweg/integration/lab"
)

// plantings are ways to spoil a right output, each of which every checker must catch.
var plantings = map[string]func([]answerRow) []answerRow{
	"a lost row":      func(rows []answerRow) []answerRow { return rows[:len(rows)-1] },
	"a repeated row":  func(rows []answerRow) []answerRow { return append(rows, rows[0]) },
	"a wrong count":   func(rows []answerRow) []answerRow { rows[7].N++; return rows },
	"an invented key": func(rows []answerRow) []answerRow { return append(rows, answerRow{Word: "?", User: "?", N: 1}) },
	"no output":       func([]answerRow) []answerRow { return nil },
}

func TestCheckersCatchPlantedAnswers(t *testing.T) {
	const lines = 300
	var running, windowed, sums []answerRow
	seen := map[string]int64{}
	for word := range strings.FieldsSeq(strings.Join(sentences()[:lines], " ")) {
		seen[word]++
		running = append(running, answerRow{Word: word, N: seen[word]})
		windowed = append(windowed, answerRow{Word: word, N: 1})
	}
	for e := range events(lines) {
		if e.kind == "ping" {
			continue
		}
		row := answerRow{User: fmt.Sprintf("u%05d", e.user), WindowStart: time.UnixMilli(e.time).Truncate(eventWindow)}
		i := slices.IndexFunc(sums, func(r answerRow) bool { return r.User == row.User && r.WindowStart.Equal(row.WindowStart) })
		if i < 0 {
			i, sums = len(sums), append(sums, row)
		}
		sums[i].N++
		sums[i].Total += int64(e.amount)
	}
	for _, c := range []struct {
		kind  jobKind
		check func([]answerRow, int64) error
		right []answerRow
	}{{wordsJob, checkRunningCounts, running}, {wordWindowsJob, checkWindowedCounts, windowed}, {eventsJob, checkEventSums, sums}} {
		if err := c.check(c.right, lines); err != nil {
			t.Errorf("%s: the right answer was refused: %v", c.kind, err)
		}
		for name, plant := range plantings {
			if c.check(plant(slices.Clone(c.right)), lines) == nil {
				t.Errorf("%s: %s went unnoticed", c.kind, name)
			}
		}
	}
	if in, err := eventInput(t.TempDir(), lines); err != nil || in.rows != int64(len(sums)) {
		t.Errorf("a timed run would expect %d rows, not %d (%v)", in.rows, len(sums), err)
	}
	sums[3].Total++
	if checkEventSums(sums, lines) == nil {
		t.Error("a wrong total went unnoticed")
	}
}

// In these tests three keys are loaded, and then a tuple is due each millisecond from the start of second 100.
const testOrigin = 100_000_000

func testLedger() *ledger { return newLedger(job{keys: 3, load: 3, rate: 1000}) }

func deliver(l *ledger, seq, delay int64) {
	due := testOrigin + (seq-3)*1000
	l.take(fmt.Appendf(nil, `{"key":%d,"n":%d,"seq":%d,"due":%d}`, seq%3, seq/3+1, seq, due), due+delay)
}

func TestLedgerTimesFirstArrivalsAndWaitsForEveryTuple(t *testing.T) {
	l, from, to := testLedger(), time.UnixMicro(testOrigin), time.UnixMicro(testOrigin+3000)
	for _, seq := range []int64{0, 1, 2, 3, 5, 6} {
		deliver(l, seq, 10)
	}
	if err := l.missing(to); err == nil || !strings.Contains(err.Error(), "tuple 4 ") {
		t.Fatalf("tuple 4 is lost, and the ledger says %v", err)
	}
	deliver(l, 4, 700)
	deliver(l, 3, 9000)
	if l.missing(to) != nil || l.err != nil || l.duplicates != 1 {
		t.Fatalf("missing: %v, wrong: %v, duplicates: %d", l.missing(to), l.err, l.duplicates)
	}
	want := []time.Duration{10 * time.Microsecond, 700 * time.Microsecond, 10 * time.Microsecond}
	if got := l.between(from, to); !slices.Equal(got, want) {
		t.Fatalf("the delays are %v, want %v", got, want)
	}
}

func TestLedgerCatchesWrongOutputs(t *testing.T) {
	for name, line := range map[string]string{
		"lost state":       `{"key":1,"n":1,"seq":4,"due":100001000}`,
		"counted twice":    `{"key":1,"n":3,"seq":4,"due":100001000}`,
		"a wrong key":      `{"key":2,"n":2,"seq":4,"due":100001000}`,
		"a wrong replay":   `{"key":0,"n":3,"seq":3,"due":100000000}`,
		"a moved schedule": `{"key":1,"n":2,"seq":4,"due":100301000}`,
		"no due time":      `{"key":1,"n":2,"seq":4}`,
		"a fraction":       `{"key":1,"n":2.5,"seq":4,"due":100001000}`,
	} {
		l := testLedger()
		deliver(l, 3, 10)
		if l.take([]byte(line), testOrigin+2000); l.err == nil {
			t.Errorf("%s went unnoticed", name)
		}
	}
}

func TestReceiverKeepsLinesWholeAndDropsATornOne(t *testing.T) {
	var got []string
	r, err := harness.Listen(func(line []byte, _ int64) { got = append(got, string(line)) })
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", r.Port()))
	if err != nil {
		t.Fatal(err)
	}
	want := slices.Repeat([]string{"a line that falls across the reads"}, 30_000)
	fmt.Fprint(conn, strings.Join(want, "\n")+"\ntorn")
	conn.Close()
	err = lab.Await(t.Context(), "the lines", func(context.Context) (err error) {
		r.Locked(func() {
			if !slices.Equal(got, want) {
				err = fmt.Errorf("%d lines of %d", len(got), len(want))
			}
		})
		return err
	})
	if err = errors.Join(err, r.AwaitHangUp(t.Context())); err != nil || len(got) != len(want) {
		t.Fatalf("%d lines of %d: %v", len(got), len(want), err)
	}
}

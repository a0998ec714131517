package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// answerRow is a line of any throughput job's output.
type answerRow struct {
	Word, User  string
	N, Total    int64
	WindowStart time.Time `json:"window_start"`
}

// checker compares the lines that a job gave, on an input of so many lines, with the harness's own computation.
type checker func(output [][]byte, lines int64) error

func decoding(check func(rows []answerRow, lines int64) error) checker {
	return func(output [][]byte, lines int64) error {
		rows := make([]answerRow, len(output))
		for i, line := range output {
			if err := json.Unmarshal(line, &rows[i]); err != nil {
				return fmt.Errorf("unreadable output %q: %w", line, err)
			}
		}
		return check(rows, lines)
	}
}

func wordCounts(lines int64) map[string]int64 {
	counts := map[string]int64{}
	for i := range lines {
		for word := range strings.FieldsSeq(sentences()[i%preparedLines]) {
			counts[word]++
		}
	}
	return counts
}

// checkRunningCounts wants each word's counts to be 1, 2, 3 and so on, up to how often it occurs.
func checkRunningCounts(rows []answerRow, lines int64) error {
	got := map[string]int64{}
	for _, row := range rows {
		if got[row.Word]++; row.N != got[row.Word] {
			return fmt.Errorf("row %d of %q has the count %d", got[row.Word], row.Word, row.N)
		}
	}
	return compare(got, wordCounts(lines))
}

// checkWindowedCounts wants each word's windows to add up to how often it occurs. Where they are cut is up to the clock.
func checkWindowedCounts(rows []answerRow, lines int64) error {
	got := map[string]int64{}
	for _, row := range rows {
		got[row.Word] += row.N
	}
	return compare(got, wordCounts(lines))
}

// checkEventSums wants exactly one row, with the right count and total, for each user and window.
func checkEventSums(rows []answerRow, lines int64) error {
	type group struct {
		User        string
		WindowStart int64
	}
	type sums struct{ N, Total int64 }
	got, want := map[group]sums{}, map[group]sums{}
	for e := range events(lines) {
		if e.passes() {
			g := group{fmt.Sprintf("u%05d", e.user), e.windowStart()}
			want[g] = sums{want[g].N + 1, want[g].Total + int64(e.amount)}
		}
	}
	for _, row := range rows {
		g := group{row.User, row.WindowStart.UnixMilli()}
		if _, twice := got[g]; twice {
			return fmt.Errorf("%+v came twice", g)
		}
		got[g] = sums{row.N, row.Total}
	}
	return compare(got, want)
}

func compare[K, V comparable](got, want map[K]V) error {
	for key, value := range want {
		if got[key] != value {
			return fmt.Errorf("%+v is %+v, and should be %+v", key, got[key], value)
		}
	}
	if len(got) != len(want) {
		return fmt.Errorf("the output has %d keys that the input does not", len(got)-len(want))
	}
	return nil
}

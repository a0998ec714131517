package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"
)

// row is a line of any test job's output. A field that the job lacks is zero.
type row struct {
	Seq   int64  `json:"seq"`
	Key   int64  `json:"key"`
	Lane  int64  `json:"lane"`
	N     int64  `json:"n"`
	Total int64  `json:"total"`
	Start string `json:"window_start"`
}

// A reference numbers the rows of an undisturbed run, and gives each by a formula that shares no code with the product.
type reference struct {
	index func(row) int64
	row   func(index int64) row
}

// multiples is every step-th seq, alone.
func multiples(step int64) reference {
	return reference{func(r row) int64 { return r.Seq / step }, func(i int64) row { return row{Seq: i * step} }}
}

// runningTotals has a row for each seq, with the count and the sum of its key's seqs so far.
var runningTotals = reference{
	index: func(r row) int64 { return r.Seq },
	row: func(seq int64) row {
		key, n := seq%keys, seq/keys+1
		return row{Seq: seq, Key: key, N: n, Total: n * (key + seq) / 2}
	},
}

// windowTotals has a row for each lane of each window, with the count, the sum and the greatest of its seqs.
var windowTotals = reference{
	index: func(r row) int64 { return r.Seq/windowSize*lanes + r.Lane },
	row: func(i int64) row {
		const n = windowSize / lanes
		start, lane := i/lanes*windowSize, i%lanes
		first, last := start+lane, start+windowSize-lanes+lane
		return row{Seq: last, Lane: lane, N: n, Total: n * (first + last) / 2, Start: time.Unix(start, 0).UTC().Format(time.RFC3339)}
	},
}

// A history is an output, sorted out against its reference.
type history struct {
	// times counts the correct copies of each row. They all lie in [first, end).
	times      map[int64]int
	first, end int64
	wrong      []string
}

func (ref reference) read(output []byte) history {
	h := history{times: map[int64]int{}, first: math.MaxInt64}
	for line := range bytes.Lines(output) {
		var r row
		err := json.Unmarshal(line, &r)
		i := ref.index(r)
		if want := ref.row(i); err != nil || r != want || !bytes.HasSuffix(line, []byte("\n")) {
			h.wrong = append(h.wrong, fmt.Sprintf("%.200q, not %+v", line, want))
			continue
		}
		h.times[i]++
		h.first, h.end = min(h.first, i), max(h.end, i+1)
	}
	return h
}

// A verdict lists the indexes of rows that are missing or doubled, and the lines that should not be there at all.
type verdict struct {
	lost, repeated []int64
	wrong          []string
}

// judge expects exactly the rows in [first, end).
func (h history) judge(first, end int64) verdict {
	v := verdict{wrong: slices.Clone(h.wrong)}
	for i := min(first, h.first); i < max(end, h.end); i++ {
		switch wanted, times := first <= i && i < end, h.times[i]; {
		case !wanted && times > 0:
			v.wrong = append(v.wrong, fmt.Sprintf("row %d is out of range", i))
		case wanted && times == 0:
			v.lost = append(v.lost, i)
		case times > 1:
			v.repeated = append(v.repeated, i)
		}
	}
	return v
}

type delivery bool

const exactlyOnce, atLeastOnce delivery = true, false

func (v verdict) breaks(promise delivery) bool {
	return len(v.lost)+len(v.wrong) > 0 || promise == exactlyOnce && len(v.repeated) > 0
}

func (v verdict) String() string {
	return fmt.Sprintf("%d lost %v, %d repeated %v, %d wrong %v",
		len(v.lost), some(v.lost), len(v.repeated), some(v.repeated), len(v.wrong), some(v.wrong))
}

func some[T any](all []T) []T { return all[:min(len(all), 5)] }

func (h history) require(t *testing.T, what string, promise delivery, first, end int64) {
	t.Helper()
	if first >= end {
		t.Fatalf("%s: there are no rows to check; wrong: %v", what, some(h.wrong))
	}
	if v := h.judge(first, end); v.breaks(promise) {
		t.Fatalf("%s, rows %d to %d: %v", what, first, end, v)
	}
}

// The faults are planted in what the product really wrote.
func TestCheckerCatchesPlantedFaults(t *testing.T) {
	t.Parallel()
	const count = 2 * windowSize
	o := newOutputs(t, t.TempDir(), "planted")
	process := runAlone(t, workload{count: count, flatOut: true}.text("planted", o))
	must(t, process.Wait(patient(t)))

	for path, ref := range map[string]reference{o.totals: runningTotals, o.windows: windowTotals} {
		output := readFile(t, path)
		lines := slices.Collect(bytes.Lines(output))
		end, line := int64(len(lines)), lines[3]
		planted := []int64{ref.read(line).first}
		judge := func(with ...[]byte) verdict {
			return ref.read(bytes.Replace(output, line, bytes.Join(with, nil), 1)).judge(0, end)
		}
		if v := judge(line); v.breaks(exactlyOnce) {
			t.Fatalf("the true output: %v", v)
		}
		if v := judge(); !reflect.DeepEqual(v, verdict{lost: planted}) || !v.breaks(atLeastOnce) {
			t.Errorf("a loss: %v", v)
		}
		if v := judge(line, line); !slices.Equal(v.repeated, planted) || !v.breaks(exactlyOnce) || v.breaks(atLeastOnce) {
			t.Errorf("a duplicate: %v", v)
		}
		for _, bad := range [][]byte{bytes.Replace(line, []byte(`"n":`), []byte(`"n":1`), 1), []byte("{\"se\n")} {
			if v := judge(line, bad); len(v.wrong) != 1 || !v.breaks(atLeastOnce) {
				t.Errorf("the line %q: %v", bad, v)
			}
		}
		if v := ref.read(output).judge(0, end+1); !slices.Equal(v.lost, []int64{end}) {
			t.Errorf("a lost last row: %v", v)
		}
		if v := ref.read(output).judge(0, end-1); len(v.wrong) != 1 {
			t.Errorf("a row too many: %v", v)
		}
	}
}

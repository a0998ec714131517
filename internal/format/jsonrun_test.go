package format

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// runLayout picks, by the bits of choice, what is needed of the fields a, b and t, and their types.
func runLayout(t *testing.T, choice uint8) *Layout {
	in, needs := Input{Format: "json"}, tuple.Needs{}.With("a", tuple.Line, tuple.EventTime)
	in.Time = []*Time{nil, {Field: "t", Format: "unix_ms"}, {Field: "t"}, {Field: "a", Format: "unix"}}[choice&3]
	in.Fields = []job.Mapping[string]{nil, {{Key: "a", Value: "float"}}, {{Key: "b", Value: "string"}},
		{{Key: "t", Value: "int"}}}[choice>>2&3]
	if choice&16 != 0 {
		in.Missing = []string{"-", "0"}
	}
	if choice&32 != 0 {
		needs = needs.With("b", "a rather long name", "é")
	}
	if choice&64 != 0 {
		needs = needs.With(tuple.Record)
	}
	if in.Time == nil {
		needs = needs.Without(tuple.EventTime)
	}
	layout, err := in.Layout("", needs, true)
	if err != nil {
		t.Fatal(err)
	}
	return layout
}

// checkRuns reads text with runs and without, and wants the same cells and rejects.
func checkRuns(t *testing.T, choice uint8, text []byte) {
	var results [2][]byte
	for i := range results {
		r := runLayout(t, choice).NewReader()
		if r.Clock = new(Clock); i == 1 {
			r.run = nil
		}
		r.Start("in", bytes.NewReader(text))
		emit := func(b *tuple.Batch) {
			for _, c := range b.Columns {
				if c.Len() != b.Len {
					t.Fatalf("a column has %d rows of %d", c.Len(), b.Len)
				}
				for row := range b.Len {
					results[i] = c.Store(results[i], row)
				}
			}
		}
		reject := func(r tuple.Reject) { results[i] = fmt.Appendf(results[i], "\n%d %s %q\n", r.Line, r.Cause, r.Raw) }
		for r.Read(300, emit, reject) == nil {
			results[i] = fmt.Append(results[i], r.Position)
		}
	}
	if got, want := results[0], results[1]; !bytes.Equal(got, want) {
		same := 0
		for same < min(len(got), len(want)) && got[same] == want[same] {
			same++
		}
		from := max(0, same-40)
		t.Fatalf("with layout %d, runs gave %.200q, and single lines %.200q", choice, got[from:], want[from:])
	}
}

func randomLines(r *rand.Rand, count int) (text []byte) {
	orders := []string{"t,a,b", "t,a,b", "t,b,a,a", "t,other,é", "a rather long name,t,a", "a"}
	for range count {
		var members []string
		for name := range strings.SplitSeq(oneOf(r, orders...), ",") {
			value := randomDigits(r)
			if name == "t" && r.IntN(10) > 0 {
				value = oneOf(r, "1700000000123", `"2024-01-02T03:04:05Z"`)
			} else if r.IntN(2) == 0 {
				value = `"` + strings.Repeat("x", r.IntN(50)) + oneOf(r, "", "", "", "é", `\n`, "#!~\x7f", "\u0700") + `"`
			} else if r.IntN(3) == 0 {
				value = oneOf(r, "0", "00", "-1", "1.50", "1e2", "null", "true", `"-"`, `"7"`, ` 1`, `[1, {"a": "é"}]`)
			}
			members = append(members, `"`+name+`":`+value)
		}
		line := []byte("{" + strings.Join(members, ",") + oneOf(r, "}\n", "}\n", "}\n", "}\r\n"))
		if r.IntN(8) == 0 {
			line[r.IntN(len(line))] = oneOf(r, "\xff", "\xdc", "\x00", "\n", "\r", `"`, `\`, ":", ".", "0", ",", "}", "[", " ")[0]
		}
		text = append(text, line...)
	}
	return text
}

func TestRunsReadLikeSingleLines(t *testing.T) {
	r := rand.New(rand.NewPCG(11, 12))
	for choice := range uint8(128) {
		checkRuns(t, choice, randomLines(r, 500))
	}
}

func TestLinesOfKnownOrdersFormRuns(t *testing.T) {
	run := runLayout(t, 33).NewReader().run
	line := `{"t":1700000000123, "a":"é", "a rather long name":[1], "b":-0.5}`
	if err := run.Decode([]byte(line)); err != nil {
		t.Fatal(err)
	}
	text, longest := []byte(strings.Repeat(line+"\r\n", 2*runRows)), 0
	for range 10 {
		_, lines := run.decode(text, len(text), tuple.BatchRows)
		longest = max(longest, lines)
	}
	if longest != runRows {
		t.Errorf("the longest run had %d lines", longest)
	}
}

func FuzzRunsReadLikeSingleLines(f *testing.F) {
	r := rand.New(rand.NewPCG(13, 14))
	for _, choice := range []uint8{0, 33, 54, 105} {
		f.Add(choice, randomLines(r, 3))
	}
	// Only what has been seen before is read in a run.
	f.Fuzz(func(t *testing.T, choice uint8, text []byte) { checkRuns(t, choice, bytes.Repeat(text, 3)) })
}

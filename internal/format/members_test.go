package format

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func oneOf(r *rand.Rand, choices ...string) string { return choices[r.IntN(len(choices))] }

func randomDigits(r *rand.Rand) string {
	digits := fmt.Sprintf("%d%d", r.Uint64(), r.Uint64())
	return digits[:1+r.IntN(min(len(digits), 22))]
}

func sameValue(a, b tuple.Value) bool {
	return a.Kind == b.Kind && a.Word == b.Word && string(a.Bytes) == string(b.Bytes)
}

// The names differ only at an end or only in the middle, and come in more orders than are remembered.
func TestRememberedMembersReadLikeNewOnes(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	names := []string{"a", "b", "abcd", "abce", "abcdefghijkl", "abcdefghijkm", "abcdefgh-1-ijklmnop", "abcdefgh-2-ijklmnop",
		strings.Repeat("n", maxKnownLead)}
	d := jsonDecoder(names...)
	for range 20_000 {
		var members []string
		for range r.IntN(6) {
			value := oneOf(r, randomDigits(r), randomDigits(r), randomDigits(r)+"."+randomDigits(r), "0", "-1", "1e2", "1.5E2",
				"0.50", `"`+randomDigits(r)+`"`, `""`, `"é\n"`, "null", "[1]")
			members = append(members, `"`+oneOf(r, names...)+oneOf(r, `":`, `":`, `":`, `": `, `":  `)+value)
		}
		line := []byte("{" + strings.Join(members, oneOf(r, ",", ",", ",", " , ")) + "}")
		if r.IntN(3) == 0 {
			line[r.IntN(len(line))] = oneOf(r, "\xff", "\x00", `"`, `\`, "/", ":", ".", "0", ",", "}", " ")[0]
		} else if r.IntN(10) == 0 {
			line = line[:r.IntN(len(line))]
		}
		d.Batch.Reset()
		err := d.Decode(line)
		if (err == nil) != (json.Valid(line) && utf8.Valid(line) && line[0] == '{') {
			t.Fatalf("%q: %v", line, err)
		}
		for i := 0; err == nil && i < len(names); i++ {
			name := d.Out.Schema[i].Name
			if got, want := d.Batch.Columns[i].Value(0), ValueOf(Member(line, name), new([]byte)); !sameValue(got, want) {
				t.Fatalf("%q: %s is %v, want %v", line, name, got, want)
			}
		}
	}
}

func TestOnlyTheLinesThatAreNotUTF8AreRejected(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 8))
	for _, c := range []struct {
		format, header, row string
		first               int
	}{{"json", "", `{"a":"%s"}`, 1}, {"csv", "a\n", `"%s"`, 2}} {
		var text, rows, faults strings.Builder
		text.WriteString(c.header)
		for line := c.first; line < 1000; line++ {
			cell := strings.Repeat("é", 1+r.IntN(1+r.IntN(1+r.IntN(checkedAtOnce))))
			if r.IntN(20) == 0 {
				cell += "\xc3"
				fmt.Fprintf(&faults, "line %d: %v\n", line, errNotUTF8)
			} else {
				fmt.Fprintf(&rows, `{"a":"%s"}`+"\n", cell)
			}
			fmt.Fprintf(&text, c.row+"\n", cell)
		}
		if got := convert(t, Input{Format: c.format}, Output{}, text.String()); got != rows.String()+faults.String() {
			t.Errorf("%s: other lines were rejected than\n%s", c.format, &faults)
		}
	}
}

func TestPlainNumbersConvertLikeOthers(t *testing.T) {
	r := rand.New(rand.NewPCG(9, 10))
	for i := range 6 {
		mark, kind := []string{"", ".", ","}[i/2], []tuple.Kind{tuple.Int, tuple.Float}[i%2]
		typing := Typing{Fields: job.Mapping[string]{{Key: "a", Value: kind.String()}}, Decimal: mark}
		layout, err := Input{Format: "json", Typing: typing}.Layout("", tuple.Needs{}.With("a"), true)
		if err != nil {
			t.Fatal(err)
		}
		d := layout.NewDecoder()
		for range 3000 {
			text := tuple.OfString(oneOf(r, "", "", "00", "-", " ") + randomDigits(r) + oneOf(r, "", "", ".000", ".25", ".", ",5", "/", ":"))
			if number, _ := tuple.ParseNumber(text.Bytes); number.Kind == tuple.Decimal && r.IntN(2) == 0 {
				text = number
			}
			want, wantErr := d.toNumber(0, text)
			got := text
			if err := d.convert(0, &got); (err == nil) != (wantErr == nil) || got.Kind != want.Kind || got.Word != want.Word {
				t.Fatalf("%q is %v, %v, want %v, %v", text.Bytes, got, err, want, wantErr)
			}
		}
	}
}

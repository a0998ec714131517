package format

import (
	"errors"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

func TestFirstTryAgreesWithTheLibrary(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	atoms := strings.Fields(`a a 1 é ab \d \w \S [^a] . (?s:.) \pL \x{FFFD} \x{D800} (?i:a) (?i:[a-b]) (a|1b) ^ $ \b (?m:$)`)
	matched := 0
	for range 3000 {
		source := oneOf(r, "", "", "^", "(?U)")
		for range 1 + r.IntN(4) {
			part := oneOf(r, atoms...) + oneOf(r, "", "", "*", "+", "+", "?", "{2}", "{1,2}", "{0}", "{2,}", "*?")
			source += oneOf(r, part, part, "("+part+")", "(("+part+")a)", "("+part+")?")
		}
		pattern := regexp.MustCompile(source)
		try, bounds := firstTryOf(pattern), make([]int, 2*pattern.NumSubexp()+2)
		for range 40 {
			var text []byte
			for range r.IntN(7) {
				text = append(text, oneOf(r, "a", "a", "a", "A", "b", "1", "é", " ", "\n", "\xff", "\xc3", "\uFFFD")...)
			}
			if !try.match(text, bounds) {
				continue
			}
			matched++
			if want := pattern.FindSubmatchIndex(text); !slices.Equal(bounds, want) {
				t.Fatalf("%s in %q: %v, want %v", source, text, bounds, want)
			}
		}
	}
	if matched < 1000 {
		t.Errorf("only %d texts matched at the first try", matched)
	}
}

func TestLogfmtNamesMayChangeFromLineToLine(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	layout, err := NewParser("logfmt", nil, Typing{}, tuple.Needs{}.With("a", "b", "ab"))
	if err != nil {
		t.Fatal(err)
	}
	used := layout.NewDecoder()
	for range 1000 {
		line := "c=0"
		for range r.IntN(5) {
			line += " " + oneOf(r, "a", "b", "ab", "c") + oneOf(r, "", "=", "=1", `="x\ny"`, `=""`)
		}
		fresh := layout.NewDecoder()
		used.Batch.Reset()
		if err := errors.Join(used.Decode([]byte(line)), fresh.Decode([]byte(line))); err != nil {
			t.Fatal(line, err)
		}
		for i := range fresh.Batch.Columns {
			if got, want := used.Batch.Columns[i].Value(0), fresh.Batch.Columns[i].Value(0); !sameValue(got, want) {
				t.Fatalf("%s: %v, want %v", line, got, want)
			}
		}
	}
}

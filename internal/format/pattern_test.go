package format

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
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

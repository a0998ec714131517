package format

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func TestQuotedTextReadsBack(t *testing.T) {
	for length := range 20 {
		for position := range length {
			for _, odd := range []string{"a", `"`, `\`, "\x00", "\x1f", "\x7f", "é", "\xff"} {
				text := strings.Repeat("x", position) + odd + strings.Repeat(" ", length-position-1)
				quoted := appendQuoted(nil, []byte(text))
				var back string
				err := json.Unmarshal(quoted, &back)
				if err != nil || back != strings.ToValidUTF8(text, "\uFFFD") || strings.Contains(string(quoted), "\xff") {
					t.Fatalf("%q is written as %q: %v", text, quoted, err)
				}
			}
		}
	}
}

func TestLogTimesAgreeWithTheLibrary(t *testing.T) {
	const layout, others = "02/Jan/2006:15:04:05 -0700", "0123456789 +-:/.,ZanMy"
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 20_000 {
		zone := time.FixedZone("", 900*(random.IntN(100)-50))
		text := time.Unix(random.Int64N(4e9), 0).In(zone).AppendFormat(nil, layout)
		for range i % 3 {
			text[random.IntN(len(text))] = others[random.IntN(len(others))]
		}
		want, err := time.Parse(layout, string(text))
		if got, ok := parseLogTime(text); ok && (err != nil || got != want.UnixMicro()) || !ok && i%3 == 0 {
			t.Fatalf("%s gives %d, %t, want %v, %v", text, got, ok, want, err)
		}
	}
}

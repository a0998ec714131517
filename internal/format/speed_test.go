package format

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

const speedRows = 20_000

// speedInputs are shaped like those of bench/.
var speedInputs = []struct {
	name, format, header, needs string
	line                        func(r *rand.Rand) string
}{
	{"events", "json", "", "ts user kind amount", func(r *rand.Rand) string {
		return fmt.Sprintf(`{"ts":%d,"user":"u%05d","kind":"%s","amount":%d,"page":"/catalog/item/%03d"}`,
			17e11+r.Int64N(1e6), r.IntN(1e5), []string{"view", "click", "buy", "ping"}[r.IntN(4)], r.IntN(1000), r.IntN(1000))
	}},
	{"ads", "json", "", "ad_id event_type event_time", func(r *rand.Rand) string {
		return fmt.Sprintf(`{"user_id":"%036x","page_id":"%036x","ad_id":"%036x","ad_type":"%s","event_type":"%s",`+
			`"event_time":%d,"ip_address":"192.0.2.1"}`, r.Int(), r.Int(), r.Int(),
			[]string{"banner", "sponsored-search", "mail"}[r.IntN(3)], []string{"view", "click", "purchase"}[r.IntN(3)],
			17e11+r.Int64N(1e6))
	}},
	{"trades", "json", "", "kind at auction bidder price", func(r *rand.Rand) string {
		if r.IntN(25) == 0 {
			return fmt.Sprintf(`{"kind":"auction","at":%d,"id":%d,"seller":%[2]d,"category":10,"reserve":%[2]d,"description":"%360s"}`,
				17e11+r.Int64N(1e6), r.IntN(1e5), "")
		}
		return fmt.Sprintf(`{"kind":"bid","at":%d,"auction":%d,"bidder":%d,"price":%d,"channel":"web"}`,
			17e11+r.Int64N(1e6), 1e5+r.IntN(1e5), 1e5+r.IntN(1e5), 1+r.IntN(100<<r.IntN(20)))
	}},
	{"table", "csv", "seq,key,amount,text\n", "seq key amount text", func(r *rand.Rand) string {
		return fmt.Sprintf("%d,%d,%d,text-%012d", r.IntN(1e6), r.IntN(1000), r.IntN(1000), r.IntN(1e9))
	}},
}

func BenchmarkRead(b *testing.B) {
	for _, c := range speedInputs {
		text, random := []byte(c.header), rand.New(rand.NewPCG(1, 2))
		for range speedRows {
			text = append(append(text, c.line(random)...), '\n')
		}
		layout, err := Input{Format: c.format}.Layout("", tuple.Needs{}.With(strings.Fields(c.needs)...).With(tuple.Line), true)
		if err != nil {
			b.Fatal(err)
		}
		read := func(b *testing.B, emit func(*tuple.Batch)) {
			r := layout.NewReader()
			for b.Loop() {
				r.Start("in", bytes.NewReader(text))
				for r.Read(tuple.BatchRows, emit, func(reject tuple.Reject) { b.Fatal(reject.Cause) }) == nil {
					continue
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*speedRows), "ns/row")
		}
		b.Run(c.name, func(b *testing.B) { read(b, func(*tuple.Batch) {}) })
		b.Run(c.name+"-rewritten", func(b *testing.B) {
			var output []byte
			encoder := Output{}.NewEncoder(layout.Out.Schema, nil)
			read(b, func(batch *tuple.Batch) { output = encoder.Encode(output[:0], batch) })
		})
	}
}

func BenchmarkParse(b *testing.B) {
	pattern := regexp.MustCompile(`^seq=(?P<seq>\d+) key=(?P<key>\d+) amount=(?P<amount>\S+)`)
	typed := Typing{Fields: job.Mapping[string]{{Key: "seq", Value: "int"}, {Key: "amount", Value: "float"}}}
	for _, c := range []struct {
		name    string
		pattern *regexp.Regexp
		typing  Typing
	}{{"pattern", pattern, Typing{}}, {"logfmt", nil, Typing{}}, {"typed", nil, typed}} {
		layout, err := NewParser("logfmt", c.pattern, c.typing, tuple.Needs{}.With("seq", "key", "amount"))
		if err != nil {
			b.Fatal(err)
		}
		b.Run(c.name, func(b *testing.B) {
			d, line := layout.NewDecoder(), []byte("seq=12345 key=678 amount=90.15")
			for b.Loop() {
				d.Batch.Reset()
				if err := d.Decode(line); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

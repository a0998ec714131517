package operator

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// trip is a row of the property test. Its amount is text: empty, a number, or "bad".
type trip struct {
	key, amount, label string
	weight             float64
	time               int64
}

func (e trip) row() []tuple.Value {
	label := tuple.Value{}
	if e.label != "" {
		label = tuple.OfString(e.label)
	}
	return []tuple.Value{tuple.OfString(e.key), tuple.OfString(e.amount), label, tuple.OfFloat(e.weight), tuple.OfTime(e.time)}
}

func randomTrip(random *rand.Rand, now int64, longValues bool) trip {
	e := trip{
		key: fmt.Sprint("k", random.IntN(1+random.IntN(6))), time: now - random.Int64N(1+random.Int64N(40)),
		weight: random.NormFloat64() * 1e3,
		label:  []string{"", "a", "b", "c", "dd"}[random.IntN(5)],
		amount: fmt.Sprintf("%d.%02d", random.IntN(40)-10, 1+random.IntN(9)),
	}
	switch n := random.IntN(30); {
	case n < 3:
		e.amount = []string{"", "bad", "9223372036854775807"}[n]
	case n == 3 && longValues:
		e.amount, e.label = strings.Repeat("7", 45)+".125", strings.Repeat(e.label, 40)
	case n < 12:
		e.amount = fmt.Sprint(random.IntN(9))
	}
	return e
}

func tripAmounts(trips []trip) (amounts []string, sum *big.Rat, scale int) {
	exact := func(text string) *big.Rat { r, _ := new(big.Rat).SetString(text); return r }
	sum = new(big.Rat)
	for _, e := range trips {
		if e.amount != "" {
			_, fraction, _ := strings.Cut(e.amount, ".")
			amounts, scale = append(amounts, e.amount), max(scale, len(fraction))
			sum.Add(sum, exact(e.amount))
		}
	}
	slices.SortFunc(amounts, func(a, b string) int { return exact(a).Cmp(exact(b)) })
	return amounts, sum, scale
}

// plainValues computes every function over a group's rows, given in the order of their arrival.
func plainValues(trips []trip) map[string]string {
	float := func(f float64) string { return keyedLine(tuple.OfFloat(f)) }
	values := map[string]string{"count()": fmt.Sprint(len(trips))}
	if amounts, sum, scale := tripAmounts(trips); len(amounts) > 0 {
		values["sum(amount)"] = sum.FloatString(scale)
		mean, _ := sum.Quo(sum, big.NewRat(int64(len(amounts)), 1)).Float64()
		values["avg(amount)"], values["min(amount)"], values["max(amount)"] = float(mean), amounts[0], amounts[len(amounts)-1]
	}
	var labels []string
	var weights []float64
	total := new(big.Rat)
	for _, e := range slices.SortedStableFunc(slices.Values(trips), func(a, b trip) int { return cmp.Compare(a.time, b.time) }) {
		if weights = append(weights, e.weight); e.label != "" {
			labels = append(labels, e.label)
		}
		total.Add(total, new(big.Rat).SetFloat64(e.weight))
	}
	if len(labels) > 0 {
		values["first(label)"], values["last(label)"] = labels[0], labels[len(labels)-1]
	}
	values["count(label)"] = fmt.Sprint(len(labels))
	slices.Sort(labels)
	values["count_distinct(label)"] = fmt.Sprint(len(slices.Compact(labels)))
	slices.Sort(weights)
	rounded, _ := total.Float64()
	below, fraction := math.Modf(90 * float64(len(weights)-1) / 100)
	low, high := weights[int(below)], weights[min(int(below)+1, len(weights)-1)]
	values["sum(weight)"], values["percentile(weight, 90)"] = float(rounded), float(low+float64(fraction*(high-low)))
	values["max(weight)"] = float(weights[len(weights)-1])
	return values
}

// plainAggregate is the reference: it keeps every row of every open group.
type plainAggregate struct {
	config           *Aggregate
	size, slide, gap int64
	groups           []*plainGroup
	watermark        int64
	lines            []string
	rejects          int
}

type plainGroup struct {
	key        string
	start, end int64
	trips      []trip
}

func (p *plainAggregate) join(e trip, start, end int64) *plainGroup {
	at := slices.IndexFunc(p.groups, func(g *plainGroup) bool { return g.key == e.key && g.start == start })
	if at < 0 {
		at, p.groups = len(p.groups), append(p.groups, &plainGroup{key: e.key, start: start, end: end})
	}
	p.groups[at].trips = append(p.groups[at].trips, e)
	return p.groups[at]
}

func (p *plainAggregate) add(e trip) (taken bool) {
	switch {
	case e.amount == "bad":
		return false
	case p.gap > 0:
		merged := &plainGroup{key: e.key, start: e.time, end: e.time + p.gap}
		p.groups = slices.DeleteFunc(p.groups, func(g *plainGroup) bool {
			touches := g.key == e.key && g.start < e.time+p.gap && e.time < g.end
			if touches {
				merged.start, merged.end = min(merged.start, g.start), max(merged.end, g.end)
				merged.trips = append(merged.trips, g.trips...)
			}
			return touches
		})
		if merged.trips = append(merged.trips, e); merged.end > p.watermark {
			p.groups, taken = append(p.groups, merged), true
		}
	case p.size > 0:
		for start := e.time - p.size + 1; start <= e.time; start++ {
			if start%p.slide == 0 && start+p.size > p.watermark {
				p.join(e, start, start+p.size)
				taken = true
			}
		}
	default:
		if g := p.join(e, 0, tuple.EndOfTime); p.config.Emit == "every" {
			p.emit(g)
		}
		return true
	}
	return taken
}

func (p *plainAggregate) emit(g *plainGroup) {
	line, values := g.key, plainValues(g.trips)
	if p.config.Window != nil {
		line += "|" + keyedLine(tuple.OfTime(g.start), tuple.OfTime(g.end))
	}
	for _, entry := range p.config.Values {
		line += "|" + values[entry.Value]
	}
	p.lines = append(p.lines, line)
}

func (p *plainAggregate) advance(watermark int64) {
	p.watermark = watermark
	p.groups = slices.DeleteFunc(p.groups, func(g *plainGroup) bool {
		if g.end <= watermark && p.config.Emit != "every" {
			p.emit(g)
		}
		return g.end <= watermark
	})
}

func spanOf(d time.Duration) *job.Duration { return new(job.Duration(d)) }

func aggregateValues(calls ...string) (values job.Mapping[string]) {
	for i, call := range calls {
		values = append(values, job.Entry[string]{Key: fmt.Sprint("v", i), Value: call})
	}
	return values
}

func randomAggregate(random *rand.Rand) *plainAggregate {
	calls := []string{"sum(amount)"}
	for _, call := range []string{
		"count()", "count(label)", "avg(amount)", "min(amount)", "max(amount)", "max(weight)", "sum(weight)",
		"first(label)", "last(label)", "count_distinct(label)", "percentile(weight, 90)",
	} {
		if random.IntN(3) == 0 {
			calls = append(calls, call)
		}
	}
	p := &plainAggregate{config: &Aggregate{Key: []string{"key"}, Values: aggregateValues(calls...)}, watermark: tuple.StartOfTime}
	span := func(micros int64) *job.Duration { return spanOf(time.Duration(micros) * time.Microsecond) }
	switch kind := random.IntN(9); {
	case kind < 3:
		p.config.Emit = []string{"changes", "every", "final"}[kind]
	case kind < 5:
		p.gap = 1 + random.Int64N(15)
		p.config.Window = &Window{Gap: span(p.gap)}
	default:
		p.size = 1 + random.Int64N(50)
		if p.slide = p.size; kind > 5 {
			p.slide = 1 + random.Int64N(min(p.size, 12))
		}
		p.config.Window = &Window{Size: span(p.size), Slide: span(p.slide)}
	}
	return p
}

func newestPerKey(lines []string) (newest []string) {
	seen := map[string]bool{}
	for _, line := range slices.Backward(lines) {
		if key, _, _ := strings.Cut(line, "|"); !seen[key] {
			seen[key], newest = true, append(newest, line)
		}
	}
	return newest
}

func sameLines(t testing.TB, got, want []string) {
	t.Helper()
	got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))
	if !slices.Equal(got, want) {
		t.Fatalf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestAggregateAgreesWithAPlainReference(t *testing.T) {
	for seed := range uint64(400) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			plain := randomAggregate(random)
			rig := newKeyedRig(t, keyedPlan(t, plain.config, keyedStream("key", "amount", "label", "weight")), seed)
			advance := func(watermark int64) {
				rig.disturbed(func() { rig.advance(watermark) })
				if plain.advance(watermark); plain.config.Window != nil {
					sameLines(t, rig.lines(), plain.lines)
					plain.lines = nil
				}
			}
			now, delay := int64(-100), random.Int64N(40)
			for range 25 {
				now += random.Int64N(1 + random.Int64N(40))
				var rows [][]tuple.Value
				for range random.IntN(12) {
					e := randomTrip(random, now, seed%2 == 0)
					if rows = append(rows, e.row()); !plain.add(e) {
						plain.rejects++
					}
				}
				rig.disturbed(func() { rig.feed(rows...) })
				if seed%7 != 0 && random.IntN(3) > 0 {
					advance(now - delay)
				}
			}
			advance(tuple.EndOfTime)
			got := rig.lines()
			if plain.config.Emit == "changes" {
				got = newestPerKey(got)
			}
			sameLines(t, got, plain.lines)
			if len(rig.rejects) != plain.rejects {
				t.Errorf("%d rejects, want %d", len(rig.rejects), plain.rejects)
			}
			if left := rig.stored(); left > 0 && (plain.config.Window != nil || plain.config.Emit == "final") {
				t.Errorf("%d entries stay after the end of the input", left)
			}
		})
	}
}

package operator

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// plainWindowTop is the reference: it keeps every row of every open window, by the window's end.
type plainWindowTop struct {
	*Top
	size, slide, watermark int64
	open                   map[int64][]scored
	late                   int
}

func (p *plainWindowTop) add(s scored, at int64) {
	late := 1
	for end := p.size - 100*p.slide; end-p.size <= at; end += p.slide {
		if end > at && end > p.watermark {
			p.open[end], late = append(p.open[end], s), 0
		}
	}
	p.late += late
}

func (p *plainWindowTop) advance(watermark int64) (lines []string) {
	p.watermark = watermark
	for _, end := range slices.Sorted(maps.Keys(p.open)) {
		if end > watermark {
			break
		}
		rows := p.open[end]
		delete(p.open, end)
		slices.SortFunc(rows, func(a, b scored) int { return cmp.Or(cmp.Compare(b.n, a.n), cmp.Compare(a.word, b.word)) })
		for i, s := range rows {
			rank := int64(1)
			for _, other := range rows[:i] {
				if (p.Per == nil || other.group == s.group) && (!p.Ties || other.n > s.n) {
					rank++
				}
			}
			if rank <= int64(p.N) {
				lines = append(lines,
					keyedLine(s.row(tuple.OfInt(rank), tuple.OfTime(end-p.size), tuple.OfTime(end), tuple.OfTime(end-1))...))
			}
		}
	}
	return lines
}

func microseconds(n int64) *job.Duration {
	return spanOf(time.Duration(n) * time.Microsecond)
}

func TestTopMakesWindowsLikeThePlainReference(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			size := 1 + random.Int64N(30)
			slide := []int64{size, 1 + random.Int64N(size)}[random.IntN(2)]
			top := &Top{
				N: 1 + random.IntN(4), By: "n", Key: []string{"word"}, Per: [][]string{nil, {"group"}}[random.IntN(2)],
				Window: &Window{Size: microseconds(size), Slide: microseconds(slide)}, Ties: random.IntN(3) > 0,
			}
			rig := newKeyedRig(t, keyedPlan(t, top, keyedStream("group", "word", "n"), tuple.EventTime), seed)
			plain := &plainWindowTop{Top: top, size: size, slide: slide, watermark: tuple.StartOfTime, open: map[int64][]scored{}}
			scores := 1 + random.Int64N(12)
			for now := int64(-20); now < 80; now += random.Int64N(6) {
				var rows [][]tuple.Value
				for range random.IntN(30) {
					s, at := randomScored(random), now-random.Int64N(1+random.Int64N(25))
					s.n %= scores
					plain.add(s, at)
					rows = append(rows, s.row(tuple.OfTime(at)))
				}
				rig.disturbed(func() { rig.feed(rows...) })
				if random.IntN(2) == 0 {
					rig.disturbed(func() { rig.advance(now - 8) })
					sameLines(t, rig.lines(), plain.advance(now-8))
				}
			}
			rig.disturbed(func() { rig.advance(tuple.EndOfTime) })
			sameLines(t, rig.lines(), plain.advance(tuple.EndOfTime))
			if len(rig.rejects) != plain.late || rig.stored() > 0 {
				t.Fatalf("%d rejects for %d late rows, and %d entries stay", len(rig.rejects), plain.late, rig.stored())
			}
		})
	}
}

func TestTopBreaksTiesAlikeWithAndWithoutACombiner(t *testing.T) {
	plan, err := (&Top{N: 1, By: "n", Window: &Window{Size: microseconds(10)}}).
		Bind(keyedStream("group", "word", "n"), tuple.Needs{"word": true})
	if err != nil {
		t.Fatal(err)
	}
	for seed := range uint64(10) {
		rig := newKeyedRig(t, plan, seed)
		rig.feed(scored{"a", "y", 1}.row(tuple.OfTime(0)), scored{"b", "x", 1}.row(tuple.OfTime(0)))
		if rig.advance(10); len(rig.rows) != 1 || keyedLine(rig.rows[0][0]) != "x" {
			t.Fatalf("combining: %t; got %q", rig.combining, rig.lines())
		}
	}
}

func TestTopOfFiniteInputKeepsTiesOfAnySpelling(t *testing.T) {
	rig := newKeyedRig(t, keyedPlan(t, &Top{N: 2, By: "x", Key: []string{"k"}, Ties: true}, keyedStream("k", "x")), 1)
	for _, row := range [][2]string{{"e", "1"}, {"d", "2.0"}, {"c", "2"}, {"a", "2.5"}, {"b", "2e0"}} {
		rig.feed(keyedRow(row[0], tuple.OfString(row[1]), 0))
	}
	rig.advance(tuple.EndOfTime)
	if got := rig.lines(); !slices.Equal(got, []string{"a|2.5|1", "b|2e0|2", "c|2|2", "d|2.0|2"}) {
		t.Fatalf("got %q", got)
	}
}

func TestTopRefusesWhatItCannotRank(t *testing.T) {
	revised := keyedStream("k", "x")
	revised.Revised = true
	for want, top := range map[string]Top{
		"no sessions":      {Window: &Window{Gap: microseconds(1)}},
		"several ranks":    {Window: &Window{Size: microseconds(1)}},
		"cannot share one": {Ties: true},
	} {
		top.N, top.By, top.Key = 1, "x", []string{"k"}
		if _, err := top.Bind(revised, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("wanted %q, and got %v", want, err)
		}
	}
}

func TestTopWithoutAKeyRanksEachRowOfFiniteInput(t *testing.T) {
	for seed := range uint64(20) {
		rig := newKeyedRig(t, keyedPlan(t, &Top{N: 3, By: "x"}, keyedStream("k", "x")), seed)
		for i, x := range []int64{5, 9, 1, 7, 3} {
			rig.disturbed(func() { rig.feed(keyedRow("a", tuple.OfInt(x), int64(i))) })
			rig.disturbed(func() { rig.advance(int64(i) << 57) })
		}
		rig.disturbed(func() { rig.advance(tuple.EndOfTime) })
		if got := rig.lines(); !slices.Equal(got, []string{"a|9|1", "a|7|2", "a|5|3"}) || rig.stored() > 0 {
			t.Fatalf("got %q, and %d entries stay", got, rig.stored())
		}
	}
}

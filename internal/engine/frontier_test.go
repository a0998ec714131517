package engine

import (
	"testing"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

func TestFrontier(t *testing.T) {
	const end = tuple.EndOfTime
	for name, c := range map[string]struct {
		inputs    []inputTime
		watermark int64
		idle      bool
	}{
		"the least input counts":            {[]inputTime{{5, false}, {3, false}}, 3, false},
		"an idle input does not":            {[]inputTime{{5, false}, {3, true}}, 5, false},
		"all idle stands at the furthest":   {[]inputTime{{5, true}, {3, true}}, 5, true},
		"an ended input does not":           {[]inputTime{{end, false}, {3, false}}, 3, false},
		"an idle input keeps the end away":  {[]inputTime{{end, false}, {3, true}}, 3, true},
		"input ends when every one has":     {[]inputTime{{end, false}, {end, true}}, end, false},
		"an input not heard from holds all": {[]inputTime{{5, false}, {tuple.StartOfTime, false}}, tuple.StartOfTime, false},
	} {
		f := frontier{c.inputs}
		if watermark, idle := f.merge(); watermark != c.watermark || idle != c.idle {
			t.Errorf("%s: got %d, %t", name, watermark, idle)
		}
	}
}

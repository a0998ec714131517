package main

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	"github.com/thalweg-io/thalweg/bench/harness"
)

// outcome is what one system did on one row. It is empty if the system did not run it.
type outcome struct {
	samples map[string][]float64
	err     error
}

func printHeader(w io.Writer, opts options) {
	if opts.quick {
		fmt.Fprint(w, "A quick run, on tiny inputs: the answers are checked, and the figures mean nothing.\n\n")
	} else {
		fmt.Fprintf(w, "%d cores, %s/%s. Medians of %d runs, with their range.\n\n",
			runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, opts.runs)
	}
	fmt.Fprintf(w, "| test | unit | Thalweg | Flink %s, tuned | times better | target | met |\n", flinkVersion)
	fmt.Fprintln(w, "|---|---|---|---|---|---|---|")
}

func printRow(w io.Writer, row row, ours, theirs outcome) {
	for _, f := range row.figures {
		var ratio, target, met string
		us, haveOurs := ours.median(f)
		them, haveTheirs := theirs.median(f)
		times := them / us
		if f.more {
			times = us / them
		}
		if haveOurs && haveTheirs {
			ratio = harness.Number(times) + "×"
		}
		verdict := map[bool]string{true: "yes", false: "**no**"}
		switch {
		case f.ratio > 0:
			if target = fmt.Sprintf("%g×", f.ratio); ratio != "" {
				met = verdict[times >= f.ratio]
			}
		case f.limit > 0:
			if target = fmt.Sprintf("≤ %g", f.limit); haveOurs {
				met = verdict[us <= f.limit]
			}
		}
		fmt.Fprintf(w, "| %s | %s | %s | %s | %s | %s | %s |\n",
			f.title, f.unit, ours.cell(f), theirs.cell(f), ratio, target, met)
	}
}

func (o outcome) median(f figure) (float64, bool) {
	sorted := slices.Sorted(slices.Values(o.samples[f.name]))
	if o.err != nil || f.series || len(sorted) == 0 {
		return 0, false
	}
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2, true
}

func (o outcome) cell(f figure) string {
	if o.err != nil {
		return "**failed**"
	}
	samples := o.samples[f.name]
	if median, ok := o.median(f); ok && len(samples) > 1 {
		return fmt.Sprintf("%s (%s to %s)", harness.Number(median), harness.Number(slices.Min(samples)), harness.Number(slices.Max(samples)))
	}
	var all []string
	for _, sample := range samples {
		all = append(all, harness.Number(sample))
	}
	return strings.Join(all, ", ")
}

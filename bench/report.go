package main

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/thalweg-io/thalweg/bench/harness"
)

// finding is one figure, on all the systems that ran its row.
type finding struct {
	figure
	outcomes map[systemName]outcome
	times    float64 // better than the best peer; zero if that is not known
}

func (r *results) findings(rows []row) (all []finding) {
	for _, row := range rows {
		for _, f := range row.figures {
			outcomes := r.Rows[row.name]
			all = append(all, finding{f, outcomes, timesBetter(f, outcomes)})
		}
	}
	return all
}

// timesBetter claims nothing if a peer failed, since that one might have been the best.
func timesBetter(f figure, outcomes map[systemName]outcome) (least float64) {
	us, known := outcomes[onThalweg].median(f.name)
	for name, peer := range outcomes {
		if !known || peer.Failure != "" {
			return 0
		}
		if them, ok := peer.median(f.name); ok && name != onThalweg {
			times := them / us
			if f.more {
				times = us / them
			}
			if least == 0 || times < least {
				least = times
			}
		}
	}
	return least
}

// geometricMean is over the untuned workloads. Its times are known once every one has run on all of its systems.
func (r *results) geometricMean() finding {
	mean := finding{title: "Yahoo and Nexmark, geometric mean", headline: true, ratio: 2, times: 1}
	untuned := r.findings(slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.group != untunedGroup }))
	for _, f := range untuned {
		if len(f.outcomes) < 3 {
			f.times = 0
		}
		mean.times *= math.Pow(f.times, 1/float64(len(untuned)))
	}
	return mean
}

// table gives the Markdown for some rows of one group, or nothing if none has a result.
func (r *results) table(rows []row) string {
	if !slices.ContainsFunc(rows, func(row row) bool { return len(r.Rows[row.name]) > 0 }) {
		return ""
	}
	switch rows[0].group {
	case costGroup:
		return r.costTable(rows).String()
	case clientGroup:
		return r.clientTable(rows).String()
	case untunedGroup:
		return comparison(append(r.findings(rows), r.geometricMean()), true).String()
	}
	return comparison(r.findings(rows), true).String()
}

// comparison has a column for each system that ran any of it. In full, it adds ranges and targets.
func comparison(findings []finding, full bool) *sheet {
	systems := slices.DeleteFunc(slices.Clone(entrants), func(e entrant) bool {
		return e.name != onThalweg && !slices.ContainsFunc(findings, func(f finding) bool {
			_, ran := f.outcomes[e.name]
			return ran
		})
	})
	s := &sheet{header: []string{"test", "unit"}}
	for _, e := range systems {
		s.header = append(s.header, e.title)
	}
	if len(systems) > 1 {
		s.header = append(s.header, "times better")
	}
	if full {
		s.header = append(s.header, "target", "met")
	}
	for _, f := range findings {
		cells, runs := []string{f.title, f.unit}, []stamp(nil)
		for _, e := range systems {
			o, ran := f.outcomes[e.name]
			if cells = append(cells, o.cell(f.figure, full)); ran {
				runs = append(runs, o.Run)
			}
		}
		if f.outcomes == nil && f.times == 0 {
			cells[2] = "not measured"
		}
		if len(systems) > 1 {
			cells = append(cells, f.timesCell())
		}
		if full {
			cells = append(cells, f.verdict()...)
		}
		s.add(cells, runs...)
	}
	return s
}

func (f finding) timesCell() string {
	if f.times == 0 {
		return ""
	}
	return harness.Number(f.times) + "×"
}

// verdict is the target, and whether it was met.
func (f finding) verdict() []string {
	var target string
	us, known := f.outcomes[onThalweg].median(f.name)
	met := us <= f.limit
	switch {
	case f.ratio > 0:
		target, known, met = fmt.Sprintf("%g×", f.ratio), f.times > 0, f.times >= f.ratio
	case f.limit > 0:
		target = fmt.Sprintf("≤ %g", f.limit)
	}
	switch {
	case target == "" || !known:
		return []string{target, ""}
	case met:
		return []string{target, "yes"}
	}
	return []string{target, "**no**"}
}

func (o outcome) cell(f figure, full bool) string {
	samples := o.Samples[f.name]
	median, known := o.median(f.name)
	switch {
	case o.Failure != "":
		return "**failed**"
	case !known:
		return ""
	case !full || len(samples) == 1:
		return harness.Number(median)
	case !f.series:
		return fmt.Sprintf("%s (%s to %s)",
			harness.Number(median), harness.Number(slices.Min(samples)), harness.Number(slices.Max(samples)))
	}
	var all []string
	for _, sample := range samples {
		all = append(all, harness.Number(sample))
	}
	return strings.Join(all, ", ")
}

// sheet is a Markdown table that says which runs it came from: below it, and if there are several, on each line.
type sheet struct {
	header []string
	lines  [][]string
	runs   [][]stamp // of each line
}

func (s *sheet) add(cells []string, runs ...stamp) {
	s.lines, s.runs = append(s.lines, cells), append(s.runs, slices.Compact(runs))
}

func (s *sheet) String() string {
	seen := map[stamp]bool{}
	for _, run := range slices.Concat(s.runs...) {
		seen[run] = true
	}
	runs := slices.SortedFunc(maps.Keys(seen), func(a, b stamp) int { return strings.Compare(a.Began, b.Began) })
	var text strings.Builder
	write := func(cells []string, run string) {
		if len(runs) > 1 {
			cells = append(slices.Clone(cells), run)
		}
		fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | "))
	}
	write(s.header, "run")
	write(slices.Repeat([]string{"---"}, len(s.header)), "---")
	for i, cells := range s.lines {
		var numbers []string
		for _, run := range s.runs[i] {
			numbers = append(numbers, fmt.Sprint(slices.Index(runs, run)+1))
		}
		write(cells, strings.Join(numbers, ", "))
	}
	text.WriteString("\n")
	for i, run := range runs {
		if len(runs) == 1 {
			fmt.Fprintf(&text, "From the run of %s, with `-runs %d`.\n", run, run.Runs)
		} else {
			fmt.Fprintf(&text, "- Run %d: %s, with `-runs %d`.\n", i+1, run, run.Runs)
		}
	}
	return text.String()
}

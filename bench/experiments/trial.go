package main

import (
	"fmt"
	"log"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/bench/harness"
	"github.com/thalweg-io/thalweg/internal/simulate"
)

// trial is one scenario being measured. It gathers the lines of the table and the charts of the plot.
type trial struct {
	options
	name, dir string
	table     strings.Builder
	charts    []*simulate.Timeline
}

func (t *trial) logf(format string, args ...any) {
	if t.verbose {
		log.Printf(t.name+": "+format, args...)
	}
}

// target is a bound on a figure. The zero value is none.
type target struct {
	relation string
	bound    float64
}

func atMost(bound float64) target  { return target{"≤", bound} }
func atLeast(bound float64) target { return target{"≥", bound} }
func under(bound float64) target   { return target{"<", bound} }

func (t target) metBy(value float64) bool {
	return t.relation == "≤" && value <= t.bound || t.relation == "≥" && value >= t.bound || t.relation == "<" && value < t.bound
}

// never is the time until something that did not happen.
var never = math.Inf(1)

// record adds a line to the table. A figure without a unit is a count.
func (t *trial) record(title string, value float64, unit string, want target) {
	measured, bound, met := harness.Number(value)+unit, "", ""
	switch {
	case value == never:
		measured = "never"
	case unit == "":
		measured = fmt.Sprint(value)
	}
	if want != (target{}) {
		bound, met = want.relation+" "+strconv.FormatFloat(want.bound, 'g', 3, 64)+unit, "**no**"
		if want.metBy(value) {
			met = "yes"
		}
	}
	fmt.Fprintf(&t.table, "| %s | %s | %s | %s | %s |\n", t.name, title, measured, bound, met)
	t.logf("%s: %s", title, measured)
}

// chart returns the plot's chart of that title, which it adds if need be.
func (t *trial) chart(title string, step time.Duration) *simulate.Timeline {
	i := slices.IndexFunc(t.charts, func(c *simulate.Timeline) bool { return c.Title == title })
	if i < 0 {
		i, t.charts = len(t.charts), append(t.charts, &simulate.Timeline{Title: title, Step: step})
	}
	return t.charts[i]
}

// plot adds a line to a chart, with a value for each slice of a run.
func (t *trial) plot(title, line string, length time.Duration, value func(span) float64) *simulate.Timeline {
	const finest, most = 500 * time.Millisecond, 120
	chart := t.chart(title, max(finest, (length/most).Round(finest)))
	var values []float64
	for from := time.Duration(0); from+chart.Step <= length; from += chart.Step {
		values = append(values, value(span{from, from + chart.Step}))
	}
	chart.Add(line, values)
	return chart
}

// plotLatency draws a statistic of a run's delays, and its deadline if it has one.
func (t *trial) plotLatency(title, line string, r *run, statistic func(delays) float64) {
	if r.job.deadline > 0 && !slices.ContainsFunc(t.charts, func(c *simulate.Timeline) bool { return c.Title == title }) {
		t.plot(title, "deadline", r.length, func(span) float64 { return harness.Milliseconds(r.job.deadline) })
	}
	t.plot(title, line, r.length, func(s span) float64 { return statistic(r.ledger.delays(s)) }).Latency = true
}

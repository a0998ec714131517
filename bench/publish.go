package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-analyze/charts"
	"github.com/google/renameio/v2"

	"github.com/thalweg-io/thalweg/bench/harness"
)

// publish writes the tables and plots of every saved result into the clone at root. A table of which nothing has been
// measured stays as it is.
func (r *results) publish(root string) error {
	sections := map[string]string{}
	for _, group := range byGroup(rows) {
		name := group[0].group
		if sections[name] = r.table(group); sections[name] == "" {
			continue
		}
		if plot, worthwhile := r.plot(group); worthwhile {
			file := "performance-" + name + ".svg"
			if err := plot.draw(filepath.Join(root, "docs", file)); err != nil {
				return err
			}
			sections[name] += fmt.Sprintf("\n![%s](%s)\n", plot.title, file)
		}
	}
	if err := fillSections(filepath.Join(root, "docs", "performance.md"), sections); err != nil {
		return err
	}
	return fillSections(filepath.Join(root, "README.md"), map[string]string{"headline": r.headline()})
}

// headline shows the chosen figures, and every one in which a peer is ahead.
func (r *results) headline() string {
	shown := slices.DeleteFunc(append([]finding{r.geometricMean()}, r.findings(rows)...), func(f finding) bool {
		lost := f.times > 0 && f.times < 1 || len(f.outcomes) > 1 && f.outcomes[onThalweg].Failure != ""
		return !lost && (f.times == 0 || !f.headline)
	})
	if len(shown) == 0 {
		return ""
	}
	return comparison(shown, false).String()
}

// fillSections replaces what lies between each section's markers, unless its new text is empty.
func fillSections(path string, sections map[string]string) error {
	old, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("%w; run -write from the root of a clone", err)
	}
	page := string(old)
	for name, text := range sections {
		opening, closing := "<!-- bench:"+name+" -->\n", "<!-- /bench:"+name+" -->"
		before, rest, _ := strings.Cut(page, opening)
		_, after, found := strings.Cut(rest, closing)
		if !found {
			return fmt.Errorf("%s needs the lines %q and %q", path, strings.TrimSpace(opening), closing)
		}
		if text != "" {
			page = before + opening + text + closing + after
		}
	}
	return renameio.WriteFile(path, []byte(page), 0o644)
}

// plot is a chart of horizontal bars.
type plot struct {
	title  string
	labels []string
	series []string
	values [][]float64 // by series, and then by label
}

// plot charts the groups whose figures share a scale.
func (r *results) plot(group []row) (p plot, worthwhile bool) {
	switch group[0].group {
	case costGroup:
		p = plot{title: "The costliest, in CPU nanoseconds a tuple", series: []string{"run", "cluster"}, values: make([][]float64, 2)}
		lines := slices.DeleteFunc(r.costLines(group), func(l costLine) bool { return l.Failure != "" })
		for _, line := range lines[:min(20, len(lines))] {
			p.labels = append(p.labels, line.row+", "+line.shape)
			for i, way := range p.series {
				p.values[i] = append(p.values[i], line.figure(way, "cost"))
			}
		}
	case "throughput", untunedGroup:
		p.title = "Millions of words or events a CPU-second; more is better"
		findings := r.findings(group)
		for _, f := range findings {
			p.labels = append(p.labels, f.title)
		}
		for _, e := range entrants {
			values := make([]float64, len(findings))
			for i, f := range findings {
				values[i], _ = f.outcomes[e.name].median(f.name)
			}
			if slices.Max(values) > 0 {
				p.series, p.values = append(p.series, e.title), append(p.values, values)
			}
		}
	}
	return p, len(p.labels) > 0 && len(p.series) > 0
}

func (p plot) draw(path string) error {
	// The library draws the first label at the bottom.
	slices.Reverse(p.labels)
	for _, values := range p.values {
		slices.Reverse(values)
	}
	for i, label := range p.labels {
		// A viewer that lacks the library's font uses a wider one, which would run into the bars.
		p.labels[i] += strings.Repeat("\u00a0", len(label)/4)
	}
	chart := charts.NewBarChartOptionWithData(p.values)
	chart.Horizontal, chart.Title.Text = true, p.title
	chart.CategoryAxis.Labels, chart.CategoryAxis.LabelCount = p.labels, len(p.labels)
	chart.ValueAxis[0].Min = new(0.0)
	chart.Legend = charts.LegendOption{SeriesNames: p.series, Offset: charts.OffsetStr{Top: charts.PositionBottom}}
	for i := range chart.SeriesList {
		chart.SeriesList[i].Label = charts.SeriesLabel{Show: new(true), ValueFormatter: func(value float64) string {
			if value == 0 {
				return ""
			}
			return harness.Number(value)
		}}
	}
	height := 130 + len(p.labels)*(14+16*len(p.series))
	painter := charts.NewPainter(charts.PainterOptions{OutputFormat: charts.ChartOutputSVG, Width: 1000, Height: height})
	if err := painter.BarChart(chart); err != nil {
		return fmt.Errorf("drawing %s: %w", path, err)
	}
	svg, err := painter.Bytes()
	if err != nil {
		return fmt.Errorf("drawing %s: %w", path, err)
	}
	return renameio.WriteFile(path, svg, 0o644)
}

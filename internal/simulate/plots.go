package simulate

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/go-analyze/charts"
)

// Plot draws a result as SVG files in a folder, and returns their paths.
func (r *Result) Plot(dir string) (paths []string, err error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, err
	}
	for _, plot := range []struct {
		name string
		draw func(*charts.Painter) error
	}{
		{"latency", r.bars("p99 latency, ms", func(f Figures) float64 { return f.P99 })},
		{"traffic", r.bars("Traffic between domains, kB/s", func(f Figures) float64 { return f.CrossDomainBytes / 1000 })},
		{"latency-over-time", r.lines("p99 latency, ms", func(m Moment) float64 { return m.P99 })},
		{"nodes-over-time", r.lines("Nodes per job", func(m Moment) float64 { return m.Nodes })},
		{"interruptions", r.lines("Interruptions per job so far", func(m Moment) float64 { return m.Interruptions })},
	} {
		painter := charts.NewPainter(charts.PainterOptions{OutputFormat: charts.ChartOutputSVG, Width: 1100, Height: 560})
		if err := plot.draw(painter); err != nil {
			return nil, fmt.Errorf("drawing %s: %w", plot.name, err)
		}
		svg, err := painter.Bytes()
		if err != nil {
			return nil, fmt.Errorf("drawing %s: %w", plot.name, err)
		}
		path := filepath.Join(dir, r.Name+"-"+plot.name+".svg")
		if err := os.WriteFile(path, svg, 0o666); err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}

func series[T any](r *Result, points func(Outcome) []T, value func(T) float64) (data [][]float64, legend charts.LegendOption) {
	for _, o := range r.Outcomes {
		var values []float64
		for _, point := range points(o) {
			values = append(values, value(point))
		}
		data, legend.SeriesNames = append(data, values), append(legend.SeriesNames, r.Label(o))
	}
	legend.Offset = charts.OffsetStr{Top: charts.PositionBottom}
	return data, legend
}

func (r *Result) bars(title string, value func(Figures) float64) func(*charts.Painter) error {
	data, legend := series(r, func(o Outcome) []Figures { return o.ByJob }, value)
	chart := charts.NewBarChartOptionWithData(data)
	chart.Title.Text, chart.Legend = title, legend
	chart.CategoryAxis.Labels, chart.CategoryAxis.LabelCount = r.Jobs, len(r.Jobs)
	chart.CategoryAxis.LabelRotation = charts.DegreesToRadians(30)
	return func(p *charts.Painter) error { return p.BarChart(chart) }
}

func (r *Result) lines(title string, value func(Moment) float64) func(*charts.Painter) error {
	data, legend := series(r, func(o Outcome) []Moment { return o.History }, value)
	chart := charts.NewLineChartOptionWithData(data)
	chart.Title.Text, chart.Legend, chart.Symbol.Shape = title, legend, charts.SymbolNone
	unit := time.Minute
	if chart.XAxis.Title = "minutes"; r.Duration > 72*time.Hour {
		unit, chart.XAxis.Title = 24*time.Hour, "days"
	} else if r.Duration > 3*time.Hour {
		unit, chart.XAxis.Title = time.Hour, "hours"
	}
	for i := range chart.XAxis.Labels {
		chart.XAxis.Labels[i] = fmt.Sprintf("%.3g", float64(r.Duration)/float64(unit)*(float64(i)+0.5)/moments)
	}
	chart.XAxis.LabelCount = 12
	return func(p *charts.Painter) error { return p.LineChart(chart) }
}

package simulate

import (
	"fmt"
	"math"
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
		{"latency", r.bars("p99 latency", decades, func(f Figures) float64 { return f.P99 })},
		{"traffic", r.bars("Traffic between domains, kB/s", linear, func(f Figures) float64 { return f.CrossDomainBytes / 1000 })},
		{"latency-over-time", r.lines("p99 latency", decades, func(m Moment) float64 { return m.P99 })},
		{"nodes-over-time", r.lines("Nodes per job", linear, func(m Moment) float64 { return m.Nodes })},
		{"interruptions", r.lines("Interruptions per job so far", linear, func(m Moment) float64 { return m.Interruptions })},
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

// scale readies data for drawing, in place, and returns its axis.
type scale func(data [][]float64) charts.ValueAxisOption

func linear([][]float64) charts.ValueAxisOption { return charts.ValueAxisOption{Min: new(0.0)} }

// decades draws milliseconds in powers of ten, as one overloaded policy would flatten all the others.
func decades(data [][]float64) charts.ValueAxisOption {
	const floor = 0.01
	top := 1.0
	for _, values := range data {
		for i, ms := range values {
			values[i] = math.Log10(max(ms, floor) / floor)
			top = max(top, math.Ceil(values[i]))
		}
	}
	return charts.ValueAxisOption{Min: new(0.0), Max: &top, LabelCount: int(top) + 1, ValueFormatter: func(power float64) string {
		if ms := floor * math.Pow(10, math.Round(power)); ms < 1000 {
			return fmt.Sprintf("%.3g ms", ms)
		}
		return fmt.Sprintf("%.0f s", floor*math.Pow(10, math.Round(power))/1000)
	}}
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

func (r *Result) bars(title string, axis scale, value func(Figures) float64) func(*charts.Painter) error {
	data, legend := series(r, func(o Outcome) []Figures { return o.ByJob }, value)
	values := axis(data)
	chart := charts.NewBarChartOptionWithData(data)
	chart.ValueAxis[0] = values
	chart.Title.Text, chart.Legend = title, legend
	chart.CategoryAxis.Labels, chart.CategoryAxis.LabelCount = r.Jobs, len(r.Jobs)
	chart.CategoryAxis.LabelRotation = charts.DegreesToRadians(30)
	return func(p *charts.Painter) error { return p.BarChart(chart) }
}

func (r *Result) lines(title string, axis scale, value func(Moment) float64) func(*charts.Painter) error {
	data, legend := series(r, func(o Outcome) []Moment { return o.History }, value)
	values := axis(data)
	chart := charts.NewLineChartOptionWithData(data)
	chart.YAxis[0] = values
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

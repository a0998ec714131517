package simulate

import (
	"fmt"
	"os"
	"time"

	"github.com/go-analyze/charts"
)

// Timeline is a chart of what was measured on a live cluster, with a value of each line for each Step.
type Timeline struct {
	Title   string
	Latency bool // the values are milliseconds
	Step    time.Duration
	Names   []string
	Lines   [][]float64
}

// Add appends a line.
func (t *Timeline) Add(name string, values []float64) {
	t.Names, t.Lines = append(t.Names, name), append(t.Lines, values)
}

// DrawTimelines writes an SVG file of charts, one above the other, in the manner of a simulation's. It uses up their lines.
func DrawTimelines(path string, timelines ...*Timeline) error {
	const width, height = 1100, 320
	painter := charts.NewPainter(charts.PainterOptions{OutputFormat: charts.ChartOutputSVG, Width: width, Height: height * len(timelines)})
	for i, t := range timelines {
		axis := linear
		if t.Latency {
			axis = decades
		}
		values := axis(t.Lines)
		chart := charts.NewLineChartOptionWithData(t.Lines)
		chart.YAxis[0], chart.Title.Text, chart.Symbol.Shape = values, t.Title, charts.SymbolNone
		chart.Legend.SeriesNames, chart.Legend.Offset = t.Names, charts.OffsetStr{Top: charts.PositionBottom}
		chart.XAxis.Title, chart.XAxis.LabelCount = "seconds", min(12, len(chart.XAxis.Labels))
		for step := range chart.XAxis.Labels {
			chart.XAxis.Labels[step] = fmt.Sprintf("%.4g", float64(step)*t.Step.Seconds())
		}
		box := charts.NewBox(0, i*height, width, (i+1)*height)
		if err := painter.Child(charts.PainterBoxOption(box)).LineChart(chart); err != nil {
			return fmt.Errorf("drawing %s: %w", t.Title, err)
		}
	}
	svg, err := painter.Bytes()
	if err != nil {
		return err
	}
	return os.WriteFile(path, svg, 0o666)
}

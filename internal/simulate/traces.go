package simulate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

const secondsPerDay = 86400

// fault is the start or the end of a failure, at some seconds into the run. Nodes are numbered as they appear.
type fault struct {
	at     float64
	node   int
	starts bool
}

func readJSON(path string, target any) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := json.NewDecoder(transform.NewReader(file, unicode.BOMOverride(transform.Nop))).Decode(target); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// readTable reads a CSV file that has some rows, and no empty cell in the given columns.
func readTable(path string, columns job.Mapping[string]) ([]format.Row, error) {
	rows, err := format.ReadTable(path, columns)
	if err == nil && len(rows) == 0 {
		return nil, fmt.Errorf("%s has no rows below its header", path)
	}
	for _, row := range rows {
		if i := slices.IndexFunc(row.Cells, func(cell tuple.Value) bool { return cell.Kind == tuple.Null }); i >= 0 {
			return nil, fmt.Errorf("%s:%d: %s is empty", path, row.Line, columns[i].Key)
		}
	}
	return rows, err
}

// readFaults reads a list of {node_id, event_time, event_type}, whose times are in days.
func readFaults(path string, nodes int) (faults []fault, err error) {
	var events []struct {
		Node string  `json:"node_id"`
		Days float64 `json:"event_time"`
		Type string  `json:"event_type"`
	}
	if err := readJSON(path, &events); err != nil {
		return nil, err
	}
	numbers := map[string]int{}
	for i, e := range events {
		if e.Node == "" || e.Days < 0 || e.Type != "fault_start" && e.Type != "fault_end" {
			return nil, fmt.Errorf("%s: event %d needs a node_id, an event_time in days, and an event_type of fault_start or fault_end", path, i+1)
		}
		if _, seen := numbers[e.Node]; !seen {
			numbers[e.Node] = len(numbers)
		}
		faults = append(faults, fault{e.Days * secondsPerDay, numbers[e.Node], e.Type == "fault_start"})
	}
	if len(numbers) > nodes {
		return nil, fmt.Errorf("%s names %d nodes, and the cluster has only %d; add nodes to it", path, len(numbers), nodes)
	}
	return faults, nil
}

// ratePoint says by what factor every source's rate is scaled, from some seconds into the run.
type ratePoint struct{ at, factor float64 }

// readRates reads the columns timestamp and value, and scales the values so that their mean is 1.
func readRates(path string) (points []ratePoint, err error) {
	rows, err := readTable(path, job.Mapping[string]{{Key: "timestamp", Value: "time"}, {Key: "value", Value: "float"}})
	if err != nil {
		return nil, fmt.Errorf("%w; the columns are timestamp and value, such as 2014-07-01 00:30:00 and 120", err)
	}
	var sum float64
	for _, row := range rows {
		value := row.Cells[1].Float()
		if !(value >= 0) || math.IsInf(value, 0) {
			return nil, fmt.Errorf("%s:%d: a rate cannot be %v", path, row.Line, value)
		}
		points, sum = append(points, ratePoint{float64(row.Cells[0].Int()) / 1e6, value}), sum+value
	}
	if sum == 0 {
		return nil, fmt.Errorf("%s has no value above 0", path)
	}
	slices.SortStableFunc(points, func(a, b ratePoint) int { return cmp.Compare(a.at, b.at) })
	start := points[0].at
	for i, p := range points {
		points[i] = ratePoint{p.at - start, max(p.factor/sum*float64(len(points)), 1e-6)}
	}
	return points, nil
}

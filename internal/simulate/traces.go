package simulate

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"time"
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
	if err := json.NewDecoder(file).Decode(target); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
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

// readRates reads rows of timestamp and value after a header, and scales the values so that their mean is 1.
func readRates(path string) (points []ratePoint, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	reader := csv.NewReader(file)
	reader.FieldsPerRecord = 2
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w; the columns are timestamp and value", path, err)
	}
	var sum float64
	for i := 1; i < len(rows); i++ {
		at, errTime := time.Parse(time.DateTime, rows[i][0])
		value, errValue := strconv.ParseFloat(rows[i][1], 64)
		if errTime != nil || errValue != nil || !(value >= 0) || math.IsInf(value, 0) {
			return nil, fmt.Errorf("%s:%d: expected a time like 2014-07-01 00:30:00, and a value that is not negative", path, i+1)
		}
		points, sum = append(points, ratePoint{float64(at.Unix()), value}), sum+value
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

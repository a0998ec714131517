package main

import (
	"context"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/thalweg-io/thalweg/bench/harness"
)

// clientRows run the Go benchmarks in which a connector or an extension takes turns with what it is built on.
var clientRows = []row{
	clientRow("kafka", "internal/connector/kafka"),
	clientRow("nats", "internal/connector/nats"),
	clientRow("http", "internal/connector/http"),
	clientRow("postgres", "integration/postgres"),
	clientRow("exec", "internal/connector/multilang"),
	clientRow("sdk", "internal/operator/custom"),
}

func clientRow(name, folder string) row {
	return row{name: "client-" + name, group: clientGroup, measure: func(ctx context.Context, t *trial) error {
		output, err := exec.CommandContext(ctx, "go", "test", "-tags=e2e", "-run=^$", "-bench=.",
			fmt.Sprint("-count=", t.runs), fmt.Sprint("-benchtime=", t.span(6*t.costTime)),
			"github.com/thalweg-io/thalweg/"+folder).CombinedOutput()
		if t.recordBenchmarks(string(output)); err != nil || len(t.samples) == 0 {
			return fmt.Errorf("the benchmarks of %s did not run: %.2000s", folder, output)
		}
		return nil
	}}
}

// recordBenchmarks records each metric that go test printed under "benchmark unit".
func (t *trial) recordBenchmarks(output string) {
	for line := range strings.Lines(output) {
		name, isResult := strings.CutPrefix(line, "Benchmark")
		words := strings.Fields(name)
		for i := 2; isResult && i+1 < len(words); i += 2 {
			if value, err := strconv.ParseFloat(words[i], 64); err == nil && words[i+1] != "ns/op" {
				name, _, _ = strings.Cut(words[0], "-") // the number of cores follows
				t.record(name+" "+words[i+1], value)
			}
		}
	}
}

func (r *results) clientTable(rows []row) *sheet {
	s := &sheet{header: []string{"connector", "benchmark", "figures"}}
	for _, row := range rows {
		o, saved := r.Rows[row.name][onThalweg]
		connector := strings.TrimPrefix(row.name, "client-")
		if !saved {
			s.add([]string{connector, "", "not measured"})
			continue
		} else if o.Failure != "" {
			s.add([]string{connector, "", "**failed**"}, o.Run)
			continue
		}
		figures := map[string][]string{}
		for _, name := range slices.Sorted(maps.Keys(o.Samples)) {
			benchmark, unit, _ := strings.Cut(name, " ")
			median, _ := o.median(name)
			figures[benchmark] = append(figures[benchmark], harness.Number(median)+" "+unit)
		}
		for _, benchmark := range slices.Sorted(maps.Keys(figures)) {
			s.add([]string{connector, benchmark, strings.Join(figures[benchmark], ", ")}, o.Run)
		}
	}
	return s
}

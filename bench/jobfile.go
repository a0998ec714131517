package main

import (
	"fmt"
	"slices"
	"strings"
)

// The names in every job file.
const (
	jobName      = "bench"
	sourceVertex = "in"
	keyedVertex  = "counts"
	sinkVertex   = "out"
)

// jobFile writes a job for Thalweg. Its operators form a chain that ends at the keyed vertex, or just after it.
func jobFile(job job) string {
	if job.query != nil {
		return job.query.jobFile(job)
	}
	var source, pin, tasks string
	var operators strings.Builder
	last := sourceVertex
	then := func(name, format string, args ...any) {
		fmt.Fprintf(&operators, "  %s: {inputs: [%s], %s}\n", name, last, fmt.Sprintf(format, args...))
		last = name
	}
	if job.pin != "" {
		pin = ", node: " + job.pin
	}
	if job.tasks > 0 {
		tasks = fmt.Sprintf(", parallelism: %d", job.tasks)
	}
	file := fmt.Sprintf("type: file, path: %q, shared: true", job.input.path)

	switch job.kind {
	case wordsJob, wordWindowsJob:
		source = file + ", format: lines"
		then("words", "type: split, field: line, as: word")
		when := "emit: every"
		if job.kind == wordWindowsJob {
			when = "window: {size: 1s, by_arrival: true}"
		}
		then(keyedVertex, "type: aggregate, key: [word], values: {n: count()}, %s", when)
		then("read", "%s", reading([]string{"word", "n"}))
	case eventsJob:
		source = file + ", format: json, time: {field: ts, format: unix_ms}"
		then("kept", `type: filter, where: 'kind != "ping"'`)
		then(keyedVertex, "type: aggregate, key: [user], values: {n: count(), total: sum(amount)}, window: {size: %s}",
			eventWindow)
		then("read", "%s", reading([]string{"user", "n", "total"}))
	case pacedJob, saturatedJob:
		source = "type: generate"
		if job.load > 0 {
			source += fmt.Sprintf(", phases: [{count: %d}, {rate: %d}]", job.load, job.rate)
		} else if job.rate > 0 {
			source += fmt.Sprintf(", rate: %d", job.rate)
		}
		for left := job.shuffles - 1; left > 0; left-- {
			then(fmt.Sprint("keys", left), `type: map, set: {key: "(seq + %d) %% %d"}`, left*keyShift, job.keys)
			then(fmt.Sprint("hop", left), countAndCarry)
		}
		then("keys", `type: map, set: {key: "seq %% %d"}%s`, job.keys, pin)
		then(keyedVertex, countAndCarry+"%s", tasks)
		if job.kind == saturatedJob {
			then("slow", "type: work, cpu: 10us")
		}
	}

	// Left to the default, a paced job would keep to one agent, and no tuple would cross the network.
	policy := "round-robin"
	if job.input.path != "" {
		policy = "auto"
	}
	return fmt.Sprintf("name: %s\npolicy: %s\nsources:\n  %s: {%s%s}\noperators:\n%ssinks:\n  %s: {inputs: [%s], %s%s}\n",
		jobName, policy, sourceVertex, source, pin, operators.String(), sinkVertex, last, sinkKeys(job.port), pin)
}

func sinkKeys(port int) string {
	if port == 0 {
		return "type: discard"
	}
	return fmt.Sprintf(`type: tcp, address: "127.0.0.1:%d"`, port)
}

// reading is a filter that passes every tuple and reads the fields. Without it, Thalweg would neither decode nor compute
// what a discard sink does not read.
func reading(fields []string) string {
	tests := make([]string, len(fields))
	for i, field := range fields {
		// Each is the cheapest test of its kind of value, so that the filter adds little to what is measured.
		if tests[i] = field + " == " + field; slices.Contains(decimalFields, field) {
			tests[i] = field + " != nil"
		}
	}
	return fmt.Sprintf("type: filter, where: '%s'", strings.Join(tests, " and "))
}

var decimalFields = []string{"euros", "gross"}

const countAndCarry = "type: aggregate, key: [key], values: {n: count(), seq: last(seq), due: last(due)}, emit: every"

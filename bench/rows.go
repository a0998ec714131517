package main

import (
	"context"
	"time"
)

// row is one experiment. It records samples of its figures, by name.
type row struct {
	name, group string
	peer        peer
	measure     func(context.Context, *trial) error
	figures     []figure
}

// peer says whether Flink runs a row too.
type peer int

const (
	alone peer = iota
	withFlink
	flinkIfFull
)

// figure is one line of the table.
type figure struct {
	name, title, unit string
	more              bool    // more is better
	series            bool    // its samples follow each other in time, and all are shown
	ratio             float64 // the target, as how many times better than Flink
	limit             float64 // the target, as a ceiling
}

const (
	million    = 1_000_000
	tenMillion = 10_000_000
)

var rows = []row{
	{"wordcount", "throughput", withFlink, throughput(shuffledWords), []figure{
		{name: "rate", title: "WordCount, every word shuffled", unit: "M words/CPU-s", more: true, ratio: 3}}},
	{"wordcount-windows", "throughput", withFlink, throughput(combinedWords), []figure{
		{name: "rate", title: "WordCount, 1 s windows, combined", unit: "M words/CPU-s", more: true, ratio: 2}}},
	{"json", "throughput", withFlink, throughput(jsonEvents), []figure{
		{name: "rate", title: "JSON, filter, 100k keys, 10 s windows", unit: "M events/CPU-s", more: true, ratio: 3}}},

	{"latency-5k", "latency", withFlink, latency(2, job{rate: 5_000, shuffles: 3}), []figure{
		{name: "p50", title: "Three shuffles at 5k/s, p50", unit: "ms", ratio: 1},
		{name: "p99", title: "Three shuffles at 5k/s, p99", unit: "ms", ratio: 2}}},
	{"latency-100k", "latency", withFlink,
		latency(2, job{rate: 100_000, shuffles: 3, bufferTimeout: time.Millisecond}), []figure{
			{name: "p50", title: "Three shuffles at 100k/s, p50", unit: "ms", ratio: 2},
			{name: "p99", title: "Three shuffles at 100k/s, p99", unit: "ms", ratio: 2}}},
	{"latency-keyed", "latency", alone, latency(3, job{rate: 5_000, shuffles: 1}), []figure{
		{name: "p50", title: "One keyed vertex on three agents at 5k/s, p50", unit: "ms", limit: 0.5},
		{name: "p99", title: "One keyed vertex on three agents at 5k/s, p99", unit: "ms", limit: 2}}},

	{"kill", "failures", withFlink, failure(killWorker, million), worst("Worker killed, 1M keys", 250)},
	{"freeze", "failures", withFlink, failure(freezeWorker, million), worst("Worker frozen, 1M keys", 800)},
	{"kill-leader", "failures", alone, failure(killLeader, million), worst("Leader killed, 1M keys", 1000)},
	{"kill-10m", "failures", flinkIfFull, failure(killWorker, tenMillion), worst("Worker killed, 10M keys", 375)},
	{"freeze-10m", "failures", flinkIfFull, failure(freezeWorker, tenMillion), worst("Worker frozen, 10M keys", 1200)},
	{"kill-leader-10m", "failures", alone, failure(killLeader, tenMillion), worst("Leader killed, 10M keys", 1500)},

	{"handoff-10k", "handoff", alone, handoff(10_000), handoffFigures("10k keys")},
	{"handoff-1m", "handoff", withFlink, handoff(million), handoffFigures("1M keys")},
	{"handoff-10m", "handoff", withFlink, handoff(tenMillion), handoffFigures("10M keys")},
	{"handoff-far", "handoff", alone, farMove, []figure{
		{name: "pause", title: "Move across an 80 ms link, 1M keys, pause", unit: "ms", limit: 25 + 80}}},
	{"saturated", "handoff", alone, saturatedRescale, []figure{
		{name: "time", title: "Time for a saturated job to rescale", unit: "ms", limit: 1000}}},

	{"hold", "footprint", withFlink, hold, []figure{
		{name: "cores", title: "CPU to hold 10M keys at 10k/s", unit: "cores", limit: 0.2},
		{name: "disk", title: "Disk meanwhile, as time passes", unit: "MiB", series: true}}},
	{"epochs", "footprint", alone, epochCost, []figure{
		{name: "cost", title: "WordCount throughput lost to epochs with two copies", unit: "%", limit: 10}}},
	{"start", "footprint", withFlink, coldStart, []figure{
		{name: "start", title: "Cold start of a cluster to first output", unit: "s", limit: 1},
		{name: "memory", title: "Idle memory of the largest process", unit: "MiB", limit: 40}}},
}

func worst(title string, limit float64) []figure {
	return []figure{{name: "worst", title: title + ", worst delay", unit: "ms", limit: limit}}
}

func handoffFigures(size string) []figure {
	return []figure{
		{name: "move", title: "Move, " + size + ", worst delay", unit: "ms", limit: 25},
		{name: "out", title: "Scale out, " + size + ", worst delay", unit: "ms", limit: 25},
		{name: "in", title: "Scale in, " + size + ", worst delay", unit: "ms", limit: 25},
	}
}

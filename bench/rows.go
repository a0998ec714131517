package main

import (
	"context"
	"slices"
	"time"
)

// row is one experiment. It records samples of its figures, by name.
type row struct {
	name, group string
	peers       peers
	measure     func(context.Context, *trial) error
	figures     []figure
}

// peers says who runs a row beside Thalweg.
type peers int

const (
	withFlink peers = 1 << iota
	withJet
	withStorm
	flinkIfFull
	alone peers = 0
)

// figure is one line of the table.
type figure struct {
	name, title, unit string
	more              bool    // more is better
	series            bool    // its samples follow each other in time, and all are shown
	headline          bool    // the README shows it
	ratio             float64 // the target, as how many times better than the best peer
	limit             float64 // the target, as a ceiling
}

// The groups that are treated apart.
const (
	untunedGroup = "untuned"
	costGroup    = "costs"
	clientGroup  = "clients"
)

const (
	million    = 1_000_000
	tenMillion = 10_000_000
)

var rows = slices.Concat(comparedRows, soloRows, costRows(), clientRows)

var comparedRows = []row{
	{"wordcount", "throughput", withFlink | withJet | withStorm, throughput(shuffledWords), []figure{
		{name: "rate", title: "WordCount, every word shuffled", unit: "M words/CPU-s", more: true, headline: true, ratio: 3}}},
	{"wordcount-windows", "throughput", withFlink | withJet, throughput(combinedWords), []figure{
		{name: "rate", title: "WordCount, 1 s windows, combined", unit: "M words/CPU-s", more: true, ratio: 2}}},
	{"json", "throughput", withFlink, throughput(jsonEvents), []figure{
		{name: "rate", title: "JSON, filter, 100k keys, 10 s windows", unit: "M events/CPU-s", more: true, headline: true,
			ratio: 3}}},
	{"top-n", "throughput", withStorm, throughput(queried("top-n")), []figure{
		{name: "rate", title: "TOP_N, 9 s windows every 3 s", unit: "M words/CPU-s", more: true, ratio: 2}}},

	untuned("yahoo", "Yahoo, views by campaign"),
	untuned("nexmark-1", "Nexmark 1, currency conversion"),
	untuned("nexmark-2", "Nexmark 2, selection"),
	untuned("nexmark-3", "Nexmark 3, local item suggestion"),
	untuned("nexmark-5", "Nexmark 5, hot items"),
	untuned("nexmark-7", "Nexmark 7, highest bid"),
	untuned("nexmark-8", "Nexmark 8, new users"),
	untuned("nexmark-11", "Nexmark 11, user sessions"),

	{"latency-5k", "latency", withFlink, latency(2, job{rate: 5_000, shuffles: 3}), []figure{
		{name: "p50", title: "Three shuffles at 5k/s, p50", unit: "ms", ratio: 1},
		{name: "p99", title: "Three shuffles at 5k/s, p99", unit: "ms", headline: true, ratio: 2}}},
	{"latency-100k", "latency", withFlink,
		latency(2, job{rate: 100_000, shuffles: 3, bufferTimeout: time.Millisecond}), []figure{
			{name: "p50", title: "Three shuffles at 100k/s, p50", unit: "ms", ratio: 2},
			{name: "p99", title: "Three shuffles at 100k/s, p99", unit: "ms", ratio: 2}}},
	{"latency-keyed", "latency", alone, latency(3, job{rate: 5_000, shuffles: 1}), []figure{
		{name: "p50", title: "One keyed vertex on three agents at 5k/s, p50", unit: "ms", limit: 0.5},
		{name: "p99", title: "One keyed vertex on three agents at 5k/s, p99", unit: "ms", limit: 2}}},
	{"latency-tail", "latency", withJet, tailLatency, []figure{
		{name: "p50", title: "One keyed vertex, 10M keys at 500k/s, p50", unit: "ms"},
		{name: "p99.99", title: "One keyed vertex, 10M keys at 500k/s, p99.99", unit: "ms", headline: true, ratio: 2}}},

	{"kill", "failures", withFlink, failure(killWorker, million), headline(worst("Worker killed, 1M keys", 250), 0)},
	{"freeze", "failures", withFlink, failure(freezeWorker, million), worst("Worker frozen, 1M keys", 800)},
	{"kill-leader", "failures", alone, failure(killLeader, million), worst("Leader killed, 1M keys", 1000)},
	{"kill-10m", "failures", flinkIfFull, failure(killWorker, tenMillion), worst("Worker killed, 10M keys", 375)},
	{"freeze-10m", "failures", flinkIfFull, failure(freezeWorker, tenMillion), worst("Worker frozen, 10M keys", 1200)},
	{"kill-leader-10m", "failures", alone, failure(killLeader, tenMillion), worst("Leader killed, 10M keys", 1500)},

	{"handoff-10k", "handoff", alone, handoff(10_000), handoffFigures("10k keys")},
	{"handoff-1m", "handoff", withFlink, handoff(million), handoffFigures("1M keys")},
	{"handoff-10m", "handoff", withFlink, handoff(tenMillion), headline(handoffFigures("10M keys"), 1)},
	{"handoff-far", "handoff", alone, farMove, []figure{
		{name: "pause", title: "Move across an 80 ms link, 1M keys, pause", unit: "ms", limit: 25 + 80}}},
	{"saturated", "handoff", alone, saturatedRescale, []figure{
		{name: "time", title: "Time for a saturated job to rescale", unit: "ms", limit: 1000}}},

	{"hold", "footprint", withFlink, hold, []figure{
		{name: "cores", title: "CPU to hold 10M keys at 10k/s", unit: "cores", limit: 0.2},
		{name: "disk", title: "Disk that 10M keys take, as time passes", unit: "MiB", series: true}}},
	{"epochs", "footprint", alone, epochCost, []figure{
		{name: "cost", title: "WordCount throughput lost to epochs with two copies", unit: "%", limit: 10}}},
	{"start", "footprint", withFlink, coldStart, []figure{
		{name: "start", title: "Cold start of a cluster to first output", unit: "s", limit: 1},
		{name: "memory", title: "Idle memory of the largest process", unit: "MiB", limit: 40}}},
}

var soloRows = []row{
	{"book", "solo", alone, bookCount, []figure{
		{name: "ours", title: "WordCount of a real text by `run`", unit: "MB/CPU-s"},
		{name: "plain", title: "The same by a plain Go loop", unit: "MB/CPU-s"},
		{name: "ratio", title: "CPU of `run` over that of the loop", unit: "×", limit: 1.5}}},
	{"counter", "solo", alone, counterBytes, []figure{
		{name: "memory", title: "Memory of a counter, 10M keys", unit: "bytes/key and copy", limit: 64},
		{name: "disk", title: "Disk of a counter, 10M keys", unit: "bytes/key and copy", limit: 64}}},
	{"tenfold-input", "solo", alone, tenfoldInput, tenfoldFigures("input")},
	{"tenfold-keys", "solo", alone, tenfoldKeys, tenfoldFigures("keys")},
	{"one-line", "solo", alone, oneLine, []figure{{name: "time", title: "A one-line job by `run`", unit: "ms", limit: 50}}},
	{"idle", "solo", alone, idleAgents, []figure{
		{name: "cpu", title: "CPU of the busiest of three idle agents", unit: "% of a core", limit: 1}}},
	{"size", "solo", alone, binarySize, []figure{{name: "size", title: "The binary", unit: "MB", limit: 60}}},

	{"agents", "control", alone, manyAgents, []figure{
		{name: "form", title: "50 agents, from nothing to a cluster", unit: "s"},
		{name: "cpu", title: "50 agents, mean CPU of one when idle", unit: "% of a core", limit: 1},
		{name: "memory", title: "50 agents, idle memory of the largest", unit: "MiB"},
		{name: "submit", title: "50 agents, from `submit` until a job of 50 keyed tasks commits", unit: "s"},
		{name: "recover", title: "50 agents, from a kill until that job has recovered and commits", unit: "s"}}},
	{"jobs", "control", alone, manyJobs, append([]figure{
		{name: "start", title: "200 jobs on five agents, until all are submitted and have committed", unit: "s"},
		{name: "cores", title: "200 jobs, CPU of all agents", unit: "cores"},
		{name: "held", title: "200 jobs, memory of all agents", unit: "MiB"},
		{name: "list", title: "200 jobs, time of `thalweg jobs`", unit: "ms"},
		{name: "recover", title: "200 jobs, from a kill until all commit again", unit: "s"},
	}, tenfoldFigures("jobs")...)},
}

func untuned(kind jobKind, title string) row {
	return row{string(kind), untunedGroup, withFlink | withJet, throughput(queried(kind)), []figure{
		{name: "rate", title: title, unit: "M events/CPU-s", more: true, ratio: 1}}}
}

func tenfoldFigures(what string) []figure {
	title := "Ten times the " + what
	return []figure{
		{name: "time", title: title + ", time", unit: "×", limit: 12},
		{name: "cpu", title: title + ", CPU", unit: "×", limit: 12},
		{name: "memory", title: title + ", memory", unit: "×", limit: 12},
	}
}

func headline(figures []figure, which int) []figure {
	figures[which].headline = true
	return figures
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

package main

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// query is a job over a feed: as Thalweg runs it, and as the harness works it out. The peers' versions are in java/.
type query struct {
	feed      *feed
	columns   string // of its rows, in the order in which the peers and expect give them
	operators string // they read "in", and the last is named "result"
	expect    func(lines int64, emit func(row ...any))

	rowCounts map[int64]int64 // by lines, so that each is worked out once
}

const (
	onlyPeople   = `people: {type: filter, inputs: [in], where: kind == "person"}` + "\n"
	onlyAuctions = `auctions: {type: filter, inputs: [in], where: kind == "auction"}` + "\n"
	onlyBids     = `bids: {type: filter, inputs: [in], where: kind == "bid"}` + "\n"
)

// Those that examples/ has are written as they are there.
var queries = map[jobKind]*query{
	"yahoo": {feed: yahooFeed, columns: "campaign_id window_start views", expect: campaignViews, operators: `
		views: {type: filter, inputs: [in], where: event_type == "view"}
		ads: {type: map, inputs: [views], keep: [ad_id]}
		joined: {type: join, inputs: [ads, table], key: [ad_id], latest: true}
		result: {type: aggregate, inputs: [joined], key: [campaign_id], window: {size: 10s}, values: {views: count()}}`},
	"nexmark-1": {feed: nexmarkFeed, columns: "auction bidder euros at", expect: bidsInEuros, operators: onlyBids + `
		result: {type: map, inputs: [bids], set: {euros: price * 0.908}, keep: [auction, bidder, at]}`},
	"nexmark-2": {feed: nexmarkFeed, columns: "auction price", expect: watchedBids, operators: `
		watched: {type: filter, inputs: [in], where: kind == "bid" and auction % 123 == 0}
		result: {type: map, inputs: [watched], keep: [auction, price]}`},
	"nexmark-3": {feed: nexmarkFeed, columns: "name city state auction", expect: localOffers,
		operators: onlyPeople + onlyAuctions + `
		locals: {type: filter, inputs: [people], where: state == "OR" or state == "ID" or state == "CA"}
		lots: {type: filter, inputs: [auctions], where: category == 10}
		offers: {type: join, inputs: [locals, lots], key: [id], right_key: [seller]}
		result: {type: map, inputs: [offers], set: {auction: right_id}, keep: [name, city, state]}`},
	"nexmark-5": {feed: nexmarkFeed, columns: "num auction window_end", expect: hotItems, operators: onlyBids + `
		counts: {type: aggregate, inputs: [bids], key: [auction], window: {size: 10s, slide: 2s}, values: {num: count()}}
		hottest: {type: top, inputs: [counts], n: 1, by: num, ties: true}
		result: {type: map, inputs: [hottest], keep: [window_end, auction, num]}`},
	"nexmark-7": {feed: nexmarkFeed, columns: "price auction bidder at", expect: highestBids, operators: onlyBids + `
		winners: {type: top, inputs: [bids], window: {size: 10s}, n: 1, by: price, ties: true}
		result: {type: map, inputs: [winners], keep: [auction, bidder, price, at]}`},
	"nexmark-8": {feed: nexmarkFeed, columns: "id name window_start", expect: newSellers,
		operators: onlyPeople + onlyAuctions + `
		joined: {type: aggregate, inputs: [people], key: [id, name], window: {size: 10s}, values: {n: count()}}
		sellers: {type: aggregate, inputs: [auctions], key: [seller], window: {size: 10s}, values: {opened: count()}}
		eager: {type: join, inputs: [joined, sellers], key: [id], right_key: [seller]}
		result: {type: map, inputs: [eager], keep: [id, name, window_start]}`},
	"nexmark-11": {feed: nexmarkFeed, columns: "bidder n window_start window_end", expect: bidderSessions,
		operators: onlyBids + `
		result: {type: aggregate, inputs: [bids], key: [bidder], window: {gap: 10s}, values: {n: count()}}`},
	"top-n": {feed: wordFeed, columns: "window_end rank word n", expect: topWords, operators: `
		counts: {type: aggregate, inputs: [in], key: [word], window: {size: 9s, slide: 3s}, values: {n: count()}}
		result: {type: top, inputs: [counts], n: 5, by: n, key: [word]}`},
}

func queried(kind jobKind) workload {
	q := queries[kind]
	return workload{kind: kind, lines: q.feed.lines, input: q.input, check: q.check, query: q}
}

func (q *query) jobFile(job job) string {
	var text strings.Builder
	fmt.Fprintf(&text, "name: %s\nsources:\n", jobName)
	fmt.Fprintf(&text, "  %s: {type: file, path: %q, shared: true, time: {field: %s, format: unix_ms, max_delay: %s}}\n",
		sourceVertex, job.input.path, q.feed.time, q.feed.lag)
	if job.input.table != "" {
		fmt.Fprintf(&text, "  table: {type: file, path: %q, shared: true}\n", job.input.table)
	}
	text.WriteString("operators:\n")
	for line := range strings.Lines(q.operators) {
		fmt.Fprintf(&text, "  %s\n", strings.TrimSpace(line))
	}
	fmt.Fprintf(&text, "  read: {inputs: [result], %s}\n", reading(strings.Fields(q.columns)))
	fmt.Fprintf(&text, "sinks:\n  %s: {inputs: [read], %s}\n", sinkVertex, sinkKeys(job.port))
	return text.String()
}

func (q *query) input(cache string, lines int64) (in input, err error) {
	if q.rowCounts == nil {
		q.rowCounts = map[int64]int64{}
	}
	if _, known := q.rowCounts[lines]; !known {
		var rows int64
		q.expect(lines, func(...any) { rows++ })
		q.rowCounts[lines] = rows
	}
	in = input{lines: lines, units: lines, rows: q.rowCounts[lines]}
	if q.feed == yahooFeed {
		if in.table, err = campaignTable(cache); err != nil {
			return in, err
		}
	}
	in.path, err = q.feed.file(cache, lines)
	return in, err
}

// check wants the expected rows, each as often as it is expected, in any order.
func (q *query) check(output [][]byte, lines int64) error {
	got, want := map[string]int{}, map[string]int{}
	q.expect(lines, func(row ...any) { want[canonical(row)]++ })
	for _, line := range output {
		var decoded any
		if err := json.Unmarshal(line, &decoded); err != nil {
			return fmt.Errorf("unreadable output %q: %w", line, err)
		}
		row, _ := decoded.([]any) // as the peers write it
		if fields, ok := decoded.(map[string]any); ok {
			for column := range strings.FieldsSeq(q.columns) {
				row = append(row, fields[column])
			}
		}
		got[canonical(row)]++
	}
	if err := compare(got, want); err != nil {
		return fmt.Errorf("of the rows (%s), the number of %w", q.columns, err)
	}
	return nil
}

// canonical spells a row with its times in Unix milliseconds and its fractions to three places.
func canonical(row []any) string {
	cells := make([]string, len(row))
	for i, value := range row {
		cells[i] = fmt.Sprint(value)
		if number, ok := value.(float64); ok {
			cells[i] = strings.TrimSuffix(strconv.FormatFloat(number, 'f', 3, 64), ".000")
		} else if at, err := time.Parse(time.RFC3339Nano, cells[i]); err == nil {
			cells[i] = fmt.Sprint(at.UnixMilli())
		}
	}
	return "[" + strings.Join(cells, ", ") + "]"
}

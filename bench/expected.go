package main

import (
	"cmp"
	"iter"
	"maps"
	"slices"
)

// This file works out each query's rows in the plainest way, with no watermark. Times are in Unix milliseconds.

const queryWindow = 10_000

func windowStart(at, size int64) int64 { return at - at%size }

func tradesOf(kind string, count int64) iter.Seq[trade] {
	return func(yield func(trade) bool) {
		for t := range trades(count) {
			if t.kind == kind && !yield(t) {
				return
			}
		}
	}
}

// windowCounts holds, for the end of each window, how often each key occurs in it.
type windowCounts[K comparable] map[int64]map[K]int64

func (w windowCounts[K]) add(end int64, key K, n int64) {
	if w[end] == nil {
		w[end] = map[K]int64{}
	}
	w[end][key] += n
}

// sliding turns the counts of panes into those of the windows that start at each pane and last for size.
func (w windowCounts[K]) sliding(pane, size int64) windowCounts[K] {
	windows := windowCounts[K]{}
	for paneEnd, counts := range w {
		for end := paneEnd; end < paneEnd+size; end += pane {
			for key, n := range counts {
				windows.add(end, key, n)
			}
		}
	}
	return windows
}

func campaignViews(lines int64, emit func(...any)) {
	views := windowCounts[int]{}
	for e := range adEvents(lines) {
		if e.kind == "view" {
			views.add(windowStart(e.at, queryWindow)+queryWindow, e.ad-e.ad%adsPerCampaign, 1)
		}
	}
	for end, counts := range views {
		for firstAd, n := range counts {
			emit(campaignID(firstAd), end-queryWindow, n)
		}
	}
}

func bidsInEuros(lines int64, emit func(...any)) {
	for bid := range tradesOf("bid", lines) {
		emit(bid.auction, bid.bidder, float64(bid.price*908)/1000, bid.at)
	}
}

func watchedBids(lines int64, emit func(...any)) {
	for bid := range tradesOf("bid", lines) {
		if bid.auction%123 == 0 {
			emit(bid.auction, bid.price)
		}
	}
}

func peopleByID(lines int64) map[int64]trade {
	people := map[int64]trade{}
	for person := range tradesOf("person", lines) {
		people[person.id] = person
	}
	return people
}

func localOffers(lines int64, emit func(...any)) {
	people := peopleByID(lines)
	for auction := range tradesOf("auction", lines) {
		if p := people[auction.seller]; auction.category == 10 && slices.Contains([]string{"OR", "ID", "CA"}, p.state) {
			emit(p.name, p.city, p.state, auction.id)
		}
	}
}

func hotItems(lines int64, emit func(...any)) {
	const slide = 2000
	panes := windowCounts[int64]{}
	for bid := range tradesOf("bid", lines) {
		panes.add(windowStart(bid.at, slide)+slide, bid.auction, 1)
	}
	for end, counts := range panes.sliding(slide, queryWindow) {
		most := slices.Max(slices.Collect(maps.Values(counts)))
		for auction, n := range counts {
			if n == most {
				emit(n, auction, end)
			}
		}
	}
}

func highestBids(lines int64, emit func(...any)) {
	highest := map[int64]int64{}
	for bid := range tradesOf("bid", lines) {
		start := windowStart(bid.at, queryWindow)
		highest[start] = max(highest[start], bid.price)
	}
	for bid := range tradesOf("bid", lines) {
		if bid.price == highest[windowStart(bid.at, queryWindow)] {
			emit(bid.price, bid.auction, bid.bidder, bid.at)
		}
	}
}

func newSellers(lines int64, emit func(...any)) {
	people := peopleByID(lines)
	for auction := range tradesOf("auction", lines) {
		start := windowStart(auction.at, queryWindow)
		if p, known := people[auction.seller]; known && windowStart(p.at, queryWindow) == start {
			emit(p.id, p.name, start)
			delete(people, p.id)
		}
	}
}

func bidderSessions(lines int64, emit func(...any)) {
	type session struct{ n, start, end int64 }
	open := map[int64]session{}
	for bid := range tradesOf("bid", lines) {
		s := open[bid.bidder]
		if bid.at >= s.end {
			if s.n > 0 {
				emit(bid.bidder, s.n, s.start, s.end)
			}
			s = session{start: bid.at}
		}
		open[bid.bidder] = session{s.n + 1, s.start, bid.at + queryWindow}
	}
	for bidder, s := range open {
		emit(bidder, s.n, s.start, s.end)
	}
}

func topWords(lines int64, emit func(...any)) {
	const slide, size, ranks = 3000, 9000, 5
	panes := windowCounts[string]{}
	for at, word := range timedWords(lines) {
		panes.add(windowStart(at, slide)+slide, word, 1)
	}
	for end, counts := range panes.sliding(slide, size) {
		for rank := 1; rank <= ranks && len(counts) > 0; rank++ {
			best, most := "", int64(0)
			for word, n := range counts {
				if cmp.Or(cmp.Compare(n, most), cmp.Compare(best, word)) > 0 {
					best, most = word, n
				}
			}
			emit(end, rank, best, most)
			delete(counts, best)
		}
	}
}

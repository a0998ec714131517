package main

import (
	"bufio"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"strings"
	"time"
)

// feed is a generated file of JSON lines in order of time, which queries read.
type feed struct {
	name  string
	lines int64 // in a timed run
	time  string
	lag   time.Duration // of every system's watermark
	write func(w *bufio.Writer, lines int64)
}

var (
	nexmarkFeed = &feed{"nexmark", 8 * million, "at", 4 * time.Second, writeTrades}
	yahooFeed   = &feed{"yahoo", 5 * million, "event_time", time.Second, writeAdEvents}
	wordFeed    = &feed{"words", 20 * million, "at", time.Second, writeTimedWords}
)

// timeOf spaces count events at a rate a second, or further apart if they would not fill several windows.
func timeOf(i, count, rate int64) int64 { return firstEventTime + i*1000/min(rate, count/60+1) }

// trade is a person, an auction or a bid of Nexmark.
type trade struct {
	kind                   string
	at, id                 int64
	name, city, state      string
	seller, category       int64
	auction, bidder, price int64
}

// trades keeps to the defaults of Nexmark's generator. Of 50 events one is a person, three are auctions and the rest bids.
// Half of the bids are on a hot auction, and three sellers or bidders in four are hot; what is hot changes every 100 ids.
// The rest are drawn from the latest 100 auctions and 1,000 people, and from ten that are yet to come.
func trades(count int64) iter.Seq[trade] {
	return func(yield func(trade) bool) {
		random := rand.New(rand.NewPCG(3, 3))
		const firstID = 1000
		choose := func(latest, active, hotRatio, hotOffset int64) int64 {
			if random.Int64N(hotRatio) > 0 {
				return latest/100*100 + hotOffset
			}
			oldest := max(firstID, latest-active+1)
			return oldest + random.Int64N(latest-oldest+11)
		}
		names := strings.Fields("Ash Birch Cedar Elm Fir Hazel Larch Maple Oak Pine Rowan")
		cities := strings.Fields("Phoenix Fresno Boise Portland Bend Redmond Seattle Kent Cheyenne Tucson")
		states := strings.Fields("AZ CA ID OR WA WY")
		person, auction := int64(firstID-1), int64(firstID-1)
		for i := range count {
			t := trade{at: timeOf(i, count, 10_000), price: int64(100 * math.Pow(10, 6*random.Float64()))}
			switch {
			case i%50 == 0:
				person++
				t.kind, t.id, t.name = "person", person, pick(random, names)+" "+pick(random, names)
				t.city, t.state = pick(random, cities), pick(random, states)
			case i%50 <= 3:
				auction++
				t.kind, t.id, t.seller, t.category = "auction", auction, choose(person, 1000, 4, 0), 10+random.Int64N(5)
			default:
				t.kind, t.auction, t.bidder = "bid", choose(auction, 100, 2, 0), choose(person, 1000, 4, 1)
			}
			if !yield(t) {
				return
			}
		}
	}
}

func pick(random *rand.Rand, choices []string) string { return choices[random.IntN(len(choices))] }

// writeTrades pads people, auctions and bids to about Nexmark's 200, 500 and 100 bytes.
func writeTrades(w *bufio.Writer, count int64) {
	prose := strings.Join(sentences()[:10], " ")
	for t := range trades(count) {
		fmt.Fprintf(w, `{"kind":%q,"at":%d,`, t.kind, t.at)
		switch t.kind {
		case "person":
			fmt.Fprintf(w, `"id":%d,"name":%q,"email":"p%[1]d@example.com","city":%[3]q,"state":%q,"extra":"%.70s"}`,
				t.id, t.name, t.city, t.state, prose)
		case "auction":
			fmt.Fprintf(w, `"id":%d,"seller":%d,"category":%d,"reserve":%d,"expires":%d,"description":"%.360s"}`,
				t.id, t.seller, t.category, t.price, t.at+60_000, prose)
		default:
			fmt.Fprintf(w, `"auction":%d,"bidder":%d,"price":%d,"channel":"web"}`, t.auction, t.bidder, t.price)
		}
		_ = w.WriteByte('\n') // Flush reports the error
	}
}

const (
	campaigns      = 100
	adsPerCampaign = 10
)

// adEvent is a view, a click or a purchase of the Yahoo benchmark.
type adEvent struct {
	at   int64
	ad   int
	kind string
}

func adEvents(count int64) iter.Seq[adEvent] {
	return func(yield func(adEvent) bool) {
		random, kinds := rand.New(rand.NewPCG(4, 4)), []string{"view", "click", "purchase"}
		for i := range count {
			if !yield(adEvent{timeOf(i, count, 100_000), random.IntN(campaigns * adsPerCampaign), pick(random, kinds)}) {
				return
			}
		}
	}
}

// uuid has the form of the original's ids, and is the same for the same n.
func uuid(n int) string {
	random := rand.NewPCG(5, uint64(n))
	digits := fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64())
	return strings.Join([]string{digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]}, "-")
}

func campaignID(ad int) string { return uuid(campaigns*adsPerCampaign + ad/adsPerCampaign) }

func writeAdEvents(w *bufio.Writer, count int64) {
	ids := make([]string, 100_000)
	for i := range ids {
		ids[i] = uuid(i)
	}
	random, types := rand.New(rand.NewPCG(6, 6)), strings.Fields("banner modal sponsored-search mail mobile")
	for e := range adEvents(count) {
		fmt.Fprintf(w, `{"user_id":"%s","page_id":"%s","ad_id":"%s","ad_type":"%s","event_type":"%s","event_time":%d,`+
			`"ip_address":"192.0.2.1"}`+"\n", pick(random, ids), pick(random, ids), ids[e.ad], pick(random, types), e.kind, e.at)
	}
}

func campaignTable(cache string) (string, error) {
	return cachedInput(cache, "campaigns.csv", func(w *bufio.Writer) {
		fmt.Fprintln(w, "ad_id,campaign_id")
		for ad := range campaigns * adsPerCampaign {
			fmt.Fprintf(w, "%s,%s\n", uuid(ad), campaignID(ad))
		}
	})
}

// timedWords cycles WordCount's words, each with a time.
func timedWords(count int64) iter.Seq2[int64, string] {
	return func(yield func(int64, string) bool) {
		for i := int64(0); ; {
			for word := range strings.FieldsSeq(sentences()[i/wordsPerSentence%preparedLines]) {
				if i == count || !yield(timeOf(i, count, 100_000), word) {
					return
				}
				i++
			}
		}
	}
}

func writeTimedWords(w *bufio.Writer, count int64) {
	for at, word := range timedWords(count) {
		fmt.Fprintf(w, `{"at":%d,"word":"%s"}`+"\n", at, word)
	}
}

func (f *feed) file(cache string, lines int64) (string, error) {
	return cachedInput(cache, fmt.Sprintf("%s-%d.jsonl", f.name, lines), func(w *bufio.Writer) { f.write(w, lines) })
}

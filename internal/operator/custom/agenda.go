package custom

import (
	"container/heap"
	"encoding/binary"
	"math"
	"sort"

	"github.com/thalweg-io/thalweg/internal/operator/keyed"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// pageMicros, about 17 s, is how much time one page of an agenda covers.
const pageMicros = 1 << 24

const never = math.MaxInt64

// agenda holds the timers of one clock, at most one for each key.
//
// One table of each shard says when each key is due, and is the truth. The pages only say when to look there: each
// is a table of the keys that were due within its time when they were entered. So putting a timer off, which is
// what most tuples do, is one write in place. Only the pages that time has reached are sorted, in a heap, and so
// opening an agenda costs nothing however many timers it has.
type agenda struct {
	env   keyed.Env
	dues  state.TableID
	pages uint16
	soon  reminders
	// opened is the start of the last page that is in soon, and unopened that of the first that is not.
	opened, unopened int64
	// swept is the start of the page before which none is left.
	swept int64
}

// newAgenda uses two parts of each shard.
func newAgenda(shards []*state.Shard, part uint16) *agenda {
	a := &agenda{
		env: keyed.Env{Shards: shards}, dues: state.TableID{Part: part}, pages: part + 1, opened: math.MinInt64, swept: math.MinInt64,
	}
	a.findUnopened()
	return a
}

func pageOf(at int64) int64 { return at &^ (pageMicros - 1) }

func (a *agenda) due(hash uint64, key []byte) int64 {
	if dues := a.env.Shard(hash).Lookup(a.dues); dues != nil {
		if stored := dues.Get(hash, key); stored != nil {
			return int64(binary.LittleEndian.Uint64(stored))
		}
	}
	return never
}

func (a *agenda) set(hash uint64, key []byte, at int64) {
	stored, created := a.env.Shard(hash).Table(a.dues).Update(hash, key, 8)
	sooner := created || at < int64(binary.LittleEndian.Uint64(stored))
	if binary.LittleEndian.PutUint64(stored, uint64(at)); sooner {
		a.enter(hash, key, at)
	}
}

func (a *agenda) stop(hash uint64, key []byte) {
	if dues := a.env.Shard(hash).Lookup(a.dues); dues != nil {
		dues.Delete(hash, key)
	}
}

func (a *agenda) enter(hash uint64, key []byte, at int64) {
	page := pageOf(at)
	a.env.Shard(hash).Table(state.TableID{Part: a.pages, Time: page}).Update(hash, key, 0)
	if a.swept = min(a.swept, page); page <= a.opened {
		heap.Push(&a.soon, reminder{at, string(key)})
	} else {
		a.unopened = min(a.unopened, page)
	}
}

// next is no later than the first timer.
func (a *agenda) next() int64 {
	if len(a.soon) > 0 {
		return a.soon[0].at
	}
	return a.unopened
}

// take removes the first timer, if it is due by now.
func (a *agenda) take(now int64) (key []byte, at int64, due bool) {
	for a.next() <= now && a.next() != never {
		if len(a.soon) == 0 {
			a.openPage()
			continue
		}
		r := heap.Pop(&a.soon).(reminder)
		key = []byte(r.key)
		hash := tuple.Hash(key)
		if at = a.due(hash, key); at <= r.at {
			a.stop(hash, key)
			return key, at, true
		} else if at != never {
			a.enter(hash, key, at)
		}
	}
	a.sweep(pageOf(now))
	return nil, 0, false
}

func (a *agenda) openPage() {
	a.opened = a.unopened
	for shard := range a.env.Owned {
		if page := shard.Lookup(state.TableID{Part: a.pages, Time: a.opened}); page != nil {
			for key := range page.All {
				// One that has been put off to another page is entered there when this page ends.
				if at := a.due(tuple.Hash(key), key); at != never {
					a.soon = append(a.soon, reminder{min(at, a.opened+pageMicros-1), string(key)})
				}
			}
		}
	}
	heap.Init(&a.soon)
	a.findUnopened()
}

func (a *agenda) findUnopened() {
	a.unopened = never
	for shard := range a.env.Owned {
		pages := shard.Tables(a.pages)
		if i := sort.Search(len(pages), func(i int) bool { return pages[i].ID.Time > a.opened }); i < len(pages) {
			a.unopened = min(a.unopened, pages[i].ID.Time)
		}
	}
}

// sweep drops the pages that start before a time, all of whose keys have been looked at.
func (a *agenda) sweep(before int64) {
	if before <= a.swept {
		return
	}
	a.swept = before
	for shard := range a.env.Owned {
		keyed.DropBefore(shard, a.pages, before)
	}
}

// reminder is a time at which to look whether a key is due.
type reminder struct {
	at  int64
	key string
}

// reminders is a heap. The key breaks ties, so that a replay fires timers in the same order.
type reminders []reminder

func (r reminders) Len() int      { return len(r) }
func (r reminders) Swap(i, j int) { r[i], r[j] = r[j], r[i] }
func (r *reminders) Push(x any)   { *r = append(*r, x.(reminder)) }

func (r reminders) Less(i, j int) bool {
	return r[i].at < r[j].at || r[i].at == r[j].at && r[i].key < r[j].key
}

func (r *reminders) Pop() any {
	last := (*r)[len(*r)-1]
	*r = (*r)[:len(*r)-1]
	return last
}

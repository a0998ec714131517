package custom

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func TestAgendaAgreesWithAMapHoweverOftenItIsReopened(t *testing.T) {
	for seed := range uint64(30) {
		random, shards := rand.New(rand.NewPCG(seed, 0)), []*state.Shard{state.NewShard(), state.NewShard()}
		a, want, now := newAgenda(shards, 2), map[string]int64{}, int64(-5*pageMicros)
		fire := func() {
			for key, at, due := a.take(now); due; key, at, due = a.take(now) {
				for other, otherAt := range want {
					if otherAt < at {
						t.Fatalf("seed %d: %s fired before %s", seed, key, other)
					}
				}
				if wanted, set := want[string(key)]; !set || at != wanted || at > now {
					t.Fatalf("seed %d: %s fired for %d at %d, and was set for %d", seed, key, at, now, wanted)
				}
				delete(want, string(key))
			}
			for key, at := range want {
				if at <= now || at < a.next() {
					t.Fatalf("seed %d: %s is overlooked", seed, key)
				}
			}
		}
		for range 2000 {
			key := []byte(strconv.Itoa(random.IntN(20)))
			switch step := random.IntN(20); {
			case step < 12:
				want[string(key)] = now + random.Int64N(4*pageMicros) - pageMicros/2
				a.set(tuple.Hash(key), key, want[string(key)])
			case step < 14:
				delete(want, string(key))
				a.stop(tuple.Hash(key), key)
			case step < 15:
				a = newAgenda(shards, 2)
			default:
				now += random.Int64N(pageMicros / 2)
				fire()
			}
		}
		now = tuple.EndOfTime
		if fire(); len(shards[0].Tables(a.pages)) > 0 {
			t.Fatalf("seed %d: pages are left", seed)
		}
	}
}

package policy_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/policy"
)

func TestTheStandbyIsNearUnlessDomainsMustBeSpanned(t *testing.T) {
	s, id := nodesIn("xyx"), cluster.ShardID{State: 1}
	p := []cluster.Placement{{{State: 1, Tasks: []string{"a"}, Owners: []uint16{0}}}}
	for span, want := range map[bool][]string{false: {"a", "c"}, true: {"a", "b"}} {
		s.SpanDomains = span
		if got := policy.Copies(s, p, nil, nil).Of(id); !slices.Equal(got, want) {
			t.Errorf("spanning %v: copies on %v", span, got)
		}
	}
}

func TestCopiesAreEnoughWheneverTheyCanBeAndAskingAgainChangesNothing(t *testing.T) {
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := nodesIn([]string{"x", "xx", "xxx", "xxxxxy", "xyz", "xxyyzz"}[seed%6])
		s.SpanDomains, s.Turn = random.IntN(2) == 0, seed
		placements := []cluster.Placement{place(t, s, pipeline(), unplaced())}
		held := policy.Copies(s, placements, nil, nil)
		var writable []string
		for _, n := range s.Nodes {
			if s.Avoid[n.Name], s.Full[n.Name] = random.IntN(4) == 0, random.IntN(5) == 0; !s.Full[n.Name] {
				writable = append(writable, n.Name)
			}
		}
		if random.IntN(2) == 0 {
			placements = append(placements, place(t, s, pipeline(), placements[0]))
		}
		want := policy.Copies(s, placements, held, held)
		for _, p := range placements {
			for id, owner := range p.Shards {
				usable := slices.DeleteFunc(slices.Clone(want.Of(id)), func(name string) bool { return s.Full[name] })
				if !want.Has(id, owner) || s.Enough(usable) != s.Enough(writable) {
					t.Fatalf("seed %d: %v, owned by %s, is wanted on %v in %+v", seed, id, owner, want.Of(id), s)
				}
			}
		}
		for _, held := range []cluster.Copies{held, want} {
			if again := policy.Copies(s, placements, held, want); !again.Equal(want) {
				t.Fatalf("seed %d: asking again turned %v into %v", seed, want, again)
			}
		}
	}
}

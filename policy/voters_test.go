package policy

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// voterCandidates reads words such as "a1*": the letter is the domain, and the marks are ! leader, * voter,
// ? briefly silent, x dead, ~ behind and - no-vote.
func voterCandidates(text string) []VoterCandidate {
	var nodes []VoterCandidate
	for word := range strings.FieldsSeq(text) {
		has := func(marks string) bool { return strings.ContainsAny(word[2:], marks) }
		node := VoterCandidate{
			Name: word[:2], Domain: word[:1], Voter: has("*!"), Leader: has("!"), NoVote: has("-"), Behind: has("~"),
		}
		if has("?") {
			node.Silent = time.Second
		} else if has("x") {
			node.Silent = VoterGrace
		}
		nodes = append(nodes, node)
	}
	return nodes
}

func TestVoters(t *testing.T) {
	for _, c := range []struct{ story, nodes, want string }{
		{"two nodes have one voter", "a1 a2!", "a2"},
		{"four have three", "a1 a2 a3 a4!", "a1 a2 a4"},
		{"many have five, spread", "a1! a2 a3 a4 b1 b2 c1", "a1 a2 b1 b2 c1"},
		{"a new domain gets a seat", "a1* a2* a3! b1", "a1 a3 b1"},
		{"an equal newcomer gets none", "a1 a2! a3* a4*", "a2 a3 a4"},
		{"nor does one that is behind or unwilling", "a1! a2* a3* b1~ c1-", "a1 a2 a3"},
		{"a restart changes nothing", "a1! a2* a3* a4* a5*?", "a1 a2 a3 a4 a5"},
		{"a dead voter is replaced", "a1! b1* c1*x a2", "a1 a2 b1"},
		{"or kept if nobody can replace it", "a1! a2* a3*x", "a1 a2 a3"},
		{"five with two dead become three", "a1! a2* a3* a4*x a5*x", "a1 a2 a3"},
		{"a voter restarted with no-vote gives way", "a1! a2* a3*- a4", "a1 a2 a4"},
		{"unless it is the last", "a1!-", "a1"},
	} {
		if got := strings.Join(Voters(voterCandidates(c.nodes)), " "); got != c.want {
			t.Errorf("%s: %s gives %s, want %s", c.story, c.nodes, got, c.want)
		}
	}
}

func TestVotersSettleInOneStep(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	marks := []string{"", "", "*", "*", "*x", "x", "~", "-", "*-"}
	for range 2000 {
		text := "a0!"
		for i := range random.IntN(9) {
			text += fmt.Sprintf(" %c%d%s", 'a'+random.IntN(4), i+1, marks[random.IntN(len(marks))])
		}
		nodes := voterCandidates(text)
		first := Voters(nodes)
		for i := range nodes {
			nodes[i].Voter = slices.Contains(first, nodes[i].Name)
		}
		if second := Voters(nodes); !slices.Equal(first, second) || !slices.Contains(first, "a0") || len(first) > 5 {
			t.Fatalf("%s gives %v, then %v", text, first, second)
		}
	}
}

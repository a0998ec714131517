package policy

import (
	"cmp"
	"slices"
	"time"
)

// VoterGrace is how long a silent voter keeps its seat, which is enough for a restart.
const VoterGrace = 10 * time.Second

// VoterCandidate is a node as the choice of voters sees it.
type VoterCandidate struct {
	Name, Domain  string
	Voter, Leader bool
	NoVote        bool
	// Silent is how long the node has not answered; 0 if it answers.
	Silent time.Duration
	// Behind is set while the node is catching up with the log.
	Behind bool
}

// Voters returns, sorted, the names of the nodes that should vote: five if there are that many, else three, else
// one, spread over domains as evenly as possible. Given its own result, it changes nothing. It changes nothing
// either while a voter may be restarting, and leaves a dead voter its seat rather than go below three.
func Voters(nodes []VoterCandidate) []string {
	var sitting, dead []string
	var able []VoterCandidate
	restarting, willing := false, 0
	for _, node := range nodes {
		if node.Voter {
			sitting = append(sitting, node.Name)
			restarting = restarting || (node.Silent > 0 && node.Silent < VoterGrace)
		}
		if node.NoVote {
			continue
		}
		if node.Voter {
			willing++
		}
		if node.Silent == 0 && (node.Voter || !node.Behind) {
			able = append(able, node)
		} else if node.Voter {
			dead = append(dead, node.Name)
		}
	}
	if restarting || len(able) == 0 {
		slices.Sort(sitting)
		return sitting
	}

	// An even number of voters survives no more failures than one fewer does.
	odd := len(able) - 1 + len(able)%2
	seats := max(min(5, odd), min(3, willing))
	chosen := spreadVoters(able, min(seats, len(able)))
	slices.Sort(dead)
	chosen = append(chosen, dead[:seats-len(chosen)]...)
	slices.Sort(chosen)
	return chosen
}

// spreadVoters gives each seat to the domain that has the fewest, and within that to whoever already holds one.
func spreadVoters(able []VoterCandidate, seats int) []string {
	seniority := func(node VoterCandidate) int {
		switch {
		case node.Leader:
			return 2
		case node.Voter:
			return 1
		}
		return 0
	}
	var chosen []string
	held := map[string]int{}
	for range seats {
		slices.SortFunc(able, func(a, b VoterCandidate) int {
			return cmp.Or(held[a.Domain]-held[b.Domain], seniority(b)-seniority(a), cmp.Compare(a.Name, b.Name))
		})
		chosen = append(chosen, able[0].Name)
		held[able[0].Domain]++
		able = able[1:]
	}
	return chosen
}

package migrate

import "github.com/thalweg-io/thalweg/internal/cluster"

// Sample returns what each run on this node has done since the last call. It is for one goroutine.
func (n *Node) Sample() (tallies []cluster.RunTally) {
	for _, p := range n.allParts() {
		p.mu.Lock()
		for _, r := range p.runs.active {
			if r.Run == nil {
				continue
			}
			if tally, running := r.Sample(); running {
				tally.Incarnation, tally.Generation = p.member.Job.Incarnation, r.generation
				tally.Timed = p.member.Job.Run.Program.Goals.Deadline > 0
				tallies = append(tallies, tally)
			}
		}
		p.mu.Unlock()
	}
	return tallies
}

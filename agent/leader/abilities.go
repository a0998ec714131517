package leader

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/compile"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/migrate"
	"github.com/thalweg-io/thalweg/migrate/protocol"
	"github.com/thalweg-io/thalweg/policy"
)

// checkAbilities refuses a program with a vertex that no node could run.
func (l *Leader) checkAbilities(program protocol.Program) error {
	t := l.term.Load()
	if t == nil {
		return ErrNotLeading
	}
	for {
		nodes, complete := t.heardNodes()
		var err error
		for _, d := range program.Demands {
			if err == nil && len(d.Requires) > 0 {
				err = policy.Unable(d, nodes)
			}
		}
		// A node tells of its abilities in its first answer, and is taken for down if that is long in coming.
		if err == nil || complete || !migrate.Bell(nil).Wait(t.ctx, 20*time.Millisecond) {
			return err
		}
	}
}

// heardNodes lists the nodes, and reports whether each has either answered or been given up on.
func (t *term) heardNodes() (nodes []cluster.Node, complete bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	complete = true
	for _, p := range t.peers {
		nodes, complete = append(nodes, p.Node), complete && p.Health != protocol.Unknown
	}
	slices.SortFunc(nodes, func(a, b cluster.Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes, complete
}

// explainForeign adds to the problems of a job that names a type which this agent was not built with.
func (l *Leader) explainForeign(j *job.Job, problems error) error {
	own := compile.Abilities(connector.Host{})
	for _, ability := range compile.ForeignTypes(j) {
		if !slices.Contains(own, ability) {
			return errors.Join(problems, fmt.Errorf("the leader, %s, lacks the %s; run a build that has it on every "+
				"agent that may lead, and start the others with --no-vote", l.Name, ability))
		}
	}
	return problems
}

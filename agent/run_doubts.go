package agent

import (
	"fmt"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/engine"
)

// doubtPatience is how long a field may stay away from a job that is still running before that is pointed out.
const doubtPatience = 3 * time.Second

// doubts points out, once each, what is allowed but most likely a mistake in the job.
type doubts struct {
	graph *engine.Graph
	warn  func(string)
	since map[string]time.Time
	told  map[string]bool
}

func newDoubts(graph *engine.Graph, warn func(string)) *doubts {
	return &doubts{graph: graph, warn: warn, since: map[string]time.Time{}, told: map[string]bool{}}
}

func (d *doubts) review(flows map[string]cluster.Flow, final bool) {
	raise := func(doubt string) {
		if d.since[doubt].IsZero() {
			d.since[doubt] = time.Now()
		}
		if d.warn != nil && !d.told[doubt] && (final || time.Since(d.since[doubt]) >= doubtPatience) {
			d.told[doubt] = true
			d.warn(doubt)
		}
	}
	for _, v := range d.graph.Vertices {
		flow := flows[v.Name]
		for _, field := range flow.Lacking() {
			raise(fmt.Sprintf("%s: no tuple has had the field %q; check its spelling and case", v.Name, field))
		}
		if final && flow.Misses > 0 && flow.Out == 0 {
			raise(v.Name + ": no tuple found a partner; if a key is text in one input and a number in the other, " +
				"declare one type for both with fields")
		}
	}
}

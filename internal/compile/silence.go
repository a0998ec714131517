package compile

import (
	"time"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/operator"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// idleAfter is a vertex's engine.Vertex.IdleAfter: the longest `idle` of the parsers that give its tuples a time.
func (c *compilation) idleAfter(source *vertex) (after time.Duration) {
	if source.built.Source == nil || source.out.Finite || source.out.Timed {
		return 0
	}
	for _, v := range c.vertices {
		parse, parses := v.config.(*operator.Parse)
		if !parses || parse.Time == nil || !v.later[tuple.EventTime] || !v.lineage(map[*vertex]bool{})[source] {
			continue
		}
		idle := format.DefaultIdle
		if parse.Time.Idle != nil {
			idle = time.Duration(*parse.Time.Idle)
		}
		after = max(after, idle, time.Millisecond)
	}
	return after
}

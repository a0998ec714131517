package protocol_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// checkpoint returns what takes the log back to the present, as `thalweg recover` does on a node that hears no more.
// What is published meanwhile is forgotten, since it may be written again.
func (w *world) checkpoint() (rewind func()) {
	state, index, then := w.state, w.index, w.history
	then.last, then.output, then.published = maps.Clone(w.last), maps.Clone(w.output), maps.Clone(w.published)
	return func() {
		w.state, w.index, w.history, w.events = state.Rewound(w.Uint64(), epoch0.Add(w.now)), index, then, nil
		w.elect()
	}
}

func TestARewoundLogUsesNoPointTwice(t *testing.T) {
	for name, restart := range map[string]bool{"agents restarted": true, "agents left running": false} {
		t.Run(name, func(t *testing.T) {
			story(t, "x x", func(w *world) {
				rewind := w.checkpoint()
				// Each time, the log misses a recovery whose first deltas have reached a disk.
				for range 2 {
					w.nodes[0].crash()
					w.nodes[0].start()
					attempt := w.job().Attempt
					w.until("a delta of a new attempt is synced", func() bool {
						j := w.job()
						return j.Attempt > attempt && j.Barrier != nil && slices.ContainsFunc(w.nodes, func(n *node) bool {
							return n.disk.holds(w.sinkShard(), j.Barrier.Point)
						})
					})
					lost := w.job()
					rewind()
					for _, n := range w.nodes {
						if restart {
							n.crash()
							n.start()
						}
					}
					w.until("the job starts", func() bool { return w.job().Phase == protocol.Running })
					require(w.job().Attempt != lost.Attempt && w.job().Rewound, "attempt %d is used again", lost.Attempt)
					if !restart {
						break
					}
				}
				w.commits(2)
				require(!w.job().Rewound, "the sinks are still taken to be ahead")
			})
		})
	}
}

func TestARewindLeapsPastEveryNumberThatMayBeInUse(t *testing.T) {
	old := protocol.State{Index: 9, Jobs: map[string]*protocol.Job{jobName: {
		Name: jobName, Version: 9, Phase: protocol.Running, Move: &protocol.Move{}, Export: &protocol.Export{ID: 8},
	}}}
	s := old.Rewound(0, epoch0)
	s, err := s.Apply(10, *s.Jobs[jobName].Stamp(protocol.Command{Goal: protocol.Paused}, epoch0))
	j := s.Jobs[jobName]
	if least := min(uint64(j.Attempt), uint64(j.Generations), uint64(j.States), j.Version); err != nil || least < 1e6 {
		t.Errorf("the record is %+v; error %v", j, err)
	}
	if j.Phase != protocol.Waiting || j.Move != nil || j.Export != nil || old.Jobs[jobName].Move == nil {
		t.Errorf("the record went from %+v to %+v", old.Jobs[jobName], j)
	}
}

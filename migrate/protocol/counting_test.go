package protocol_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// A new leader must not give up on a job for want of a node that it has yet to hear from.
func TestANewLeaderCountsItsNodesBeforeItSaysThatOneIsMissing(t *testing.T) {
	for name, trouble := range map[string]func(w *world, outsider *node){
		"a task needs its domain": func(w *world, outsider *node) {
			outsider.Domain, w.job().Run.Program.Demands[sink].Domain = "y", "y"
			w.sinkNode().crash()
			w.sinkNode().start()
		},
		"a disk is full": func(w *world, _ *node) {
			w.sinkNode().full = w.now + 5*time.Second
			w.until("the disk fails", func() bool { return w.sinkNode().part.diskError != "" })
		},
	} {
		t.Run(name, func(t *testing.T) {
			story(t, "x x", func(w *world) {
				outsider := &node{w: w, at: 2, Node: w.nodes[0].Node, disk: disk{}}
				outsider.Name = "c"
				trouble(w, outsider)
				outsider.start()
				outsider.frozen, w.nodes = w.now+patience/2, append(w.nodes, outsider)
				w.elect()
				if p := w.sinkNode().part; p != nil {
					p.reportAt = w.now + 4*tick
				}
				w.commits(2)
				rests := func(line string) bool { return strings.HasPrefix(line, "rest") }
				require(!slices.ContainsFunc(w.transcript, rests) && w.job().Phase == protocol.Running, "after %q", w.transcript)
			})
		})
	}
}

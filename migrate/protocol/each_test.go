package protocol_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// In some jobs, each split is the files of one node: the first or the last, which have these labels.
var webLabels = map[string]string{"role": "web"}

func onEach(p protocol.Program) protocol.Program {
	p.Demands[source].Each, p.Demands[source].Node = webLabels, ""
	return p
}

// canRead reports whether a source's task is where its i-th split is.
func (t *task) canRead(i int) bool {
	homes := t.Placement[source].Homes
	return t.Program.Demands[source].Each == nil || slices.Index(homes, t.part.Node) == int(t.ids[i].Index)
}

// checkHomes requires that a node keeps its shard, whose offsets mean nothing on another.
func checkHomes(old, j *protocol.Job) {
	if old != nil {
		before, homes := old.Run.Placement[source].Homes, j.Run.Placement[source].Homes
		require(len(homes) >= len(before) && slices.Equal(homes[:len(before)], before), "the homes went from %v to %v", before, homes)
	}
}

func TestANodeThatJoinsAndCannotReadDoesNotStopTheOthers(t *testing.T) {
	w := newWorld(1, "x", "x", "x")
	w.log = t.Logf
	joiner := w.nodes[2]
	joiner.crash()
	if broken := violated(func() {
		w.submit(onEach(program("out", "", "")))
		w.commits(2)
		joiner.unreadable = true
		joiner.start()
		w.await(30*time.Second, never)
		undone := w.logged(protocol.MoveUndone)
		require(w.job().Phase == protocol.Running, "the job is %s: %s", w.job().Phase, w.job().Cause)
		require(len(undone) == 1 && strings.Contains(undone[0], "on c, permission denied"), "the moves undone are %q", undone)
		joiner.unreadable = false
		w.settle(false)
		require(w.job().Phase == protocol.Finished, "the job is %s", w.job().Phase)
	}); broken != "" {
		t.Fatal(broken)
	}
}

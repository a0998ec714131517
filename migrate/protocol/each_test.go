package protocol_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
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

func finiteOnEach() protocol.Program {
	p := onEach(program("out", "", ""))
	p.Demands[source].Finite = true
	return p
}

func TestFiniteInputNamesTheNodeThatCameTooLate(t *testing.T) {
	w := newWorld(1, "x", "x", "x")
	w.log = t.Logf
	joiner, p := w.nodes[2], finiteOnEach()
	// The model's second split would wait for ever for its node.
	p.Demands[source].Shards, p.Demands[source].Limit = 1, 1
	joiner.crash()
	stranger := w.term.peers[joiner.Name]
	stranger.Labels = nil
	w.term.peers[joiner.Name] = stranger
	if broken := violated(func() {
		w.submit(p)
		w.commits(2)
		joiner.start()
		w.elect()
		w.commits(5)
		const unread = "in does not read on c, as without `follow`"
		require(strings.Contains(w.term.Progress(w.view()).Waiting, unread), "%+v", w.term.Progress(w.view()))
		w.inputEnds = 0
		w.reaches(protocol.Finished)
		require(strings.Contains(w.job().Cause, unread), "the cause is %q", w.job().Cause)
	}); broken != "" {
		t.Fatal(broken)
	}
}

func TestFiniteInputIsRefusedWhileOneOfItsNodesCannotBeRead(t *testing.T) {
	p := finiteOnEach()
	unplaced := make(cluster.Placement, len(p.Demands))
	for want, peer := range map[string]protocol.Peer{
		"<nil>":               {Health: protocol.Down},
		"c, which is down":    {Health: protocol.Down, Node: cluster.Node{Labels: webLabels}},
		"c, which is drained": {Health: protocol.Up, Node: cluster.Node{Labels: webLabels, Status: cluster.Draining}},
	} {
		err := protocol.View{Peers: map[string]protocol.Peer{"c": peer}}.CheckInputs(p, unplaced)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFiniteInputWaitsForANodeThatFailsBeforeTheFirstStart(t *testing.T) {
	w := newWorld(1, "x", "x", "x")
	w.log = t.Logf
	if broken := violated(func() {
		w.nodes[2].crash()
		w.submit(finiteOnEach())
		w.reaches(protocol.Waiting)
		require(strings.Contains(w.job().Cause, "c, which is down"), "the cause is %q", w.job().Cause)
		w.nodes[2].start()
		w.settle(false)
		require(w.job().Phase == protocol.Finished && w.job().Cause == "", "it is %s: %s", w.job().Phase, w.job().Cause)
	}); broken != "" {
		t.Fatal(broken)
	}
}

func TestAnUpdateToFiniteInputIsRefusedWhileOneOfItsNodesIsDown(t *testing.T) {
	story(t, "x x x", func(w *world) {
		w.nodes[2].crash()
		w.await(5*time.Second, never)
		w.commits(1)
		p := finiteOnEach()
		_, _, err := w.term.Update(w.view(), p, []string{p.Demands[source].Name})
		require(strings.Contains(fmt.Sprint(err), "c, which is down"), "the update gave %v", err)
		w.nodes[2].start()
	})
}

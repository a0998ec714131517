package protocol_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// story runs a scenario on a job that has committed twice, and then has the job finish with the right output.
func story(t *testing.T, domains string, scenario func(*world)) {
	t.Helper()
	w := newWorld(1, strings.Fields(domains)...)
	w.log = t.Logf
	if broken := violated(func() {
		w.submit(program("out", "", ""))
		w.commits(2)
		w.transcript = nil
		scenario(w)
		w.settle(false)
		require(w.job().Phase == protocol.Finished || w.lost(), "the job is %s", w.job().Phase)
	}); broken != "" {
		t.Fatal(broken)
	}
}

func (w *world) until(what string, holds func() bool) {
	require(w.await(time.Minute, holds), "waited in vain until %s, after %q", what, w.lastCommands())
}

func (w *world) commits(count uint64) {
	goal := w.job().Committed.Epoch + count
	w.until("epochs commit", func() bool { return w.job().Committed.Epoch >= goal })
}

func (w *world) reaches(phase protocol.Phase) {
	w.until("the job is "+string(phase), func() bool { return w.job().Phase == phase })
}

func (w *world) expect(commands string) {
	got := strings.Join(w.transcript, ", ")
	require(got == commands, "the commands were\n%s\nand not\n%s", got, commands)
	w.transcript = nil
}

func (w *world) request(c *protocol.Command, err error) {
	require(err == nil && c != nil, "the request gave %v, %v", c, err)
	require(w.apply(*c) == nil, "the request was refused")
}

func (w *world) sinkShard() cluster.ShardID {
	return cluster.ShardID{State: w.job().Run.Placement[sink].State}
}

func (w *world) sinkNode() *node { return w.node(w.job().Run.Placement[sink].Tasks[0]) }

// sinkCopy returns the node other than its owner that holds the sink's shard, or one that does not hold it.
func (w *world) sinkCopy(holds bool) *node {
	return w.nodes[slices.IndexFunc(w.nodes, func(n *node) bool {
		return n != w.sinkNode() && w.job().Held.Has(w.sinkShard(), n.Name) == holds
	})]
}

// moveSink starts to move the sink to a node that has no copy of it.
func (w *world) moveSink() *node {
	to := w.sinkCopy(false)
	w.request(w.term.Move(w.view(), migration(sink, 0, to.Name)))
	return to
}

func (w *world) moveEnds() { w.until("the move ends", func() bool { return w.job().Move == nil }) }

func TestAHandoff(t *testing.T) {
	story(t, "x x x", func(w *world) {
		from, to := w.sinkNode(), w.moveSink()
		w.moveEnds()
		w.expect("move to " + to.Name + ", copy, barrier, commit, barrier, commit, switch, commit")
		require(w.sinkNode() == to && w.job().Attempt == 1, "the sink did not move within the attempt")
		require(w.job().Held.Has(w.sinkShard(), from.Name), "the old owner is not the standby")
	})
}

func TestAMoveFindsAGapBetweenEpochsThatRunBackToBack(t *testing.T) {
	story(t, "x x x", func(w *world) {
		w.interval = 0
		w.elect()
		w.commits(2)
		to := w.moveSink()
		w.commits(10)
		require(w.sinkNode() == to, "the move is still waiting")
	})
}

func TestTheLeaderDiesInEachPhaseOfAMove(t *testing.T) {
	for steps, phase := range []string{
		"recorded", "copying", "first round", "between rounds", "second round", "caught up", "switching", "switched",
	} {
		t.Run(phase, func(t *testing.T) {
			story(t, "x x x", func(w *world) {
				to := w.moveSink()
				w.until(phase, func() bool { return len(w.transcript) > steps })
				w.elect()
				w.moveEnds()
				w.commits(1)
				require(w.sinkNode() == to && w.job().Attempt == 1, "the new leader did not finish the move")
			})
		})
	}
}

func TestATargetDiesBeforeTheSwitch(t *testing.T) {
	story(t, "x x x", func(w *world) {
		idle := w.nodes[0]
		w.request(&protocol.Command{Drain: &protocol.Drain{Node: idle.Name}}, nil)
		w.until("the node is empty", func() bool { return w.emptied() && w.rebuilt() })
		w.request(&protocol.Command{Drain: &protocol.Drain{Node: idle.Name, Undo: true}}, nil)
		w.request(w.term.Move(w.view(), migration(sink, 0, idle.Name)))
		idle.crash()
		w.moveEnds()
		require(slices.Contains(w.transcript, "undo "+idle.Name+" failed") && w.job().Attempt == 1, "%q", w.transcript)
		idle.start()
	})
}

func TestATargetDiesDuringTheSwitch(t *testing.T) {
	story(t, "x x x", func(w *world) {
		to := w.moveSink()
		w.until("the switch", func() bool { return w.job().Switching() })
		to.crash()
		w.commits(1)
		require(w.sinkNode() != to && w.job().Attempt == 2, "the job did not go back to the old run")
		to.start()
	})
}

func TestALateAcknowledgementDuringARestore(t *testing.T) {
	story(t, "x x x", func(w *world) {
		owner, standby, committed := w.sinkNode(), w.sinkCopy(true), w.job().Committed
		standby.stalled = w.now + time.Hour
		w.until("a delta waits for the disk", func() bool {
			return slices.ContainsFunc(standby.part.unwritten, func(c chunk) bool { return c.id == w.sinkShard() })
		})
		old, before := w.job(), standby.part.Member
		owner.crash()
		w.until("the next attempt", func() bool { return w.job().Attempt == 2 })

		standby.stalled = 0
		w.until("the delta is synced", func() bool { return standby.disk.holds(w.sinkShard(), old.Barrier.Point) })
		w.term.Hear(standby.Name, before.Report(standby.disk.holds, standby.part.inMemory))
		late := protocol.Command{Commit: &protocol.Commit{Point: old.Barrier.Point}}
		require(errors.Is(w.apply(*old.Stamp(late, epoch0)), protocol.ErrStale), "an old leader's commit was taken")
		require(errors.Is(w.apply(*w.job().Stamp(late, epoch0)), protocol.ErrOutOfTurn), "an old epoch was committed")
		require(standby.disk.holds(w.sinkShard(), committed), "the epoch being restored was deleted")

		w.commits(1)
		require(w.job().Committed == cluster.Point{Attempt: 2, Epoch: committed.Epoch + 1}, "%v", w.job().Committed)
		require(!standby.part.Accepts(w.sinkShard(), old.Barrier.Point), "a copy takes work of an old attempt")
		owner.start()
	})
}

func TestOutputStaysUnpublishedForManyEpochsAndThenItsNodeDies(t *testing.T) {
	story(t, "x x x", func(w *world) {
		owner, state := w.sinkNode(), w.sinkShard().State
		w.sinkBlocked = w.now + time.Hour
		w.commits(30)
		require(len(w.output[state]) > len(w.published[state])+perSplit, "no output is waiting")
		owner.wipe()
		w.sinkBlocked = 0
		w.commits(1)
		require(w.published[state] == w.output[state], "the standby did not publish it")
		owner.start()
	})
}

func TestAJobWaitsForItsOnlyCopy(t *testing.T) {
	story(t, "x x x", func(w *world) {
		owner, standby := w.sinkNode(), w.sinkCopy(true)
		owner.crash()
		standby.wipe()
		standby.start()
		w.reaches(protocol.Waiting)
		attempt := w.job().Attempt
		w.await(10*time.Second, never)
		require(w.job().Attempt == attempt, "the job starts and waits by turns")
		require(strings.HasSuffix(w.job().Cause, "it needs "+owner.Name), "%s", w.job().Cause)
		owner.start()
	})
}

func TestAJobWithNoCopyLeftPauses(t *testing.T) {
	story(t, "x x", func(w *world) {
		for _, n := range w.nodes {
			n.wipe()
			n.start()
		}
		w.reaches(protocol.Paused)
		require(strings.Contains(w.job().Cause, "damaged or gone"), "%s", w.job().Cause)
	})
}

func TestAFullDiskPausesAJobUntilItIsResumed(t *testing.T) {
	story(t, "x x", func(w *world) {
		w.nodes[0].full = w.now + time.Hour
		w.reaches(protocol.Paused)
		require(strings.HasPrefix(w.job().Cause, "a cannot write copies"), "%s", w.job().Cause)
		w.nodes[0].full = 0
		w.resume()
		w.commits(1)
	})
}

func TestAnUpdatePublishesBeforeItDropsASink(t *testing.T) {
	story(t, "x x", func(w *world) {
		c, _, err := w.term.Update(w.view(), program("other", "", ""), nil)
		w.request(c, err)
		w.moveEnds()
		w.expect("move update, copy, barrier, commit, barrier, commit, halt, commit, switch, commit")
	})
}

func TestAPausedJobGainsAVertex(t *testing.T) {
	story(t, "x x", func(w *world) {
		w.setGoal(protocol.Paused)
		w.reaches(protocol.Paused)
		c, _, err := w.term.Update(w.view(), program("other", "", ""), nil)
		w.request(c, err)
		// The nodes get the record before the new vertex has a place.
		w.nodes[0].obey(w.term, w.state.Index, w.job())
		w.nodes[0].part.step()
		_, err = w.term.Export(w.view(), "somewhere")
		require(errors.Is(err, protocol.ErrBusy), "a savepoint of an unplaced job gave %v", err)
	})
}

// BenchmarkDecide times the commonest decision: that there is nothing to do, for a job of 150 shards.
func BenchmarkDecide(b *testing.B) {
	w, p := newWorld(1, "x", "x", "y", "y", "z"), program("out", "", "")
	p.Demands[counter].Shards = 147
	w.submit(p)
	w.reaches(protocol.Running)
	j := *w.job()
	j.Held = j.Want
	v := w.view()
	v.Job = &j
	anywhere := func(cluster.ShardID, cluster.Point) bool { return true }
	for _, n := range w.nodes {
		member := protocol.Member{Node: n.Name, Boot: n.Boot, Job: &j}
		w.term.Hear(n.Name, member.Report(anywhere, anywhere))
	}
	b.ReportAllocs()
	for b.Loop() {
		if c, _ := w.term.Decide(v); c != nil {
			b.Fatal(describe(*c))
		}
	}
}

func TestADeadlineShortensTheEpochsOfAnExactlyOnceSink(t *testing.T) {
	story(t, "x x x", func(w *world) {
		hurried := program("out", "", "")
		hurried.Spec, hurried.Goals.Deadline, hurried.Demands[sink].Commits = []byte("out, sooner"), 300*time.Millisecond, true
		update, _, err := w.term.Update(w.view(), hurried, nil)
		w.request(update, err)
		w.moveEnds()
		w.commits(2)
		began := w.view().Now
		w.commits(4)
		took := w.view().Now.Sub(began)
		require(took < 4*hurried.Goals.Deadline, "four epochs took %s", took)
	})
}

func TestAnOutageThatHoldsUpABarrierRefusesAMoveAndIsNamedByADrain(t *testing.T) {
	story(t, "x x x", func(w *world) {
		from, to := w.sinkNode(), w.sinkCopy(false)
		w.load.outage, from.stalled = "the server refuses connections", w.now+time.Hour
		w.sinkCopy(true).stalled = from.stalled
		w.await(4*time.Second, never)
		_, err := w.term.Move(w.view(), migration(sink, 0, to.Name))
		require(err != nil && strings.Contains(err.Error(), w.load.outage), "the move gave %v", err)

		w.request(&protocol.Command{Drain: &protocol.Drain{Node: from.Name}}, nil)
		remaining, _ := w.term.Draining(w.view(), from.Name)
		require(strings.Contains(strings.Join(remaining, ", "), "`thalweg pause` and resume"), "there remain %q", remaining)
		w.setGoal(protocol.Paused)
		w.reaches(protocol.Paused)
		w.resume()
		w.reaches(protocol.Running)
		require(w.sinkNode() != from, "the way round has left the sink where it was")
		for _, n := range w.nodes {
			n.stalled = 0
		}
	})
}

func TestSavepointsGoOnAfterALeaderWhoseClockWasAhead(t *testing.T) {
	story(t, "x x", func(w *world) {
		w.job().Run.Program.Savepoints = &job.Savepoints{URL: "somewhere", Every: job.Duration(time.Hour)}
		w.job().Exported = w.view().Now.Add(24 * time.Hour)
		w.until("a savepoint", func() bool { return len(w.logged(protocol.Saved)) == 1 })
	})
}

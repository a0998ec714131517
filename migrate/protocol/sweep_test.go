package protocol

import (
	"errors"
	"testing"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// keeper is a running job with five rejects, whose store is its only vertex.
func keeper() *Job {
	placement := cluster.Placement{{State: 1, Tasks: []string{"a"}, Owners: []uint16{0}}}
	return &Job{Goal: Running, Phase: Running, Attempt: 1, States: 1, Rejected: 5, Run: Run{Placement: placement}}
}

func after(t *testing.T, j *Job, commands ...Command) (_ *Job, events []Event) {
	t.Helper()
	for _, c := range commands {
		var err error
		if j, events, err = j.apply(c); err != nil {
			t.Fatalf("%+v: %v", c, err)
		}
	}
	return j, events
}

func TestAReplayStaysAskedForUntilItsOwnEpochCommits(t *testing.T) {
	j, _ := after(t, keeper(), Command{Sweep: &Sweep{ID: 7, Kind: cluster.Replay}})
	j, _ = after(t, j, *j.ask(cluster.Replay), Command{Start: &Start{Placement: j.Run.Placement}})
	j, _ = after(t, j, *j.ask(cluster.Plain), Command{Commit: &Commit{Point: j.nextPoint(), Rejected: 6}})
	if !j.Replays() {
		t.Fatal("a recovery, or another epoch, ended the replay")
	}
	done, events := after(t, j, *j.ask(cluster.Replay), Command{Commit: &Commit{Point: j.nextPoint(), Rejected: 1}})
	if done.Sweep != nil || done.Rejected != 1 || events[0].Kind != Swept || events[0].Subject != 7 {
		t.Errorf("after its epoch: %+v, with %+v", done, events)
	}
	if paused, _ := after(t, j, *rest(Paused, "")); !paused.Replays() {
		t.Error("a user's pause called the replay off")
	}
	if failed, events := after(t, j, *rest(Failed, "broken")); failed.Replays() || events[0].Kind != SweepUndone {
		t.Errorf("a failure did not call the replay off: %+v", events)
	}
}

func TestAPurgeAtRestWaitsForASavepoint(t *testing.T) {
	j, _ := after(t, keeper(), Command{Sweep: &Sweep{Kind: cluster.Purge}})
	if j.sweepAtRest() != nil {
		t.Fatal("a running job's store was taken from under it")
	}
	if j, _ = after(t, j, *rest(Stopped, ""), Command{Export: &Export{ID: 3}}); j.sweepAtRest() != nil {
		t.Fatal("the store was taken from under a savepoint")
	}
	j, _ = after(t, j, Command{Report: &Outcome{ID: 3}}, Command{Discard: true})
	if j.Rejected != 0 || j.Sweep != nil || j.RejectsShard().State == 1 {
		t.Errorf("after the purge: %+v", j)
	}
}

func TestTheRejectsOfASavepointCanBePurgedBeforeTheFirstCommit(t *testing.T) {
	j := keeper()
	j.Rejected, j.Restore = 0, &Restore{Vertices: map[cluster.StateID]string{1: "_rejects"}}
	if _, err := (View{Job: j}).Sweep(cluster.Replay); !errors.Is(err, ErrBusy) {
		t.Errorf("a replay of rejects that no copy has yet: %v", err)
	}
	j, _ = after(t, j, *rest(Paused, "the store of rejects is full"))
	if c, err := (View{Job: j}).Sweep(cluster.Replay); c != nil || err == nil || errors.Is(err, ErrBusy) {
		t.Errorf("the same at rest: %v, %v", c, err)
	}
	c, err := View{Job: j}.Sweep(cluster.Purge)
	if c == nil {
		t.Fatalf("there is nothing to purge: %v", err)
	}
	if j, _ = after(t, j, *c, Command{Discard: true}); j.Restore.Vertices[j.RejectsShard().State] != "" {
		t.Error("the store would be restored all the same")
	}
}

func TestAReplayDoesNotCallOffAPurgeThatWaitsForASavepoint(t *testing.T) {
	j, _ := after(t, keeper(), *rest(Stopped, ""), Command{Export: &Export{}}, Command{Sweep: &Sweep{Kind: cluster.Purge}})
	if _, err := (View{Job: j}).Sweep(cluster.Replay); !errors.Is(err, ErrBusy) {
		t.Errorf("got %v", err)
	}
}

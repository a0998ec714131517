package multilang

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/connector/conformance"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func queueOf(t *testing.T, role string) conformance.Input {
	source, count := &Source{Program: program(t, role)}, filepath.Join(t.TempDir(), "count")
	source.Env = append(source.Env, job.Entry[string]{Key: "COUNT", Value: count})
	source.State = new(role == "resuming")
	return conformance.Input{Config: source, Host: connector.Host{AllowExec: true}, Repeats: role == "spout", Send: func(_, to int64) {
		must(0, os.WriteFile(count+".new", strconv.AppendInt(nil, to, 10), 0o600))
		must(0, os.Rename(count+".new", count))
	}}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"spout", "resuming"} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			conformance.Source(t, func(t *testing.T) conformance.Input { return queueOf(t, role) })
		})
	}
}

func spoutEnv(t *testing.T, emitted *int) connector.SourceEnv {
	return connector.SourceEnv{
		Context: t.Context(), Host: connector.Host{AllowExec: true}, Shards: []*state.Shard{state.NewShard()}, Epochs: true,
		Emit: func(b *tuple.Batch) { *emitted += b.Len }, Wake: func() {}, Waiting: func(error) {},
	}
}

func TestOnlyWhatHasCommittedIsAckedUnderItsOwnID(t *testing.T) {
	t.Parallel()
	in, emitted := queueOf(t, "spout"), 0
	s := must(must(in.Config.Bind(connector.Use{})).Open(spoutEnv(t, &emitted))).(*source)
	for epoch := range 2 {
		for in.Send(0, int64(2*epoch+2)); emitted < 2*epoch+2; time.Sleep(time.Millisecond) {
			must(s.Read(100))
		}
		s.Sealed(uint64(epoch + 1))
	}
	s.Committed(1)
	acked := func() []string { return recorded(in.Config.(*Source).Program) }
	for deadline := time.Now().Add(time.Minute); len(acked()) < 2 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	if s.Close(); !slices.Equal(acked(), []string{`0`, `"1"`}) {
		t.Errorf("it was acked %q", acked())
	}
}

func TestASpoutsLastTuplesComeWithItsEndAndItsRejectsCanBeReplayed(t *testing.T) {
	t.Parallel()
	config := &Source{
		Program: with(program(t, "resuming"), "LAST_WORDS", "yes"),
		Fields:  job.Mapping[string]{{Key: "id", Value: "int"}},
	}
	config.State = new(true)
	var reject tuple.Reject
	plan, emitted, woken := must(config.Bind(connector.Use{Needs: tuple.Needs{"id": true}})), 0, make(bell, 1)
	read := make(chan struct{})
	s := must(plan.Open(connector.SourceEnv{
		Host: connector.Host{AllowExec: true}, Shards: []*state.Shard{state.NewShard()}, Waiting: func(error) {},
		Emit: func(b *tuple.Batch) { emitted += b.Len }, Reject: func(r tuple.Reject) { reject = r },
		// The conversation stands still until the source has been read.
		Wake: func() { woken.ring(); <-read },
	}))
	for ended := false; !ended; read <- struct{}{} {
		<-woken
		if ended = must(s.Read(100)).Watermark == tuple.EndOfTime; emitted > 0 && !ended {
			t.Error("a barrier could come between the last tuples and the end")
		}
	}
	if err := plan.Layout.NewRedecoder().Check(reject.Replay); err != nil || emitted != 1 {
		t.Errorf("it emitted %d, and its reject gives %v", emitted, err)
	}
	close(read)
	s.Close()
}

func TestASpoutThatKeepsFailingPausesTheJob(t *testing.T) {
	t.Parallel()
	flooding := with(program(t, "resuming"), "FLOOD", "yes")
	flooding.State = new(true)
	for cause, p := range map[string]Program{"exit status 2": program(t, "stillborn"), "32 MiB without a sync": flooding} {
		s := must(must((&Source{Program: p}).Bind(connector.Use{Tries: 1})).Open(spoutEnv(t, new(int))))
		var err error
		for deadline := time.Now().Add(time.Minute); err == nil && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
			_, err = s.Read(1)
		}
		if s.Close(); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}

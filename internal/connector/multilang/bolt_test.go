package multilang

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func program(t testing.TB, role string) Program {
	return Program{Command: []any{must(os.Executable())}, Outputs: []string{"id"}, Env: job.Mapping[string]{
		{Key: "ROLE", Value: role}, {Key: "RECORD", Value: filepath.Join(t.TempDir(), "record")},
		{Key: "GORACE", Value: "atexit_sleep_ms=0"},
	}}
}

func with(p Program, variable, value string) Program {
	p.Env = append(slices.Clone(p.Env), job.Entry[string]{Key: variable, Value: value})
	return p
}

func recorded(p Program) []string {
	text, _ := os.ReadFile(p.Env.Get("RECORD"))
	return strings.Fields(string(text))
}

// rig plays the engine's part for a bolt.
type rig struct {
	*bolt
	got     []string
	rejects []tuple.Reject
	failure error
}

var numbers = tuple.Stream{Schema: tuple.Schema{{Name: "n", Written: true}}, Fields: []string{"n"}}

func open(t testing.TB, o *Operator, in tuple.Stream, shards ...*state.Shard) *rig {
	must(o.Needs(nil))
	r := &rig{}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	r.bolt = must(must(o.Bind(in, nil)).Open(operator.Env{
		Context: ctx, AllowExec: true, Tries: 3, Input: "up", Shards: shards,
		Wait: func(block func()) { block() }, Wake: func() {},
		Fail:   func(err error) { r.failure = err; cancel() },
		Reject: func(reject tuple.Reject) { r.rejects = append(r.rejects, reject) },
		Emit: func(b *tuple.Batch) {
			for row := range b.Len {
				r.got = append(r.got, string(tuple.AppendText(nil, b.Columns[0].Value(row))))
			}
		},
	})).(*bolt)
	t.Cleanup(func() { r.Close(); cancel() })
	return r
}

func batchOf(count int, value func(int) tuple.Value) *tuple.Batch {
	b := tuple.NewBatch(1)
	for ; b.Len < count; b.Len++ {
		b.Columns[0].Append(value(b.Len))
	}
	return b
}

func upTo(count int) *tuple.Batch {
	return batchOf(count, func(i int) tuple.Value { return tuple.OfInt(int64(i)) })
}

func (r *rig) run(b *tuple.Batch) *rig {
	r.Process(b)
	r.Drain()
	return r
}

func (r *rig) requireAllBut(t *testing.T, count int, missing ...int) {
	t.Helper()
	var want []string
	for i := range count {
		if !slices.Contains(missing, i) {
			want = append(want, strconv.Itoa(i))
		}
	}
	if !slices.Equal(r.got, want) || len(r.rejects) != len(missing) || r.failure != nil {
		t.Fatalf("got %v, the rejects %v and the failure %v", r.got, r.rejects, r.failure)
	}
}

func TestEachTuplePassesOnceAndInOrder(t *testing.T) {
	t.Parallel()
	for role, count := range map[string]int{"echo": 5000, "asking": 1000, "noisy": 3, "trailing": 2} {
		t.Run(role, func(t *testing.T) {
			open(t, &Operator{Program: program(t, role)}, numbers).run(upTo(count)).requireAllBut(t, count)
		})
	}
}

func TestATupleThatFailsIsRejectedAfterItsTriesAndItsNeighboursPass(t *testing.T) {
	t.Parallel()
	for role, cause := range map[string]string{
		"exiting": "exit status 1): unlucky", "failing": "failed it", "raising": "failed it: unlucky", "unfailing": "unlucky",
		"garbling": "debug output", "miscounting": "emitted 2 values",
	} {
		t.Run(role, func(t *testing.T) {
			o := &Operator{Program: program(t, role)}
			r := open(t, o, numbers).run(upTo(300))
			r.requireAllBut(t, 300, 13)
			if reject := r.rejects[0]; !strings.Contains(reject.Cause, cause) || string(reject.Raw) != `{"n":13}` {
				t.Errorf("the reject is %v", reject)
			}
			if tries := len(recorded(o.Program)); tries != 3 {
				t.Errorf("it was tried %d times", tries)
			}
		})
	}
}

func TestATupleWithTooManyUnackedEmitsIsRejectedAlone(t *testing.T) {
	t.Parallel()
	for name, loose := range map[string]string{"anchored": "", "loose": "before"} {
		t.Run(name, func(t *testing.T) {
			r := open(t, &Operator{Program: with(program(t, "flooding"), "LOOSE", loose)}, numbers)
			// The room that is left would hold the flood's values, but not its emits.
			const taken = mostHeldBytes - floodEmits*emitBytes/2
			r.heldBytes = taken
			r.run(upTo(30)).requireAllBut(t, 30, 13)
			if cause := r.rejects[0].Cause; !strings.Contains(cause, "more than 256 MiB") || r.heldBytes != taken {
				t.Errorf("the cause is %q, and %d bytes are still held", cause, r.heldBytes-taken)
			}
		})
	}
}

func withTimeout(p Program, d time.Duration) *Operator {
	p.Timeout = new(job.Duration(d))
	return &Operator{Program: p}
}

// warm starts the subprocess before it shortens the timeout, since starting may take long on a busy machine.
func warm(t *testing.T, role string, timeout time.Duration) *rig {
	o := withTimeout(program(t, role), time.Minute)
	r := open(t, o, numbers).run(upTo(1))
	r.got, *o.Timeout = nil, job.Duration(timeout)
	return r
}

func TestAHungBoltIsEnded(t *testing.T) {
	t.Parallel()
	r := warm(t, "hanging", 200*time.Millisecond)
	r.env.Tries = 1
	if r.run(batchOf(1, func(int) tuple.Value { return tuple.OfInt(13) })); len(r.rejects) != 1 ||
		!strings.Contains(r.rejects[0].Cause, "said nothing") || len(r.got) > 0 {
		t.Errorf("got %v and the rejects %v", r.got, r.rejects)
	}
}

func TestABusyBoltThatAnswersHeartbeatsLateLivesOn(t *testing.T) {
	t.Parallel()
	r := warm(t, "slow", 2*time.Second)
	first := r.process
	// The heartbeat waits behind all of these, for longer than the timeout.
	r.window = mostWindow
	if r.run(upTo(120)).requireAllBut(t, 120); r.process != first {
		t.Error("it was restarted")
	}
}

func TestABarrierDoesNotWaitForEverOnATupleThatIsNeverAnswered(t *testing.T) {
	t.Parallel()
	r := warm(t, "forgetful", time.Minute)
	r.env.Tries = 1
	r.Process(upTo(20))
	r.await(func() bool { return r.open == 1 })
	r.ignoredFor = time.Minute - 10*time.Millisecond
	r.Drain()
	r.requireAllBut(t, 20, 13)
}

func TestABoltThatCannotWorkPausesTheJobAndRejectsNothing(t *testing.T) {
	t.Parallel()
	stateless, absent := program(t, "echo"), program(t, "echo")
	stateless.State, absent.Command = new(true), "no-such-program --help"
	for cause, o := range map[string]*Operator{
		"exit status 2": {Program: program(t, "stillborn")}, "state: true needs": {Program: stateless}, "no program": {Program: absent},
	} {
		r := open(t, o, numbers, state.NewShard()).run(upTo(5))
		if r.failure == nil || !strings.Contains(r.failure.Error(), cause) || len(r.rejects) > 0 {
			t.Errorf("want %q, got %v and the rejects %v", cause, r.failure, r.rejects)
		}
	}
	r := open(t, &Operator{Program: program(t, "ackless")}, numbers)
	r.Process(upTo(2))
	r.await(r.holding)
	r.ignoredFor = defaultTimeout
	if r.Drain(); r.failure == nil || !strings.Contains(r.failure.Error(), "acked no tuple") {
		t.Errorf("a bolt that never acks gave %v", r.failure)
	}
	if _, err := must((&Operator{Program: stateless}).Bind(numbers, nil)).Open(operator.Env{}); err != errNotAllowed { //nolint:errorlint
		t.Errorf("without leave, got %v", err)
	}
}

func TestABatchingBoltIsTickedThroughABarrierAndLosesOnlyItsBadTuple(t *testing.T) {
	t.Parallel()
	const count = mostOpen + 1000
	r := open(t, &Operator{Program: program(t, "batching"), Tick: job.Duration(time.Hour)}, numbers).run(upTo(count))
	sum := 0
	for _, part := range r.got {
		sum += must(strconv.Atoi(part))
	}
	if sum != count*(count-1)/2-13 || len(r.rejects) != 1 {
		t.Errorf("the sum is %d, with the rejects %v", sum, r.rejects)
	}
}

func TestTicksComeOnTimeAndOnceMoreAtTheEnd(t *testing.T) {
	t.Parallel()
	r := open(t, &Operator{Program: program(t, "ticking"), Tick: job.Duration(5 * time.Millisecond)}, numbers)
	r.await(func() bool { return len(r.got) >= 3 })
	r.Tick = job.Duration(time.Hour)
	r.Process(upTo(10))
	r.Advance(tuple.EndOfTime)
	if r.Drain(); r.got[0] != "0" || r.got[len(r.got)-1] != "10" {
		t.Errorf("got %v", r.got)
	}
}

func TestTheWatermarkWaitsForTuplesInFlight(t *testing.T) {
	t.Parallel()
	r := open(t, &Operator{Program: program(t, "batching")}, numbers)
	r.Advance(10)
	r.Process(upTo(2))
	r.Advance(20)
	before := r.Watermark(20)
	if r.Drain(); before != 10 || r.Watermark(20) != 20 {
		t.Errorf("it was %d, and then %d", before, r.Watermark(20))
	}
}

func TestStateIsKeptInTheShardsByKey(t *testing.T) {
	t.Parallel()
	o, shards := &Operator{Program: program(t, "stateful"), Key: []string{"n"}}, []*state.Shard{state.NewShard(), state.NewShard()}
	o.State = new(true)
	threeKeys := batchOf(300, func(i int) tuple.Value { return tuple.OfInt(int64(i % 3)) })
	open(t, o, numbers, shards...).run(threeKeys)
	if got := open(t, o, numbers, shards...).run(upTo(4)).got; !slices.Equal(got, []string{"101", "101", "101", "1"}) {
		t.Errorf("got %v", got)
	}
}

func TestABoltGetsItsFilesItsEnvAndTheFieldsOfOpenInput(t *testing.T) {
	t.Setenv("PATH", "/somewhere")
	o := &Operator{Program: program(t, "telling")}
	o.Env = o.Env[:1]
	o.Attach([]job.Attachment{{Name: "lib/script", Content: []byte("shipped")}})
	records := []string{`{"from":1,"user-agent":"x"}`, `{"user-agent":"y"}`, `{"other":3}`}
	r := open(t, o, tuple.Stream{Schema: tuple.Schema{{Name: tuple.Record}}, Open: true})
	r.run(batchOf(3, func(i int) tuple.Value { return tuple.Value{Kind: tuple.JSON, Bytes: []byte(records[i])} }))
	const told = "[PATH=/somewhere ROLE=telling]shippedmap[up:map[default:[from_ user_agent]]] "
	if !slices.Equal(r.got, []string{told + "[1 x]", told + "[<nil> y]"}) || len(r.rejects) != 1 {
		t.Errorf("got %q and the rejects %v", r.got, r.rejects)
	}
}

func TestNoProcessIsLeftBehind(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*rig){
		"closed": func(r *rig) { r.Close() },
		// This is all that the agent's death does.
		"orphaned": func(r *rig) { r.process.leash.(leash).Closer.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			o, pipe := &Operator{Program: program(t, "parent")}, filepath.Join(t.TempDir(), "pipe")
			must(0, syscall.Mkfifo(pipe, 0o600))
			o.Env = append(o.Env, job.Entry[string]{Key: "PIPE", Value: pipe})
			opened := make(chan *os.File)
			go func() { opened <- must(os.Open(pipe)) }()
			r := open(t, o, numbers).run(upTo(1))
			held, began := <-opened, time.Now()
			defer held.Close()
			// The pipe ends when the bolt and its child have. The child would end by itself after a minute.
			end(r)
			must(io.ReadAll(held))
			if _, err := os.Stat(r.process.dir); err == nil || time.Since(began) > 50*time.Second {
				t.Errorf("after %s, its folder gives %v", time.Since(began), err)
			}
		})
	}
}

func TestABoltDoesNotGetWhatTheAgentInherited(t *testing.T) {
	reader, writer, err := os.Pipe()
	must(0, err)
	defer reader.Close()
	inherited := must(syscall.Dup(int(writer.Fd()))) // without close-on-exec
	writer.Close()
	open(t, &Operator{Program: program(t, "echo")}, numbers).run(upTo(1)).requireAllBut(t, 1)
	must(0, syscall.Close(inherited))
	must(0, reader.SetDeadline(time.Now().Add(20*time.Second)))
	if _, err := io.ReadAll(reader); err != nil {
		t.Errorf("the bolt or its warden holds the pipe open: %v", err)
	}
}

func TestOnlyABoltThatMayHideStateStaysPut(t *testing.T) {
	for state, hidden := range map[*bool]bool{nil: true, new(true): false, new(false): false} {
		plan := must((&Operator{State: state}).Bind(numbers, nil))
		if plan.Immovable != hidden || (plan.Caveat != "") != hidden {
			t.Errorf("with state %v, the plan is %+v", state, plan)
		}
	}
}

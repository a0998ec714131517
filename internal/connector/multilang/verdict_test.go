package multilang

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func TestAnotherTryRepeatsNoEmitWithoutAnchors(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"failing", "exiting", "raising"} {
		t.Run(role, func(t *testing.T) {
			o := &Operator{Program: with(program(t, role), "LOOSE", "before")}
			open(t, o, numbers).run(upTo(300)).requireAllBut(t, 300, 13)
			// The first that it ever emits are those of the tuple that fails, which follows others without a pause.
			r := open(t, &Operator{Program: with(o.Program, "FROM", "13")}, numbers)
			r.run(upTo(1)).window = mostWindow
			if r.run(upTo(15)); !slices.Equal(r.got, []string{"14"}) {
				t.Errorf("got %v", r.got)
			}
		})
	}
}

func TestAnEmitAfterAnAckIsNotLostWithTheNextTuple(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"failing", "exiting"} {
		o := &Operator{Program: with(program(t, role), "LOOSE", "after")}
		all := open(t, o, numbers).run(upTo(300))
		slices.SortFunc(all.got, func(a, b string) int { return must(strconv.Atoi(a)) - must(strconv.Atoi(b)) })
		all.requireAllBut(t, 300, 13)
		r := open(t, &Operator{Program: with(o.Program, "FROM", "12")}, numbers)
		r.run(upTo(1)).window = mostWindow
		if r.run(upTo(14)); !slices.Equal(r.got, []string{"12"}) {
			t.Errorf("%s gave %v", role, r.got)
		}
	}
}

func TestACrashAmongTheAcksOfABatchCountsNoTupleTwice(t *testing.T) {
	t.Parallel()
	r := open(t, &Operator{Program: with(program(t, "batching"), "DIES_AMONG_ACKS", "once")}, numbers).run(upTo(10))
	sum := 0
	for _, part := range r.got {
		sum += must(strconv.Atoi(part))
	}
	if sum != 45 || len(r.rejects) > 0 || len(recorded(r.Program)) != 1 {
		t.Errorf("got %v and the rejects %v", r.got, r.rejects)
	}
}

func TestALateAnswerToATryThatWasGivenUpRepeatsNothing(t *testing.T) {
	t.Parallel()
	r := warm(t, "belated", time.Minute)
	r.Process(upTo(20))
	r.await(func() bool { return r.open == 1 && r.holding() })
	r.ignoredFor = time.Minute
	if r.Drain(); len(r.got) != 20 || len(r.rejects) > 0 {
		t.Errorf("got %v and the rejects %v", r.got, r.rejects)
	}
}

func TestAMessageOfSeveralLinesGivesValuesOfOne(t *testing.T) {
	t.Parallel()
	r := open(t, &Operator{Program: program(t, "indenting")}, numbers).run(upTo(1))
	if len(r.got) != 1 || strings.ContainsAny(r.got[0], "\r\n") || !json.Valid([]byte(r.got[0])) {
		t.Errorf("got %q", r.got)
	}
}

func TestARejectCanBeReplayed(t *testing.T) {
	t.Parallel()
	r := open(t, &Operator{Program: program(t, "failing")}, numbers).run(upTo(20))
	if row, err := format.NewRebuilder(numbers).Row(r.rejects[0].Replay, 0); err != nil || row[0].Kind != tuple.Int || row[0].Int() != 13 {
		t.Errorf("got %v, %v", row, err)
	}
}

func TestWhatASubprocessSaysIsConcealed(t *testing.T) {
	var logged bytes.Buffer
	j := newJournal(identity{conceal: strings.NewReplacer("private", "?").Replace})
	j.logger = slog.New(slog.NewTextHandler(&logged, nil))
	// The second lies across the cut that keeps only the end.
	j.follow(strings.NewReader("a private\nprivate" + strings.Repeat("x", lastWordsBytes-4) + "\n"))
	j.note(&message{command: []byte(`"log"`), msg: []byte(`"b private"`)})
	j.note(&message{command: []byte(`"error"`), msg: []byte(`"c private"`)})
	if text := logged.String() + j.lastWords() + j.lastWords(); strings.Contains(text, "vate") || strings.Count(text, " ?") != 4 {
		t.Errorf("it shows %s", text)
	}
}

func TestTheProcessorTimeOfAWrappedProgramIsSeen(t *testing.T) {
	if _, err := os.Stat(filepath.Join("/proc/self/task", strconv.Itoa(os.Getpid()), "children")); err != nil {
		t.Skip(err)
	}
	t.Parallel()
	o := &Operator{Program: program(t, "spinning")}
	o.Command = []any{"/bin/sh", "-c", `"$0"; exit`, must(os.Executable())}
	r := open(t, o, numbers).run(upTo(1))
	if first, second := r.TakeCPU(), r.TakeCPU(); first < spin/2 || second >= first {
		t.Errorf("it took %s, and then %s", first, second)
	}
}

package sdktest_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/sdk/operator"
	"github.com/thalweg-io/thalweg/sdk/sdktest"
)

type order struct{ Key, Do string }

type report struct {
	Key  string
	Seen int
	Why  string
}

// puppet counts each key's tuples, and does what they say.
type puppet struct{ calls *int }

func (p *puppet) Process(c operator.Context[report], in order, seen *[]string) error {
	*p.calls++
	*seen = append(*seen, in.Do)
	c.Emit(report{in.Key, len(*seen), in.Do})
	switch in.Do {
	case "panic":
		c.SetTimer(operator.EventTime, c.Time())
		panic("told to")
	case "flake":
		if *p.calls%3 != 0 {
			return errors.New("not yet")
		}
	case "outage":
		if *p.calls < 20 {
			return operator.Outage{Cause: errors.New("down")}
		}
	case "event", "repeat", "spin":
		c.SetTimer(operator.EventTime, c.Time().Add(time.Minute))
	case "wall":
		c.SetTimer(operator.WallClock, c.Now().Add(time.Hour))
	case "stop":
		c.StopTimer(operator.EventTime)
	}
	return nil
}

func (p *puppet) OnTimer(c operator.Context[report], timer operator.Timer, seen *[]string) error {
	why := "timer"
	if timer.Final {
		why = "final"
	}
	c.Emit(report{c.Key()[0], len(*seen), why})
	switch (*seen)[0] {
	case "repeat":
		c.SetTimer(timer.Clock, timer.At.Add(time.Minute))
	case "spin":
		c.SetTimer(timer.Clock, timer.At)
	default:
		*seen = nil
	}
	return nil
}

func start(t *testing.T) (*sdktest.Task[order, report], *int) {
	calls := new(int)
	return sdktest.Keyed(t, &puppet{calls}, "key"), calls
}

func expect(t *testing.T, got []report, want ...report) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestAPanicRejectsItsTupleAndLeavesStateOutputAndTimers(t *testing.T) {
	task, calls := start(t)
	expect(t, task.Send(order{"a", ""}, order{"a", "panic"}, order{"a", ""}), report{"a", 1, ""}, report{"a", 2, ""})
	if *calls != 2+3 || len(task.Rejects) != 1 || !strings.HasPrefix(task.Rejects[0], "panic: told to (sdktest_test.go:") {
		t.Errorf("after %d calls, the rejects are %q", *calls, task.Rejects)
	}
	expect(t, task.End())
}

func TestALaterTryCountsOnceAndAnOutageUsesNone(t *testing.T) {
	task, _ := start(t)
	expect(t, task.Send(order{"a", "flake"}, order{"a", "outage"}), report{"a", 1, "flake"}, report{"a", 2, "outage"})
}

func TestTimersOfEventTime(t *testing.T) {
	task, _ := start(t)
	task.Send(order{"put off", "event"}, order{"stopped", "event"}, order{"stopped", "stop"}, order{"plain", "event"})
	task.SendAt(time.Unix(30, 0), order{"put off", "event"})
	task.Restart()
	expect(t, task.AdvanceTo(time.Unix(59, 0)))
	expect(t, task.AdvanceTo(time.Unix(60, 0)), report{"plain", 1, "timer"})
	expect(t, task.AdvanceTo(time.Unix(600, 0)), report{"put off", 2, "timer"})
	task.Restart()
	// Its state is gone, and a timer that is set behind the watermark fires at once.
	expect(t, task.SendAt(time.Unix(0, 0), order{"plain", "event"}), report{"plain", 1, "event"}, report{"plain", 1, "timer"})
}

func TestTimersOfTheWallClock(t *testing.T) {
	task, _ := start(t)
	task.Send(order{"a", "wall"})
	task.Restart()
	expect(t, task.Sleep(30*time.Minute))
	expect(t, task.Sleep(30*time.Minute), report{"a", 1, "timer"})
	expect(t, task.Send(order{"a", "wall"}), report{"a", 1, "wall"})
}

func TestTimersThatRepeatEndWithTheInput(t *testing.T) {
	task, _ := start(t)
	task.Send(order{"a", "repeat"}, order{"b", "spin"}, order{"c", "wall"})
	expect(t, task.AdvanceTo(time.Unix(120, 0)), report{"a", 1, "timer"}, report{"a", 1, "timer"})
	expect(t, task.End(), report{"a", 1, "final"}, report{"c", 1, "final"})
	if len(task.Rejects) != 1 || !strings.Contains(task.Rejects[0], "never end") {
		t.Errorf("the rejects are %q", task.Rejects)
	}
}

type number struct{ N int }

type countdown struct{}

func (countdown) Process(out operator.Output[number], in number) error {
	for n := range in.N {
		out.Emit(number{n})
	}
	return nil
}

func TestOneTupleMayEmitManyBatches(t *testing.T) {
	if got := sdktest.Stateless(t, countdown{}).Send(number{10_000}, number{1}); len(got) != 10_001 || got[9999].N != 9999 {
		t.Errorf("got %d tuples", len(got))
	}
}

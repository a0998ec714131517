package sdk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cli"
	"github.com/thalweg-io/thalweg/sdk/operator"
)

type reading struct {
	Sensor string
	At     time.Time
	Value  int
}

// sensors has a reading for each second, and ends only once some timer has fired if it is told to wait for that.
type sensors struct {
	Count int  `key:"count" required:"true"`
	Waits bool `key:"waits"`
	name  string
}

var fired = make(chan struct{}, 100)

func (*sensors) Shape() operator.Shape { return operator.Shape{Splits: 2, Finite: true} }

func (s *sensors) Open(_ context.Context, task operator.Task) error {
	s.name = fmt.Sprint("s", task.Split)
	return nil
}

func (s *sensors) Read(ctx context.Context, next *int) ([]reading, error) {
	if *next < s.Count {
		*next++
		return []reading{{s.name, time.Unix(int64(*next), 0), *next}}, nil
	}
	if s.Waits {
		select {
		case <-fired:
		case <-time.After(time.Minute):
		case <-ctx.Done():
		}
	}
	return nil, io.EOF
}

// silence emits the sum of a sensor's readings once it has had none for a while.
type silence struct {
	For time.Duration `key:"for"`
}

func (s *silence) Check() error {
	if s.For > time.Hour {
		return errors.New("for is too long")
	}
	return nil
}

func (s *silence) Process(c operator.Context[reading], in reading, sum *int) error {
	*sum += in.Value
	c.SetTimer(operator.WallClock, time.Now().Add(s.For))
	if in.Value == 3 {
		var none *int
		*sum = *none
	}
	return nil
}

func (s *silence) OnTimer(c operator.Context[reading], timer operator.Timer, sum *int) error {
	if *sum == 1+2+4+5 && !timer.Final {
		c.Emit(reading{Sensor: c.Key()[0], Value: *sum})
		fired <- struct{}{}
	}
	return nil
}

var (
	collecting sync.Mutex
	collected  []string
)

type collector struct{}

func (collector) Write(_ context.Context, readings []reading) error {
	if slices.ContainsFunc(readings, func(r reading) bool { return r.Value == 2 }) {
		return errors.New("no twos")
	}
	collecting.Lock()
	defer collecting.Unlock()
	for _, r := range readings {
		collected = append(collected, fmt.Sprint(r.Sensor, "=", r.Value))
	}
	return nil
}

func init() {
	Source("sensors", &sensors{})
	Keyed("silence", &silence{For: time.Hour})
	Sink("collector", collector{})
}

func command(t *testing.T, job string, args ...string) (status int, output string) {
	path := filepath.Join(t.TempDir(), "job.yaml")
	if err := os.WriteFile(path, []byte("name: test\n"+job), 0o600); err != nil {
		t.Fatal(err)
	}
	var stdout, stderr strings.Builder
	collected = nil
	status = cli.Main(append(args, path), nil, &stdout, &stderr)
	slices.Sort(collected)
	return status, stdout.String() + stderr.String()
}

const silenceJob = `
sources: {in: {type: sensors, count: 5, waits: true}}
operators: {sums: {type: silence, inputs: [in], key: [sensor], for: 5ms}}
sinks: {out: {type: collector, inputs: [sums]}}`

func TestAWallClockTimerWakesAnIdleJob(t *testing.T) {
	for _, args := range [][]string{{"run"}, {"run", "--data-dir", t.TempDir()}} {
		status, output := command(t, silenceJob, args...)
		if status != 3 || strings.Count(output, "nil pointer dereference (sdk_test.go:") != 2 ||
			!slices.Equal(collected, []string{"s0=12", "s1=12"}) {
			t.Errorf("%q gave %d, %q and\n%s", args, status, collected, output)
		}
	}
}

func TestASinkRejectsOnlyWhatItFailsOn(t *testing.T) {
	status, output := command(t, `
sources: {in: {type: sensors, count: 3}}
sinks: {out: {type: collector, inputs: [in]}}`, "run")
	if status != 3 || strings.Count(output, "no twos") != 2 || !slices.Equal(collected, []string{"s0=1", "s0=3", "s1=1", "s1=3"}) {
		t.Errorf("got %d, %q and\n%s", status, collected, output)
	}
}

func TestASourceSetsEventTime(t *testing.T) {
	status, output := command(t, `
sources: {in: {type: sensors, count: 14, time: {field: at, max_delay: 0s}}}
operators: {n: {type: aggregate, inputs: [in], window: {size: 10s}, values: {n: count()}}}
sinks: {out: {type: stdout, inputs: [n]}}`, "run")
	if status != 0 || !strings.Contains(output, `00:00:10Z","n":18}`) || !strings.Contains(output, `00:00:20Z","n":10}`) {
		t.Errorf("got %d and\n%s", status, output)
	}
}

func TestKeysAreCheckedLikeThoseOfBuiltInTypes(t *testing.T) {
	for _, c := range [][3]string{
		{"for: 5ms", "fore: 5ms", `"for"`}, {"for: 5ms", "for: 2h", "too long"}, {"key: [sensor], ", "", `"key" is missing`},
		{"[sensor]", "[censor]", `"sensor"`}, {"count: 5, ", "", `"count" is missing`}, {"silence", "silenc", `"silence"`},
	} {
		if status, output := command(t, strings.Replace(silenceJob, c[0], c[1], 1), "validate"); status != 2 || !strings.Contains(output, c[2]) {
			t.Errorf("%q gave %d and\n%s", c[1], status, output)
		}
	}
}

type misspelled struct{ silence }

func (*misspelled) OnTimer(operator.Timer) {}

type unstorable struct{}

func (unstorable) Process(operator.Context[reading], reading, *chan int) error { return nil }

func TestRegisteringWhatCannotWorkPanics(t *testing.T) {
	for cause, register := range map[string]func(){
		"already":          func() { Keyed("filter", &silence{}) },
		"OnTimer":          func() { Keyed("other", &misspelled{}) },
		"cannot be stored": func() { Keyed("other", unstorable{}) },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, cause) {
					t.Errorf("want %q, got %q", cause, got)
				}
			}()
			register()
		}()
	}
}

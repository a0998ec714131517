package conformance

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// verdict keeps a story's complaints from failing the test.
type verdict struct {
	testing.TB
	complaints string
}

func (v *verdict) Errorf(text string, args ...any) { v.complaints += fmt.Sprintf(text, args...) }
func (v *verdict) Skip(...any)                     { runtime.Goexit() }
func (v *verdict) Fatal(args ...any) {
	v.complaints += fmt.Sprint(args...)
	runtime.Goexit()
}

func complaintsOf(t *testing.T, tell func(testing.TB)) string {
	v := &verdict{TB: t}
	var story sync.WaitGroup
	story.Go(func() { tell(v) })
	story.Wait()
	return v.complaints
}

// counter is a finite source that saves its position with an error of skew.
type counter struct {
	skew, next int64
	env        connector.SourceEnv
}

func (c counter) Bind(connector.Use) (*connector.SourcePlan, error) {
	out := Stream
	out.Finite = true
	return &connector.SourcePlan{Out: out, Shards: 1, Open: func(env connector.SourceEnv) (connector.Source, error) {
		return &counter{c.skew, connector.SavedNumber(env.Shards[0], "next", 0), env}, nil
	}}, nil
}

func (c *counter) Read(limit int) (progress connector.Progress, err error) {
	b := tuple.NewBatch(1)
	for ; b.Len < limit && c.next < Count; b.Len, c.next = b.Len+1, c.next+1 {
		b.Columns[0].Append(tuple.OfInt(c.next))
	}
	if c.env.Emit(b); c.next >= Count {
		progress.Watermark = tuple.EndOfTime
	}
	return progress, nil
}

func (c *counter) Save()        { connector.SaveNumber(c.env.Shards[0], "next", c.next+c.skew) }
func (c *counter) Close() error { return nil }

func TestEachFaultCatchesASourceThatLosesOrRepeats(t *testing.T) {
	for skew, want := range map[int64]string{0: "", 1: "was lost", -1: "arrived 2 times"} {
		for _, story := range sourceStories[1:5] {
			got := complaintsOf(t, func(t testing.TB) { tellSource(t, Input{Config: counter{skew: skew}}, story.tell) })
			if !strings.Contains(got, want) || want == "" && got != "" {
				t.Errorf("%s, skew %d: got %q, want %q", story.name, skew, got, want)
			}
		}
	}
}

// ledger is an exactly-once sink in memory, but for its flaw.
type ledger struct {
	*format.Encoder
	flaw   string
	output *[]byte
	// end is where this task believes the output to end.
	end int64
}

func (ledger) Needs() tuple.Needs { return nil }

func (l ledger) Bind(in tuple.Stream, _ connector.Use) (*connector.SinkPlan, error) {
	return &connector.SinkPlan{Single: true, ExactlyOnce: true, Open: func(env connector.SinkEnv) (connector.Sink, error) {
		return &ledger{format.Output{}.NewEncoder(in.Schema, env.Reject), l.flaw, l.output, int64(len(*l.output))}, nil
	}}, nil
}

func (l *ledger) Publish(offset int64, output []byte) error {
	switch {
	case l.flaw == "repeats", l.flaw == "is unfenced" && offset >= l.end, offset == int64(len(*l.output)):
		*l.output = append(*l.output, output...)
	case l.flaw == "truncates":
		*l.output = append((*l.output)[:min(int(offset), len(*l.output))], output...)
	}
	l.end = max(l.end, offset+int64(len(output)))
	return nil
}

func (l *ledger) Published() (int64, error) { return int64(len(*l.output)), nil }
func (l *ledger) Write(output []byte) error { return l.Publish(l.end, output) }
func (l *ledger) Sync() error               { return nil }
func (l *ledger) Close() error              { return nil }

func TestTheStoriesCatchASinkThatLosesOrRepeats(t *testing.T) {
	usual := patience
	defer func() { patience = usual }()
	patience = 0
	for flaw, want := range map[string]map[string]string{
		"none":        {},
		"repeats":     {"kill": "times", "freeze": "times"},
		"is unfenced": {"freeze": "arrived 2 times"},
		"truncates":   {"freeze": "was lost"},
	} {
		for _, story := range sinkStories {
			var output []byte
			out := Output{Config: ledger{flaw: flaw, output: &output}, Read: func() []int64 { return IDs(t, output) }}
			got := complaintsOf(t, func(t testing.TB) { tellSink(t, out, story.tell) })
			if !strings.Contains(got, want[story.name]) || want[story.name] == "" && got != "" {
				t.Errorf("%s, with a sink that %s: got %q, want %q", story.name, flaw, got, want[story.name])
			}
		}
	}
}

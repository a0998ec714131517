// Package generate is the source that counts, flat out or on a schedule. Each seq belongs to the shard of its
// remainder, so one task emits them in order, and any grouping of shards emits each once.
package generate

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Source holds the keys.
type Source struct {
	Phase
	Phases []Phase      `key:"phases" doc:"Counts and rates that follow one another, in place of count and rate."`
	Time   *format.Time `key:"time" doc:"Takes each tuple's time from seq or due."`
}

// Phase is a run of tuples at one rate.
type Phase struct {
	Count *int64   `key:"count" doc:"How many tuples; endless if absent."`
	Rate  *float64 `key:"rate" doc:"Tuples a second, in all; flat out if absent."`
}

const shards, endless = connector.SourceShards, math.MaxInt64

// span is a phase's range of seq. Its gap between tuples is in microseconds, and 0 if it runs flat out.
type span struct {
	first, end int64
	gap        float64
}

func (s span) after(start, seq int64) int64 {
	return start + int64(min(float64(seq-s.first)*s.gap, 1e18))
}

func (c *Source) spans() (spans []span, err error) {
	phases, prefix := c.Phases, "phases."
	if len(phases) == 0 {
		phases, prefix = []Phase{c.Phase}, ""
	} else if c.Phase != (Phase{}) {
		return nil, &job.KeyError{Key: "phases", Cause: "it replaces count and rate", Fix: "move them into a phase"}
	}
	var first int64
	for _, phase := range phases {
		s := span{first: first, end: endless}
		switch {
		case first == endless:
			return nil, &job.KeyError{Key: "phases", Cause: "only the last phase may be endless", Fix: "give the others a count"}
		case phase.Count != nil && (*phase.Count < 0 || *phase.Count > 1<<62-first):
			return nil, &job.KeyError{Key: prefix + "count", Cause: "it must be between 0 and 2^62"}
		case phase.Rate != nil && !(*phase.Rate > 0):
			return nil, &job.KeyError{Key: prefix + "rate", Cause: "it must be more than 0", Fix: "leave it out to run flat out"}
		}
		if phase.Count != nil {
			s.end = first + *phase.Count
		}
		if phase.Rate != nil {
			s.gap = 1e6 / *phase.Rate
		}
		spans, first = append(spans, s), s.end
	}
	return spans, nil
}

// Bind implements connector.SourceConfig.
func (c *Source) Bind(use connector.Use) (*connector.SourcePlan, error) {
	spans, err := c.spans()
	if err != nil {
		return nil, err
	}
	timing, err := format.NewTiming(c.Time)
	if err != nil {
		return nil, err
	}
	out := tuple.Stream{Fields: []string{"seq", "due"}, Finite: spans[len(spans)-1].end != endless, Timed: c.Time != nil}
	var timeField string
	if c.Time != nil {
		if timeField = c.Time.Field; !slices.Contains(out.Fields, timeField) {
			return nil, &job.KeyError{Key: "time.field", Cause: "the fields are seq and due"}
		}
		if reader := timing.NewReader(); !readsNumbers(&reader) || c.Time.Clock != "" {
			return nil, &job.KeyError{Key: "time", Cause: "seq and due are numbers", Fix: "set format: unix_us"}
		}
	}
	for _, name := range out.Fields {
		if use.Needs.Has(name) {
			out.Schema = append(out.Schema, tuple.Field{Name: name, Kind: tuple.Int, Written: true})
		}
	}
	if use.Needs[tuple.EventTime] {
		out.Schema = append(out.Schema, tuple.Field{Name: tuple.EventTime, Kind: tuple.Time})
	}
	plan := &connector.SourcePlan{Out: out, Shards: shards, Signature: "generate 1"}
	// One task emits in order, and is enough for a paced source or for a single batch.
	plan.Serial = spans[len(spans)-1].end <= tuple.BatchRows || slices.ContainsFunc(spans, func(s span) bool { return s.gap > 0 })
	if use.Ordered {
		plan.Serial, plan.Signature = true, "generate 1 ordered"
	}
	plan.Open = func(env connector.SourceEnv) (connector.Source, error) {
		g := &generator{env: env, schema: out.Schema, spans: spans, timeField: timeField, times: timing.NewReader()}
		if g.clock = timing.NewClock(use.Needs[tuple.EventTime], out.Finite); !use.Ordered {
			g.mask = shards - 1
		}
		if g.restore(); g.seq == endless {
			return connector.Splitless{Finite: out.Finite}, nil
		}
		return g, nil
	}
	return plan, nil
}

func readsNumbers(reader *format.TimeReader) bool {
	_, err := reader.Read(tuple.OfInt(0))
	return err == nil
}

type generator struct {
	env       connector.SourceEnv
	schema    tuple.Schema
	spans     []span
	timeField string
	times     format.TimeReader
	clock     format.Clock
	// mask gives a seq its shard. The task has emitted all of its own below seq, and a shard's below its from.
	mask int64
	seq  int64
	from [shards]int64
	// starts holds when each phase began, or 0. After a phase that ran flat out, it has to be remembered.
	starts     []int64
	seqs, dues []uint64
	batch      tuple.Batch
}

func startNote(phase int) string { return fmt.Sprint("start ", phase) }

func (g *generator) restore() {
	g.seq, g.starts, g.clock.Newest = endless, make([]int64, len(g.spans)), tuple.EndOfTime
	delay, rescheduled := int64(0), false
	for i, shard := range g.env.Shards {
		if g.from[i] = endless; shard == nil || int64(i) > g.mask {
			continue
		}
		g.from[i] = connector.SavedNumber(shard, "seq", 0)
		g.seq = min(g.seq, g.from[i])
		g.clock.Newest = min(g.clock.Newest, connector.SavedNumber(shard, "time", tuple.StartOfTime))
		for phase := range g.starts {
			g.starts[phase] = max(g.starts[phase], connector.SavedNumber(shard, startNote(phase), 0))
		}
		delay = connector.SavedNumber(shard, "delay", 0)
		rescheduled = rescheduled || connector.SavedNumber(shard, "schedule", g.schedule()) != g.schedule()
	}
	g.starts[0] = g.env.Started.UnixMicro() + delay
	// After an update to other rates, the next tuple is due now: not long ago, and not in an hour.
	for phase, s := range g.spans {
		if rescheduled && g.seq >= s.first && g.seq < s.end {
			g.starts[phase] = time.Now().UnixMicro() - s.after(0, g.seq)
			clear(g.starts[phase+1:])
		}
	}
	g.batch.Resize(len(g.schema))
}

// schedule changes when a rate, or the start of a phase, does.
func (g *generator) schedule() int64 {
	var text []byte
	for _, s := range g.spans {
		text = fmt.Appendln(text, s.first, s.gap)
	}
	return int64(tuple.Hash(text))
}

func (g *generator) Save() {
	schedule := g.schedule()
	for i, shard := range g.env.Shards {
		if g.from[i] == endless {
			continue
		}
		connector.SaveNumber(shard, "seq", max(g.seq, g.from[i]))
		connector.SaveNumber(shard, "time", g.clock.Newest)
		connector.SaveNumber(shard, "schedule", schedule)
		connector.SaveNumber(shard, "delay", g.starts[0]-g.env.Started.UnixMicro())
		for phase, start := range g.starts {
			connector.SaveNumber(shard, startNote(phase), start)
		}
	}
}

// phase is the one that seq lies in, or len(spans) at the end.
func (g *generator) phase(now int64) (phase int) {
	for ; phase < len(g.spans) && g.seq >= g.spans[phase].end; phase++ {
		switch s, next := g.spans[phase], phase+1; {
		case next == len(g.spans) || g.starts[next] != 0:
		case s.gap > 0:
			g.starts[next] = s.after(g.starts[phase], s.end)
		default:
			g.starts[next] = max(now, g.starts[phase])
		}
	}
	return phase
}

func (g *generator) Read(limit int) (progress connector.Progress, err error) {
	now := time.Now().UnixMicro()
	phase := g.phase(now)
	if phase == len(g.spans) {
		return connector.Progress{Watermark: tuple.EndOfTime}, nil
	}
	s, start, seq := g.spans[phase], g.starts[phase], g.seq
	seqs, dues := g.seqs[:0], g.dues[:0]
	for limit = min(max(limit, 1), tuple.BatchRows); seq < s.end && len(seqs) < limit; seq++ {
		if seq < g.from[seq&g.mask&(shards-1)] {
			continue
		}
		due := max(now, start)
		if s.gap > 0 {
			due = s.after(start, seq)
		}
		if due > now {
			// Arrival time goes on between tuples, however far apart they are.
			progress.Next = time.UnixMicro(min(due, now+connector.Poll.Microseconds()))
			break
		}
		seqs, dues = append(seqs, uint64(seq)), append(dues, uint64(due))
	}
	if g.seq, g.seqs, g.dues = seq, seqs, dues; len(seqs) > 0 {
		err = g.emit()
	}
	if progress.Watermark = g.clock.Watermark(); progress.Next.IsZero() {
		progress.Backlog = g.backlog(phase, time.Now().UnixMicro())
	}
	return progress, err
}

// backlog counts the task's tuples that are due and not emitted. Those of a phase that runs flat out are never due.
func (g *generator) backlog(phase int, now int64) int64 {
	reached, start := g.seq, g.starts[phase]
	for _, s := range g.spans[phase:] {
		if s.gap == 0 || start > now {
			break
		}
		reached = s.first + min(int64(min(float64(now-start)/s.gap, 1e17))+1, s.end-s.first)
		start = s.after(start, s.end)
	}
	var owned int64
	for _, from := range g.from[:g.mask+1] {
		if from != endless {
			owned++
		}
	}
	return max(0, reached-g.seq) * owned / (g.mask + 1)
}

func (g *generator) words(field string) []uint64 {
	if field == "seq" {
		return g.seqs
	}
	return g.dues
}

func (g *generator) emit() error {
	g.batch.Reset()
	g.batch.Len = len(g.seqs)
	for i, field := range g.schema {
		column := &g.batch.Columns[i]
		switch {
		case field.Name != tuple.EventTime:
			column.Repeat(tuple.OfInt(0), g.batch.Len)
			copy(column.Words, g.words(field.Name))
		case g.timeField == "":
			column.Repeat(tuple.OfTime(g.clock.Arrive()), g.batch.Len)
		default:
			for _, word := range g.words(g.timeField) {
				moment, err := g.times.Read(tuple.OfInt(int64(word)))
				if err != nil {
					return connector.Fail(fmt.Errorf("%s: %w", g.timeField, err))
				}
				column.AppendWord(tuple.Time, uint64(moment))
			}
			g.clock.Observe(column.Words)
		}
	}
	g.env.Emit(&g.batch)
	return nil
}

func (g *generator) Close() error { return nil }

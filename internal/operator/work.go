package operator

import (
	"math"
	"sync"
	"time"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// workSlice is about how much is spent between two emits, and between two looks at whether to stop.
const workSlice = time.Millisecond

// Work spends time on each tuple and hands it on, for capacity tests.
type Work struct {
	CPU  job.Duration `key:"cpu" doc:"Processor time to burn for each tuple."`
	Wait job.Duration `key:"wait" doc:"Time to wait for each tuple, as for a remote call."`
}

// Preserves implements Preserver.
func (*Work) Preserves(string) bool { return true }

// Needs implements Config.
func (w *Work) Needs(later tuple.Needs) (tuple.Needs, error) {
	if max(w.CPU, w.Wait) > job.Duration(time.Hour) {
		return nil, &job.KeyError{Cause: "cpu and wait are for each tuple, and may be 1h at most"}
	}
	return later, nil
}

// Bind implements Config.
func (w *Work) Bind(in tuple.Stream, later tuple.Needs) (*Plan, error) {
	columns, out := carry(in, later)
	return &Plan{Out: out, Open: func(env Env) (Operator, error) {
		task := &working{env: env, cpu: time.Duration(w.CPU), wait: time.Duration(w.Wait), columns: columns}
		task.sleep = task.sleepOffDebt
		return task, nil
	}}, nil
}

type working struct {
	env       Env
	cpu, wait time.Duration
	columns   carried
	// debt is waiting that is due. A timer's lateness makes it negative, and so shortens the next wait.
	debt  time.Duration
	sleep func()
	timer *time.Timer
	churn uint64
	rows  []int32
	out   tuple.Batch
}

func (w *working) Process(b *tuple.Batch) {
	perSlice := int(max(1, workSlice/max(1, w.cpu+w.wait)))
	for row := 0; row < b.Len; {
		for w.rows = w.rows[:0]; row < b.Len && len(w.rows) < perSlice; row++ {
			w.rows = append(w.rows, int32(row))
		}
		tuples := time.Duration(len(w.rows))
		for left := tuples * w.cpu; left > 0 && w.env.Context.Err() == nil; left -= workSlice {
			burn(&w.churn, int(float64(min(left, workSlice))*burnRate()))
		}
		if w.debt += tuples * w.wait; w.debt > 0 {
			w.env.Wait(w.sleep)
		}
		if w.env.Context.Err() != nil {
			return
		}
		w.env.Emit(w.columns.pick(&w.out, b, w.rows))
	}
}

func (w *working) sleepOffDebt() {
	start := time.Now()
	if w.timer == nil {
		w.timer = time.NewTimer(w.debt)
	} else {
		w.timer.Reset(w.debt)
	}
	select {
	case <-w.timer.C:
	case <-w.env.Context.Done():
	}
	w.debt = max(w.debt-time.Since(start), -2*workSlice)
}

// burn does a fixed amount of work. Watching the clock instead would count time in which the task had no core.
//
//go:noinline
func burn(state *uint64, rounds int) {
	x := *state
	for range rounds {
		x = (x^x>>29)*0x9E3779B97F4A7C15 + 1
	}
	*state = x
}

// burnRate is the rounds in a nanosecond, from the least disturbed of several short trials.
var burnRate = sync.OnceValue(func() float64 {
	const rounds = 50_000
	best := time.Duration(math.MaxInt64)
	for range 30 {
		start := time.Now()
		burn(new(uint64), rounds)
		best = min(best, time.Since(start))
	}
	return rounds / float64(max(1, best))
})

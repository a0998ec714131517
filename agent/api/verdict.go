package api

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/policy"
)

// saturated is the share of its time past which a task counts as fully busy, or fully blocked.
const saturated = 0.85

// judge says whether a job holds its deadline and, if not, why. It goes by what was measured, not by the cost model.
// The wait before a source reads a tuple counts, or a job that falls ever further behind would seem to hold.
func judge(j client.Standing) (verdict, why string) {
	s, deadlineMS := j.Status, j.DeadlineMS
	switch {
	case s.Cause != "" && s.State != client.Finished:
		return client.HeldUp, s.Cause
	case s.State == client.Waiting || s.State == client.Failed:
		return client.HeldUp, "its state is " + s.State
	case s.State == client.Pending:
		return client.Unmeasured, ""
	case s.State != client.Running:
		return client.AtRest, ""
	case deadlineMS == 0:
		return client.NoDeadline, ""
	case j.LagMS > s.Latency.P99 && j.LagMS+s.Latency.P99 > deadlineMS:
		why = fmt.Sprintf("input waits %v before it is read", brief(j.LagMS))
		if cause := cmp.Or(bottleneck(s), strings.Join(s.Shortfalls, "; ")); cause != "" {
			why += "; " + cause
		}
		return client.Misses, why
	case s.Latency.Samples == 0:
		// A job that is stuck has no latency to measure.
		if task, blocked := most(s.Tasks, func(l *client.Load) float64 { return l.Blocked }); blocked > saturated {
			return client.HeldUp, cmp.Or(bottleneck(s), fmt.Sprintf("nothing comes out, and %s is blocked", task))
		}
		return client.Unmeasured, ""
	case j.LagMS+s.Latency.P99 <= deadlineMS:
		return client.Holds, ""
	}
	return client.Misses, cmp.Or(bottleneck(s), strings.Join(s.Shortfalls, "; "), slowestHop(s, deadlineMS))
}

func brief(ms float64) time.Duration {
	return policy.Brief(time.Duration(ms * float64(time.Millisecond)))
}

// most names the measured task with the highest share of something.
func most(tasks []client.Task, share func(*client.Load) float64) (name string, highest float64) {
	for _, t := range tasks {
		if t.Load != nil && share(t.Load) > highest {
			name, highest = fmt.Sprintf("%s/%d on %s", t.Vertex, t.Index, t.Node), share(t.Load)
		}
	}
	return name, highest
}

func bottleneck(s client.Status) string {
	if task, busy := most(s.Tasks, func(l *client.Load) float64 { return l.Busy }); busy > saturated {
		return fmt.Sprintf("%s cannot keep up: it is busy %.0f%% of the time", task, 100*busy)
	}
	return ""
}

func slowestHop(s client.Status, deadlineMS float64) string {
	type hop struct {
		ms   float64
		what string
	}
	hops := []hop{{}}
	for _, e := range s.Edges {
		hops = append(hops, hop{e.HopMS, "from " + e.From + " to " + e.To})
	}
	for _, v := range s.Vertices {
		hops = append(hops, hop{v.OutputMS, "until " + v.Name + " makes its output visible"})
	}
	slowest := slices.MaxFunc(hops, func(a, b hop) int { return cmp.Compare(a.ms, b.ms) })
	why := "only the slowest tuples are late"
	if s.Latency.P50 > deadlineMS {
		why = "most tuples are late"
	}
	if slowest.ms > 0 {
		why += fmt.Sprintf("; the longest wait is %s, %v on average", slowest.what, brief(slowest.ms))
	}
	return why
}

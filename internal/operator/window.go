package operator

import (
	"cmp"
	"fmt"
	"time"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator/window"
)

// The fields that name a row's window.
const (
	windowStart = "window_start"
	windowEnd   = "window_end"
)

// maxPanes bounds the panes of a sliding window, and with them the windows that one row is part of.
const maxPanes = 10_000

// Window is a tumbling, sliding or session window.
type Window struct {
	Size  *job.Duration `key:"size" doc:"The length of each window."`
	Slide *job.Duration `key:"slide" doc:"The time from one window's start to the next one's; the size by default."`
	Gap   *job.Duration `key:"gap" doc:"Makes an aggregate's sessions, each of which ends when its key has been silent for this long."`
	Zone  string        `key:"zone" doc:"Aligns windows to the local time of a zone, such as Europe/Paris, and not to UTC."`
	// ByArrival changes no window. It tells a meant choice from a forgotten time.
	ByArrival bool `key:"by_arrival" doc:"Accepts the rows of a file or stdin that has no time, and groups them by when they are read."`
}

func (w *Window) gap() (int64, error) {
	if w.Size != nil || w.Slide != nil || w.Zone != "" {
		return 0, &job.KeyError{Key: "window.gap", Cause: "a session has no size, slide or zone", Fix: "write gap alone"}
	}
	return spanMicros("window.gap", w.Gap)
}

// grid checks a window that is no session. Its zone is nil for UTC.
func (w *Window) grid() (grid window.Grid, zone *time.Location, err error) {
	size, sizeErr := spanMicros("window.size", w.Size)
	slide, slideErr := spanMicros("window.slide", w.Slide)
	switch err := cmp.Or(sizeErr, slideErr); {
	case err != nil:
		return grid, nil, err
	case size == 0:
		return grid, nil, &job.KeyError{Key: "window", Cause: "it has no length", Fix: "write {size}, {size, slide} or {gap}"}
	case slide > size:
		return grid, nil, &job.KeyError{
			Key: "window.slide", Cause: "it is longer than size, so some tuples would be in no window",
			Fix: "shorten it, or swap the two",
		}
	}
	grid = window.NewGrid(size, cmp.Or(slide, size))
	if panes := size / grid.Pane; panes > maxPanes {
		return grid, nil, &job.KeyError{
			Key: "window.slide", Cause: fmt.Sprintf("it cuts each window into %d panes, and the limit is %d", panes, maxPanes),
			Fix: "choose a longer slide that divides the size evenly",
		}
	}
	if w.Zone == "" {
		return grid, nil, nil
	}
	// Local would mean something else on each node.
	if zone, err = time.LoadLocation(w.Zone); err != nil || w.Zone == "Local" {
		return grid, nil, &job.KeyError{
			Key: "window.zone", Cause: fmt.Sprintf("%q is not a time zone", w.Zone), Fix: "write a name such as America/New_York",
		}
	}
	return grid, zone, nil
}

// spanMicros converts an optional duration, which is 0 if it is absent.
func spanMicros(key string, d *job.Duration) (int64, error) {
	if d == nil {
		return 0, nil
	}
	if span := time.Duration(*d); span <= 0 || span%time.Microsecond != 0 {
		return 0, &job.KeyError{
			Key: key, Cause: fmt.Sprintf("%s is not a positive whole number of microseconds", span),
			Fix: "write a span such as 10s",
		}
	}
	return time.Duration(*d).Microseconds(), nil
}

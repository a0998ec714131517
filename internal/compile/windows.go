package compile

import (
	"slices"

	"github.com/thalweg-io/thalweg/internal/operator"
)

// checkWindows refuses windows over saved rows that have no time, unless asked: all would fall into the moment of the run.
func (c *compilation) checkWindows() {
	for _, v := range c.vertices {
		switch window := windowOf(v.config); {
		case window == nil:
		case window.ByArrival && v.in.Timed:
			c.problems.Note(v.Path()+".window.by_arrival", "the rows have a time of their own", "remove by_arrival, or the source's time")
		case !window.ByArrival && v.in.Finite && !v.in.Timed && v.readsSavedRows(map[*vertex]bool{}):
			c.problems.Note(v.Path()+".window", "the rows have no time, so all would fall into the window of the moment when they are read",
				"add time: {field: NAME} to the source, or follow: true if it is live; for totals over all rows, remove window")
		}
	}
}

// readsSavedRows reports whether each tuple has its time from a file or a pipe. A join takes that of its first input.
func (v *vertex) readsSavedRows(asked map[*vertex]bool) bool {
	inputs := v.inputs
	if _, joins := v.config.(operator.PairConfig); joins {
		inputs = inputs[:1]
	}
	asked[v] = true
	return (len(inputs) > 0 || v.Type == "file" || v.Type == "stdin") &&
		!slices.ContainsFunc(inputs, func(in input) bool { return in.rejects || !asked[in.from] && !in.from.readsSavedRows(asked) })
}

func windowOf(config any) *operator.Window {
	switch config := config.(type) {
	case *operator.Aggregate:
		return config.Window
	case *operator.Top:
		return config.Window
	}
	return nil
}

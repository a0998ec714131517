package compile

import "github.com/thalweg-io/thalweg/internal/operator"

// checkWindows refuses windows over saved rows that have no time: all would fall into the moment of the run.
func (c *compilation) checkWindows() {
	for _, v := range c.vertices {
		if !makesWindows(v.config) || !v.in.Finite || v.in.Timed {
			continue
		}
		saved := true
		for up := range v.lineage(map[*vertex]bool{}) {
			saved = saved && (len(up.inputs) > 0 || up.Type == "file" || up.Type == "stdin")
		}
		if saved {
			c.problems.Note(v.Path()+".window", "the rows have no time, so all would fall into the window of the moment when they are read",
				"add time: {field: NAME} to the source; or, for totals over all rows, remove window")
		}
	}
}

func makesWindows(config any) bool {
	switch config := config.(type) {
	case *operator.Aggregate:
		return config.Window != nil
	case *operator.Top:
		return config.Window != nil
	}
	return false
}

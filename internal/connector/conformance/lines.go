package conformance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"
)

// IDs reads the id of each line of JSON. It leaves out a last line that has no end yet.
func IDs(t testing.TB, lines []byte) (ids []int64) {
	for line := range bytes.Lines(lines) {
		var row struct{ ID *int64 }
		if !bytes.HasSuffix(line, []byte("\n")) {
			break
		} else if err := json.Unmarshal(line, &row); err != nil || row.ID == nil {
			t.Errorf("%q has no id: %v", line, err)
			continue
		}
		ids = append(ids, *row.ID)
	}
	return ids
}

// Lines is the tuples from one number up to another, as lines of JSON.
func Lines(from, to int64) (lines []byte) {
	for id := from; id < to; id++ {
		lines = fmt.Appendf(lines, "{\"id\":%d}\n", id)
	}
	return lines
}

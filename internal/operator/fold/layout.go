package fold

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/thalweg-io/thalweg/internal/state"
)

const (
	layoutNote    = "values"
	layoutVersion = 1
)

type storedLayout struct {
	Version int
	Values  []Spec
}

// Arrange returns the order of the cells in a vertex's shards, and notes it there. Values that the shards do not
// know yet go last, so that the cells of the others stay where they are.
func Arrange(shards []*state.Shard, specs []Spec) ([]Spec, error) {
	layout := storedLayout{Version: layoutVersion}
	for _, shard := range shards {
		if shard == nil || shard.Note(layoutNote) == nil {
			continue
		}
		if err := json.Unmarshal(shard.Note(layoutNote), &layout); err != nil {
			return nil, fmt.Errorf("read the layout of the aggregate's state: %w", err)
		}
		if layout.Version != layoutVersion {
			return nil, fmt.Errorf("the aggregate's state has format %d, and this release reads format %d",
				layout.Version, layoutVersion)
		}
	}
	for _, spec := range specs {
		if !slices.ContainsFunc(layout.Values, func(old Spec) bool { return old.ID == spec.ID }) {
			layout.Values = append(layout.Values, spec)
		}
	}
	note, err := json.Marshal(layout)
	if err != nil {
		return nil, err
	}
	for _, shard := range shards {
		if shard != nil {
			shard.SetNote(layoutNote, note)
		}
	}
	return layout.Values, nil
}

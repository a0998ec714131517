package operator

import (
	"cmp"
	"fmt"

	"github.com/thalweg-io/thalweg/internal/expr"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// PathReader is the Config of an operator whose keys, once checked, may name members of its input's JSON values.
type PathReader interface {
	// Paths lists those members, each as a column and the names that lead down from it.
	Paths() [][]string
}

func pathsOf(source string) [][]string {
	e, err := expr.Parse(source)
	if err != nil {
		return nil
	}
	return e.Paths()
}

// KeyColumns finds the columns that a vertex's key names, for operators in other packages.
func KeyColumns(in tuple.Stream, names []string) ([]int, error) {
	return namedColumns(in, "key", names)
}

// namedColumns finds the columns that one of a vertex's keys names.
func namedColumns(in tuple.Stream, key string, names []string) ([]int, error) {
	columns := make([]int, len(names))
	for i, name := range names {
		if columns[i] = in.Schema.Index(name); columns[i] < 0 {
			_, err := expr.Column(in, name)
			return nil, job.Blame(key, cmp.Or[error](err, &job.KeyError{Cause: "the input has no field " + name}))
		}
	}
	return columns, nil
}

func checkFieldNames(key string, names ...string) error {
	for _, name := range names {
		if name == "" || tuple.IsHidden(name) {
			return &job.KeyError{Key: key, Cause: fmt.Sprintf("%q cannot be the name of a field", name)}
		}
	}
	return nil
}

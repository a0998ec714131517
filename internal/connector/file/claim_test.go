package file

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func TestAnAppendingSinkKnowsItsFileWhateverTheClocksSay(t *testing.T) {
	for _, skew := range []time.Duration{time.Hour, -time.Hour} {
		path := filepath.Join(t.TempDir(), "out.jsonl")
		// Each attempt ends before its first commit.
		attempt := func(id string, overwrite bool, line string) error {
			check(t, os.Chtimes(path, time.Time{}, time.Now().Add(skew)))
			config := Sink{Path: path, Delivery: connector.AtLeastOnce, Overwrite: overwrite}
			sink, err := must(config.Bind(tuple.Stream{}, connector.Use{})).Open(connector.SinkEnv{
				ID: id, Context: t.Context(), Host: everyFile, Shard: state.NewShard(),
			})
			if err != nil {
				return err
			}
			return errors.Join(sink.Write([]byte(line)), sink.Close())
		}
		expect := func(want string) {
			t.Helper()
			if got := string(must(os.ReadFile(path))); got != want {
				t.Errorf("skew %s: the file holds %q, want %q", skew, got, want)
			}
		}
		check(t, write(path, "the user's\n"))
		if err := attempt("first", false, "a\n"); !errors.As(err, new(connector.Failure)) {
			t.Errorf("skew %s: the user's file gave %v", skew, err)
		}
		expect("the user's\n")
		check(t, attempt("second", true, "b\n"), attempt("second", true, "c\n"), attempt("second", false, "d\n"))
		expect("b\nc\nd\n")
		check(t, attempt("third", true, "e\n"), attempt("third", true, "f\n"))
		expect("e\nf\n")
	}
}

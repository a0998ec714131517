package compile

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/job"
)

// A job file is refused with problems, or gives a job that survives being sent to an agent.
func FuzzJobFiles(f *testing.F) {
	for _, pattern := range []string{"../../examples/*.yaml", "../../examples/*/*.yaml", "../jobtest/testdata/*.yaml"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				f.Fatal(err)
			}
			if bytes.Contains(text, []byte("\nsinks:")) {
				f.Add(text)
			}
		}
	}
	f.Add([]byte("name: a\nsources: {s: &x {type: generate, rate: '${R:-1}'}, t: {<<: *x}}\nsinks: {o: {type: discard, inputs: [s, t]}}"))
	f.Fuzz(func(t *testing.T, text []byte) {
		file, err := job.Parse(text, func(string) (string, bool) { return "1", true })
		if err == nil {
			_, _, err = Check(file, connector.Anywhere)
		}
		if err != nil {
			if !Invalid(err) {
				t.Fatalf("%v is of type %[1]T", err)
			}
			return
		}
		sent, err := job.Decode(file.Job.Encode())
		if err == nil {
			_, err = Compile(sent, connector.Anywhere)
		}
		if err != nil || !bytes.Equal(sent.Encode(), file.Job.Encode()) {
			t.Fatalf("%s did not arrive: %v", file.Job.Encode(), err)
		}
	})
}

package stdio

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/connector/conformance"
)

func TestSourceConforms(t *testing.T) {
	conformance.Source(t, func(*testing.T) conformance.Input {
		return conformance.Input{
			Config: &Source{Format: "json"}, Forgets: true,
			Host: connector.Host{Stdin: bytes.NewReader(conformance.Lines(0, conformance.Count))},
		}
	})
}

func TestSinkConforms(t *testing.T) {
	conformance.Sink(t, func(t *testing.T) conformance.Output {
		stdout, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { stdout.Close() })
		return conformance.Output{Config: &Sink{}, Host: connector.Host{Stdout: stdout}, Read: func() []int64 {
			lines, _ := os.ReadFile(stdout.Name())
			return conformance.IDs(t, lines)
		}}
	})
}

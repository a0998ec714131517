package file

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/connector/conformance"
)

var everyFile = connector.Host{Files: connector.AllowAll()}

func TestFiniteSourceConforms(t *testing.T) {
	conformance.Source(t, func(t *testing.T) conformance.Input {
		dir := t.TempDir()
		check(t, write(dir+"/a.jsonl", string(conformance.Lines(0, 700))),
			write(dir+"/b.jsonl.gz", packers[".gz"](string(conformance.Lines(700, conformance.Count)))))
		config := &Source{Path: dir + "/*", blockSize: 500}
		config.Format = "json"
		return conformance.Input{Config: config, Host: everyFile}
	})
}

func TestFollowingSourceConforms(t *testing.T) {
	conformance.Source(t, func(t *testing.T) conformance.Input {
		path := filepath.Join(t.TempDir(), "in.jsonl")
		f := must(os.Create(path))
		t.Cleanup(func() { f.Close() })
		return conformance.Input{Config: &Source{Path: path, Follow: true}, Host: everyFile, Send: func(from, to int64) {
			must(f.Write(conformance.Lines(from, to)))
		}}
	})
}

func TestSinkConforms(t *testing.T) {
	for _, config := range []Sink{{Delivery: "exactly-once"}, {Delivery: "exactly-once", Overwrite: true}, {Delivery: "at-least-once"}} {
		t.Run(fmt.Sprintf("%s overwrite=%t", config.Delivery, config.Overwrite), func(t *testing.T) {
			conformance.Sink(t, func(t *testing.T) conformance.Output {
				if config.Path = filepath.Join(t.TempDir(), "out.jsonl"); config.Overwrite {
					check(t, write(config.Path, "an earlier job's output\n"))
				}
				return conformance.Output{Config: &config, Host: everyFile, Read: func() []int64 {
					lines, err := os.ReadFile(config.Path)
					if !errors.Is(err, os.ErrNotExist) {
						check(t, err)
					}
					return conformance.IDs(t, lines)
				}}
			})
		})
	}
}

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"
)

const resultsVersion = 1

// results holds the latest outcome of each row on each system. Quick runs have a file of their own.
type results struct {
	Version int
	Rows    map[string]map[systemName]outcome
	path    string
}

// outcome is what one system did on one row. It is empty if the system did not run it.
type outcome struct {
	Run     stamp
	Samples map[string][]float64
	Failure string `json:",omitempty"`
}

// stamp tells one run of the command from another.
type stamp struct {
	Began, Commit, Machine string
	Runs                   int
	Quick                  bool
}

func openResults(opts options) (*results, error) {
	r := &results{Version: resultsVersion, Rows: map[string]map[systemName]outcome{}}
	if r.path = filepath.Join(opts.cache, "results.json"); opts.quick {
		r.path = filepath.Join(opts.cache, "results-quick.json")
	}
	text, err := os.ReadFile(r.path)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	if err == nil {
		err = json.Unmarshal(text, r)
	}
	if err == nil && r.Version != resultsVersion {
		err = fmt.Errorf("they are of version %d, and this harness reads %d", r.Version, resultsVersion)
	}
	if err != nil {
		return nil, fmt.Errorf("read the saved results: %w; to start afresh, delete %s", err, r.path)
	}
	return r, nil
}

func (r *results) put(row row, system systemName, o outcome) error {
	if r.Rows[row.name] == nil {
		r.Rows[row.name] = map[systemName]outcome{}
	}
	r.Rows[row.name][system] = o
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(r.path, text, 0o600)
}

// stampOf leaves out what the machine will not tell.
func stampOf(ctx context.Context, opts options) stamp {
	machine := fmt.Sprintf("%s/%s with %d cores", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	if cores, err := cpu.InfoWithContext(ctx); err == nil && len(cores) > 0 {
		machine += " (" + cores[0].ModelName + ")"
	}
	if memory, err := mem.VirtualMemoryWithContext(ctx); err == nil {
		machine += fmt.Sprintf(" and %.0f GiB", float64(memory.Total)/(1<<30))
	}
	commit, _ := exec.CommandContext(ctx, "git", "describe", "--always", "--dirty").Output()
	return stamp{
		Began: time.Now().UTC().Format(time.DateTime), Commit: strings.TrimSpace(string(commit)), Machine: machine,
		Runs: opts.runs, Quick: opts.quick,
	}
}

func (s stamp) String() string {
	text := s.Began + " UTC"
	if s.Commit != "" {
		text += ", at `" + s.Commit + "`"
	}
	if text += ", on " + s.Machine; s.Quick {
		text += "; **a quick run, whose figures mean nothing**"
	}
	return text
}

func (o outcome) median(name string) (float64, bool) {
	sorted := slices.Sorted(slices.Values(o.Samples[name]))
	if o.Failure != "" || len(sorted) == 0 {
		return 0, false
	}
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2, true
}

package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/thalweg-io/thalweg/internal/compile"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/reference"
)

// checked is a job file that compiles.
type checked struct {
	job      *job.Job
	graph    *engine.Graph
	warnings job.Problems
}

// invalidFile is the problems of a job, its tests, a cluster file or a scenario, which it words as a compiler would.
type invalidFile struct {
	path     string
	problems job.Problems
}

func (f invalidFile) Error() string {
	lines := []string{f.path + " is invalid"}
	for _, problem := range f.problems {
		lines = append(lines, locate(f.path, problem))
	}
	return strings.Join(lines, "\n")
}

func locate(path string, p job.Problem) string {
	if p.Line > 0 {
		path, p.Line = fmt.Sprintf("%s:%d", path, p.Line), 0
	}
	return path + ": " + p.String()
}

// inFile makes an error from reading a file one of usage, and gives its problems the file's path.
func inFile(path string, err error) error {
	if err == nil {
		return nil
	}
	if problems, ok := errors.AsType[job.Problems](err); ok {
		err = invalidFile{path, problems}
	}
	return exit{exitUsage, err}
}

func readLimited(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, job.MaxBytes+1)) // one more, for the parser to refuse
}

// load reads a job file, fills in its variables, and checks it for a setting.
func load(path string, setting connector.Setting) (result checked, err error) {
	defer func() { err = inFile(path, err) }()
	text, err := readLimited(path)
	if err != nil {
		return result, err
	}
	file, err := job.Parse(text, os.LookupEnv)
	if err != nil {
		return result, err
	}
	if err := file.Attach(filepath.Dir(path)); err != nil {
		return result, err
	}
	result.job = file.Job
	result.graph, result.warnings, err = compile.Check(file, setting)
	return result, err
}

func (c *cli) warn(path string, warnings job.Problems) {
	for _, warning := range warnings {
		c.stderr.say("warning: %s", locate(path, warning))
	}
}

// validation is what `validate --json` prints.
type validation struct {
	Valid    bool         `json:"valid"`
	Problems job.Problems `json:"problems"`
	Warnings job.Problems `json:"warnings"`
}

func (c *cli) validate() *cobra.Command {
	return c.withJSON(c.command("validate JOB", "Check a job file", func(_ *cobra.Command, args []string) error {
		file, err := load(args[0], connector.Anywhere)
		report := validation{Valid: err == nil, Problems: job.Problems{}, Warnings: append(job.Problems{}, file.warnings...)}
		if invalid, ok := errors.AsType[invalidFile](err); ok {
			report.Problems = invalid.problems
			return errors.Join(err, c.print(report, func(*page) {}))
		} else if err != nil {
			return err
		}
		c.warn(args[0], file.warnings)
		return c.result(report, "%s is valid", file.job.Name)
	}))
}

func (c *cli) graph() *cobra.Command {
	var format string
	cmd := c.command("graph JOB", "Draw a job's graph", func(_ *cobra.Command, args []string) error {
		file, err := load(args[0], connector.Anywhere)
		if err != nil {
			return err
		}
		drawing, err := compile.Render(file.job, file.graph, format)
		if err != nil {
			return exit{exitUsage, err}
		}
		_, err = io.WriteString(c.stdout, escapeLines(drawing))
		return err
	})
	cmd.Flags().StringVar(&format, "format", "text", "the `FORMAT`: "+strings.Join(compile.RenderFormats, ", "))
	return cmd
}

func (c *cli) schema() *cobra.Command {
	return c.command("schema", "Print the JSON Schema of a job file", func(*cobra.Command, []string) error {
		schema, err := reference.Schema()
		if err == nil {
			_, err = c.stdout.Write(schema)
		}
		return err
	})
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/jobtest"
)

// mostRowsShown bounds each half of a difference, except under --json.
const mostRowsShown = 20

func (c *cli) test() *cobra.Command {
	var secrets connector.Secrets
	cmd := c.command("test JOB [TESTS]", "Run a job on the rows of its test file", func(cmd *cobra.Command, args []string) error {
		jobPath, testsPath := args[0], jobtest.Beside(args[0])
		if len(args) > 1 {
			testsPath = args[1]
		}
		suite, file, err := loadTests(jobPath, testsPath)
		if err != nil {
			return exit{exitUsage, err}
		}
		return c.runTests(cmd.Context(), suite, file, jobPath, secrets)
	})
	secretsFlag(cmd.Flags(), &secrets)
	return c.withJSON(cmd)
}

func loadTests(jobPath, testsPath string) (*jobtest.Suite, *job.File, error) {
	jobText, err := readLimited(jobPath)
	if err != nil {
		return nil, nil, err
	}
	testsText, err := readLimited(testsPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("there is no %s; write it like this:\n\ntests:\n  - name: what it shows\n"+
			"    input: {SOURCE: [{FIELD: VALUE}]}\n    expect: {SINK: [{FIELD: VALUE}]}", testsPath)
	} else if err != nil {
		return nil, nil, err
	}
	// The job needs the suite's variables, and the suite is then checked against the job.
	suite, err := jobtest.ParseSuite(testsText, filepath.Dir(testsPath), nil)
	if err != nil {
		return nil, nil, inFile(testsPath, err)
	}
	file, err := suite.ParseJob(jobText)
	if err == nil {
		err = file.Attach(filepath.Dir(jobPath))
	}
	if err != nil {
		return nil, nil, inFile(jobPath, err)
	}
	suite, err = jobtest.ParseSuite(testsText, filepath.Dir(testsPath), file.Job)
	return suite, file, inFile(testsPath, err)
}

func (c *cli) runTests(ctx context.Context, suite *jobtest.Suite, file *job.File, jobPath string, secrets connector.Secrets) error {
	var results []jobtest.Result
	failed := 0
	for i := range suite.Tests {
		result, err := suite.Run(ctx, file, &suite.Tests[i], secrets)
		if _, invalid := errors.AsType[job.Problems](err); invalid {
			err = inFile(jobPath, err)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", suite.Tests[i].Name, err)
		}
		if results = append(results, result); !result.Passed {
			failed++
		}
	}
	err := c.print(results, func(p *page) {
		for _, result := range results {
			describeTest(p, result)
		}
	})
	if failed > 0 {
		return errors.Join(err, fmt.Errorf("%d of %s failed", failed, count(len(results), "test")))
	}
	return err
}

func describeTest(p *page, result jobtest.Result) {
	if result.Passed {
		p.line("ok    %s", result.Name)
		return
	}
	p.line("FAIL  %s", result.Name)
	for _, d := range result.Differences {
		switch {
		case d.Sink == "":
			p.line("  rejects: expected %d, got %d", d.Expected, d.Got)
		case d.Misplaced > 0:
			p.line("  %s: the right rows, in another order from row %d", d.Sink, d.Misplaced)
		default:
			p.line("  %s: expected %s, got %d", d.Sink, count(d.Expected, "row"), d.Got)
		}
		describeRows(p, "missing   ", d.Missing)
		describeRows(p, "unexpected", d.Unexpected)
	}
}

func describeRows(p *page, label string, rows []string) {
	for _, row := range rows[:min(len(rows), mostRowsShown)] {
		p.line("    %s  %s", label, row)
	}
	if len(rows) > mostRowsShown {
		p.line("    %s  and %d more; --json shows all", label, len(rows)-mostRowsShown)
	}
}

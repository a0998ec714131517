// Command bench measures Thalweg beside Apache Flink, both as clusters of real processes on loopback, and prints a
// Markdown table. A figure is printed only if the answers behind it were right. docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// rowPatience bounds one row on one system, per run.
const rowPatience = 4 * time.Minute

// options are what the command line chooses.
type options struct {
	only    string
	runs    int
	quick   bool
	full    bool
	verbose bool
	cache   string // holds Flink, the compiled jobs and the inputs from one run to the next
}

func main() {
	log.SetFlags(log.Ltime)
	var opts options
	flag.StringVar(&opts.only, "only", "", "measure one system: thalweg or flink")
	flag.IntVar(&opts.runs, "runs", 0, "runs of each row, of which the median is shown (default 3, or 1 with -quick)")
	flag.BoolVar(&opts.quick, "quick", false, "tiny inputs: the answers are checked, and the figures mean nothing")
	flag.BoolVar(&opts.full, "full", false, "also fail Flink's workers at 10M keys")
	flag.BoolVar(&opts.verbose, "v", false, "log each step and each run's figures")
	compile := flag.Bool("compile", false, "only compile Flink's jobs, with warnings as errors")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: go run ./bench [flags] [row or group...]")
		flag.PrintDefaults()
		fmt.Fprintln(os.Stderr, "rows and their groups:")
		for _, row := range rows {
			fmt.Fprintf(os.Stderr, "  %-18s %s\n", row.name, row.group)
		}
	}
	flag.Parse()
	chosen, err := choose(flag.Args())
	if opts.runs < 0 || !slices.Contains([]string{"", "thalweg", "flink"}, opts.only) {
		err = errors.New("-runs cannot be negative, and -only must be thalweg or flink")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		flag.Usage()
		os.Exit(2)
	}
	if opts.runs == 0 {
		if opts.runs = 3; opts.quick {
			opts.runs = 1
		}
	}
	if err := run(opts, chosen, *compile); err != nil {
		log.Fatal(err)
	}
}

func choose(names []string) ([]row, error) {
	if len(names) == 0 {
		return rows, nil
	}
	var chosen []row
	for _, name := range names {
		before := len(chosen)
		for _, row := range rows {
			if row.name == name || row.group == name {
				chosen = append(chosen, row)
			}
		}
		if len(chosen) == before {
			return nil, fmt.Errorf("no row or group is named %q (flags go before rows)", name)
		}
	}
	return chosen, nil
}

func run(opts options, chosen []row, compileOnly bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	opts.cache = filepath.Join(cache, "thalweg-bench")
	if err := os.MkdirAll(opts.cache, 0o700); err != nil {
		return err
	}
	var thalwegs, flinks launcher
	if compileOnly || opts.only != "thalweg" && slices.ContainsFunc(chosen, opts.onFlink) {
		kit, err := prepareFlink(ctx, opts.cache)
		if err != nil || compileOnly {
			return err
		}
		flinks = kit.launch
	}
	if opts.only != "flink" {
		if thalwegs, err = prepareThalweg(opts.cache); err != nil {
			return err
		}
	}

	printHeader(os.Stdout, opts)
	failures := 0
	for _, row := range chosen {
		var ours, theirs outcome
		if thalwegs != nil {
			ours = measure(ctx, opts, row, "thalweg", thalwegs)
		}
		if flinks != nil && opts.onFlink(row) {
			theirs = measure(ctx, opts, row, "flink", flinks)
		}
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		if ours.err != nil || theirs.err != nil {
			failures++
		}
		printRow(os.Stdout, row, ours, theirs)
	}
	if failures > 0 {
		return fmt.Errorf("%d of %d rows failed or gave wrong answers", failures, len(chosen))
	}
	return nil
}

func (o options) onFlink(r row) bool { return r.peer == withFlink || r.peer == flinkIfFull && o.full }

// measure runs one row on one system. Its folder is kept if the row fails.
func measure(ctx context.Context, opts options, row row, name string, launch launcher) outcome {
	// The cache is on a real disk, which the temporary folder may not be.
	dir, err := os.MkdirTemp(opts.cache, "run-"+name+"-"+row.name+"-")
	t := &trial{options: opts, name: row.name + " on " + name, flink: name == "flink", dir: dir, launcher: launch}
	if err == nil {
		bounded, cancel := context.WithTimeout(ctx, time.Duration(opts.runs)*rowPatience)
		defer cancel()
		err = row.measure(bounded, t)
	}
	if err == nil || ctx.Err() != nil {
		err = errors.Join(err, os.RemoveAll(dir))
	}
	if err != nil && ctx.Err() == nil {
		log.Printf("%s: %v (its logs are in %s)", t.name, err, dir)
	}
	return outcome{samples: t.samples, err: err}
}

// Command bench measures Thalweg, alone and beside Apache Flink, Hazelcast Jet and Apache Storm, as real processes on
// loopback, and prints Markdown tables. A comparison is shown only if the answers behind it were right.
// docs/performance.md gives the method.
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
	"strings"
	"syscall"
	"time"
)

// options are what the command line chooses.
type options struct {
	only     string
	runs     int
	quick    bool
	full     bool
	fresh    bool
	verbose  bool
	book     string
	tuples   int64
	costTime time.Duration

	compile, write, saved bool

	sampler bool   // a quick run of everything, which leaves out what takes longest
	cache   string // holds the peers, the compiled jobs, the inputs and the results from one run to the next
}

func main() {
	log.SetFlags(log.Ltime)
	if len(os.Args) == 3 && roles[os.Args[1]] != nil {
		if err := roles[os.Args[1]](os.Args[2]); err != nil {
			log.Fatal(err)
		}
		return
	}
	opts := parseFlags()
	chosen, err := choose(flag.Args(), opts.sampler)
	if err = errors.Join(err, opts.validate()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		flag.Usage()
		os.Exit(2)
	}
	if err := run(opts, chosen); err != nil {
		log.Fatal(err)
	}
}

func parseFlags() (opts options) {
	flag.StringVar(&opts.only, "only", "", "measure only these `systems`, with commas: thalweg, flink, jet, storm")
	flag.IntVar(&opts.runs, "runs", 0, "runs of each row, of which the median is shown (default 3, or 1 with -quick)")
	flag.BoolVar(&opts.quick, "quick", false, "tiny inputs: the answers are checked, and the figures mean nothing")
	flag.BoolVar(&opts.full, "full", false, "also fail Flink's workers at 10M keys")
	flag.BoolVar(&opts.fresh, "fresh", false, "start a cluster for each row, where a group would share one")
	flag.BoolVar(&opts.verbose, "v", false, "log each step and each run's figures")
	flag.StringVar(&opts.book, "book", "", "a text `file` for the row named book, which is left out without one")
	flag.Int64Var(&opts.tuples, "tuples", 100*million, "the large count of the cost table")
	flag.DurationVar(&opts.costTime, "cost-time", 500*time.Millisecond,
		"a run of the cost table stops short of -tuples once it lasts about this long, or four times as long with 10M keys")
	flag.BoolVar(&opts.compile, "compile", false, "only fetch the peers and compile their jobs, with warnings as errors")
	flag.BoolVar(&opts.write, "write", false, "write all saved results into docs/performance.md and README.md")
	flag.BoolVar(&opts.saved, "saved", false, "measure nothing: show, or -write, the saved results")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: go run ./bench [flags] [row or group...]")
		flag.PrintDefaults()
		fmt.Fprintln(os.Stderr, "groups and their rows:")
		for _, group := range byGroup(rows) {
			var names []string
			for _, row := range group {
				names = append(names, row.name)
			}
			fmt.Fprintf(os.Stderr, "  %-11s %s\n", group[0].group, strings.Join(names, " "))
		}
	}
	flag.Parse()
	if opts.runs == 0 {
		if opts.runs = 3; opts.quick {
			opts.runs = 1
		}
	}
	opts.sampler = opts.quick && flag.NArg() == 0
	return opts
}

func (o options) validate() error {
	if o.runs < 0 || o.tuples < chunkRows || o.costTime <= 0 {
		return fmt.Errorf("-runs and -cost-time must be positive, and -tuples at least %d", chunkRows)
	}
	for name := range strings.SplitSeq(o.only, ",") {
		if o.only != "" && !slices.ContainsFunc(entrants, func(e entrant) bool { return string(e.name) == name }) {
			return fmt.Errorf("-only takes thalweg, flink, jet and storm, not %q", name)
		}
	}
	if o.book != "" {
		_, err := os.Stat(o.book)
		return err
	}
	return nil
}

func choose(names []string, sampler bool) ([]row, error) {
	for _, name := range names {
		if !slices.ContainsFunc(rows, func(r row) bool { return r.name == name || r.group == name }) {
			return nil, fmt.Errorf("no row or group is named %q (flags go before rows)", name)
		}
	}
	return slices.DeleteFunc(slices.Clone(rows), func(r row) bool {
		if sampler {
			// With a hundredth of their keys, the rows for 10M add nothing to those for 1M.
			return r.group == clientGroup || strings.HasSuffix(r.name, "-10m")
		}
		return len(names) > 0 && !slices.Contains(names, r.name) && !slices.Contains(names, r.group)
	}), nil
}

func run(opts options, chosen []row) error {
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
	if opts.compile {
		for _, peer := range entrants[1:] {
			if _, err := peer.prepare(ctx, opts.cache); err != nil {
				return err
			}
		}
		return nil
	}
	saved, err := openResults(opts)
	if err != nil {
		return err
	}
	if !opts.saved {
		err = measureAll(ctx, opts, chosen, saved)
	}
	for _, group := range byGroup(chosen) {
		if table := saved.table(group); table != "" {
			fmt.Printf("### %s\n\n%s\n", group[0].group, table)
		}
	}
	if opts.write {
		err = errors.Join(err, saved.publish("."))
	}
	return err
}

// byGroup cuts rows, which are in the order of their groups, into those groups.
func byGroup(rows []row) (groups [][]row) {
	for i, row := range rows {
		if i == 0 || row.group != rows[i-1].group {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], row)
	}
	return groups
}

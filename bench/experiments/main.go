// Command experiments puts the scheduling policies to the test on real agents whose CPU is capped, and prints a Markdown
// table. A figure is printed only if the answers behind it were right. docs/experiments.md gives the method.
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
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/thalweg-io/thalweg/bench/harness"
	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/simulate"
	"github.com/thalweg-io/thalweg/policy"
)

// The policies that the scenarios compare.
const (
	auto       = "auto"
	ftdg       = "ftdg"
	tdStream   = "td-stream"
	roundRobin = "round-robin"
)

// scenario is one experiment, with one plot.
type scenario struct {
	name     string
	policies []string // a baseline comes first
	measure  func(context.Context, *trial) error
}

var scenarios = []scenario{
	{"wordcount-regions", []string{roundRobin, tdStream, auto}, wordCountInRegions},
	{"wordcount-10ms", []string{roundRobin, tdStream, auto}, wordCountAt10ms},
	{"pinned", []string{roundRobin, tdStream, auto}, pinnedEnds},
	{"topn", []string{ftdg, auto}, topResponse},
	{"topn-failures", []string{roundRobin, ftdg, auto}, topUnderFailures},
	{"slowed", []string{ftdg, auto}, slowedNode},
	{"step", []string{auto}, stepInRate},
	{"trace", []string{auto}, tracedRate},
	{"steady", []string{auto}, steadyLoad},
}

// options are what the command line chooses.
type options struct {
	plots, rtt, rates, cgroups           string
	domains, policies                    []string
	ratesFrom, ratesSpan, replay, steady time.Duration
	seed                                 uint64
	verbose                              bool

	shares []float64 // the trace's rate in each second, as shares of its peak
}

func main() {
	log.SetFlags(log.Ltime)
	var opts options
	flag.StringVar(&opts.plots, "plots", "plots", "write each scenario's SVG plot to this `folder`")
	flag.StringVar(&opts.rtt, "rtt", "examples/clusters/four-regions.csv", "a CSV `file` of round trips: src,dst,avg_ms")
	domains := flag.String("domains", "us-east-1,us-west-2,eu-west-1,ap-northeast-1", "four domains of that file")
	flag.StringVar(&opts.rates, "rates", "examples/scenarios/day-rates.csv", "a CSV `file` of rates: timestamp,value")
	flag.DurationVar(&opts.ratesFrom, "rates-from", 0, "how far into that file the replay starts")
	flag.DurationVar(&opts.ratesSpan, "rates-span", 24*time.Hour, "how much of that file is replayed")
	flag.DurationVar(&opts.replay, "replay", 3*time.Minute, "how long that replay takes")
	flag.DurationVar(&opts.steady, "steady", 10*time.Minute, "how long the steady load lasts after settling")
	flag.StringVar(&opts.cgroups, "cgroups", lab.CgroupRoot, "make control groups in this `folder`")
	flag.Uint64Var(&opts.seed, "seed", 1, "draws the words and the failures")
	policies := flag.String("policies", "", "run these, with commas, in place of each scenario's own")
	flag.BoolVar(&opts.verbose, "v", false, "log each job's placement and events, and keep the agents' logs")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: go run ./bench/experiments [flags] [scenario...]")
		flag.PrintDefaults()
		fmt.Fprintln(os.Stderr, "scenarios and their policies:")
		for _, s := range scenarios {
			fmt.Fprintf(os.Stderr, "  %-18s %s\n", s.name, strings.Join(s.policies, ", "))
		}
	}
	flag.Parse()
	if opts.domains = strings.Split(*domains, ","); *policies != "" {
		opts.policies = strings.Split(*policies, ",")
	}
	chosen, err := choose(flag.Args())
	if err = errors.Join(err, opts.prepare()); err != nil {
		fmt.Fprintf(os.Stderr, "%v\n-h lists the flags and the scenarios\n", err)
		os.Exit(2)
	}
	if err := measureAll(opts, chosen); err != nil {
		log.Fatal(err)
	}
}

func choose(names []string) (chosen []scenario, err error) {
	if len(names) == 0 {
		return scenarios, nil
	}
	for _, name := range names {
		i := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == name })
		if i < 0 {
			return nil, fmt.Errorf("no scenario is named %q (flags go before scenarios)", name)
		}
		chosen = append(chosen, scenarios[i])
	}
	return chosen, nil
}

// prepare checks the flags and reads their files, so that a mistake does not show minutes into the run.
func (o *options) prepare() (err error) {
	if min(o.steady, o.replay) < time.Second || o.ratesSpan <= 0 {
		return errors.New("-steady and -replay must be at least 1s, and -rates-span above 0")
	}
	for _, name := range o.policies {
		if !slices.Contains(policy.Policies, name) {
			return fmt.Errorf("-policies: %q is not one of %s", name, strings.Join(policy.Policies, ", "))
		}
	}
	if o.rtt, err = filepath.Abs(o.rtt); err != nil {
		return err
	}
	shape, err := simulate.ParseShape(o.rtt, "")
	if err != nil {
		return err
	}
	if len(o.domains) != domainCount {
		return fmt.Errorf("-domains needs %d names, with commas", domainCount)
	}
	for i, from := range o.domains {
		for _, to := range o.domains[:i] {
			if shape.RoundTrip(from, to) == 0 {
				return fmt.Errorf("%s has no round trip between %s and %s; choose others with -domains", o.rtt, from, to)
			}
		}
	}
	if o.shares, err = simulate.Replay(o.rates, o.ratesFrom, o.ratesSpan, int(o.replay/time.Second)); err != nil {
		return err
	}
	return os.MkdirAll(o.plots, 0o750)
}

func measureAll(opts options, chosen []scenario) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	cache = filepath.Join(cache, "thalweg-bench") // on a real disk, which the temporary folder may not be
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return err
	}
	binary, err := lab.Binary()
	if err != nil {
		return err
	}
	pinned := harness.Pins{}
	pinned.Add(binary)
	defer pinned.Release()
	fmt.Printf("%d cores, %s/%s. One run, with the round trips of %s and the rates of %s.\n\n",
		runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, filepath.Base(opts.rtt), filepath.Base(opts.rates))
	fmt.Println("| scenario | figure | measured | target | met |\n|---|---|---|---|---|")
	failures := 0
	for _, s := range chosen {
		t := &trial{options: opts, name: s.name}
		if t.policies == nil {
			t.policies = s.policies
		}
		if t.dir, err = os.MkdirTemp(cache, "run-"+s.name+"-"); err != nil {
			return err
		}
		if err = s.measure(ctx, t); err == nil {
			err = simulate.DrawTimelines(filepath.Join(opts.plots, s.name+".svg"), t.charts...)
		}
		switch {
		case ctx.Err() != nil:
			return errors.Join(errors.New("interrupted"), os.RemoveAll(t.dir))
		case err != nil:
			failures++
			log.Printf("%s: %v (its logs are in %s)", s.name, err, t.dir)
			fmt.Printf("| %s | | **failed** | | |\n", s.name)
			continue
		case opts.verbose:
			t.logf("the logs are in %s", t.dir)
		default:
			if err := os.RemoveAll(t.dir); err != nil {
				return err
			}
		}
		fmt.Print(t.table.String())
	}
	if failures > 0 {
		return fmt.Errorf("%d of %d scenarios failed or gave wrong answers", failures, len(chosen))
	}
	return nil
}
